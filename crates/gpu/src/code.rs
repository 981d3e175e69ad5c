//! From a kernel to a driver's language. CubeCL serves as a compiler and nothing more.

use cubecl_core::ir::features::{MmaConfig, TypeUsage};
use cubecl_core::ir::settings::Dim3;
use cubecl_core::ir::{DeviceIdentity, ElemType, FloatKind, HardwareProperties, MemoryDeviceProperties};
use cubecl_core::prelude::*;
use cubecl_core::profile::TimingMethod;
use cubecl_core::{Compiler, VulkanCompilationOptions, WgpuCompilationOptions};
use cubecl_cpp::shared::{CompilationOptions, CppCompiler, CppSupportedFeatures};
use cubecl_cpp::target::Cuda;
use cubecl_runtime::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl_spirv::SpirvCompiler;
use cubecl_wgpu::WgslCompiler;

use crate::kernels::{self, HALF, Kernel, MOST_BUFFERS, MOST_THREADS, Memory, MemoryCompilationArg, SHARED_BYTES};
use crate::{Error, MatrixUnits, Result};

/// All that kernels depend on in a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub language: Language,
    pub units: Option<MatrixUnits>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// Version 1.6, with its addresses in push constants.
    Spirv,
    /// CUDA's C++, which HIP reads too.
    Cuda,
    Wgsl,
}

/// It takes the addresses of its arguments, and one more that is never read.
pub struct Code {
    /// The name of its function.
    pub entry: &'static str,
    pub bytes: Vec<u8>,
    pub arguments: usize,
    pub threads: usize,
    /// The size that its subgroups must have, if any.
    pub plane: Option<usize>,
    pub shared_bytes: usize,
}

/// How many buffers a kernel has of words, of vectors and of atoms.
pub type Counts = [usize; 3];

impl Code {
    pub(crate) fn new(kernel: &Kernel, counts: Counts, bytes: Vec<u8>, shared_bytes: usize) -> Self {
        let (entry, threads, plane) = (kernel.name(), kernel.threads(), kernel.plane());
        Self { entry, bytes, arguments: counts.iter().sum(), threads, plane, shared_bytes }
    }
}

/// CubeCL panics on some of what it cannot translate, and then the next device must get its turn.
pub fn translate(kernel: &Kernel, counts: Counts, target: Target) -> Result<Code> {
    let outcome = std::panic::catch_unwind(|| generate(kernel, counts, target));
    outcome.unwrap_or_else(|_| Err(Error::Compile(format!("CubeCL panicked on `{}`", kernel.name()))))
}

fn generate(kernel: &Kernel, counts: Counts, target: Target) -> Result<Code> {
    let definition = define(kernel, counts, target);
    let translated = match target.language {
        Language::Spirv => {
            let vulkan = VulkanCompilationOptions {
                supports_dp4a: true,
                // Without this, CubeCL gives shared memory the wrong type.
                supports_explicit_smem: true,
                max_spirv_version: (1, 6),
                max_vector_size: 4,
                push_constant_size: (MOST_BUFFERS + 1) * size_of::<u64>(),
                ..Default::default()
            };
            let options = WgpuCompilationOptions { supports_vulkan_compiler: true, vulkan, ..Default::default() };
            let module = SpirvCompiler.compile(definition, &options);
            module.map(|module| (bytemuck::cast_slice(&module.assembled_module).to_vec(), module.shared_size))
        }
        Language::Cuda => {
            let supports_features = CppSupportedFeatures { dp4a: true, ..Default::default() };
            let options = CompilationOptions { supports_features, ..Default::default() };
            let source = CppCompiler::<Cuda>::default().compile(definition, &options);
            source.map(|source| (source.source.into_bytes(), source.shared_memory_size))
        }
        Language::Wgsl => {
            let shader = WgslCompiler.compile(definition, &WgpuCompilationOptions::default());
            shader.map(|shader| (shader.to_string().into_bytes(), shader.shared_memory_size))
        }
    };
    let (bytes, shared_bytes) = translated.map_err(|error| Error::Compile(error.to_string()))?;
    Ok(Code::new(kernel, counts, bytes, shared_bytes))
}

fn define(kernel: &Kernel, counts: Counts, target: Target) -> KernelDefinition {
    // Or else it would obey a `cubecl.toml` in the working folder or above.
    CubeClRuntimeConfig::try_set(CubeClRuntimeConfig::default());
    let settings =
        KernelSettings::new(Dim3::new_1d(kernel.threads() as u32), ExecutionMode::Unchecked, AddressType::U32);
    let mut builder = KernelBuilder::new(settings.kernel_name(kernel.name()));
    builder.runtime_properties(TargetProperties::default());
    builder.device_properties(&properties(target));
    let [words, vectors, atoms] =
        counts.map(|count| std::iter::repeat_n(BufferCompilationArg { inplace: None }, count));
    let arguments = MemoryCompilationArg { words: words.collect(), vectors: vectors.collect(), atoms: atoms.collect() };
    let mut memory = <Memory as LaunchArg>::expand(&arguments, &mut builder);
    kernels::entry::expand(&builder.scope, &mut memory, kernel.clone());
    builder.build()
}

/// Its sizes are the least that drivers insist on.
fn properties(target: Target) -> DeviceProperties {
    let (threads, groups) = (MOST_THREADS as u32, u16::MAX.into());
    let hardware = HardwareProperties {
        load_width: 128,
        vector_register_count: None,
        plane_size_min: 1,
        plane_size_max: 128,
        max_bindings: MOST_BUFFERS as u32,
        max_shared_memory_size: SHARED_BYTES,
        max_cube_count: (groups, groups, groups),
        max_units_per_cube: threads,
        max_cube_dim: (threads, 1, 1),
        num_streaming_multiprocessors: None,
        num_cpu_cores: None,
        last_level_cache_size: None,
        num_tensor_cores: None,
        min_tensor_cores_dim: None,
        max_vector_size: 4,
        cube_mma_reserved_shared_memory: 0,
    };
    let memory = MemoryDeviceProperties::new(u32::MAX.into(), 256);
    let mut device =
        DeviceProperties::new(Default::default(), memory, hardware, TimingMethod::System, DeviceIdentity::default());
    if target.language == Language::Cuda || target.units.is_some() {
        device.register_type_usage(HALF, TypeUsage::Conversion);
    }
    device.features.matmul.cmma.extend(target.units.map(|units| {
        let [m, n, k] = units.shape.map(|size| size as u32);
        MmaConfig { a_type: HALF, b_type: HALF, cd_type: ElemType::Float(FloatKind::F32), m, n, k }
    }));
    device
}
