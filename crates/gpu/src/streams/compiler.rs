//! NVRTC and hipRTC, which turn a kernel's C++ into a device's code. They need no device.

use std::ffi::{CString, c_char};
use std::ptr::null;

use super::Vendor;
use super::api::Handle;
use super::library::{self, functions};
use crate::{Error, MatrixUnits, Result};

/// Stands in for the vendors' headers, which users of a binary do not have.
const PRELUDE: &str = include_str!("prelude.h");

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

    /// Those that the prelude knows for this architecture.
    pub fn units(&self, architecture: Option<&str>) -> Option<MatrixUnits> {
        let probe = |plane| format!("static_assert(UNIT_PLANE == {plane}); extern \"C\" __global__ void probe() {{}}");
        let plane = [32, 64].into_iter().find(|&plane| self.compile(probe(plane).as_bytes(), architecture).is_ok())?;
        Some(MatrixUnits { plane, shape: [16; 3] })
    }

    /// Returns the binary, and the log. NVRTC's tells of each kernel's registers and spills.
    pub fn compile(&self, source: &[u8], architecture: Option<&str>) -> Result<(Vec<u8>, String)> {
        let source = String::from_utf8_lossy(source);
        let lines = source.lines().filter(|line| !line.starts_with("#include")).map(|line| {
            // The only assembly that CubeCL writes for these kernels, and HIP cannot read it.
            match line.strip_prefix(r#"asm volatile("atom.relaxed.add.u32 %0, [%1], %2;" : "=r"(result) : "l""#) {
                Some(operands) => format!("result = atomicAdd({}\n", operands.replace("\"r\"", "")),
                None => format!("{line}\n"),
            }
        });
        let source = String::from_iter([PRELUDE.to_owned()].into_iter().chain(lines));
        // Contraction would make a result's bits depend on the code around it.
        if self.vendor == Vendor::Amd {
            let target = architecture.map(|name| format!("--offload-arch={name}"));
            return self.run(&source, ["-std=c++17", "-ffp-contract=off", "-O3"].into_iter().chain(target.as_deref()));
        }
        let target = architecture.map(|name| format!("--gpu-architecture={name}"));
        let with = |room| {
            self.run(
                &source,
                ["--std=c++17", "--fmad=false", "--ptxas-options=-v", room].into_iter().chain(target.as_deref()),
            )
        };
        // Left to choose, ptxas spills registers to fit more workgroups. Two fit with most kernels.
        match with("--ptxas-options=--minnctapersm=2")? {
            (_, log) if !log.contains(" 0 bytes spill stores") => with("--ptxas-options=--minnctapersm=1"),
            compiled => Ok(compiled),
        }
    }

    fn run<'a>(&self, source: &str, options: impl Iterator<Item = &'a str>) -> Result<(Vec<u8>, String)> {
        let text = |text: &str| CString::new(text).map_err(|error| Error::Compile(error.to_string()));
        let (source, options) = (text(source)?, options.map(text).collect::<Result<Vec<_>>>()?);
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
