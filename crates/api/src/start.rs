//! From a checkpoint to a running engine. This is the only place that names a back end.

use vicugna_cpu::Cpu;
use vicugna_engine::{Config, Engine};
use vicugna_program::{Index, Limits, Program};

use crate::formats::{Checkpoint, Strings};
use crate::memory::{Budget, working_bytes};
use crate::{Error, Info, Options, Overrides, Purpose, Result, Warning, available_memory, engine, models};

/// An encoder's step is full even if its texts have only this many tokens.
const SHORT_TEXT: usize = 4;
/// llama.cpp's allowance for the special tokens and the padding by which a draft model's vocabulary may differ.
const MOST_UNLIKE_TOKENS: usize = 128;

/// All the choices for a model. Making them is quick, so whatever can be refused is refused before weights are read.
pub struct Plan {
    pub info: Info,
    pub warnings: Vec<Warning>,
    backend: Cpu,
    program: Program,
    limits: Limits,
    draft: Option<Box<Plan>>,
}

impl Plan {
    pub fn new(checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        let choices = vicugna_cpu::Options { threads: options.threads, repack: options.repack, instruction_set: None };
        Self::on(Cpu::new(choices).map_err(engine::Error::from)?, checkpoint, options)
    }

    fn on(backend: Cpu, checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        let asked = options.context.filter(|&context| context > 0);
        let models::Model { program, purpose, family, context_length, vocabulary_size, .. } =
            models::build_for(checkpoint, asked)?;
        let positions = program.table_len(Index::Position);
        let trained = context_length.min(positions.unwrap_or(usize::MAX));
        let mut step_rows = options.step_rows.unwrap_or(Limits::default().rows).min(asked.unwrap_or(trained));
        let (mut slots, mut cache_bytes) = (options.slots.unwrap_or(1), options.cache_bytes);
        let page: u64 = (0..program.pools.len()).map(|pool| program.page_bytes(pool, options.cache) as u64).sum();
        let asked = asked.map(|asked| asked.min(positions.unwrap_or(asked)));
        if program.is_bidirectional() {
            // A text must fit a step, and nothing outlasts one.
            step_rows = step_rows.max(asked.unwrap_or(trained));
            slots = step_rows.div_ceil(SHORT_TEXT);
            cache_bytes = slots as u64 * page;
        }

        let working = working_bytes(&program, step_rows).saturating_add(
            (slots.saturating_add(engine::snapshot_slots(&program)) as u64)
                .saturating_mul(program.state_bytes() as u64),
        );
        let mut budget = Budget {
            available: options.memory.unwrap_or_else(available_memory).saturating_sub(working),
            weights: checkpoint.byte_len(),
            repacked: backend.repacks(&program),
            page,
        };
        let draft = plan_draft(&backend, checkpoint, options, asked.unwrap_or_else(|| budget.fit(trained)), budget)?;
        let draft_bytes = draft.as_ref().map_or(0, |draft| draft.info.memory_bytes);
        budget.available = budget.available.saturating_sub(draft_bytes);
        let context = asked.unwrap_or_else(|| budget.fit(trained));
        let pages = budget.pages(context, cache_bytes)?;
        let info = Info {
            family: family.to_owned(),
            parameters: checkpoint.parameter_count(),
            weight_bytes: budget.weights,
            purpose,
            vocabulary: vocabulary_size,
            output_width: program.output_width(),
            context,
            trained_context: trained,
            cache_bytes: pages as u64 * page,
            memory_bytes: budget.weights + pages as u64 * page + working + draft_bytes,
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
        Ok(Self { info, warnings, backend, program, limits, draft })
    }

    pub fn is_encoder(&self) -> bool {
        self.program.is_bidirectional()
    }

    /// If the `options` ask for it. As in llama.cpp, a refusal is only a warning.
    pub fn lock_weights(&mut self, options: &Options, engine: &Engine, checkpoint: &Checkpoint) {
        if options.lock_weights {
            let locked = if self.info.repacked { engine.lock_weights() } else { checkpoint.lock() };
            self.warnings.extend(locked.err().map(|error| Warning::NotLocked(error.to_string())));
        }
    }

    /// The slow part: the back end prepares the weights.
    pub fn start(&self, share_prefixes: bool) -> Result<Engine> {
        let config = Config { limits: self.limits, context: self.info.context, share_prefixes };
        let mut engine = Engine::new(&self.backend, &self.program, config)?;
        if let Some(draft) = &self.draft {
            engine.draft_with(draft.start(share_prefixes)?);
        }
        Ok(engine)
    }
}

/// A draft model gets a quarter of the memory that the main one's weights leave. Past the context that fits there, it
/// stops guessing.
fn plan_draft(
    backend: &Cpu,
    main: &Checkpoint,
    options: &Options,
    context: usize,
    budget: Budget,
) -> Result<Option<Box<Plan>>> {
    let Some(path) = &options.draft_model else { return Ok(None) };
    let plan = || {
        let checkpoint = crate::open(path)?;
        let memory = Some(budget.available.saturating_sub(budget.weights) / 4 + checkpoint.byte_len());
        let (overrides, cache_bytes) = (Overrides::default(), options.cache_bytes / 8);
        let own = Options { context: None, draft_model: None, overrides, memory, cache_bytes, ..options.clone() };
        let most = Plan::on(backend.clone(), &checkpoint, &own)?.info.context;
        let plan = Plan::on(backend.clone(), &checkpoint, &Options { context: Some(context.min(most)), ..own })?;
        plan.info.expect(Purpose::Generate)?;
        Ok::<_, Error>((plan, checkpoint))
    };
    let (plan, checkpoint) = plan().map_err(|error| Error::DraftModel(error.to_string()))?;
    let tokens = [main, &checkpoint].map(|model| model.metadata.optional::<&Strings>("tokenizer.ggml.tokens"));
    if let [Ok(Some(ours)), Ok(Some(theirs))] = tokens
        && ours.iter().zip(theirs.iter()).filter(|(a, b)| a != b).count() > MOST_UNLIKE_TOKENS
    {
        return Err(Error::DraftModel("its vocabulary is not the main model's".into()));
    }
    Ok(Some(Box::new(plan)))
}
