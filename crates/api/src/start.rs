//! From a checkpoint to a running engine. This is the only place that names a back end.

use vicugna_cpu::Cpu;
use vicugna_engine::{Config, Engine};
use vicugna_program::{Limits, Program};

use crate::formats::Checkpoint;
use crate::memory::{Budget, working_bytes};
use crate::{Info, Options, Result, Warning, available_memory, engine, models};

/// All the choices for a model. Making them is quick, so whatever can be refused is refused before weights are read.
pub struct Plan {
    pub info: Info,
    pub warnings: Vec<Warning>,
    backend: Cpu,
    program: Program,
    limits: Limits,
}

impl Plan {
    pub fn new(checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        let models::Model { program, family, context_length: trained, vocabulary_size, .. } =
            models::build(checkpoint)?;
        let backend =
            Cpu::new(vicugna_cpu::Options { threads: options.threads, repack: options.repack, instruction_set: None })
                .map_err(engine::Error::from)?;
        let asked = options.context.filter(|&context| context > 0);
        let step_rows = options.step_rows.unwrap_or(Limits::default().rows).min(asked.unwrap_or(trained));
        let budget = Budget {
            available: available_memory().saturating_sub(working_bytes(&program, step_rows)),
            weights: checkpoint.byte_len(),
            repacked: backend.repacks(&program),
            page: (0..program.pools.len()).map(|pool| program.page_bytes(pool, options.cache) as u64).sum(),
        };
        let context = asked.unwrap_or_else(|| budget.fit(trained));
        let (slots, pages) = (options.slots.unwrap_or(1), budget.pages(context, options.cache_bytes)?);
        let info = Info {
            family: family.to_owned(),
            parameters: checkpoint.parameter_count(),
            weight_bytes: budget.weights,
            vocabulary: vocabulary_size,
            context,
            trained_context: trained,
            cache_bytes: pages as u64 * budget.page,
            step_rows,
            slots,
            threads: backend.threads(),
            instruction_set: backend.instruction_set(),
            repacked: budget.repacked,
        };
        let warnings = match asked {
            None if context < trained => vec![Warning::ContextFitted { context, trained }],
            Some(_) if context > trained => vec![Warning::ContextPastTraining { context, trained }],
            _ => Vec::new(),
        };
        let limits = Limits { rows: step_rows, pages, slots, cache: options.cache };
        Ok(Self { info, warnings, backend, program, limits })
    }

    /// The slow part: the back end prepares the weights.
    pub fn start(&self, share_prefixes: bool) -> Result<Engine> {
        let config = Config { limits: self.limits, context: self.info.context, share_prefixes };
        Ok(Engine::new(&self.backend, &self.program, config)?)
    }
}
