//! The choices for the second engine, which guesses ahead.

use vicugna_engine::{Config, Engine, STATE_ROWS};
use vicugna_program::{Limits, PAGE_TOKENS, Program};

use super::{Hardware, Plan};
use crate::formats::{Checkpoint, Strings};
use crate::memory::Budget;
use crate::{Error, Options, Overrides, Purpose, Result};

/// llama.cpp's allowance for the special tokens and the padding by which a draft model's vocabulary may differ.
const MOST_UNLIKE_TOKENS: usize = 128;
/// Room for the guesses after the states.
const OWN_CONTEXT: usize = STATE_ROWS + 2 * PAGE_TOKENS;

pub struct Draft {
    program: Program,
    config: Config,
    pub memory_bytes: u64,
}

impl Draft {
    /// For a model's own layer. Its rows depend on more than their tokens, so it shares no prefixes.
    pub fn own(backend: &Hardware, program: Program, slots: usize) -> Result<Self> {
        let limits = Limits { pages: slots.saturating_mul(OWN_CONTEXT / PAGE_TOKENS), slots, ..Limits::default() };
        let cache = program.page_bytes(0, limits.cache).saturating_mul(limits.pages) as u64;
        let memory_bytes = backend.footprint(&program, 0)?.copies.saturating_add(cache);
        Ok(Self { program, config: Config { limits, context: OWN_CONTEXT, share_prefixes: false }, memory_bytes })
    }

    /// A draft model gets a quarter of the memory that the main one's weights leave. Past the context that fits there, it
    /// stops guessing.
    pub fn of_model(
        backend: &Hardware,
        main: &Checkpoint,
        options: &Options,
        context: usize,
        budget: Budget,
    ) -> Result<Option<Self>> {
        let Some(path) = &options.draft_model else { return Ok(None) };
        let plan = || {
            let checkpoint = crate::open(path)?;
            let own = Options {
                context: None,
                draft_model: None,
                skips_own_drafter: true,
                adapters: Vec::new(),
                overrides: Overrides::default(),
                memory: Some(budget.available.saturating_sub(budget.weights) / 4 + checkpoint.byte_len()),
                cache_bytes: options.cache_bytes / 8,
                ..options.clone()
            };
            let most = Plan::on(backend.clone(), &checkpoint, &own)?.info.context;
            let plan = Plan::on(backend.clone(), &checkpoint, &Options { context: Some(context.min(most)), ..own })?;
            plan.info.expect(Purpose::Generate)?;
            Ok::<_, Error>((plan, checkpoint))
        };
        let (Plan { program, limits, info, .. }, checkpoint) =
            plan().map_err(|error| Error::DraftModel(error.to_string()))?;
        let tokens = [main, &checkpoint].map(|model| model.metadata.optional::<&Strings>("tokenizer.ggml.tokens"));
        if let [Ok(Some(ours)), Ok(Some(theirs))] = tokens
            && ours.iter().zip(theirs.iter()).filter(|(a, b)| a != b).count() > MOST_UNLIKE_TOKENS
        {
            return Err(Error::DraftModel("its vocabulary is not the main model's".into()));
        }
        let config = Config { limits, context: info.context, share_prefixes: true };
        Ok(Some(Self { program, config, memory_bytes: info.memory_bytes }))
    }

    pub fn start(&self, backend: &Hardware, share_prefixes: bool) -> Result<Engine> {
        let share_prefixes = share_prefixes && self.config.share_prefixes;
        Ok(Engine::new(backend, &self.program, Config { share_prefixes, ..self.config })?)
    }
}
