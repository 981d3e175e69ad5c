//! The few calls that we make into MPICH, in its own ABI. None of them waits for another rank, but the first and the last.
#![allow(unsafe_code, reason = "calls into MPICH")]

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use libloading::Library;

use crate::{Error, Result};

const WORLD: c_int = 0x4400_0000;
const BYTE: c_int = 0x4c00_010d;
const ERRORS_RETURN: c_int = 0x5400_0001;
const THREAD_SERIALIZED: c_int = 2;
const LONGEST_TEXT: usize = 8192;

type Status = [c_int; 5];

macro_rules! functions {
    ($($field:ident = $name:literal ($($argument:ty),*);)+) => {
        struct Functions {
            $($field: unsafe extern "C" fn($($argument),*) -> c_int,)+
        }

        impl Functions {
            fn of(library: &Library) -> Option<Self> {
                // SAFETY: the types are those of the standard, with MPICH's integers as handles.
                Some(Self { $($field: *unsafe { library.get($name) }.ok()?,)+ })
            }
        }
    };
}

functions! {
    version = "MPI_Get_library_version"(*mut c_char, *mut c_int);
    init = "MPI_Init_thread"(*mut c_int, *mut *mut *mut c_char, c_int, *mut c_int);
    finalize = "MPI_Finalize"();
    set_errhandler = "MPI_Comm_set_errhandler"(c_int, c_int);
    error_string = "MPI_Error_string"(c_int, *mut c_char, *mut c_int);
    rank = "MPI_Comm_rank"(c_int, *mut c_int);
    size = "MPI_Comm_size"(c_int, *mut c_int);
    isend = "MPI_Isend"(*const u8, c_int, c_int, c_int, c_int, c_int, *mut c_int);
    irecv = "MPI_Irecv"(*mut u8, c_int, c_int, c_int, c_int, c_int, *mut c_int);
    iprobe = "MPI_Iprobe"(c_int, c_int, c_int, *mut c_int, *mut Status);
    count = "MPI_Get_count"(*const Status, c_int, *mut c_int);
    test = "MPI_Test"(*mut c_int, *mut c_int, *mut Status);
}

/// Calls take `&mut self`, since they must not overlap.
pub struct Mpi {
    functions: Functions,
    pub rank: usize,
    pub size: usize,
}

/// A message on its way. MPI uses the bytes until it is done, so dropping it sooner leaks them.
pub struct Transfer {
    request: c_int,
    bytes: Vec<u8>,
}

impl Drop for Transfer {
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut self.bytes));
    }
}

/// Its transports are plugins that need its symbols.
#[cfg(unix)]
fn open() -> Option<Library> {
    use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
    let names = ["libmpich.so.12", "libmpi.so.12", "libmpi.12.dylib"];
    // SAFETY: a library of such a name is MPI's.
    names.into_iter().find_map(|name| unsafe { Library::open(Some(name), RTLD_NOW | RTLD_GLOBAL) }.ok()).map(Into::into)
}

#[cfg(not(unix))]
fn open() -> Option<Library> {
    None
}

fn text(write: impl FnOnce(*mut c_char, *mut c_int) -> c_int) -> String {
    let mut bytes = vec![0u8; LONGEST_TEXT + 1];
    write(bytes.as_mut_ptr().cast(), &mut 0);
    CStr::from_bytes_until_nul(&bytes).expect("the last byte is zero").to_string_lossy().into_owned()
}

// SAFETY, for all calls below: the library is never unloaded, and every pointer outlives its use.
impl Mpi {
    /// Once in a process.
    pub fn start() -> Result<Self> {
        if std::env::var_os("OMPI_COMM_WORLD_SIZE").is_some() {
            return Err(Error::Absent("this was started by Open MPI"));
        }
        let library = Box::leak(Box::new(open().ok_or(Error::Absent("there is no MPICH on the library path"))?));
        let is_mpich = |own: &Functions| text(|text, length| unsafe { (own.version)(text, length) }).contains("MPICH");
        let functions = Functions::of(library).filter(is_mpich).ok_or(Error::Absent("the MPI library is not MPICH"))?;
        let (mpi, [mut level, mut rank, mut size]) = (Self { functions, rank: 0, size: 0 }, [0; 3]);
        mpi.check(unsafe { (mpi.functions.init)(null_mut(), null_mut(), THREAD_SERIALIZED, &mut level) })?;
        if level < THREAD_SERIALIZED {
            return Err(Error::Absent("this MPICH was built without threads"));
        }
        mpi.check(unsafe { (mpi.functions.set_errhandler)(WORLD, ERRORS_RETURN) })?;
        mpi.check(unsafe { (mpi.functions.rank)(WORLD, &mut rank) })?;
        mpi.check(unsafe { (mpi.functions.size)(WORLD, &mut size) })?;
        Ok(Self { rank: rank as usize, size: size as usize, ..mpi })
    }

    pub fn finalize(self) {
        unsafe { (self.functions.finalize)() };
    }

    pub fn send(&mut self, to: usize, tag: c_int, bytes: Vec<u8>) -> Result<Transfer> {
        let count = c_int::try_from(bytes.len()).map_err(|_| Error::Call("a step is larger than 2 GiB".into()))?;
        let mut own = Transfer { request: 0, bytes };
        let Transfer { request, bytes } = &mut own;
        self.check(unsafe { (self.functions.isend)(bytes.as_ptr(), count, BYTE, to as c_int, tag, WORLD, request) })?;
        Ok(own)
    }

    /// Starts to receive the next message, if there is one.
    pub fn accept(&mut self, from: usize, tag: c_int) -> Result<Option<Transfer>> {
        let (from, [mut is_there, mut count], mut status) = (from as c_int, [0; 2], Status::default());
        self.check(unsafe { (self.functions.iprobe)(from, tag, WORLD, &mut is_there, &mut status) })?;
        if is_there == 0 {
            return Ok(None);
        }
        self.check(unsafe { (self.functions.count)(&status, BYTE, &mut count) })?;
        let mut own = Transfer { request: 0, bytes: vec![0; count as usize] };
        self.check(unsafe {
            (self.functions.irecv)(own.bytes.as_mut_ptr(), count, BYTE, from, tag, WORLD, &mut own.request)
        })?;
        Ok(Some(own))
    }

    /// Its bytes, once it is done.
    pub fn finish(&mut self, transfer: &mut Transfer) -> Result<Option<Vec<u8>>> {
        let mut is_done = 0;
        self.check(unsafe { (self.functions.test)(&mut transfer.request, &mut is_done, &mut Status::default()) })?;
        Ok((is_done != 0).then(|| std::mem::take(&mut transfer.bytes)))
    }

    fn check(&self, code: c_int) -> Result<()> {
        let message = || text(|text, length| unsafe { (self.functions.error_string)(code, text, length) });
        if code == 0 { Ok(()) } else { Err(Error::Call(message().lines().next().unwrap_or_default().into())) }
    }
}
