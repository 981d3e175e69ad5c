//! Finding and opening a device.

use std::ffi::CStr;
use std::ops::Deref;

use ash::vk;

use super::{failure, units};
use crate::kernels::{MOST_BUFFERS, MOST_THREADS, SHARED_BYTES};
use crate::{Description, Error, Kind, MatrixUnits, Result};

const SHARED_LAYOUT: &CStr = ash::khr::workgroup_memory_explicit_layout::NAME;

pub struct Instance {
    pub api: ash::Instance,
    pub library: ash::Entry,
}

pub struct Device {
    api: ash::Device,
    pub family: u32,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub largest_buffer: u64,
    /// Serves all kernels.
    pub layout: vk::PipelineLayout,
    pub units: Option<MatrixUnits>,
    physical: vk::PhysicalDevice,
    instance: Instance,
}

impl Instance {
    pub fn new() -> Result<Self> {
        // SAFETY: the system's loader implements the API that its name promises.
        let library =
            unsafe { ash::Entry::load() }.map_err(|error| Error::Absent(format!("no Vulkan loader: {error}")))?;
        let application = vk::ApplicationInfo::default().application_name(c"vicugna").api_version(vk::API_VERSION_1_3);
        let api =
            unsafe { library.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None) };
        Ok(Self { api: api.map_err(|error| Error::Absent(format!("no Vulkan driver: {error}")))?, library })
    }

    pub fn devices(&self) -> Result<Vec<vk::PhysicalDevice>> {
        unsafe { self.api.enumerate_physical_devices() }
            .map_err(|error| Error::Absent(format!("no Vulkan device: {error}")))
    }

    pub fn describe(&self, device: vk::PhysicalDevice) -> Description {
        let properties = unsafe { self.api.get_physical_device_properties(device) };
        let memory = unsafe { self.api.get_physical_device_memory_properties(device) };
        let own =
            memory.memory_heaps_as_slice().iter().filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        let is_recent = properties.api_version >= vk::API_VERSION_1_3;
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        if is_recent {
            unsafe {
                self.api.get_physical_device_properties2(
                    device,
                    &mut vk::PhysicalDeviceProperties2::default().push_next(&mut driver),
                )
            };
        }
        let text = |name: Result<&CStr, _>| name.unwrap_or_default().to_string_lossy().into_owned();
        let limits = properties.limits;
        let needs = [
            (is_recent, "Vulkan 1.3"),
            (self.has(device, SHARED_LAYOUT), "VK_KHR_workgroup_memory_explicit_layout"),
            (self.family(device).is_some(), "a queue for computing"),
            (limits.max_compute_shared_memory_size as usize >= SHARED_BYTES, "32 KiB of shared memory"),
            (
                limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]) as usize
                    >= MOST_THREADS,
                "workgroups of 256",
            ),
        ];
        Description {
            name: text(properties.device_name_as_c_str()),
            kind: match properties.device_type {
                vk::PhysicalDeviceType::DISCRETE_GPU => Kind::Discrete,
                vk::PhysicalDeviceType::INTEGRATED_GPU | vk::PhysicalDeviceType::VIRTUAL_GPU => Kind::Integrated,
                _ => Kind::Software,
            },
            driver: format!("{} {}", text(driver.driver_name_as_c_str()), text(driver.driver_info_as_c_str())),
            memory_bytes: own.map(|heap| heap.size).max(),
            lack: needs.into_iter().find(|need| !need.0).map(|need| need.1),
        }
    }

    pub fn has(&self, device: vk::PhysicalDevice, extension: &CStr) -> bool {
        let extensions = unsafe { self.api.enumerate_device_extension_properties(device) }.unwrap_or_default();
        extensions.iter().any(|own| own.extension_name_as_c_str() == Ok(extension))
    }

    fn family(&self, device: vk::PhysicalDevice) -> Option<u32> {
        let families = unsafe { self.api.get_physical_device_queue_family_properties(device) };
        families
            .iter()
            .position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))
            .map(|index| index as u32)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        unsafe { self.api.destroy_instance(None) };
    }
}

impl Device {
    pub fn new(instance: Instance, index: usize) -> Result<Self> {
        let devices = instance.devices()?;
        let &physical = devices.get(index).ok_or_else(|| Error::Absent(format!("Vulkan has no device {index}")))?;
        if let Description { name, lack: Some(lack), .. } = instance.describe(physical) {
            return Err(Error::Absent(format!("{name} lacks {lack}")));
        }
        let family = instance.family(physical).expect("it lacks nothing");
        let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
        let units = units::find(&instance, physical);
        // Vulkan 1.3 requires all of these but the first.
        let mut older = vk::PhysicalDeviceVulkan12Features::default()
            .shader_float16(units.is_some())
            .buffer_device_address(true)
            .vulkan_memory_model(true)
            .vulkan_memory_model_device_scope(true);
        let mut newer = vk::PhysicalDeviceVulkan13Features::default()
            .shader_integer_dot_product(true)
            .subgroup_size_control(true)
            .compute_full_subgroups(true);
        let mut layout = vk::PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR::default()
            .workgroup_memory_explicit_layout(true);
        let mut matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default().cooperative_matrix(true);
        let extensions = [SHARED_LAYOUT.as_ptr(), ash::khr::cooperative_matrix::NAME.as_ptr()];
        let info =
            vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions[..1]);
        let mut info = info.push_next(&mut older).push_next(&mut newer).push_next(&mut layout);
        if units.is_some() {
            info = info.enabled_extension_names(&extensions).push_next(&mut matrices);
        }
        let api = unsafe { instance.api.create_device(physical, &info, None) }.map_err(failure)?;

        let mut limits = vk::PhysicalDeviceMaintenance3Properties::default();
        unsafe {
            instance.api.get_physical_device_properties2(
                physical,
                &mut vk::PhysicalDeviceProperties2::default().push_next(&mut limits),
            )
        };
        let memory = unsafe { instance.api.get_physical_device_memory_properties(physical) };
        let (largest_buffer, layout) = (limits.max_memory_allocation_size, vk::PipelineLayout::null());
        let mut device = Self { api, family, memory, largest_buffer, layout, units, physical, instance };
        let size = size_of::<[vk::DeviceAddress; MOST_BUFFERS + 1]>() as u32;
        let addresses = [vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE).size(size)];
        let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&addresses);
        device.layout = unsafe { device.create_pipeline_layout(&info, None) }.map_err(failure)?;
        Ok(device)
    }

    /// In the largest heap of the device's own.
    pub fn free_bytes(&self) -> Option<u64> {
        self.instance.has(self.physical, ash::ext::memory_budget::NAME).then_some(())?;
        let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        let mut memory = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
        unsafe { self.instance.api.get_physical_device_memory_properties2(self.physical, &mut memory) };
        let heaps = self.memory.memory_heaps_as_slice().iter().enumerate();
        let own = heaps.filter(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        let (heap, _) = own.max_by_key(|(_, heap)| heap.size)?;
        Some(budget.heap_budget[heap].saturating_sub(budget.heap_usage[heap]))
    }
}

impl Deref for Device {
    type Target = ash::Device;

    fn deref(&self) -> &ash::Device {
        &self.api
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        unsafe {
            self.api.destroy_pipeline_layout(self.layout, None);
            self.api.destroy_device(None);
        }
    }
}
