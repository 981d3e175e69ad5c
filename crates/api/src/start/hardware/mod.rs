//! Finding and opening devices. This is the only place that names a back end.

#[cfg(feature = "gpu")]
mod gpu;

use std::sync::Arc;

use vicugna_cpu::{Cpu, Footprint, Repack};
use vicugna_program::{Backend, Executor, Limits, Program, conformance};

use crate::{Device, Error, GpuApi, Options, Result, available_memory, engine, processor_name};

/// A device that is there.
#[derive(Clone, Debug)]
pub struct Found {
    pub device: Device,
    pub name: String,
    /// Its kind and its driver, or its instruction set.
    pub details: String,
    pub memory_bytes: u64,
    /// Why it cannot be used.
    pub problem: Option<String>,
}

impl Found {
    /// Such as `vulkan:0 NAME`.
    pub fn label(&self) -> String {
        format!("{} {}", self.device, self.name)
    }

    /// Runs the conformance suite, and yields each check's name and what went wrong in it.
    pub fn check(&self) -> Result<impl Iterator<Item = (&'static str, Option<String>)> + use<>> {
        let hardware = Hardware::open(&Options { device: self.device, ..Options::default() })?;
        let checks = conformance::CHECKS.into_iter();
        Ok(checks.map(move |(name, check)| (name, check(&hardware).err().map(|error| error.to_string()))))
    }
}

/// The CPU, and then each API's devices with the best first, or why it has none.
pub fn devices() -> Vec<Result<Found>> {
    let cpu = Hardware::open(&Options::default()).map(|hardware| hardware.found);
    let own = |api| gpu::list(api).map_or_else(|error| vec![Err(error)], |all| all.into_iter().map(Ok).collect());
    [cpu].into_iter().chain(GpuApi::ALL.into_iter().flat_map(own)).collect()
}

#[derive(Clone)]
pub struct Hardware {
    pub found: Found,
    pub cpu: Cpu,
    gpu: Option<Arc<dyn Backend + Send + Sync>>,
}

impl Hardware {
    /// A GPU must first agree with the reference on a small model.
    pub fn trusted(options: &Options) -> Result<Self> {
        let hardware = Self::open(options)?;
        if let Some(gpu) = &hardware.gpu {
            conformance::quick(&**gpu)
                .map_err(|error| refusal(hardware.found.device, format!("it fails its check: {error}")))?;
        }
        Ok(hardware)
    }

    fn open(options: &Options) -> Result<Self> {
        let choices = vicugna_cpu::Options { threads: options.threads, repack: options.repack, instruction_set: None };
        let cpu = Cpu::new(choices).map_err(engine::Error::from)?;
        let Device::Gpu(api, index) = options.device else {
            let details = format!("{} threads, {}", cpu.threads(), cpu.instruction_set());
            let found = Found {
                device: Device::Cpu,
                name: processor_name(),
                details,
                memory_bytes: available_memory(),
                problem: None,
            };
            return Ok(Self { found, cpu, gpu: None });
        };
        let found = gpu::list(api)?.into_iter().find(|found| index.is_none() || found.device == options.device);
        let found =
            found.ok_or_else(|| refusal(options.device, "there is no such device; `vicugna devices` lists them"))?;
        Ok(Self { gpu: Some(gpu::open(found.device)?), found, cpu })
    }

    /// What a model may plan for.
    pub fn memory(&self) -> u64 {
        // The driver and the screen need some of a GPU's.
        if self.gpu.is_some() { self.found.memory_bytes / 10 * 9 } else { available_memory() }
    }

    /// `stored` is the size of the program's files.
    pub fn footprint(&self, program: &Program, stored: u64) -> Result<Footprint> {
        if self.gpu.is_none() {
            return Ok(self.cpu.footprint(program));
        }
        let (copies, memory) = (gpu::weight_bytes(self.found.device, program)?, self.memory());
        if copies > memory {
            let [needed, room] = [copies, memory].map(crate::memory::Bytes);
            return Err(refusal(self.found.device, format!("the weights need {needed}, and it has room for {room}")));
        }
        Ok(Footprint { repack: Repack::All, copies, originals: stored })
    }
}

impl Backend for Hardware {
    fn compile(&self, program: &Program, limits: Limits) -> vicugna_program::Result<Box<dyn Executor>> {
        self.gpu.as_ref().map_or_else(|| self.cpu.compile(program, limits), |gpu| gpu.compile(program, limits))
    }
}

fn refusal(device: Device, reason: impl ToString) -> Error {
    Error::Device { device, reason: reason.to_string() }
}

#[cfg(not(feature = "gpu"))]
mod gpu {
    use super::*;

    const LEFT_OUT: &str = "this build lacks the feature `gpu`";

    pub fn list(api: GpuApi) -> Result<Vec<Found>> {
        Err(refusal(Device::Gpu(api, None), LEFT_OUT))
    }

    pub fn open(device: Device) -> Result<Arc<dyn Backend + Send + Sync>> {
        Err(refusal(device, LEFT_OUT))
    }

    pub fn weight_bytes(device: Device, _: &Program) -> Result<u64> {
        Err(refusal(device, LEFT_OUT))
    }
}
