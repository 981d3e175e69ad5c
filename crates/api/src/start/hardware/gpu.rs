//! The driver behind each of the GPUs' APIs.

use std::cmp::Reverse;
use std::sync::Arc;

use vicugna_gpu::streams::{Streams, Vendor};
use vicugna_gpu::vulkan::Vulkan;
use vicugna_gpu::webgpu::{Base, WebGpu};
use vicugna_gpu::{Demands, Driver, Gpu, Trust};
use vicugna_program::{Limits, Program};

use super::{Accelerator, Found, Kind, Needs, cache_folder, refusal};
use crate::{Device, GpuApi, Result, available_memory};

pub fn list(api: GpuApi) -> Result<Vec<Found>> {
    let vulkan = "install your GPU's driver, and on Linux `libvulkan1` or `vulkan-loader`";
    let (all, advice) = match api {
        GpuApi::Cuda => (Streams::devices(Vendor::Nvidia), "install NVIDIA's driver and the CUDA toolkit"),
        GpuApi::Rocm => (Streams::devices(Vendor::Amd), "install ROCm 6 or 7"),
        GpuApi::Metal => (WebGpu::devices(Base::Metal), "it needs macOS or iOS"),
        GpuApi::Vulkan => (Vulkan::devices(), vulkan),
        GpuApi::WebGpu => (WebGpu::devices(Base::Vulkan), vulkan),
    };
    let all = all.map_err(|error| refusal(Device::Gpu(api, None), format!("{error}; {advice}")))?;
    let advice = if api == GpuApi::Vulkan { "update its driver, or try `--device webgpu`" } else { advice };
    let mut all = Vec::from_iter(all.into_iter().enumerate());
    all.sort_by_key(|(_, own)| (own.lack.is_some(), own.kind, Reverse(own.memory_bytes)));
    let found = all.into_iter().map(|(index, own)| Found {
        device: Device::Gpu(api, Some(index)),
        details: format!("{}, {}", format!("{:?}", own.kind).to_lowercase(), own.driver),
        kind: match own.kind {
            vicugna_gpu::Kind::Discrete => Kind::Discrete,
            vicugna_gpu::Kind::Integrated => Kind::Integrated,
            vicugna_gpu::Kind::Software => Kind::Software,
        },
        name: own.name,
        memory_bytes: own.memory_bytes.unwrap_or_else(available_memory),
        problem: own.lack.map(|lack| format!("it lacks {lack}; {advice}")),
    });
    Ok(found.collect())
}

/// Unless it `must_pass` its check, it is as the conformance suite needs it, with nothing from the disk.
pub fn open(found: &Found, must_pass: bool) -> Result<Arc<dyn Accelerator>> {
    fn wrap<D: Driver>(driver: D, trust: Option<Trust>) -> vicugna_gpu::Result<Arc<dyn Accelerator>> {
        Ok(Arc::new(if let Some(trust) = trust { Gpu::trusted(driver, trust)? } else { Gpu::new(driver) }))
    }
    let Device::Gpu(api, Some(index)) = found.device else { unreachable!("{} is not a listed GPU", found.device) };
    let cache = cache_folder("kernels");
    let identity = &format!("{} {}", found.name, found.details);
    let trust =
        must_pass.then_some(Trust { identity, cache: cache.as_deref(), has_own_memory: found.kind == Kind::Discrete });
    let opened = match api {
        GpuApi::Cuda => Streams::open(Vendor::Nvidia, index).and_then(|driver| wrap(driver, trust)),
        GpuApi::Rocm => Streams::open(Vendor::Amd, index).and_then(|driver| wrap(driver, trust)),
        GpuApi::Metal => WebGpu::open(Base::Metal, index).and_then(|driver| wrap(driver, trust)),
        GpuApi::Vulkan => Vulkan::open(index).and_then(|driver| wrap(driver, trust)),
        GpuApi::WebGpu => WebGpu::open(Base::Vulkan, index).and_then(|driver| wrap(driver, trust)),
    };
    opened.map_err(|error| refusal(found.device, error))
}

impl<D: Driver> Accelerator for Gpu<D> {
    fn needs(&self, program: &Program, limits: Limits) -> Result<Needs, String> {
        let Demands { weight_bytes, scratch_bytes, page_bytes, .. } =
            Demands::of(program, limits, self.target()).map_err(|error| error.to_string())?;
        Ok(Needs { weight_bytes, scratch_bytes, page_bytes })
    }

    fn free_bytes(&self) -> Option<u64> {
        self.driver().free_bytes()
    }

    fn read_rate(&self) -> Result<f64, String> {
        Gpu::read_rate(self).map_err(|error| error.to_string())
    }

    fn has_matrix_units(&self) -> bool {
        self.target().units.is_some()
    }
}
