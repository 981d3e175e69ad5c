//! Finding a device's matrix units, which Vulkan calls cooperative matrices.

use ash::khr::cooperative_matrix;
use ash::vk::{self, ComponentTypeKHR as Number};

use super::device::Instance;
use crate::MatrixUnits;
use crate::kernels::MOST_THREADS;

/// The largest that the kernels can use, if any.
pub fn find(instance: &Instance, device: vk::PhysicalDevice) -> Option<MatrixUnits> {
    instance.has(device, cooperative_matrix::NAME).then_some(())?;
    let (mut matrices, mut halves) =
        (vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default(), vk::PhysicalDeviceVulkan12Features::default());
    let (mut usual, mut sizes) =
        (vk::PhysicalDeviceVulkan11Properties::default(), vk::PhysicalDeviceVulkan13Properties::default());
    let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut matrices).push_next(&mut halves);
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut usual).push_next(&mut sizes);
    let api = cooperative_matrix::Instance::new(&instance.library, &instance.api);
    let kinds = unsafe {
        instance.api.get_physical_device_features2(device, &mut features);
        instance.api.get_physical_device_properties2(device, &mut properties);
        api.get_physical_device_cooperative_matrix_properties(device).ok()?
    };
    let plane = usual.subgroup_size as usize;
    let can_fix_planes = sizes.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE)
        && sizes.max_compute_workgroup_subgroups as usize >= MOST_THREADS / plane;
    (matrices.cooperative_matrix == vk::TRUE && halves.shader_float16 == vk::TRUE && can_fix_planes).then_some(())?;

    let numbers = [Number::FLOAT16, Number::FLOAT16, Number::FLOAT32, Number::FLOAT32];
    let fitting = kinds.iter().filter(|kind| {
        [kind.a_type, kind.b_type, kind.c_type, kind.result_type] == numbers
            && (kind.scope, kind.saturating_accumulation) == (vk::ScopeKHR::SUBGROUP, vk::FALSE)
    });
    let shapes = fitting.map(|kind| [kind.m_size, kind.n_size, kind.k_size].map(|size| size as usize));
    let usable = shapes.map(|shape| MatrixUnits { plane, shape }).filter(|units| units.is_usable());
    usable.max_by_key(|units| units.shape.iter().product::<usize>())
}
