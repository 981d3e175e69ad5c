//! The choice of devices, on made-up GPUs: the CPU under other names, or the real back end on a broken driver.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use vicugna_engine::{Engine, Event, Request};
use vicugna_gpu::{Code, Command, Dispatch, Driver, Gpu, Language, Target, Trust};
use vicugna_program::{Backend, Executor, Limits, Outputs, Program, Step, Ticket};

use super::hardware::{Accelerator, Hardware, Needs, Shop, refusal};
use super::{Found, Kind, Plan};
use crate::{Device, Info, Options, Placement, Result, Sampling};

const DENSE: &str = "../models/tests/fixtures/chat.gguf";
const MIXTURE: &str = "../models/tests/fixtures/qwen35moe";
const AMPLE: u64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    NoCompiler,
    Compile,
    Nonsense,
    NoMemory,
    FullAtLoad,
    LostAfter(usize),
}

struct Broken(Fault);

impl Driver for Broken {
    type Buffer = ();
    type Kernel = ();
    type Recording = ();

    fn name(&self) -> &'static str {
        "broken"
    }

    fn target(&self) -> Target {
        Target { language: Language::Wgsl, units: None }
    }

    fn allocate(&self, _: usize) -> vicugna_gpu::Result<()> {
        if self.0 == Fault::NoMemory { Err(vicugna_gpu::Error::Memory) } else { Ok(()) }
    }

    fn load(&self, _: &Code) -> vicugna_gpu::Result<()> {
        if self.0 == Fault::Compile { Err(vicugna_gpu::Error::Compile("no".into())) } else { Ok(()) }
    }

    fn record(&self, _: &[Dispatch<(), ()>]) -> vicugna_gpu::Result<()> {
        Ok(())
    }

    fn run(&self, _: &mut [Command<(), ()>]) -> vicugna_gpu::Result<()> {
        Ok(())
    }
}

struct Fake(Fault);

fn failure(reason: &str) -> vicugna_program::Error {
    vicugna_program::Error::Backend { backend: "fake", reason: reason.into() }
}

impl Backend for Fake {
    fn compile(&self, program: &Program, limits: Limits) -> vicugna_program::Result<Box<dyn Executor>> {
        let executor = Hardware::host(&Options { threads: Some(1), ..Options::default() })
            .unwrap()
            .cpu
            .compile(program, limits)?;
        match self.0 {
            Fault::FullAtLoad => Err(failure("out of memory")),
            Fault::LostAfter(steps) => Ok(Box::new(Mortal(executor, steps))),
            _ => Ok(executor),
        }
    }
}

impl Accelerator for Fake {
    fn needs(&self, program: &Program, limits: Limits) -> Result<Needs, String> {
        let page_bytes = (0..program.pools.len()).map(|pool| program.page_bytes(pool, limits.cache) as u64).collect();
        Ok(Needs {
            weight_bytes: program.matrices().map(|matrix| matrix.byte_len() as u64).sum(),
            scratch_bytes: 0,
            page_bytes,
        })
    }

    fn free_bytes(&self) -> Option<u64> {
        None
    }
}

struct Mortal(Box<dyn Executor>, usize);

impl Executor for Mortal {
    fn submit(&mut self, step: &Step) -> vicugna_program::Result<Ticket> {
        self.1 = self.1.checked_sub(1).ok_or_else(|| failure("the device was lost"))?;
        self.0.submit(step)
    }

    fn wait(&mut self, ticket: Ticket) -> vicugna_program::Result<Outputs<'_>> {
        self.0.wait(ticket)
    }

    fn states(&self) -> &[f32] {
        self.0.states()
    }
}

