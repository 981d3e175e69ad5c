//! Finding and opening devices. This is the only place that names a back end.

#[cfg(feature = "gpu")]
mod gpu;
mod shop;
mod speed;

use std::sync::Arc;

use vicugna_cpu::Cpu;
use vicugna_program::{Backend, Limits, Program, conformance};

use crate::{Device, Error, GpuApi, Options, Placement, Result, available_memory, engine, processor_name};
pub use shop::{Shop, System};
pub use speed::Speed;

/// llama.cpp's default for `--fit-target`.
const MARGIN: u64 = 1 << 30;

/// A device that is there.
#[derive(Clone, Debug)]
pub struct Found {
    pub device: Device,
    pub name: String,
    pub kind: Kind,
    /// Its kind and its driver, or its instruction set.
    pub details: String,
    pub memory_bytes: u64,
    /// Why it cannot be used.
    pub problem: Option<String>,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Discrete,
    Integrated,
    Cpu,
    /// A GPU that the CPU imitates.
    Software,
}

impl Found {
    /// Such as `vulkan:0 NAME`.
    pub fn label(&self) -> String {
        format!("{} {}", self.device, self.name)
    }

    /// Whether `name` names it, or its API.
    pub fn is(&self, name: Device) -> bool {
        name == self.device
            || matches!((name, self.device), (Device::Gpu(api, None), Device::Gpu(own, _)) if api == own)
    }

    /// Runs the conformance suite, and yields each check's name and what went wrong in it.
    pub fn check(&self) -> Result<impl Iterator<Item = (&'static str, Option<String>)> + use<>> {
        let backend: Arc<dyn Backend> = match self.device {
            Device::Gpu(..) => gpu::open(self, false)?,
            _ => Arc::new(Hardware::host(&Options::default())?.cpu),
        };
        let checks = conformance::CHECKS.into_iter();
        Ok(checks.map(move |(name, check)| (name, check(&*backend).err().map(|error| error.to_string()))))
    }
}

/// The CPU, and then each API's devices with the best first, or why it has none.
pub fn devices() -> Vec<Result<Found>> {
    let cpu = Hardware::host(&Options::default()).map(|hardware| hardware.found);
    let own = |api| System.list(api).map_or_else(|error| vec![Err(error)], |all| all.into_iter().map(Ok).collect());
    let is_native = |api: &GpuApi| *api != GpuApi::Metal || cfg!(target_vendor = "apple");
    [cpu].into_iter().chain(GpuApi::ALL.into_iter().filter(is_native).flat_map(own)).collect()
}

/// A back end with memory of its own.
pub trait Accelerator: Backend + Send + Sync {
    fn needs(&self, program: &Program, limits: Limits) -> Result<Needs, String>;
    fn free_bytes(&self) -> Option<u64>;
    /// In bytes a second.
    fn read_rate(&self) -> Result<f64, String>;
    fn has_matrix_units(&self) -> bool;
}

pub struct Needs {
    pub weight_bytes: u64,
    /// All programs on a device share them.
    pub scratch_bytes: u64,
    /// By pool.
    pub page_bytes: Vec<u64>,
}

/// The CPU and some GPUs, each with the bytes that a model may plan for.
#[derive(Clone)]
pub struct Hardware {
    pub found: Found,
    pub cpu: Cpu,
    pub room: u64,
    pub gpus: Vec<Card>,
}

#[derive(Clone)]
pub struct Card {
    pub found: Found,
    pub backend: Arc<dyn Accelerator>,
    pub room: u64,
}

impl Card {
    pub fn shares_memory(&self) -> bool {
        self.found.kind != Kind::Discrete
    }
}

impl Hardware {
    pub fn host(options: &Options) -> Result<Self> {
        let choices = vicugna_cpu::Options { threads: options.threads, repack: options.repack, instruction_set: None };
        let (cpu, memory_bytes) = (Cpu::new(choices).map_err(engine::Error::from)?, available_memory());
        let details = format!("{} threads, {}", cpu.threads(), cpu.instruction_set());
        let found = Found {
            device: Device::Cpu,
            name: processor_name(),
            kind: Kind::Cpu,
            details,
            memory_bytes,
            problem: None,
        };
        Ok(Self { found, cpu, room: options.memory.unwrap_or(memory_bytes), gpus: Vec::new() })
    }

    pub fn add(&mut self, found: &Found, backend: Arc<dyn Accelerator>, wishes: &Placement) {
        let mut card = Card { found: found.clone(), room: backend.free_bytes().unwrap_or(found.memory_bytes), backend };
        let free = if card.shares_memory() { card.room.min(self.room) } else { card.room };
        let usual = MARGIN.min(free / 4) / if wishes.gpu_layers.is_some() { 4 } else { 1 };
        card.room = free.saturating_sub(wishes.margin.unwrap_or(usual));
        self.gpus.push(card);
    }

    /// With only this device for a model, and this much `room` on it. Device 0 is the CPU.
    pub fn narrowed(&self, device: usize, room: u64) -> Self {
        match device.checked_sub(1) {
            Some(gpu) => Self { gpus: vec![Card { room, ..self.gpus[gpu].clone() }], ..self.clone() },
            None => Self { gpus: Vec::new(), room, ..self.clone() },
        }
    }
}

pub fn refusal(device: Device, reason: impl ToString) -> Error {
    Error::Device { device, reason: reason.to_string() }
}

#[cfg(not(feature = "gpu"))]
mod gpu {
    use super::*;

    const LEFT_OUT: &str = "this build lacks the feature `gpu`";

    pub fn list(api: GpuApi) -> Result<Vec<Found>> {
        Err(refusal(Device::Gpu(api, None), LEFT_OUT))
    }

    pub fn open(found: &Found, _: bool) -> Result<Arc<dyn Accelerator>> {
        Err(refusal(found.device, LEFT_OUT))
    }
}
