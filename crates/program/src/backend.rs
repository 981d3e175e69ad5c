//! What a back end promises. The engine owns indices (pages, slots, positions); the back end owns the bytes.

use crate::{CacheFormats, Candidate, Program, Result, Step};
use serde::{Deserialize, Serialize};

pub trait Backend {
    /// Prepares the whole program, or refuses it and names the op that it cannot run.
    fn compile(&self, program: &Program, limits: Limits) -> Result<Box<dyn Executor>>;

    /// That of the narrowest floats into which it turns weights.
    fn epsilon(&self) -> f32 {
        f32::EPSILON
    }
}

/// Runs steps in the order in which they were submitted. Several may be in flight.
///
/// A row's output has the same bits whatever else is in the step, however its sequence was cut into steps, and
/// whichever pages and slot hold its past. [`Limits::exact_prompts`] has the one exception.
pub trait Executor: Send {
    fn submit(&mut self, step: &Step) -> Result<Ticket>;
    /// Every ticket must be waited for, once.
    fn wait(&mut self, ticket: Ticket) -> Result<Outputs<'_>>;

    /// The [states](Program::states) of the step that was last waited for.
    fn states(&self) -> &[f32];

    /// How many steps it can work on at once, each in another stage. [`Executor::submit`] does the first stage.
    fn stages(&self) -> usize {
        1
    }

    /// Keeps the system from swapping out the back end's own copy of the weights, if it has one in host memory.
    fn lock_weights(&self) -> std::io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u64);

/// The most that steps will ask for. A back end may take the memory only once it is used.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// Rows in a step, over all its sequences.
    pub rows: usize,
    /// Pages in each pool.
    pub pages: usize,
    /// A pool with a window has no more than this.
    pub window_pages: usize,
    /// Slots of recurrent state.
    pub slots: usize,
    pub cache: CacheFormats,
    /// Without this, a back end may round the rows of a prompt in a quicker way of its own. The rows of a reply and of its
    /// guesses never are.
    pub exact_prompts: bool,
}

impl Limits {
    pub fn pages_in(self, window: Option<usize>) -> usize {
        window.map_or(self.pages, |_| self.pages.min(self.window_pages))
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            rows: 512,
            pages: 128,
            window_pages: usize::MAX,
            slots: 1,
            cache: CacheFormats::default(),
            exact_prompts: true,
        }
    }
}

/// A step's wanted rows, sequence after sequence, in the form that its [`Report`](crate::Report) asked for.
#[derive(Clone, Copy, Debug)]
pub enum Outputs<'a> {
    Rows { values: &'a [f32], width: usize },
    Top { candidates: &'a [Candidate], count: usize },
}

impl<'a> Outputs<'a> {
    /// # Panics
    /// If the step did not ask for rows.
    pub fn values(self) -> &'a [f32] {
        match self {
            Self::Rows { values, .. } => values,
            Self::Top { .. } => panic!("the step asked for candidates"),
        }
    }

    /// # Panics
    /// If the step did not ask for rows.
    pub fn row(self, index: usize) -> &'a [f32] {
        let (Self::Rows { width, .. } | Self::Top { count: width, .. }) = self;
        &self.values()[index * width..][..width]
    }

    /// # Panics
    /// If the step did not ask for candidates.
    pub fn top(self, index: usize) -> &'a [Candidate] {
        match self {
            Self::Top { candidates, count } => &candidates[index * count..][..count],
            Self::Rows { .. } => panic!("the step asked for rows"),
        }
    }
}
