//! The names of devices.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Where a model runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Device {
    /// The best real GPU that works, and else the CPU.
    #[default]
    Auto,
    Cpu,
    /// The one with this index, or else the best and as many like it as are needed. No other takes over if it fails.
    Gpu(GpuApi, Option<usize>),
    /// Likewise, for a runtime that takes whole graphs.
    Graph(GraphApi, Option<Unit>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum GraphApi {
    Ascend,
    OpenVino,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    Cpu,
    Gpu(usize),
    Npu(usize),
}

impl Device {
    /// Each API with no index, the best first.
    pub fn apis() -> impl Iterator<Item = Self> {
        let graphs = [GraphApi::Ascend, GraphApi::OpenVino].map(|api| Self::Graph(api, None));
        GpuApi::ALL.map(|api| Self::Gpu(api, None)).into_iter().chain(graphs)
    }

    /// The same with no index.
    pub fn api(self) -> Self {
        match self {
            Self::Gpu(api, _) => Self::Gpu(api, None),
            Self::Graph(api, _) => Self::Graph(api, None),
            other => other,
        }
    }

    pub fn api_name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Cpu => "CPU",
            Self::Gpu(api, _) => api.name(),
            Self::Graph(GraphApi::Ascend, _) => "Ascend",
            Self::Graph(GraphApi::OpenVino, _) => "OpenVINO",
        }
    }

    pub fn is_accelerator(self) -> bool {
        matches!(self, Self::Gpu(..) | Self::Graph(..))
    }
}

impl Unit {
    /// From one of OpenVINO's names, such as `NPU` or `GPU.1`, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let (kind, index) = name.split_once('.').unwrap_or((name, "0"));
        match (kind.to_ascii_lowercase().as_str(), index.parse().ok()?) {
            ("cpu", 0) => Some(Self::Cpu),
            ("gpu", index) => Some(Self::Gpu(index)),
            ("npu", index) => Some(Self::Npu(index)),
            _ => None,
        }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, index) = match *self {
            Self::Cpu => ("CPU", 0),
            Self::Gpu(index) => ("GPU", index),
            Self::Npu(index) => ("NPU", index),
        };
        if index == 0 { f.write_str(kind) } else { write!(f, "{kind}.{index}") }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

    /// Takes llama.cpp's `none`, `Vulkan0`, `MTL0`, `CANN0` and `OPENVINO0` too.
    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.trim().to_ascii_lowercase();
        let (kind, rest) = name.split_at(name.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(name.len()));
        let aliases = [("none", "cpu"), ("mtl", "metal"), ("cann", "ascend")];
        let kind = aliases.into_iter().find(|alias| alias.0 == kind).map_or(kind, |alias| alias.1);
        let api = [Self::Auto, Self::Cpu]
            .into_iter()
            .chain(Self::apis())
            .find(|api| api.api_name().eq_ignore_ascii_case(kind));
        let place = rest.strip_prefix(':').unwrap_or(rest);
        match (api, rest, place.parse(), Unit::named(place)) {
            (Some(api), "", ..) | (Some(api @ Self::Graph(GraphApi::OpenVino, _)), "0", ..) => Ok(api),
            (Some(Self::Gpu(api, _)), _, Ok(index), _) => Ok(Self::Gpu(api, Some(index))),
            (Some(Self::Graph(api @ GraphApi::Ascend, _)), _, Ok(index), _) => {
                Ok(Self::Graph(api, Some(Unit::Npu(index))))
            }
            (Some(Self::Graph(api, _)), .., Some(unit)) => Ok(Self::Graph(api, Some(unit))),
            _ => {
                Err("a device is auto, cpu, one of cuda, rocm, metal, vulkan, webgpu and ascend with an optional :N, \
                      or openvino with an optional :CPU, :GPU or :NPU"
                    .into())
            }
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.api_name().to_lowercase())?;
        match self {
            Self::Gpu(_, Some(index)) | Self::Graph(GraphApi::Ascend, Some(Unit::Npu(index))) => write!(f, ":{index}"),
            Self::Graph(_, Some(unit)) => write!(f, ":{unit}"),
            _ => Ok(()),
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
    let graphs = [
        ("CANN1", "ascend:1"),
        ("OPENVINO0", "openvino"),
        ("OpenVINO:npu", "openvino:NPU"),
        ("openvino:gpu.1", "openvino:GPU.1"),
    ];
    for (name, own) in graphs {
        assert_eq!(name.parse::<Device>().unwrap().to_string(), own);
    }
    for name in ["", "openvino:1", "openvino:TPU", "vulkan:GPU", "cpu1", "vulkan:", "vulkan:-1", "Vulkan0,Vulkan1"] {
        assert!(name.parse::<Device>().is_err(), "{name}");
    }
}
