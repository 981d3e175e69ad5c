//! The CPU back end: kernels written once over instruction set and weight format, and chosen at run time.
//!
//! ```
//! use vicugna_cpu::{Cpu, Options};
//! use vicugna_program::conformance::{Precision, hybrid_model, run_alone};
//!
//! let program = hybrid_model(Precision::Mixed);
//! let one = Cpu::new(Options { threads: Some(1), ..Options::default() })?;
//! let three = Cpu::new(Options { threads: Some(3), ..Options::default() })?;
//! assert_eq!(run_alone(&one, &program, &[1, 2, 3])?, run_alone(&three, &program, &[1, 2, 3])?);
//! # Ok::<(), vicugna_program::Error>(())
//! ```

mod attention;
mod cores;
mod delta;
mod host;
mod isa;
mod machine;
mod memory;
mod peaks;
mod pool;
mod product;
mod rowwise;

pub use host::{available_memory, default_threads, processor_name};
pub use isa::InstructionSet;
pub use peaks::Peaks;

use isa::{Isa, WithIsa};
use machine::{Commons, Machine};
use pool::Pool;
use std::sync::{Arc, Mutex, OnceLock};
use vicugna_program::{Backend, Error, Executor, Immediate, Limits, Program, Result, passes};

/// More than any machine has cores.
pub const MOST_THREADS: usize = 1024;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// By default, [`default_threads`].
    pub threads: Option<usize>,
    /// Whether weights are copied into the kernels' layout at load. By default they are if they fit in memory.
    pub repack: Option<bool>,
    /// By default, the one that `VICUGNA_ISA` names, or else the best that the processor has.
    pub instruction_set: Option<InstructionSet>,
}

/// The weights that are copied into the kernels' layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repack {
    All,
    AllButExperts,
    Nothing,
}

impl Repack {
    fn takes(self, is_routed: bool) -> bool {
        self == Self::All || self == Self::AllButExperts && !is_routed
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub repack: Repack,
    /// The bytes of the copies, and of the weights that they replace.
    pub copies: u64,
    pub originals: u64,
}

/// The programs that it and its clones compile share their threads and their activations' memory, and so take turns. With threads of their own, a
/// model and its draft model would find the cores taken by each other's waiting ones.
#[derive(Clone)]
pub struct Cpu {
    threads: usize,
    repack: Option<Repack>,
    instruction_set: InstructionSet,
    /// Started for the first program.
    commons: Arc<OnceLock<Arc<Mutex<Commons>>>>,
}

impl Cpu {
    pub fn new(options: Options) -> Result<Self> {
        let threads = options.threads.unwrap_or_else(default_threads);
        if !(1..=MOST_THREADS).contains(&threads) {
            return Err(refusal(format!("cannot run {threads} threads: the range is 1 to {MOST_THREADS}")));
        }
        let forced = options.instruction_set.map(Ok).or_else(|| {
            let name = std::env::var_os("VICUGNA_ISA").filter(|name| !name.is_empty())?;
            Some(name.to_string_lossy().parse().map_err(|fault| refusal(format!("VICUGNA_ISA: {fault}"))))
        });
        let forced = forced.transpose()?;
        let instruction_set = InstructionSet::available().find(|&set| forced.is_none_or(|forced| forced == set));
        let lacking = || refusal(format!("this processor has no {}", forced.map_or("", InstructionSet::name)));
        let instruction_set = instruction_set.ok_or_else(lacking)?;
        let repack = options.repack.map(|repacks| if repacks { Repack::All } else { Repack::Nothing });
        Ok(Self { threads, repack, instruction_set, commons: Arc::default() })
    }

    /// A clone with that choice made, as for all parts of one model.
    pub fn repacking(&self, repack: Repack) -> Self {
        Self { repack: Some(repack), ..self.clone() }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn instruction_set(&self) -> &'static str {
        self.instruction_set.name()
    }

    /// What compiling `programs` now would copy. The other weights are read from their file in each step.
    pub fn footprint(&self, programs: &[&Program]) -> Footprint {
        let of = |repack: Repack| {
            let nodes = programs.iter().flat_map(|program| &program.nodes);
            let matrices = nodes.filter(|node| repack.takes(node.is_routed())).flat_map(|node| node.op.matrices());
            let sizes = matrices.map(|matrix| (product::packed_bytes(matrix) as u64, matrix.byte_len() as u64));
            let (copies, originals) = sizes.fold((0, 0), |sums, sizes| (sums.0 + sizes.0, sums.1 + sizes.1));
            Footprint { repack, copies, originals }
        };
        let (all, shared, available) = (of(Repack::All), of(Repack::AllButExperts), available_memory());
        match self.repack {
            Some(repack) => of(repack),
            None if all.copies < available / 10 * 9 => all,
            // Every step reads these, so they would stay in memory anyway.
            None if shared.copies < available / 2 => shared,
            None => of(Repack::Nothing),
        }
    }

    fn pool(&self) -> Result<Pool> {
        Pool::new(self.threads).map_err(|error| refusal(format!("cannot start {} threads: {error}", self.threads)))
    }

    fn commons(&self) -> Result<Arc<Mutex<Commons>>> {
        let start = || self.pool().map(|pool| Arc::new(Mutex::new(Commons { pool, buffers: Vec::new() })));
        let commons = self.commons.get().cloned().map_or_else(start, Ok)?;
        Ok(self.commons.get_or_init(|| commons).clone())
    }

    fn with_isa<W: WithIsa>(&self, work: W) -> W::Output {
        self.instruction_set.dispatch(work).expect("`new` found it")
    }
}

impl Backend for Cpu {
    fn compile(&self, program: &Program, limits: Limits) -> Result<Box<dyn Executor>> {
        struct Compile<'a>(&'a Cpu, Program, Limits);
        impl WithIsa for Compile<'_> {
            type Output = Result<Box<dyn Executor>>;
            fn call<I: Isa>(self, isa: I) -> Self::Output {
                let Self(cpu, program, limits) = self;
                let machine =
                    Machine::new(isa, cpu.commons()?, program.clone(), limits, cpu.footprint(&[&program]).repack)?;
                Ok(Box::new(Immediate::new(machine, &program, limits)))
            }
        }
        self.with_isa(Compile(self, passes::optimize(program), limits))
    }
}

fn refusal(reason: String) -> Error {
    Error::Backend { backend: "CPU", reason }
}
