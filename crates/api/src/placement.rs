//! Which devices take which parts of a model: what is wished, and what came of it.

use std::fmt;
use std::str::FromStr;

use regex::Regex;

use crate::{Device, Found};

/// The default puts as much as fits on the best GPUs. Where that is not all, experts go to the CPU first, and then layers.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// Empty is [`Device::Auto`].
    pub devices: Vec<Device>,
    /// Uses only the GPU at this place among those.
    pub only_gpu: Option<usize>,
    /// The most layers on GPUs, from the last back. The output counts as one.
    pub gpu_layers: Option<usize>,
    /// The experts of at least this many layers, from the first on, stay on the CPU.
    pub cpu_experts: usize,
    /// How GPUs share their layers. Empty is by free memory.
    pub shares: Vec<f32>,
    /// The first that matches a matrix decides.
    pub pins: Vec<Pin>,
    /// The bytes to leave free on each GPU. `None` is 1 GiB, or a quarter of what is free if that is less. With
    /// `gpu_layers`, it is a quarter of that.
    pub margin: Option<u64>,
}

/// Puts the matrices whose names match on a device. It is written `PATTERN=DEVICE`.
#[derive(Clone, Debug)]
pub struct Pin {
    pattern: Regex,
    pub device: Device,
}

impl Pin {
    pub fn matches(&self, name: &str) -> bool {
        self.pattern.is_match(name)
    }
}

impl FromStr for Pin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (pattern, device) = text.rsplit_once('=').ok_or("write PATTERN=DEVICE, such as exps=CPU")?;
        // llama.cpp's names for kinds of the host's memory.
        let is_host = |name: String| name.starts_with("cpu_") || name.ends_with("_host");
        match if is_host(device.trim().to_ascii_lowercase()) { Device::Cpu } else { device.parse()? } {
            Device::Auto => Err("name the CPU or a GPU".into()),
            device => Ok(Self { pattern: Regex::new(pattern).map_err(|error| error.to_string())?, device }),
        }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.pattern, self.device)
    }
}

/// Where a model is.
#[derive(Clone, Debug)]
pub struct Setup {
    /// Those that compute any of it, with the GPUs first.
    pub devices: Vec<Found>,
    /// With the output as one.
    pub layers: usize,
    pub gpu_layers: usize,
    /// The layers, from the first on, whose experts are on the CPU though it has a GPU.
    pub cpu_experts: usize,
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let devices = Vec::from_iter(self.devices.iter().map(|found| format!("{}, {}", found.label(), found.details)));
        f.write_str(&devices.join("; "))?;
        if (1..self.layers).contains(&self.gpu_layers) {
            write!(f, "; {} of {} layers on GPUs", self.gpu_layers, self.layers)?;
        }
        if self.cpu_experts > 0 { write!(f, "; the experts of {} layers on the CPU", self.cpu_experts) } else { Ok(()) }
    }
}
