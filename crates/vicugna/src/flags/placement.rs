//! The flags that say which devices take which parts of a model.

use std::str::FromStr;

use clap::{Args, ValueEnum};
use vicugna_api::{Device, Pin, Placement};

use super::on_or_off;

#[derive(Args)]
#[command(next_help_heading = "Devices")]
pub struct PlacementFlags {
    /// auto, cpu, or a list of cuda, rocm, metal, vulkan, webgpu or ascend, each with an optional :N, or openvino with an
    /// optional :CPU, :GPU or :NPU. auto takes the best that works, and else the CPU; a named device that fails is an error
    #[arg(long, alias = "-dev", env = "LLAMA_ARG_DEVICE", default_value = "auto")]
    device: List<Device>,
    /// The same as `vicugna devices`
    #[arg(long)]
    pub list_devices: bool,
    /// The most layers on GPUs, with the output as one: a number, all or auto [default: as many as fit]
    #[arg(long, aliases = ["-ngl", "--n-gpu-layers"], env = "LLAMA_ARG_N_GPU_LAYERS", value_name = "N")]
    gpu_layers: Option<Layers>,
    /// Keep all experts on the CPU
    #[arg(long, alias = "-cmoe", env = "LLAMA_ARG_CPU_MOE")]
    cpu_moe: bool,
    /// Keep the experts of the first N layers on the CPU [default: as many as do not fit]
    #[arg(long, alias = "-ncmoe", env = "LLAMA_ARG_N_CPU_MOE", value_name = "N")]
    n_cpu_moe: Option<usize>,
    /// How GPUs or ranks share the layers, such as 3,1 [default: by free memory]
    #[arg(long, alias = "-ts", env = "LLAMA_ARG_TENSOR_SPLIT", value_name = "SHARES")]
    tensor_split: Option<List<Share>>,
    /// Put the matrices whose names match a regular expression on a device, such as exps=CPU. It takes a list
    #[arg(
        long,
        alias = "-ot",
        env = "LLAMA_ARG_OVERRIDE_TENSOR",
        value_name = "PATTERN=DEVICE",
        value_delimiter = ','
    )]
    override_tensor: Vec<Pin>,
    /// none uses only the GPU of --main-gpu, and mpi shares the layers among the ranks of mpiexec. The others all share
    /// them among GPUs
    #[arg(
        long,
        alias = "-sm",
        env = "LLAMA_ARG_SPLIT_MODE",
        value_name = "MODE",
        default_value = "layer",
        ignore_case = true
    )]
    split_mode: SplitMode,
    /// Its place among the GPUs, from 0
    #[arg(long, alias = "-mg", env = "LLAMA_ARG_MAIN_GPU", value_name = "N", default_value = "0")]
    main_gpu: usize,
    /// MiB to leave free on each GPU; of a list, the largest counts [default: 1024, or 256 with -ngl]
    #[arg(long, alias = "-fitt", env = "LLAMA_ARG_FIT_TARGET", value_name = "MIB")]
    fit_target: Option<List<u32>>,
    /// off leaves none free
    #[arg(long, alias = "-fit", env = "LLAMA_ARG_FIT", value_name = "on|off", value_parser = on_or_off)]
    fit: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum SplitMode {
    None,
    Layer,
    Row,
    Tensor,
    Mpi,
}

impl PlacementFlags {
    pub fn has_ranks(&self) -> bool {
        self.split_mode == SplitMode::Mpi
    }

    pub fn placement(&self) -> Placement {
        let margin =
            self.fit_target.as_ref().and_then(|list| list.0.iter().max()).map(|&mebibytes| u64::from(mebibytes) << 20);
        Placement {
            devices: self.device.0.clone(),
            only_gpu: (self.split_mode == SplitMode::None).then_some(self.main_gpu),
            gpu_layers: self.gpu_layers.and_then(|layers| layers.0),
            cpu_experts: if self.cpu_moe { usize::MAX } else { self.n_cpu_moe.unwrap_or(0) },
            shares: self.tensor_split.iter().flat_map(List::shares).collect(),
            pins: self.override_tensor.clone(),
            margin: if self.fit == Some(false) { Some(0) } else { margin },
        }
    }
}

/// Written with commas, or as in llama-bench with slashes.
#[derive(Clone)]
pub struct List<T>(pub Vec<T>);

impl<T: FromStr> FromStr for List<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        text.split([',', '/']).map(|item| item.trim().parse()).collect::<Result<_, _>>().map(Self)
    }
}

impl List<Share> {
    /// Zeros alone ask for the default.
    pub fn shares(&self) -> Vec<f32> {
        Vec::from_iter(self.0.iter().map(|share| share.0).filter(|_| self.0.iter().any(|share| share.0 > 0.0)))
    }
}

#[derive(Clone, Copy)]
pub struct Share(f32);

impl FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse()
            .ok()
            .filter(|share| (0.0..f32::INFINITY).contains(share))
            .map(Self)
            .ok_or("a share is a number of 0 or more")
    }
}

/// `None` is as many as fit.
#[derive(Clone, Copy)]
pub struct Layers(pub Option<usize>);

impl FromStr for Layers {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "auto" | "-1" => Ok(Self(None)),
            "all" | "-2" => Ok(Self(Some(usize::MAX))),
            number => number.parse().map(|count| Self(Some(count))).map_err(|_| "write a number, all or auto"),
        }
    }
}
