//! A device as a back end: its check, its kernels, and the buffers that its programs share.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use vicugna_program::{Backend, Executor, Immediate, Limits, Program, conformance};

use crate::code::{self, Counts};
use crate::kernels::{Kernel, View, scan};
use crate::machine::{Commons, Machine};
use crate::plan::Launch;
use crate::store::Store;
use crate::workers::for_each;
use crate::{Code, Command, Dispatch, Driver, Error, Result, Slice, Target};

/// The key of a device's verdict, which is empty if it passed without its matrix units.
const VERDICT: &str = "verdict";

/// The programs that it compiles share their kernels and their scratch memory, and so take turns.
pub struct Gpu<D: Driver> {
    device: Arc<Device<D>>,
    target: Target,
    store: Store,
    /// Whether a load compiles the kernels of a usual reply, and whether it takes all the memory that steps can need.
    compiles_ahead: bool,
    reserves: bool,
}

#[derive(Clone, Copy)]
pub struct Trust<'a> {
    /// Names the device and the version of its driver.
    pub identity: &'a str,
    /// The folder in which a pass is remembered, with the compiled kernels.
    pub cache: Option<&'a Path>,
    /// Such memory is taken at the load, so that no other program gets it. The host's is taken as it is needed.
    pub has_own_memory: bool,
}

struct Device<D: Driver> {
    /// By their descriptions.
    kernels: Mutex<HashMap<String, Arc<D::Kernel>>>,
    commons: Mutex<Commons<D>>,
    driver: D,
}

impl<D: Driver> Gpu<D> {
    /// Checks nothing and keeps nothing on disk. Kernels and memory come when a step first needs them.
    pub fn new(driver: D) -> Self {
        let (target, store) = (driver.target(), Store::default());
        let device = Arc::new(Device { kernels: Mutex::default(), commons: Mutex::default(), driver });
        Self { device, target, store, compiles_ahead: false, reserves: false }
    }

    /// A device that has passed [`conformance::quick`], if need be without its matrix units.
    pub fn trusted(driver: D, Trust { identity, cache, has_own_memory }: Trust) -> Result<Self> {
        let store = Store::new(cache, &format!("{} {identity} {:?}", driver.name(), driver.target()));
        let mut gpu = Self { store, ..Self::new(driver) };
        let known = gpu.store.read(VERDICT);
        let mut outcome = known.as_ref().map_or_else(|| conformance::quick(&gpu), |_| Ok(()));
        if (outcome.is_err() || known.as_ref().is_some_and(Vec::is_empty)) && gpu.target.units.take().is_some() {
            outcome = outcome.or_else(|_| conformance::quick(&gpu));
        }
        outcome.map_err(|error| Error::Check(error.to_string()))?;
        if known.is_none() {
            gpu.store.write(VERDICT, if gpu.target.units.is_some() { b"units" } else { b"" });
        }
        Ok(Self { compiles_ahead: true, reserves: has_own_memory, ..gpu })
    }

    pub fn target(&self) -> Target {
        self.target
    }

    pub fn driver(&self) -> &D {
        &self.device.driver
    }

    /// The bytes that a kernel can read in a second, from a buffer of up to 1 GiB.
    pub fn read_rate(&self) -> Result<f64> {
        const PASSES: usize = 4;
        let driver = self.driver();
        let room = driver.free_bytes().map_or(usize::MAX, |bytes| (bytes / 8) as usize);
        let groups = (1 << 28).min(room).min(driver.most_words()) / scan::WORDS;
        let buffers = [driver.allocate(1)?, driver.allocate(groups.max(1) * scan::WORDS)?];
        let scan = Kernel::Scan(View { argument: 0, start: 0, width: 1 });
        let kernel = driver.load(&self.code(scan.name(), &scan, [1, 1, 0])?)?;
        let arguments = || buffers.iter().map(|buffer| Slice { buffer, start: 0 }).collect();
        let pass = |_| Dispatch { kernel: &kernel, arguments: arguments(), grid: [groups as u32, 1, 1] };
        let (recording, mut least) = (driver.record(&[0; PASSES].map(pass))?, f64::MAX);
        for _ in 0..3 {
            let started = Instant::now();
            driver.run(&mut [Command::Replay(&recording)])?;
            least = least.min(started.elapsed().as_secs_f64());
        }
        Ok((PASSES * groups * scan::WORDS * size_of::<u32>()) as f64 / least)
    }

    pub(crate) fn commons(&self) -> MutexGuard<'_, Commons<D>> {
        self.device.commons.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn failure(&self, error: &Error) -> vicugna_program::Error {
        vicugna_program::Error::Backend { backend: self.driver().name(), reason: error.to_string() }
    }

    /// One for each launch. The new ones are compiled side by side.
    pub(crate) fn kernels<'a>(&self, launches: impl Iterator<Item = &'a Launch>) -> Result<Vec<Arc<D::Kernel>>> {
        let described = Vec::from_iter(launches.map(|launch| {
            let counts = launch.arguments.each_ref().map(Vec::len);
            (format!("{:?} {counts:?} {:?}", launch.kernel, self.target), (&launch.kernel, counts))
        }));
        let mut known = self.device.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        let new: HashMap<_, _> = described.iter().filter(|(key, _)| !known.contains_key(key)).cloned().collect();
        let loaded = Mutex::new(&mut *known);
        for_each(&Vec::from_iter(new), |_, (key, (kernel, counts))| {
            let kernel = Arc::new(self.driver().load(&self.code(key, kernel, *counts)?)?);
            loaded.lock().unwrap_or_else(PoisonError::into_inner).insert(key.clone(), kernel);
            Ok(())
        })?;
        Ok(described.iter().map(|(key, _)| known[key].clone()).collect())
    }

    fn code(&self, key: &str, kernel: &Kernel, counts: Counts) -> Result<Code> {
        if let Some((shared_bytes, bytes)) = self.store.read(key).as_deref().and_then(<[u8]>::split_first_chunk) {
            return Ok(Code::new(kernel, counts, bytes.to_vec(), u32::from_le_bytes(*shared_bytes) as usize));
        }
        let code = self.driver().compile(code::translate(kernel, counts, self.target)?)?;
        self.store.write(key, &[&(code.shared_bytes as u32).to_le_bytes(), &code.bytes[..]].concat());
        Ok(code)
    }
}

impl<D: Driver> Backend for Gpu<D> {
    fn compile(&self, program: &Program, limits: Limits) -> vicugna_program::Result<Box<dyn Executor>> {
        let load = || {
            let handle = Self { device: self.device.clone(), store: self.store.clone(), ..*self };
            let mut machine = Machine::new(handle, program, limits)?;
            if self.reserves {
                machine.reserve_all()?;
            }
            if self.compiles_ahead {
                machine.compile_usual()?;
            }
            Ok(machine)
        };
        Ok(Box::new(Immediate::new(load().map_err(|error| self.failure(&error))?, program, limits)))
    }
}
