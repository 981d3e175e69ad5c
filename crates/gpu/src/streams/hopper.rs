//! The calls that only NVIDIA's GPUs from sm_90 on need.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::api::Handle;
use super::library::{self, functions};
use super::{Kernel, Vendor};
use crate::{Error, Result};

/// `CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES`.
const MOST_SHARED_BYTES: i32 = 8;
/// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`.
const STARTS_EARLY: u32 = 6;

/// `CUlaunchConfig`.
#[repr(C)]
pub struct Launch {
    grid: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    attributes: *const Attribute,
    attribute_count: u32,
}

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

functions!(Hopper {
    set_attribute = "cuFuncSetAttribute" (Handle, i32, i32);
    launch = "cuLaunchKernelEx" (*const Launch, Handle, *mut *mut c_void, *mut *mut c_void);
});

impl Hopper {
    pub fn load() -> Result<Self> {
        Self::of(library::driver(Vendor::Nvidia)?, Vendor::Nvidia)
    }

    pub fn allow_shared(&self, function: Handle, bytes: u32) -> i32 {
        unsafe { (self.set_attribute)(function, MOST_SHARED_BYTES, bytes as i32) }
    }

    pub fn launch_early(&self, kernel: &Kernel, grid: [u32; 3], stream: Handle, arguments: &mut [*mut c_void]) -> i32 {
        let early = Attribute { id: STARTS_EARLY, padding: 0, value: std::array::from_fn(|at| u32::from(at == 0)) };
        let (threads, shared_bytes) = ([kernel.threads, 1, 1], kernel.shared_bytes);
        let launch = Launch { grid, threads, shared_bytes, stream, attributes: &raw const early, attribute_count: 1 };
        unsafe { (self.launch)(&raw const launch, kernel.function, arguments.as_mut_ptr(), null_mut()) }
    }
}
