//! The calls that CUDA's driver API and HIP have in common.

use std::ffi::{CStr, c_char, c_void};

use super::Vendor;
use super::library::{self, functions};
use crate::{Description, Error, Kind, Result};

/// The same status in both.
const OUT_OF_MEMORY: i32 = 2;
/// An attribute's number for NVIDIA and for AMD, and then two of NVIDIA's.
const IS_INTEGRATED: [i32; 2] = [18, 16];
const CAPABILITY: [i32; 2] = [75, 76];

/// A pointer that only the library follows.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(pub usize);

functions!(Api {
    start = "cuInit" | "hipInit" (u32);
    version = "cuDriverGetVersion" | "hipDriverGetVersion" (*mut i32);
    count = "cuDeviceGetCount" | "hipGetDeviceCount" (*mut i32);
    device = "cuDeviceGet" | "hipDeviceGet" (*mut i32, i32);
    name = "cuDeviceGetName" | "hipDeviceGetName" (*mut u8, i32, i32);
    memory = "cuDeviceTotalMem_v2" | "hipDeviceTotalMem" (*mut usize, i32);
    free_memory = "cuMemGetInfo_v2" | "hipMemGetInfo" (*mut usize, *mut usize);
    attribute = "cuDeviceGetAttribute" | "hipDeviceGetAttribute" (*mut i32, i32, i32);
    retain_context = "cuDevicePrimaryCtxRetain" | "hipDevicePrimaryCtxRetain" (*mut Handle, i32);
    set_context = "cuCtxSetCurrent" | "hipCtxSetCurrent" (Handle);
    create_stream = "cuStreamCreate" | "hipStreamCreateWithFlags" (*mut Handle, u32);
    destroy_stream = "cuStreamDestroy_v2" | "hipStreamDestroy" (Handle);
    synchronize = "cuStreamSynchronize" | "hipStreamSynchronize" (Handle);
    allocate = "cuMemAlloc_v2" | "hipMalloc" (*mut Handle, usize);
    free = "cuMemFree_v2" | "hipFree" (Handle);
    fill = "cuMemsetD32Async" | "hipMemsetD32Async" (Handle, u32, usize, Handle);
    upload = "cuMemcpyHtoDAsync_v2" | "hipMemcpyHtoDAsync" (Handle, *const u32, usize, Handle);
    copy = "cuMemcpyDtoDAsync_v2" | "hipMemcpyDtoDAsync" (Handle, Handle, usize, Handle);
    download = "cuMemcpyDtoHAsync_v2" | "hipMemcpyDtoHAsync" (*mut u32, Handle, usize, Handle);
    load_module = "cuModuleLoadData" | "hipModuleLoadData" (*mut Handle, *const u8);
    unload_module = "cuModuleUnload" | "hipModuleUnload" (Handle);
    get_function = "cuModuleGetFunction" | "hipModuleGetFunction" (*mut Handle, Handle, *const c_char);
    launch = "cuLaunchKernel" | "hipModuleLaunchKernel"
        (Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut *mut c_void, *mut *mut c_void);
    begin_capture = "cuStreamBeginCapture_v2" | "hipStreamBeginCapture" (Handle, u32);
    end_capture = "cuStreamEndCapture" | "hipStreamEndCapture" (Handle, *mut Handle);
    destroy_graph = "cuGraphDestroy" | "hipGraphDestroy" (Handle);
    instantiate = "cuGraphInstantiateWithFlags" | "hipGraphInstantiateWithFlags" (*mut Handle, Handle, u64);
    replay = "cuGraphLaunch" | "hipGraphLaunch" (Handle, Handle);
    destroy_replay = "cuGraphExecDestroy" | "hipGraphExecDestroy" (Handle);
});

impl Api {
    pub fn load(vendor: Vendor) -> Result<Self> {
        let library = match vendor {
            Vendor::Nvidia => library::open(&["libcuda.so.1", "nvcuda.dll"], "CUDA driver"),
            Vendor::Amd => library::open(&["libamdhip64.so.7", "libamdhip64.so.6"], "HIP runtime"),
        };
        let api = Self::of(library?, vendor)?;
        match unsafe { (api.start)(0) } {
            0 => Ok(api),
            status => Err(Error::Absent(format!("its driver finds no device (status {status})"))),
        }
    }

    pub fn check(&self, status: i32) -> Result<()> {
        match status {
            0 => Ok(()),
            OUT_OF_MEMORY => Err(Error::Memory),
            _ => Err(Error::Lost(format!("{:?}'s driver gave status {status}", self.vendor))),
        }
    }

    pub fn new_handle(&self, make: impl FnOnce(*mut Handle) -> i32) -> Result<Handle> {
        self.ask(Handle(0), make)
    }

    fn ask<T>(&self, mut answer: T, call: impl FnOnce(*mut T) -> i32) -> Result<T> {
        self.check(call(&raw mut answer)).map(|()| answer)
    }

    pub fn devices(&self) -> Result<Vec<i32>> {
        let count = self.ask(0, |count| unsafe { (self.count)(count) })?;
        (0..count).map(|index| self.ask(0, |device| unsafe { (self.device)(device, index) })).collect()
    }

    pub fn describe(&self, device: i32) -> Result<Description> {
        let name = self.ask([0u8; 256], |name| unsafe { (self.name)(name.cast(), 255, device) })?;
        let is_integrated = self.number(device, IS_INTEGRATED[usize::from(self.vendor == Vendor::Amd)])? != 0;
        Ok(Description {
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            kind: if is_integrated { Kind::Integrated } else { Kind::Discrete },
            driver: format!("driver {}", self.ask(0, |version| unsafe { (self.version)(version) })?),
            memory_bytes: Some(self.ask(0, |bytes| unsafe { (self.memory)(bytes, device) })? as u64),
            lack: None,
        })
    }

    /// hipRTC needs none, since it compiles for the thread's device.
    pub fn architecture(&self, device: i32) -> Result<Option<String>> {
        if self.vendor == Vendor::Amd {
            return Ok(None);
        }
        let [major, minor] = CAPABILITY.map(|attribute| self.number(device, attribute));
        Ok(Some(format!("sm_{}{}", major?, minor?)))
    }

    fn number(&self, device: i32, attribute: i32) -> Result<i32> {
        self.ask(0, |value| unsafe { (self.attribute)(value, attribute, device) })
    }
}
