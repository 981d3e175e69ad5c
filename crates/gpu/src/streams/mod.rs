//! The driver for CUDA and for ROCm. HIP copies CUDA's API call for call, so they differ only in their names.

#![allow(unsafe_code, reason = "it calls a C API, with handles that their owners here keep alive")]

mod api;
mod compiler;
mod library;

use std::ffi::{CString, c_void};
use std::ptr::{from_mut, null_mut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Code, Command, Description, Dispatch, Driver, Error, Language, MatrixUnits, Result, Slice, Target};
use api::{Api, Handle};
pub use compiler::Compiler;

/// `CU_STREAM_NON_BLOCKING`, and `CU_STREAM_CAPTURE_MODE_THREAD_LOCAL`. HIP has the same values.
const NON_BLOCKING: u32 = 1;
const THREAD_LOCAL: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

pub struct Streams {
    context: Arc<Context>,
    compiler: Compiler,
    architecture: Option<String>,
    units: Option<MatrixUnits>,
}

struct Context {
    api: Api,
    handle: Handle,
    stream: Mutex<Handle>,
}

/// A handle, and how to free it.
pub struct Object {
    handle: Handle,
    free: unsafe extern "system" fn(Handle) -> i32,
    context: Arc<Context>,
}

pub struct Kernel {
    function: Handle,
    threads: u32,
    shared_bytes: u32,
    _module: Object,
}

impl Streams {
    /// In the order of their indices.
    pub fn devices(vendor: Vendor) -> Result<Vec<Description>> {
        let api = Api::load(vendor)?;
        let lack = Compiler::load(vendor).is_err().then(|| Compiler::name(vendor));
        api.devices()?.into_iter().map(|device| Ok(Description { lack, ..api.describe(device)? })).collect()
    }

    pub fn open(vendor: Vendor, index: usize) -> Result<Self> {
        let (api, compiler) = (Api::load(vendor)?, Compiler::load(vendor)?);
        let &device = api.devices()?.get(index).ok_or_else(|| Error::Absent(format!("there is no device {index}")))?;
        let architecture = api.architecture(device)?;
        let handle = api.new_handle(|handle| unsafe { (api.retain_context)(handle, device) })?;
        api.check(unsafe { (api.set_context)(handle) })?;
        let stream = Mutex::new(api.new_handle(|stream| unsafe { (api.create_stream)(stream, NON_BLOCKING) })?);
        let units = compiler.units(architecture.as_deref());
        Ok(Self { context: Arc::new(Context { api, handle, stream }), compiler, architecture, units })
    }

    fn object(
        &self,
        free: unsafe extern "system" fn(Handle) -> i32,
        make: impl FnOnce(*mut Handle) -> i32,
    ) -> Result<Object> {
        Ok(Object { handle: self.context.api.new_handle(make)?, free, context: self.context.clone() })
    }
}

impl Context {
    /// Makes it the calling thread's, and takes the stream.
    fn enter(&self) -> Result<(&Api, MutexGuard<'_, Handle>)> {
        let stream = self.stream.lock().unwrap_or_else(PoisonError::into_inner);
        self.api.check(unsafe { (self.api.set_context)(self.handle) })?;
        Ok((&self.api, stream))
    }
}

impl Drop for Context {
    /// The device's primary context stays, as it does for the vendors' own runtimes.
    fn drop(&mut self) {
        if let Ok((api, stream)) = self.enter() {
            unsafe { (api.destroy_stream)(*stream) };
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        unsafe {
            (self.context.api.set_context)(self.context.handle);
            (self.free)(self.handle);
        }
    }
}

fn address(slice: &Slice<Object>) -> Handle {
    Handle(slice.buffer.handle.0 + slice.start * size_of::<u32>())
}

impl Driver for Streams {
    type Buffer = Object;
    type Kernel = Kernel;
    type Recording = Object;

