use std::path::Path;

use vicugna_gpu::webgpu::{Base, WebGpu};
use vicugna_gpu::{Code, Command, Dispatch, Driver, Gpu, Language, MatrixUnits, Result, Target, Trust, vulkan::Vulkan};

/// Leaves out the dispatches that it does not like.
struct Flawed<D>(D, fn(&Code) -> bool);

impl<D: Driver> Driver for Flawed<D> {
    type Buffer = D::Buffer;
    type Kernel = Option<D::Kernel>;
    type Recording = D::Recording;

    fn name(&self) -> &'static str {
        "flawed"
    }

    fn target(&self) -> Target {
        let Target { language, units } = self.0.target();
        let claimed = (language == Language::Spirv).then_some(MatrixUnits { plane: 32, shape: [16; 3] });
        Target { language, units: units.or(claimed) }
    }

    fn allocate(&self, words: usize) -> Result<D::Buffer> {
        self.0.allocate(words)
    }

    fn load(&self, code: &Code) -> Result<Option<D::Kernel>> {
        (!self.1(code)).then(|| self.0.load(code)).transpose()
    }

    fn record(&self, all: &[Dispatch<D::Buffer, Option<D::Kernel>>]) -> Result<D::Recording> {
        let kept = all.iter().filter_map(|own| {
            Some(Dispatch { kernel: own.kernel.as_ref()?, arguments: own.arguments.clone(), grid: own.grid })
        });
        self.0.record(&Vec::from_iter(kept))
    }

    fn run(&self, commands: &mut [Command<D::Buffer, D::Recording>]) -> Result<()> {
        self.0.run(commands)
    }
}

fn trust<D: Driver>(driver: D, flaw: fn(&Code) -> bool, identity: &str, cache: &Path) -> Result<Target> {
    Gpu::trusted(Flawed(driver, flaw), Trust { identity, cache: Some(cache), has_own_memory: true })
        .map(|gpu| gpu.target())
}

#[test]
#[ignore = "needs Vulkan"]
fn on_vulkan_any_idle_kernel_fails_the_check_and_only_a_pass_is_remembered() {
    let cache = tempfile::tempdir().unwrap();
    let passes = |flaw, identity| trust(WebGpu::open(Base::Vulkan, 0).unwrap(), flaw, identity, cache.path()).is_ok();
    let flaws: [fn(&Code) -> bool; 5] = [
        |code| code.entry == "product",
        |code| code.entry == "tiles",
        |code| code.entry == "rows",
        |code| code.entry == "attend",
        |code| code.entry == "top",
    ];
    assert_eq!(flaws.map(|flaw| passes(flaw, "1.0")), [false; 5]);
    assert_eq!([passes(|_| false, "1.0"), passes(|_| true, "1.0"), passes(|_| true, "1.1")], [true, true, false]);
}

#[test]
#[ignore = "needs Vulkan"]
fn on_vulkan_broken_matrix_units_are_left_out() {
    let cache = tempfile::tempdir().unwrap();
    for flaw in [|code: &Code| code.plane.is_some(), |_: &Code| true] {
        assert_eq!(trust(Vulkan::open(0).unwrap(), flaw, "", cache.path()).unwrap().units, None);
    }
}
