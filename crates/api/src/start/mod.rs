//! From a checkpoint to a running engine.

mod draft;
mod hardware;

use vicugna_cpu::{Footprint, Repack};
use vicugna_engine::{Config, Engine};
use vicugna_program::{Index, Limits, Program, most_pages, passes};

use crate::formats::Checkpoint;
use crate::memory::{Budget, working_bytes};
use crate::models::{Lora, Wishes};
use crate::{Info, Options, Purpose, Result, Warning, engine, models};
use draft::Draft;
use hardware::Hardware;
pub use hardware::{Found, devices};

/// An encoder's step is full even if its texts have only this many tokens.
const SHORT_TEXT: usize = 4;
/// A reply's own, the one at the end of its prompt, and the one at the end of a shared start.
const WINDOWS: usize = 3;

/// All the choices for a model. Making them is quick, so whatever can be refused is refused before weights are read.
pub struct Plan {
    pub info: Info,
    pub warnings: Vec<Warning>,
    backend: Hardware,
    pub program: Program,
    pub limits: Limits,
    draft: Option<Draft>,
}

impl Plan {
    pub fn new(checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        Self::on(Hardware::trusted(options)?, checkpoint, options)
    }

    pub fn on(backend: Hardware, checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        let asked = options.context.filter(|&context| context > 0);
        let adapters = options.adapters.iter().map(|adapter| Lora::open(&adapter.path, adapter.strength));
        let (adapters, mut warnings) = (adapters.collect::<Result<Vec<_>, _>>()?, Vec::new());
        let wants_own = options.draft_model.is_none() && !options.skips_own_drafter;
        let own_drafter = if wants_own { models::build_drafter(checkpoint) } else { Ok(None) };
        let own_drafter =
            own_drafter.map_err(|error| warnings.push(Warning::NoOwnDrafter(error.to_string()))).ok().flatten();
        let wishes = Wishes { context: asked, adapters: &adapters, states: own_drafter.is_some() };
        let models::Model { mut program, purpose, family, context_length, vocabulary_size, .. } =
            models::build_for(checkpoint, wishes)?;
        passes::spread_outliers(&mut program, options.cache);
        let positions = program.table_len(Index::Position);
        let trained = context_length.min(positions.unwrap_or(usize::MAX));
        let mut step_rows = options.step_rows.unwrap_or(Limits::default().rows).min(asked.unwrap_or(trained));
        let (mut slots, mut cache_bytes) = (options.slots.unwrap_or(1), options.cache_bytes);
        let pools = program
            .pools
            .iter()
            .enumerate()
            .map(|(pool, window)| (window.is_some(), program.page_bytes(pool, options.cache) as u64));
        let [page, window_page] =
            [false, true].map(|kind| pools.clone().filter(|pool| pool.0 == kind).map(|pool| pool.1).sum());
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
        let stored = checkpoint.byte_len() + adapters.iter().map(Lora::byte_len).sum::<u64>();
        let Footprint { repack, copies, originals } = backend.footprint(&program, stored)?;
        let mut budget = Budget {
            available: options.memory.unwrap_or_else(|| backend.memory()).saturating_sub(working),
            weights: (stored + copies).saturating_sub(originals),
            copied: copies,
            page,
            window_page,
            window_pages: program
                .pools
                .iter()
                .flatten()
                .max()
                .map_or(0, |&window| WINDOWS * most_pages(window, step_rows)),
        };
        let draft = match own_drafter.filter(|_| purpose == Purpose::Generate) {
            Some(program) => Some(Draft::own(&backend, program, slots)?),
            None => {
                Draft::of_model(&backend, checkpoint, options, asked.unwrap_or_else(|| budget.fit(trained)), budget)?
            }
        };
        let draft_bytes = draft.as_ref().map_or(0, |draft| draft.memory_bytes);
        budget.available = budget.available.saturating_sub(draft_bytes);
        let context = asked.unwrap_or_else(|| budget.fit(trained));
        let [pages, window_pages] = budget.pages(context, cache_bytes)?;
        let cache_bytes = budget.bytes([pages, window_pages]);
        let info = Info {
            family: family.to_owned(),
            parameters: checkpoint.parameter_count(),
            weight_bytes: checkpoint.byte_len(),
            purpose,
            vocabulary: vocabulary_size,
            output_width: program.output_width(),
            context,
            trained_context: trained,
            cache_bytes,
            memory_bytes: budget.weights + cache_bytes + working + draft_bytes,
            step_rows,
            slots,
            threads: backend.cpu.threads(),
            instruction_set: backend.cpu.instruction_set(),
            device: backend.found.clone(),
            repacked: repack == Repack::All,
            adapters: options.adapters.clone(),
        };
        warnings.extend(match asked {
            None if context < trained => Some(Warning::ContextFitted { context, trained }),
            Some(_) if context > trained => Some(Warning::ContextPastTraining { context, trained }),
            _ => None,
        });
        let limits = Limits { rows: step_rows, pages, window_pages, slots, cache: options.cache };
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
            engine.draft_with(draft.start(&self.backend, share_prefixes)?);
        }
        Ok(engine)
    }
}
