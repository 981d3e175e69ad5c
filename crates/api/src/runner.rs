//! A model without its tokenizer: token ids in, and time or logits out.

use vicugna_engine::{Engine, Event, JobId, Scored};

use crate::formats::Checkpoint;
use crate::start::Plan;
use crate::{Info, Options, Purpose, Result, Warning};

/// Runs tokens through the same engine as a [`Model`](crate::Model), with no sampling and no prefix cache.
///
/// ```
/// use vicugna_api::{Options, Runner};
///
/// let checkpoint = vicugna_api::open("../models/tests/fixtures/chat.gguf")?;
/// let mut runner = Runner::new(&checkpoint, &Options::default())?;
///
/// runner.feed(&[7; 100])?; // a depth of 100
/// for _ in 0..3 {
///     let started = std::time::Instant::now();
///     runner.feed(&[8])?;
///     println!("one token took {:?}", started.elapsed());
///     runner.rewind(100)?;
/// }
///
/// let mut positions = Vec::new();
/// runner.score(&[1, 2, 3, 4], 2, |position, _logits| positions.push(position))?;
/// assert_eq!(positions, [2, 3]);
/// # Ok::<(), vicugna_api::Error>(())
/// ```
pub struct Runner {
    engine: Engine,
    /// The sequence that `feed` adds to.
    fed: Option<JobId>,
    info: Info,
    warnings: Vec<Warning>,
}

impl Runner {
    /// [`Options::overrides`] are not applied: change the checkpoint's metadata instead.
    pub fn new(checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        let plan = Plan::new(checkpoint, &Options { skips_own_drafter: true, ..options.clone() })?;
        plan.info.expect(Purpose::Generate)?;
        let (engine, info, warnings) = plan.start(false, options, checkpoint)?;
        Ok(Self { engine, fed: None, info, warnings })
    }

    pub fn info(&self) -> &Info {
        &self.info
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Appends tokens to the context, and computes them and the logits of the last.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<()> {
        let id = *self.fed.get_or_insert_with(|| self.engine.open());
        self.engine.extend(id, tokens)?;
        self.run(|_, _| {})
    }

    /// Cuts the context back to `length` tokens, ready for the next [`Runner::feed`].
    pub fn rewind(&mut self, length: usize) -> Result<()> {
        let Some(id) = self.fed else { return Ok(()) };
        self.engine.rewind(id, length)?;
        self.run(|_, _| {})
    }

    /// Empties the context, runs `tokens`, and calls `each` with the logits after each position from `from` on.
    /// Only a few rows of logits exist at a time.
    pub fn score(&mut self, tokens: &[u32], from: usize, each: impl FnMut(usize, &[f32])) -> Result<()> {
        if let Some(id) = self.fed.take() {
            self.engine.cancel(id);
        }
        self.engine.score(Scored { tokens: tokens.to_vec(), from, ..Scored::default() })?;
        self.run(each)
    }

    fn run(&mut self, mut each: impl FnMut(usize, &[f32])) -> Result<()> {
        let mut failure = None;
        while self.engine.step(|_, event| match event {
            Event::Row { position, values } => each(position, values),
            Event::Done(Err(error)) => (failure, self.fed) = (Some(error), None),
            _ => {}
        }) {}
        failure.map_or(Ok(()), |error| Err(error.into()))
    }
}
