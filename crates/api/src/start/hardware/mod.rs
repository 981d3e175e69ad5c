//! Finding and opening devices. This is the only place that names a back end.

#[cfg(feature = "gpu")]
mod gpu;
#[cfg(feature = "onnx")]
mod graph;
mod shop;
mod speed;

use serde::{Deserialize, Serialize};
use std::sync::Arc;

use vicugna_cpu::Cpu;
use vicugna_program::{Backend, Limits, Program, conformance};

use crate::{Device, Error, GpuApi, Options, Placement, Result, available_memory, engine, processor_name};
pub use shop::{Shop, System};
pub use speed::Speed;

/// llama.cpp's default for `--fit-target`.
const MARGIN: u64 = 1 << 30;

/// A device that is there.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
        name == self.device || name == self.device.api()
    }

    /// Runs the conformance suite, and yields each check's name and verdict.
    pub fn check(&self) -> Result<impl Iterator<Item = (&'static str, Verdict)> + use<>> {
        let backend: Arc<dyn Backend> = match self.device {
            Device::Cpu => Arc::new(Hardware::host(&Options::default())?.cpu),
            _ => System::default().open_as(self, false)?,
        };
        let verdict = |outcome: conformance::Outcome| match outcome {
            Ok(()) => Verdict::Passed,
            Err(error) if conformance::is_uncovered(&*error) => Verdict::Uncovered,
            Err(error) => Verdict::Failed(error.to_string()),
        };
        Ok(conformance::CHECKS.into_iter().map(move |(name, check)| (name, verdict(check(&*backend)))))
    }
}

pub enum Verdict {
    Passed,
    /// The check is about an op that the device refuses at the load.
    Uncovered,
    Failed(String),
}

/// Those that `name` names, or why its API has none. [`Device::Auto`] is the CPU and then each API's, the best first.
pub fn devices(name: Device) -> Vec<Result<Found>> {
    let is_native = |api: &Device| *api != Device::Gpu(GpuApi::Metal, None) || cfg!(target_vendor = "apple");
    match name {
        Device::Auto => [Device::Cpu].into_iter().chain(Device::apis().filter(is_native)).flat_map(devices).collect(),
        Device::Cpu => vec![Hardware::host(&Options::default()).map(|hardware| hardware.found)],
        _ => match System::default().list(name) {
            Ok(all) => all.into_iter().filter(|found| found.is(name)).map(Ok).collect(),
            Err(error) => vec![Err(error)],
        },
    }
}

/// A back end with memory of its own.
pub trait Accelerator: Backend + Send + Sync {
    fn needs(&self, program: &Program, limits: Limits) -> Result<Needs, String>;
    fn free_bytes(&self) -> Option<u64>;
    /// In bytes a second.
    fn read_rate(&self) -> Result<f64, String> {
        Err("it cannot be measured".into())
    }

    fn has_matrix_units(&self) -> bool {
        false
    }

    fn holds_one_sequence(&self) -> bool {
        false
    }

    /// Whether each step pays for the whole context, however little of it is used.
    fn has_fixed_context(&self) -> bool {
        false
    }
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

/// Where a back end keeps what it can make again.
#[cfg(any(feature = "gpu", feature = "onnx"))]
fn cache_folder(name: &str) -> Option<std::path::PathBuf> {
    use etcetera::BaseStrategy;
    etcetera::choose_base_strategy().ok().map(|folders| folders.cache_dir().join("vicugna").join(name))
}
