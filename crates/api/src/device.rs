//! The names of devices.

use std::fmt;
use std::str::FromStr;

/// Where a model runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The CPU.
    #[default]
    Auto,
    Cpu,
    /// The one with this index, or else the best. It is an error if that cannot run the model.
    Vulkan(Option<usize>),
}

impl FromStr for Device {
    type Err = String;

    /// Takes llama.cpp's `none` and `Vulkan0` too.
    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.trim().to_ascii_lowercase();
        let (kind, index) =
            name.split_at(name.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(name.len()));
        match (kind, index, index.strip_prefix(':').unwrap_or(index).parse()) {
            ("auto", "", _) => Ok(Self::Auto),
            ("cpu" | "none", "", _) => Ok(Self::Cpu),
            ("vulkan", "", _) => Ok(Self::Vulkan(None)),
            ("vulkan", _, Ok(index)) => Ok(Self::Vulkan(Some(index))),
            ("cuda" | "rocm" | "metal" | "mtl", ..) => Err(format!("{kind} is not built in Vicugna yet; try vulkan")),
            _ => Err("a device is auto, cpu, vulkan or vulkan:N, and a model runs on only one".into()),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Vulkan(None) => f.write_str("vulkan"),
            Self::Vulkan(Some(index)) => write!(f, "vulkan:{index}"),
        }
    }
}

#[test]
fn names_are_read_in_both_spellings() {
    let (zero, one) = (Device::Vulkan(Some(0)), Device::Vulkan(Some(1)));
    for (name, device) in
        [("none", Device::Cpu), ("Vulkan0", zero), (" vulkan:1", one), ("VULKAN", Device::Vulkan(None))]
    {
        assert_eq!(name.parse(), Ok(device));
    }
    for name in ["", "cpu1", "vulkan:", "vulkan:-1", "Vulkan0,Vulkan1", "CUDA0"] {
        assert!(name.parse::<Device>().is_err(), "{name}");
    }
}
