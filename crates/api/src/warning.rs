//! What a user should hear of, though the model runs.

use std::fmt;

use crate::{Device, text};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Warning {
    /// A GPU gave way to the next device.
    DeviceSkipped {
        device: Device,
        reason: String,
    },
    /// Less is on the GPUs than was wished, for want of memory.
    Split {
        gpu_layers: usize,
        layers: usize,
        cpu_experts: usize,
    },
    /// A [`Pin`](crate::Pin) that matches no matrix.
    IdlePin(String),
    /// No context size was given, and the model's own does not fit in memory.
    ContextFitted {
        context: usize,
        trained: usize,
    },
    /// No context size was given, and this device pays for all of it at each step.
    ContextFixed {
        device: Device,
        context: usize,
    },
    /// Several slots were asked for.
    OneSequence(Device),
    /// The size that was given is more than the model has learnt to use.
    ContextPastTraining {
        context: usize,
        trained: usize,
    },
    /// A `general.sampling.*` key of the file has a value with no meaning.
    IgnoredDefault {
        key: String,
        problem: String,
    },
    /// Why the weights could not be locked in memory.
    NotLocked(String),
    /// Why the model's own layer for guessing ahead cannot be used.
    NoOwnDrafter(String),
    Text(text::Warning),
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DeviceSkipped { device, reason } => {
                write!(f, "{device} cannot be used, so the next device takes over: {reason}")
            }
            Self::Split { gpu_layers, layers, cpu_experts } if gpu_layers == layers => {
                write!(
                    f,
                    "the experts of {cpu_experts} layers run on the CPU, so that the rest fits in the free GPU memory"
                )
            }
            Self::Split { gpu_layers, layers, cpu_experts } => {
                let experts = if *cpu_experts > 0 { " and all experts" } else { "" };
                write!(
                    f,
                    "only {gpu_layers} of {layers} layers fit in the free GPU memory, so the rest{experts} run on the CPU"
                )
            }
            Self::IdlePin(pin) => write!(f, "`{pin}` matches none of the model's matrices"),
            Self::ContextFitted { context, trained } => {
                write!(f, "the context is {context} tokens, not the model's {trained}, so that it fits in memory")
            }
            Self::ContextFixed { device, context } => {
                write!(f, "the context is {context} tokens, since a longer one slows every step on {device}")
            }
            Self::OneSequence(device) => write!(f, "{device} holds one sequence at a time, so requests take turns"),
            Self::ContextPastTraining { context, trained } => {
                write!(
                    f,
                    "the context is {context} tokens, but the model was trained on {trained} and does badly past them"
                )
            }
            Self::IgnoredDefault { key, problem } => write!(f, "the model's `{key}` is ignored: {problem}"),
            Self::NotLocked(cause) => {
                write!(f, "cannot lock the weights in memory: {cause}; `ulimit -l` sets the limit")
            }
            Self::NoOwnDrafter(cause) => write!(f, "the model's layer for guessing ahead is left out: {cause}"),
            Self::Text(warning) => warning.fmt(f),
        }
    }
}
