//! Handles that free themselves. Each starts out null, which may be freed too, so a failure halfway leaks nothing.

use std::ffi::CString;
use std::io::Cursor;
use std::sync::Arc;

use ash::vk;

use super::device::Device;
use super::failure;
use crate::{Code, Error, Result};

pub struct Buffer {
    pub(super) handle: vk::Buffer,
    pub(super) memory: vk::DeviceMemory,
    pub(super) address: vk::DeviceAddress,
    pub(super) words: usize,
    device: Arc<Device>,
}

impl Buffer {
    /// `kinds` are the kinds of memory that will do, the best first.
    pub(super) fn new(device: &Arc<Device>, words: usize, kinds: &[vk::MemoryPropertyFlags]) -> Result<Self> {
        use vk::BufferUsageFlags as Usage;
        let bytes =
            (words as u64).checked_mul(4).filter(|&bytes| bytes <= device.largest_buffer).ok_or(Error::Memory)?;
        let usage = Usage::STORAGE_BUFFER | Usage::SHADER_DEVICE_ADDRESS | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let handle = unsafe { device.create_buffer(&vk::BufferCreateInfo::default().size(bytes).usage(usage), None) }
            .map_err(failure)?;
        let mut buffer = Self { handle, memory: vk::DeviceMemory::null(), address: 0, words, device: device.clone() };

        let needs = unsafe { device.get_buffer_memory_requirements(handle) };
        let allowed = device
            .memory
            .memory_types_as_slice()
            .iter()
            .zip(0..)
            .filter(|(_, index)| needs.memory_type_bits >> index & 1 == 1);
        let found = kinds.iter().find_map(|&kind| allowed.clone().find(|(own, _)| own.property_flags.contains(kind)));
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(found.ok_or(Error::Memory)?.1);
        unsafe {
            buffer.memory = device.allocate_memory(&info.push_next(&mut flags), None).map_err(failure)?;
            device.bind_buffer_memory(handle, buffer.memory, 0).map_err(failure)?;
            buffer.address = device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(handle));
        }
        Ok(buffer)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        unsafe {
            self.device.destroy_buffer(self.handle, None);
            self.device.free_memory(self.memory, None);
        }
    }
}

pub struct Kernel {
    pub(super) pipeline: vk::Pipeline,
    device: Arc<Device>,
}

impl Kernel {
    pub(super) fn new(device: &Arc<Device>, code: &Code) -> Result<Self> {
        let invalid = |error: &dyn std::error::Error| Error::Compile(error.to_string());
        let words = ash::util::read_spv(&mut Cursor::new(&code.bytes)).map_err(|error| invalid(&error))?;
        let entry = CString::new(code.entry).map_err(|error| invalid(&error))?;
        let module = unsafe { device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&words), None) };
        let module = module.map_err(|error| invalid(&error))?;
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module)
            .name(&entry);
        let mut size = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(plane) = code.plane {
            size.required_subgroup_size = plane as u32;
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS).push_next(&mut size);
        }
        let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(device.layout);
        let pipelines = unsafe { device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None) };
        unsafe { device.destroy_shader_module(module, None) };
        Ok(Self { pipeline: pipelines.map_err(|(_, error)| invalid(&error))?[0], device: device.clone() })
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        unsafe { self.device.destroy_pipeline(self.pipeline, None) };
    }
}

/// A command buffer with a pool of its own, so that any thread may fill it.
pub struct Recording {
    pub(super) commands: vk::CommandBuffer,
    pool: vk::CommandPool,
    device: Arc<Device>,
}

impl Recording {
    pub(super) fn new(device: &Arc<Device>, level: vk::CommandBufferLevel) -> Result<Self> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(device.family);
        let pool = unsafe { device.create_command_pool(&info, None) }.map_err(failure)?;
        let mut recording = Self { commands: vk::CommandBuffer::null(), pool, device: device.clone() };
        let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).level(level).command_buffer_count(1);
        recording.commands = unsafe { device.allocate_command_buffers(&info) }.map_err(failure)?[0];
        Ok(recording)
    }

    /// Replaces its commands. It must not be running.
    pub(super) fn fill(&mut self, write: impl FnOnce(vk::CommandBuffer)) -> Result<()> {
        let inherited = vk::CommandBufferInheritanceInfo::default();
        let info = vk::CommandBufferBeginInfo::default().inheritance_info(&inherited);
        unsafe {
            self.device.reset_command_pool(self.pool, vk::CommandPoolResetFlags::empty()).map_err(failure)?;
            self.device.begin_command_buffer(self.commands, &info).map_err(failure)?;
            write(self.commands);
            self.device.end_command_buffer(self.commands).map_err(failure)
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        unsafe { self.device.destroy_command_pool(self.pool, None) };
    }
}