struct Fakes(Vec<(&'static str, Kind, u64, Fault)>);

impl Shop for Fakes {
    fn list(&self, name: Device) -> Result<Vec<Found>> {
        let all = self.0.iter().map(|&(name, kind, memory_bytes, fault)| {
            let problem = (fault == Fault::NoCompiler).then(|| "it lacks NVRTC".into());
            Found {
                device: name.parse().unwrap(),
                name: name.into(),
                kind,
                details: String::new(),
                memory_bytes,
                problem,
            }
        });
        let own = Vec::from_iter(all.filter(|found| found.is(name.api())));
        if own.is_empty() { Err(refusal(name.api(), "no loader")) } else { Ok(own) }
    }

    fn open(&self, found: &Found) -> Result<Arc<dyn Accelerator>> {
        match self.0.iter().find(|fake| fake.0 == found.name).unwrap().3 {
            fault @ (Fault::Compile | Fault::Nonsense | Fault::NoMemory) => {
                let gpu = Gpu::trusted(Broken(fault), Trust { identity: "", cache: None, has_own_memory: true });
                Ok(Arc::new(gpu.map_err(|error| refusal(found.device, error))?))
            }
            fault => Ok(Arc::new(Fake(fault))),
        }
    }
}

struct Loaded {
    engine: Engine,
    info: Info,
    warnings: String,
}

static LATE_WARNINGS: AtomicUsize = AtomicUsize::new(0);

fn load(path: &str, fakes: &[(&'static str, Kind, u64, Fault)], placement: Placement) -> Result<Loaded> {
    let placement = Placement { margin: Some(0), ..placement };
    let on_warning = Some((|_| _ = LATE_WARNINGS.fetch_add(1, Ordering::Relaxed)) as fn(&_));
    let options =
        Options { placement, context: Some(32), threads: Some(1), slots: Some(2), on_warning, ..Options::default() };
    let checkpoint = crate::models::open(path)?;
    let (engine, info, warnings) =
        Plan::from(Arc::new(Fakes(fakes.to_vec())), &checkpoint, &options)?.start(true, &options, &checkpoint)?;
    Ok(Loaded { engine, info, warnings: warnings.iter().map(|warning| format!("{warning}\n")).collect() })
}

impl Loaded {
    fn devices(&self) -> String {
        Vec::from_iter(self.info.setup().devices.iter().map(|found| found.device.to_string())).join(" ")
    }

    /// Of two requests at once.
    fn replies(&mut self) -> Result<Vec<u32>> {
        for seed in [1, 2] {
            let sampling = Sampling { seed: Some(seed), ..Sampling::default() };
            self.engine.generate(Request {
                prompt: vec![seed, 7, 9],
                max_tokens: Some(8),
                most_drafted: 0,
                sampling,
                ..Request::default()
            })?;
        }
        let (mut tokens, mut outcome) = (Vec::new(), Ok(()));
        while self.engine.step(|_, event| match event {
            Event::Token(token, _) => tokens.push(token),
            Event::Done(Err(error)) => outcome = Err(error),
            _ => {}
        }) {}
        Ok(outcome.map(|()| tokens)?)
    }
}

fn on_the_cpu(path: &str) -> Vec<u32> {
    load(path, &[], Placement::default()).unwrap().replies().unwrap()
}

fn named(name: &str) -> Placement {
    Placement { devices: name.split(',').map(|name| name.parse().unwrap()).collect(), ..Placement::default() }
}

#[test]
fn auto_takes_the_best_real_gpu_and_a_name_takes_any() {
    let all = [("vulkan:1", Kind::Discrete), ("rocm:0", Kind::Integrated), ("vulkan:0", Kind::Software)];
    let all = all.map(|(name, kind)| (name, kind, AMPLE, Fault::None));
    let chosen = [0, 1, 2].map(|first| load(DENSE, &all[first..], Placement::default()).unwrap().devices());
    assert_eq!(chosen, ["vulkan:1", "rocm:0", "cpu"]);
    assert_eq!(
        ["vulkan:0", "vulkan", "cpu"].map(|name| load(DENSE, &all, named(name)).unwrap().devices()),
        ["vulkan:0", "vulkan:1", "cpu"]
    );
    assert!(load(DENSE, &[], Placement::default()).unwrap().info.setup().to_string().contains("no usable GPU"));
    assert!(load(DENSE, &all, named("cuda")).err().unwrap().to_string().contains("cuda cannot be used: no loader"));
}

#[test]
fn a_fault_at_the_load_gives_way_to_the_next_device_unless_it_was_named() {
    let cases = [
        (Fault::NoCompiler, AMPLE, "it lacks NVRTC"),
        (Fault::Compile, AMPLE, "a kernel does not compile"),
        (Fault::Nonsense, AMPLE, "it fails its check: a small layer: value 0 is 0 instead of"),
        (Fault::NoMemory, AMPLE, "the device is out of memory"),
        (Fault::FullAtLoad, AMPLE, "out of memory"),
        (Fault::None, 100, "hold no part of the model"),
    ];
    for (fault, bytes, reason) in cases {
        let all = [("cuda:0", Kind::Discrete, bytes, fault), ("vulkan:0", Kind::Discrete, AMPLE, Fault::None)];
        for (count, next) in [(2, "vulkan:0"), (1, "cpu")] {
            let mut loaded = load(DENSE, &all[..count], Placement::default()).unwrap();
            assert!(
                loaded.warnings.starts_with("cuda:0 cannot be used") && loaded.warnings.contains(reason),
                "{}",
                loaded.warnings
            );
            assert_eq!((loaded.devices().as_str(), loaded.replies().unwrap()), (next, on_the_cpu(DENSE)));
        }
        let error = load(DENSE, &all, named("cuda:0")).err().unwrap().to_string();
        assert!(error.starts_with("cuda:0 cannot be used") && error.contains(reason), "{error}");
    }
}

#[test]
fn replies_go_on_when_devices_are_lost_unless_they_were_named() {
    let all =
        [("cuda:0", 2), ("vulkan:0", 3)].map(|(name, steps)| (name, Kind::Discrete, AMPLE, Fault::LostAfter(steps)));
    for path in [DENSE, MIXTURE] {
        let (mut loaded, heard) =
            (load(path, &all, Placement::default()).unwrap(), LATE_WARNINGS.load(Ordering::Relaxed));
        assert_eq!(loaded.devices(), "cuda:0");
        assert_eq!(loaded.replies().unwrap(), on_the_cpu(path));
        assert_eq!((loaded.devices().as_str(), LATE_WARNINGS.load(Ordering::Relaxed) - heard), ("cpu", 2));
        assert!(!loaded.engine.has_failed());
    }
    let mut loaded = load(DENSE, &all, named("cuda")).unwrap();
    assert!(loaded.replies().unwrap_err().to_string().contains("the device was lost") && loaded.engine.has_failed());
}

#[test]
fn experts_leave_a_small_gpu_before_layers_do() {
    let whole = load(MIXTURE, &[], Placement::default()).unwrap().info;
    let (layers, expected, mut seen) = (whole.setup().layers, on_the_cpu(MIXTURE), Vec::new());
    for bytes in (1..40).rev().map(|share| 2 * (whole.weight_bytes + whole.cache_bytes) * share / 40) {
        let mut loaded =
            load(MIXTURE, &[("cuda:0", Kind::Discrete, bytes, Fault::None)], Placement::default()).unwrap();
        let setup = loaded.info.setup();
        if seen.last() != Some(&(setup.gpu_layers, setup.cpu_experts)) {
            assert_eq!(
                (loaded.replies().unwrap(), loaded.warnings.is_empty()),
                (expected.clone(), seen.is_empty()),
                "{setup}"
            );
            seen.push((setup.gpu_layers, setup.cpu_experts));
        }
    }
    assert_eq!(seen[..2], [(layers, 0), (layers, 1)]);
    assert!(seen.iter().all(|&(on_gpu, experts)| on_gpu == layers || on_gpu == 0 || experts == layers - 1), "{seen:?}");
    assert!(seen.iter().any(|own| (1..layers).contains(&own.0)) && seen.is_sorted_by(|a, b| a.0 >= b.0), "{seen:?}");
}

#[test]
fn a_second_gpu_is_taken_when_it_is_needed_or_asked_for() {
    let two = |bytes| ["cuda:0", "cuda:1"].map(|name| (name, Kind::Discrete, bytes, Fault::None));
    let pins = |text: &str| Placement { pins: vec![text.parse().unwrap()], ..Placement::default() };
    let cases = [
        (AMPLE, Placement::default(), "cuda:0"),
        (
            load(DENSE, &[], Placement::default()).unwrap().info.weight_bytes * 4 / 5,
            Placement::default(),
            "cuda:0 cuda:1",
        ),
        (AMPLE, named("cuda:1,cuda:0"), "cuda:1 cuda:0"),
        (AMPLE, Placement { shares: vec![0.0, 1.0], ..Placement::default() }, "cuda:1"),
        (AMPLE, Placement { shares: vec![1.0, 1.0], gpu_layers: Some(2), ..Placement::default() }, "cuda:0 cuda:1 cpu"),
        (AMPLE, Placement { only_gpu: Some(1), ..Placement::default() }, "cuda:1"),
        (AMPLE, Placement { gpu_layers: Some(0), ..Placement::default() }, "cpu"),
        (AMPLE, pins(r"blk\.0\.=CPU"), "cuda:0 cpu"),
        (AMPLE, pins("ffn_(up|gate)=CUDA_Host"), "cuda:0 cpu"),
        (AMPLE, pins(".=CUDA1"), "cuda:1"),
    ];
    for (bytes, placement, devices) in cases {
        let mut loaded = load(DENSE, &two(bytes), placement.clone()).unwrap();
        assert_eq!((loaded.devices().as_str(), loaded.warnings.as_str()), (devices, ""), "{placement:?}");
        assert_eq!(loaded.replies().unwrap(), on_the_cpu(DENSE), "{placement:?}");
    }
    assert!(load(DENSE, &two(AMPLE), Placement { only_gpu: Some(2), ..Placement::default() }).is_err());
    assert!(load(DENSE, &two(AMPLE), pins("exps=CPU")).unwrap().warnings.contains("matches none"));
    assert!(load(DENSE, &two(AMPLE), pins("ffn=CUDA7")).unwrap().warnings.contains("cuda:7 cannot be used"));
}

#[test]
fn a_drafter_runs_beside_a_model_on_a_gpu_of_any_size() {
    for (path, draft_model) in [(DENSE, Some(DENSE.into())), ("../models/tests/fixtures/qwen35", None)] {
        let checkpoint = crate::open(path).unwrap();
        let options = Options { draft_model, context: Some(32), threads: Some(1), ..Options::default() };
        for times in [1, 2, 4, 6, 8, 1000] {
            let fakes = Fakes(vec![("cuda:0", Kind::Discrete, times * checkpoint.byte_len(), Fault::None)]);
            let (engine, info, _) =
                Plan::from(Arc::new(fakes), &checkpoint, &options).unwrap().start(true, &options, &checkpoint).unwrap();
            let mut loaded = Loaded { engine, info, warnings: String::new() };
            assert!(loaded.devices().starts_with("cuda:0") && loaded.replies().unwrap().len() == 16, "{path} {times}");
        }
    }
}
