//! A runtime as a back end.

use std::path::PathBuf;

use half::f16;
use vicugna_program::conformance::whole_step;
use vicugna_program::{Backend, Error, Executor, Immediate, Limits, Program, Result, Step, compile_parts, passes};

use crate::export::{Export, MOST_INLINE_BYTES, Matrix, lower};
use crate::machine::Machine;
use crate::{Dialect, Runtime, store};

/// One row, a prompt's rows, and those with all of them wanted.
const FIXED_SHAPES: u64 = 3;

pub struct Onnx {
    runtime: Box<dyn Runtime>,
    cache: Option<PathBuf>,
    /// Of the weights in one graph, unless a single op has more.
    pub most_bytes: usize,
}

/// What a program takes of the device's memory.
pub struct Demands {
    pub weight_bytes: u64,
    /// By pool.
    pub page_bytes: Vec<u64>,
}

impl Onnx {
    /// Graphs and what is compiled from them are kept in the `cache` folder.
    pub fn new(runtime: impl Runtime + 'static, cache: Option<PathBuf>) -> Self {
        let most_bytes = if runtime.dialect() == Dialect::Plain { MOST_INLINE_BYTES } else { usize::MAX };
        Self { runtime: Box::new(runtime), cache, most_bytes }
    }

    pub fn runtime(&self) -> &dyn Runtime {
        &*self.runtime
    }

    /// It refuses what [`Backend::compile`] would, and reads no weights.
    pub fn demands(&self, program: &Program, limits: Limits) -> Result<Demands> {
        let copies = if self.runtime.fixes_shapes() { FIXED_SHAPES } else { 1 };
        // The past, the present, and the host's copy.
        let page_bytes = (0..program.pools.len()).map(|pool| 3 * program.page_bytes(pool, limits.cache) as u64);
        Ok(Demands {
            weight_bytes: copies * self.lower(program, limits)?.weight_bytes() as u64,
            page_bytes: page_bytes.collect(),
        })
    }

    fn lower(&self, program: &Program, limits: Limits) -> Result<Export> {
        lower(program, limits.cache, self.runtime.dialect())
            .map_err(|what| Error::Uncovered { backend: self.runtime.name(), what })
    }

    /// By node.
    fn graphs(&self, program: &Program) -> Vec<usize> {
        let graphs = program.nodes.iter().scan((0, 0), |(graph, bytes), node| {
            let own: usize =
                node.op.matrices().map(|tensor| Matrix::new(tensor, 0, self.runtime.dialect()).byte_len()).sum();
            if own > 0 && *bytes > 0 && *bytes + own > self.most_bytes {
                (*graph, *bytes) = (*graph + 1, 0);
            }
            *bytes += own;
            Some(*graph)
        });
        graphs.collect()
    }
}

impl Backend for Onnx {
    fn compile(&self, program: &Program, limits: Limits) -> Result<Box<dyn Executor>> {
        self.lower(program, limits)?;
        let (parts, each) = (passes::split(program, &self.graphs(program)), OneGraph(self));
        let backends = vec![&each as &dyn Backend; program.nodes.len()];
        let mut executor = compile_parts(program, &parts, &backends, limits)?;
        if self.cache.is_some() && self.runtime.fixes_shapes() {
            // Such a device compiles at its first run, which is better done and failed at the load.
            for rows in [1, 2].into_iter().filter(|&rows| rows <= limits.rows) {
                let mut step = Step {
                    tokens: vec![0; rows],
                    rows: vec![0.0; rows * program.input_width()],
                    ..whole_step(program, rows)
                };
                step.sequences[0].wanted = 1;
                let ticket = executor.submit(&step)?;
                executor.wait(ticket)?;
            }
        }
        Ok(executor)
    }

    fn epsilon(&self) -> f32 {
        if self.runtime.is_narrow() { f16::EPSILON.into() } else { f32::EPSILON }
    }
}

struct OneGraph<'a>(&'a Onnx);

impl Backend for OneGraph<'_> {
    fn compile(&self, program: &Program, limits: Limits) -> Result<Box<dyn Executor>> {
        let (runtime, optimized) = (self.0.runtime(), passes::optimize(program));
        let export = self.0.lower(&optimized, limits)?;
        let loaded =
            store::load(runtime, &export, self.0.cache.as_deref()).map_err(|error| failure(runtime.name(), &error))?;
        Ok(Box::new(Immediate::new(Machine::new(runtime, optimized, limits, export, loaded), program, limits)))
    }
}

pub fn failure(backend: &'static str, error: &crate::Error) -> Error {
    Error::Backend { backend, reason: error.to_string() }
}
