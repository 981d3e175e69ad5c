use std::sync::atomic::{AtomicUsize, Ordering};

use vicugna_gpu::streams::{Compiler, Vendor};
use vicugna_gpu::{Code, Command, Dispatch, Driver, Gpu, Language, Result};
use vicugna_program::conformance::{Precision, hybrid_model};
use vicugna_program::{Backend, CacheFormat, CacheFormats, Limits, Report, Sequence, Step};

/// Compiles each kernel, and runs none.
struct Dry(Compiler, [&'static str; 2], &'static AtomicUsize);

impl Driver for Dry {
    type Buffer = ();
    type Kernel = ();
    type Recording = ();

    fn name(&self) -> &'static str {
        "dry"
    }

    fn language(&self) -> Language {
        self.0.language()
    }

    fn allocate(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn load(&self, code: &Code) -> Result<()> {
        for architecture in self.1 {
            let (_, log) = self.0.compile(code, Some(architecture))?;
            assert!(log.contains(" 0 bytes spill stores") || self.language() == Language::Hip, "{architecture}: {log}");
            assert!(code.shared_bytes <= 32 << 10, "{}", code.entry);
        }
        self.2.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    fn record(&self, _: &[Dispatch<(), ()>]) -> Result<()> {
        Ok(())
    }

    fn run(&self, _: &mut [Command<(), ()>]) -> Result<()> {
        Ok(())
    }
}

/// The model has every kernel and format, and the steps take the least and the greatest variant of each.
fn compile_all(vendor: Vendor, architectures: [&'static str; 2]) {
    let (program, compiled) = (hybrid_model(Precision::Mixed), &*Box::leak(Box::default()));
    let gpu = Gpu::new(Dry(Compiler::load(vendor).unwrap(), architectures, compiled));
    let quantised = CacheFormats { keys: CacheFormat::Q8_0, values: CacheFormat::Q4_0 };
    for (rows, position, cache) in [(1, 200, CacheFormats::default()), (8, 0, quantised)] {
        let mut executor = gpu.compile(&program, Limits { cache, ..Limits::default() }).unwrap();
        let pages = vec![Vec::from_iter(0..8); program.pools.len()];
        let sequences = vec![Sequence { position, rows, wanted: rows, pages, ..Sequence::default() }];
        let step = Step { tokens: vec![0; rows], sequences, report: Report::Top(5), ..Step::default() };
        executor.submit(&step).unwrap_or_else(|error| panic!("{error}"));
    }
    assert!(compiled.load(Ordering::Relaxed) > 40, "{compiled:?}");
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_kernel_without_spills() {
    compile_all(Vendor::Nvidia, ["sm_75", "sm_90"]);
}

#[test]
#[ignore = "needs hipRTC"]
fn hiprtc_compiles_every_kernel() {
    compile_all(Vendor::Amd, ["gfx90a", "gfx1100"]);
}
