use std::sync::atomic::{AtomicUsize, Ordering};

use vicugna_gpu::streams::{Compiler, Vendor};
use vicugna_gpu::{Code, Command, Dispatch, Driver, Gpu, Language, Result, Target};
use vicugna_program::conformance::{Precision, hybrid_model};
use vicugna_program::{Backend, CacheFormat, CacheFormats, Limits, Report, Sequence, Step};

/// Compiles each kernel, and runs none.
struct Dry(Compiler, &'static str, &'static AtomicUsize);

impl Driver for Dry {
    type Buffer = ();
    type Kernel = ();
    type Recording = ();

    fn name(&self) -> &'static str {
        "dry"
    }

    fn target(&self) -> Target {
        Target { language: Language::Cuda, units: self.0.units(Some(self.1)) }
    }

    fn allocate(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn load(&self, code: &Code) -> Result<()> {
        let (_, log) = self.0.compile(&code.bytes, Some(self.1))?;
        assert!(log.contains(" 0 bytes spill stores") || self.1.starts_with("gfx"), "{}: {log}", self.1);
        assert!(code.shared_bytes <= 32 << 10, "{}", code.entry);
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
fn compile_all(vendor: Vendor, architecture: &'static str) {
    let (program, compiled) = (hybrid_model(Precision::Mixed), &*Box::leak(Box::default()));
    let gpu = Gpu::new(Dry(Compiler::load(vendor).unwrap(), architecture, compiled));
    assert!(gpu.target().units.is_some() && gpu.read_rate().is_ok());
    let quantised = CacheFormats { keys: CacheFormat::Q8_0, values: CacheFormat::Q4_0 };
    for (rows, position, cache) in [(1, 200, CacheFormats::default()), (8, 0, quantised), (200, 0, quantised)] {
        let mut executor = gpu.compile(&program, Limits { cache, exact_prompts: false, ..Limits::default() }).unwrap();
        let pages = vec![Vec::from_iter(0..8); program.pools.len()];
        let sequences = vec![Sequence { position, rows, wanted: rows, pages, ..Sequence::default() }];
        let step = Step { tokens: vec![0; rows], sequences, report: Report::Top(5), ..Step::default() };
        executor.submit(&step).unwrap_or_else(|error| panic!("{error}"));
    }
    assert!(compiled.load(Ordering::Relaxed) > 60, "{compiled:?}");
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_kernel_without_spills() {
    ["sm_75", "sm_90"].into_iter().for_each(|architecture| compile_all(Vendor::Nvidia, architecture));
}

#[test]
#[ignore = "needs hipRTC"]
fn hiprtc_compiles_every_kernel() {
    ["gfx90a", "gfx1100"].into_iter().for_each(|architecture| compile_all(Vendor::Amd, architecture));
    let compiler = Compiler::load(Vendor::Amd).unwrap();
    let planes = ["gfx1030", "gfx1201", "gfx942"].map(|name| compiler.units(Some(name)).map(|units| units.plane));
    assert_eq!(planes, [None, Some(32), Some(64)]);
}
