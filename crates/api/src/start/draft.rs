//! The choices for the second engine, which guesses ahead.

use vicugna_engine::STATE_ROWS;
use vicugna_program::{Limits, PAGE_TOKENS, Program};

use super::division::CPU;
use super::hardware::Hardware;
use super::layout::Layout;
use super::sketch::Sketch;
use crate::formats::{Checkpoint, Strings};
use crate::memory::Budget;
use crate::{Error, Options, Overrides, Placement, Purpose, Result};

/// llama.cpp's allowance for the special tokens and the padding by which a draft model's vocabulary may differ.
const MOST_UNLIKE_TOKENS: usize = 128;
/// Room for the guesses after the states.
const OWN_CONTEXT: usize = STATE_ROWS + 2 * PAGE_TOKENS;

#[derive(Clone)]
pub struct Drafter {
    pub sketch: Box<Sketch>,
    /// The rows of a model's own layer depend on more than their tokens, so it shares no prefixes.
    pub is_own: bool,
}

impl Drafter {
    pub fn own(program: Program, main: &Sketch) -> Self {
        let (slots, stored) = (main.limits.slots, program.matrices().map(|matrix| matrix.byte_len() as u64).sum());
        let limits = Limits { pages: slots.saturating_mul(OWN_CONTEXT / PAGE_TOKENS), slots, ..Limits::default() };
        let sketch =
            Sketch { program, stored, trained: OWN_CONTEXT, asked: Some(OWN_CONTEXT), limits, drafter: None, ..*main };
        Self { sketch: Box::new(sketch), is_own: true }
    }

    pub fn of_model(main: &Checkpoint, options: &Options) -> Result<Option<Self>> {
        let Some(path) = &options.draft_model else { return Ok(None) };
        let checkpoint = crate::open(path).map_err(unusable)?;
        let own = Options {
            context: None,
            ranks: None,
            draft_model: None,
            skips_own_drafter: true,
            adapters: Vec::new(),
            overrides: Overrides::default(),
            cache_bytes: options.cache_bytes / 8,
            ..options.clone()
        };
        let sketch = Sketch::new(&checkpoint, &own, &mut Vec::new()).map_err(unusable)?;
        if sketch.purpose != Purpose::Generate {
            return Err(unusable(Error::WrongPurpose { wanted: Purpose::Generate.verb(), loaded: sketch.purpose }));
        }
        let tokens = [main, &checkpoint].map(|model| model.metadata.optional::<&Strings>("tokenizer.ggml.tokens"));
        if let [Ok(Some(ours)), Ok(Some(theirs))] = tokens
            && ours.iter().zip(theirs.iter()).filter(|(a, b)| a != b).count() > MOST_UNLIKE_TOKENS
        {
            return Err(unusable("its vocabulary is not the main model's"));
        }
        Ok(Some(Self { sketch: Box::new(sketch), is_own: false }))
    }

    /// It goes on the `last` of the main model's devices if that has ample room beside a cache for the `least` context, and
    /// else on the CPU. A draft model gets a quarter of what is spare there, and stops guessing past the context that fits.
    pub fn lay_out(
        &self,
        hardware: &Hardware,
        budgets: &[Budget],
        last: usize,
        [least, context]: [usize; 2],
    ) -> Result<(usize, Layout)> {
        let trained = if self.is_own { OWN_CONTEXT } else { self.sketch.trained.min(context) };
        let sketch = &Sketch { trained, ..Sketch::clone(&self.sketch) };
        let on = |device, spare: u64| {
            let room = if self.is_own { u64::MAX / 2 } else { spare / 4 + sketch.stored };
            Ok((device, Layout::new(sketch, hardware.narrowed(device, room), &Placement::default()).map_err(unusable)?))
        };
        let spare = budgets[last].check(least).map_or(0, |cache| budgets[last].spare().saturating_sub(cache));
        let on_gpu = (last != CPU && spare >= 4 * sketch.stored).then(|| on(last, spare)).filter(Result::is_ok);
        on_gpu.unwrap_or_else(|| on(CPU, budgets[CPU].spare()))
    }
}

fn unusable(cause: impl ToString) -> Error {
    Error::DraftModel(cause.to_string())
}