    fn name(&self) -> &'static str {
        if self.context.api.vendor == Vendor::Nvidia { "cuda" } else { "rocm" }
    }

    fn target(&self) -> Target {
        Target { language: Language::Cuda, units: self.units }
    }

    fn free_bytes(&self) -> Option<u64> {
        let ((api, _stream), mut free, mut total) = (self.context.enter().ok()?, 0, 0);
        api.check(unsafe { (api.free_memory)(&raw mut free, &raw mut total) }).ok().map(|()| free as u64)
    }

    fn compile(&self, code: Code) -> Result<Code> {
        // hipRTC compiles for the thread's device.
        drop(self.context.enter()?);
        Ok(Code { bytes: self.compiler.compile(&code.bytes, self.architecture.as_deref())?.0, ..code })
    }

    fn allocate(&self, words: usize) -> Result<Object> {
        let (api, stream) = self.context.enter()?;
        let bytes = words.checked_mul(size_of::<u32>()).ok_or(Error::Memory)?;
        let buffer = self.object(api.free, |buffer| unsafe { (api.allocate)(buffer, bytes) })?;
        api.check(unsafe { (api.fill)(buffer.handle, 0, words, *stream) })?;
        Ok(buffer)
    }

    fn load(&self, code: &Code) -> Result<Kernel> {
        let (api, _stream) = self.context.enter()?;
        let entry = CString::new(code.entry).map_err(|error| Error::Compile(error.to_string()))?;
        let module =
            self.object(api.unload_module, |module| unsafe { (api.load_module)(module, code.bytes.as_ptr()) })?;
        let function =
            api.new_handle(|function| unsafe { (api.get_function)(function, module.handle, entry.as_ptr()) })?;
        Ok(Kernel { function, threads: code.threads as u32, shared_bytes: code.shared_bytes as u32, _module: module })
    }

    fn record(&self, dispatches: &[Dispatch<Object, Kernel>]) -> Result<Object> {
        let (api, stream) = self.context.enter()?;
        api.check(unsafe { (api.begin_capture)(*stream, THREAD_LOCAL) })?;
        let launched = dispatches.iter().try_for_each(|&Dispatch { kernel, ref arguments, grid: [x, y, z] }| {
            let mut addresses = Vec::from_iter(arguments.iter().chain(arguments.first()).map(address));
            let mut pointers = Vec::from_iter(addresses.iter_mut().map(|address| from_mut(address).cast::<c_void>()));
            let Kernel { function, threads, shared_bytes, .. } = *kernel;
            api.check(unsafe {
                (api.launch)(function, x, y, z, threads, 1, 1, shared_bytes, *stream, pointers.as_mut_ptr(), null_mut())
            })
        });
        // The capture must end even after a failure.
        let graph = self.object(api.destroy_graph, |graph| unsafe { (api.end_capture)(*stream, graph) });
        let graph = launched.and(graph)?;
        self.object(api.destroy_replay, |replay| unsafe { (api.instantiate)(replay, graph.handle, 0) })
    }

    fn run(&self, commands: &mut [Command<Object, Object>]) -> Result<()> {
        let (api, stream) = self.context.enter()?;
        let queued = commands.iter_mut().try_for_each(|command| {
            // SAFETY: the host's words stay borrowed until the stream has been waited for.
            api.check(unsafe {
                match command {
                    Command::Write(to, words) => {
                        (api.upload)(address(to), words.as_ptr(), size_of_val(*words), *stream)
                    }
                    Command::Copy { from, to, words } => {
                        (api.copy)(address(to), address(from), *words * size_of::<u32>(), *stream)
                    }
                    Command::Replay(recording) => (api.replay)(recording.handle, *stream),
                    Command::Read(from, words) => {
                        (api.download)(words.as_mut_ptr(), address(from), size_of_val(*words), *stream)
                    }
                }
            })
        });
        queued.and(api.check(unsafe { (api.synchronize)(*stream) }))
    }
}
