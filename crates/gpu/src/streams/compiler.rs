//! NVRTC and hipRTC, which turn a kernel's C++ into a device's code. They need no device.

use std::ffi::{CString, c_char};
use std::ptr::null;

use super::Vendor;
use super::api::Handle;
use super::library::{self, functions};
use crate::{Code, Error, Language, Result};

functions!(Compiler {
    create = "nvrtcCreateProgram" | "hiprtcCreateProgram"
        (*mut Handle, *const c_char, *const c_char, i32, *const *const c_char, *const *const c_char);
    destroy = "nvrtcDestroyProgram" | "hiprtcDestroyProgram" (*mut Handle);
    build = "nvrtcCompileProgram" | "hiprtcCompileProgram" (Handle, i32, *const *const c_char);
    log_size = "nvrtcGetProgramLogSize" | "hiprtcGetProgramLogSize" (Handle, *mut usize);
    log = "nvrtcGetProgramLog" | "hiprtcGetProgramLog" (Handle, *mut u8);
    binary_size = "nvrtcGetCUBINSize" | "hiprtcGetCodeSize" (Handle, *mut usize);
    binary = "nvrtcGetCUBIN" | "hiprtcGetCode" (Handle, *mut u8);
});

impl Compiler {
    pub fn load(vendor: Vendor) -> Result<Self> {
        // 12 comes first, because it knows more of the older GPUs, and what it makes also loads on newer drivers.
        let names = match vendor {
            Vendor::Nvidia => ["libnvrtc.so.12", "libnvrtc.so.13", "nvrtc64_120_0.dll", "nvrtc64_130_0.dll"].as_slice(),
            Vendor::Amd => &["libhiprtc.so.7", "libhiprtc.so.6"],
        };
        Self::of(library::open(names, Self::name(vendor))?, vendor)
    }

    pub(super) fn name(vendor: Vendor) -> &'static str {
        if vendor == Vendor::Nvidia { "NVRTC 12 or 13" } else { "hipRTC" }
    }

    pub fn language(&self) -> Language {
        if self.vendor == Vendor::Nvidia { Language::Cuda } else { Language::Hip }
    }

    /// Returns the binary, and the log. NVRTC's tells of each kernel's registers and spills.
    pub fn compile(&self, code: &Code, architecture: Option<&str>) -> Result<(Vec<u8>, String)> {
        // Contraction would make a result's bits depend on the code around it. Left to choose, ptxas spills
        // registers to fit more workgroups.
        let (target, fixed) = match self.vendor {
            Vendor::Nvidia => (
                "--gpu-architecture",
                ["--std=c++17", "--fmad=false", "--ptxas-options=-v", "--ptxas-options=--minnctapersm=2"].as_slice(),
            ),
            Vendor::Amd => ("--offload-arch", ["-std=c++17", "-ffp-contract=off", "-O3"].as_slice()),
        };
        let text = |bytes: Vec<u8>| CString::new(bytes).map_err(|error| Error::Compile(error.to_string()));
        let options =
            fixed.iter().map(|&option| option.to_owned()).chain(architecture.map(|name| format!("{target}={name}")));
        let (source, options) =
            (text(code.bytes.clone())?, options.map(|option| text(option.into())).collect::<Result<Vec<_>>>()?);
        let (pointers, mut program) = (Vec::from_iter(options.iter().map(|option| option.as_ptr())), Handle(0));
        // SAFETY: each text outlives the program, and each buffer has the size that the library asked for.
        unsafe {
            if (self.create)(&raw mut program, source.as_ptr(), c"kernel".as_ptr(), 0, null(), null()) != 0 {
                return Err(Error::Memory);
            }
            let status = (self.build)(program, pointers.len() as i32, pointers.as_ptr());
            let [log, binary] = [(self.log_size, self.log), (self.binary_size, self.binary)].map(|(measure, read)| {
                let mut size = 0;
                measure(program, &raw mut size);
                let mut bytes = vec![0; size];
                if size > 0 {
                    read(program, bytes.as_mut_ptr());
                }
                bytes
            });
            (self.destroy)(&raw mut program);
            let log = String::from_utf8_lossy(&log).trim_end_matches('\0').to_owned();
            if status == 0 && !binary.is_empty() { Ok((binary, log)) } else { Err(Error::Compile(log)) }
        }
    }
}
