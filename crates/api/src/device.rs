//! The names of devices.

use std::fmt;
use std::str::FromStr;

/// Where a model runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The best real GPU that works, and else the CPU.
    #[default]
    Auto,
    Cpu,
    /// The one with this index, or else the best and as many like it as are needed. No other takes over if it fails.
    Gpu(GpuApi, Option<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GpuApi {
    Cuda,
    Rocm,
    Metal,
    Vulkan,
    /// The driver for Metal, on Vulkan. It is slower than that, and needs less of a device.
    WebGpu,
}

impl GpuApi {
    /// The best first.
    pub const ALL: [Self; 5] = [Self::Cuda, Self::Rocm, Self::Metal, Self::Vulkan, Self::WebGpu];

    /// As llama.cpp spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA",
            Self::Rocm => "ROCm",
            Self::Metal => "Metal",
            Self::Vulkan => "Vulkan",
            Self::WebGpu => "WebGPU",
        }
    }
}

impl FromStr for Device {
    type Err = String;

    /// Takes llama.cpp's `none`, `Vulkan0` and `MTL0` too.
    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.trim().to_ascii_lowercase();
        let (kind, index) =
            name.split_at(name.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(name.len()));
        let api = GpuApi::ALL.into_iter().find(|api| api.name().eq_ignore_ascii_case(kind));
        let api = api.or((kind == "mtl").then_some(GpuApi::Metal));
        match (kind, api, index, index.strip_prefix(':').unwrap_or(index).parse()) {
            ("auto", _, "", _) => Ok(Self::Auto),
            ("cpu" | "none", _, "", _) => Ok(Self::Cpu),
            (_, Some(api), "", _) => Ok(Self::Gpu(api, None)),
            (_, Some(api), _, Ok(index)) => Ok(Self::Gpu(api, Some(index))),
            _ => Err("a device is auto, cpu, or cuda, rocm, metal, vulkan or webgpu with an optional :N".into()),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Gpu(api, None) => f.write_str(&api.name().to_lowercase()),
            Self::Gpu(api, Some(index)) => write!(f, "{}:{index}", api.name().to_lowercase()),
        }
    }
}

#[test]
fn names_are_read_in_both_spellings() {
    let gpus = [("CUDA0", GpuApi::Cuda, Some(0)), (" rocm:1", GpuApi::Rocm, Some(1)), ("VULKAN", GpuApi::Vulkan, None)];
    for (name, device) in gpus
        .map(|(name, api, index)| (name, Device::Gpu(api, index)))
        .into_iter()
        .chain([("none", Device::Cpu), ("MTL0", Device::Gpu(GpuApi::Metal, Some(0)))])
    {
        assert_eq!(name.parse(), Ok(device));
    }
    for name in ["", "cpu1", "vulkan:", "vulkan:-1", "Vulkan0,Vulkan1"] {
        assert!(name.parse::<Device>().is_err(), "{name}");
    }
}
