//! The driver behind each of the GPUs' APIs.

use std::cmp::Reverse;
use std::sync::Arc;

use vicugna_gpu::streams::{Streams, Vendor};
use vicugna_gpu::vulkan::Vulkan;
use vicugna_gpu::{Demands, Gpu};
use vicugna_program::{Backend, Program, Step};

use super::{Found, refusal};
use crate::{Device, GpuApi, Result};

pub fn list(api: GpuApi) -> Result<Vec<Found>> {
    let (all, advice) = match api {
        GpuApi::Cuda => (Streams::devices(Vendor::Nvidia), "install NVIDIA's driver and the CUDA toolkit"),
        GpuApi::Rocm => (Streams::devices(Vendor::Amd), "install ROCm 6 or 7"),
        GpuApi::Vulkan => {
            (Vulkan::devices(), "install your GPU's driver, and on Linux `libvulkan1` or `vulkan-loader`")
        }
    };
    let all = all.map_err(|error| refusal(Device::Gpu(api, None), format!("{error}; {advice}")))?;
    let mut all = Vec::from_iter(all.into_iter().enumerate());
    all.sort_by_key(|(_, own)| (own.lack.is_some(), own.kind, Reverse(own.memory_bytes)));
    let found = all.into_iter().map(|(index, own)| Found {
        device: Device::Gpu(api, Some(index)),
        details: format!("{}, {}", format!("{:?}", own.kind).to_lowercase(), own.driver),
        name: own.name,
        memory_bytes: own.memory_bytes,
        problem: own.lack.map(|lack| format!("it lacks {lack}; {advice}")),
    });
    Ok(found.collect())
}

pub fn open(device: Device) -> Result<Arc<dyn Backend + Send + Sync>> {
    let Device::Gpu(api, Some(index)) = device else { unreachable!("{device} is not a listed GPU") };
    let opened = match api {
        GpuApi::Cuda => Streams::open(Vendor::Nvidia, index).map(|driver| Arc::new(Gpu::new(driver)) as _),
        GpuApi::Rocm => Streams::open(Vendor::Amd, index).map(|driver| Arc::new(Gpu::new(driver)) as _),
        GpuApi::Vulkan => Vulkan::open(index).map(|driver| Arc::new(Gpu::new(driver)) as _),
    };
    opened.map_err(|error| refusal(device, error))
}

pub fn weight_bytes(device: Device, program: &Program) -> Result<u64> {
    Ok(Demands::of(program, &Step::default()).map_err(|error| refusal(device, error))?.weight_bytes)
}
