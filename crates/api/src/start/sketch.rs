//! All about a model that does not depend on the devices.

use vicugna_program::{Index, Limits, PAGE_TOKENS, Program, most_pages, passes};

use super::draft::Drafter;
use super::hardware::Hardware;
use crate::formats::Checkpoint;
use crate::memory::MODEST_CONTEXT;
use crate::models::{Lora, Wishes};
use crate::{Options, Purpose, Result, Warning, models};

/// An encoder's step is full even if its texts have only this many tokens.
const SHORT_TEXT: usize = 4;
/// A reply's own, the one at the end of its prompt, and the one at the end of a shared start.
const WINDOWS: usize = 3;

#[derive(Clone)]
pub struct Sketch {
    pub program: Program,
    pub family: &'static str,
    pub purpose: Purpose,
    pub vocabulary: usize,
    /// The size of its files.
    pub stored: u64,
    /// The context that it was trained on, and the one that was asked for.
    pub trained: usize,
    pub asked: Option<usize>,
    /// Its `pages` are those that are wished for, and its `window_pages` those that are needed.
    pub limits: Limits,
    pub drafter: Option<Drafter>,
}

impl Sketch {
    pub fn new(checkpoint: &Checkpoint, options: &Options, warnings: &mut Vec<Warning>) -> Result<Self> {
        let asked = options.context.filter(|&context| context > 0);
        let adapters = options.adapters.iter().map(|adapter| Lora::open(&adapter.path, adapter.strength));
        let adapters = adapters.collect::<Result<Vec<_>, _>>()?;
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
        let mut rows = options.step_rows.unwrap_or(Limits::default().rows).min(asked.unwrap_or(trained));
        let asked = asked.map(|asked| asked.min(positions.unwrap_or(asked)));
        let page: usize = (0..program.pools.len()).map(|pool| program.page_bytes(pool, options.cache)).sum();
        let mut pages = usize::try_from(options.cache_bytes / page.max(PAGE_TOKENS) as u64).unwrap_or(usize::MAX);
        let mut slots = options.slots.unwrap_or(1);
        if program.is_bidirectional() {
            // A text must fit a step, and nothing outlasts one.
            rows = rows.max(asked.unwrap_or(trained));
            [slots, pages] = [rows.div_ceil(SHORT_TEXT); 2];
        }
        let window_pages = program.pools.iter().flatten().max().map_or(0, |&window| WINDOWS * most_pages(window, rows));
        let limits =
            Limits { rows, pages, window_pages, slots, cache: options.cache, exact_prompts: options.exact_prompts };
        let stored = checkpoint.byte_len() + adapters.iter().map(Lora::byte_len).sum::<u64>();
        let sketch = Self {
            program,
            family,
            purpose,
            vocabulary: vocabulary_size,
            stored,
            trained,
            asked,
            limits,
            drafter: None,
        };
        let drafter = match own_drafter.filter(|_| purpose == Purpose::Generate) {
            Some(program) => Some(Drafter::own(program, &sketch)),
            None => Drafter::of_model(checkpoint, options)?,
        };
        Ok(Self { drafter, ..sketch })
    }

    /// Within the bounds of devices that take whole graphs. An encoder's texts go through them in turn, and need none.
    pub fn suited_to(&self, hardware: &Hardware, warnings: &mut Vec<Warning>) -> Self {
        let mut own = self.clone();
        for card in hardware.gpus.iter().filter(|_| !self.program.is_bidirectional()) {
            let device = card.found.device;
            if card.backend.holds_one_sequence() {
                warnings.extend((own.limits.slots > 1).then_some(Warning::OneSequence(device)));
                // Guesses would go through it one by one, and so cannot pay.
                (own.limits, own.drafter) = (Limits { slots: 1, pages: 0, ..own.limits }, None);
            }
            if card.backend.has_fixed_context() && own.asked.is_none() && own.trained > MODEST_CONTEXT {
                warnings.push(Warning::ContextFixed { device, context: MODEST_CONTEXT });
                own.trained = MODEST_CONTEXT;
            }
        }
        own
    }
}
