//! One sequence: which of its rows are wanted, and what becomes of them.

use std::ops::Range;

use vicugna_program::{Outputs, Report, RowSet, Sequence};

use crate::cache::Lease;
use crate::reply::Reply;
use crate::sampling::{Candidates, Logits};
use crate::{Event, Finish, JobId, Result, Reuse};

/// The most rows of logits that a scored text takes from one step, which bounds their memory.
pub const SCORED_ROWS: usize = 128;

pub struct Job {
    pub id: JobId,
    /// The prompt, and the reply so far.
    pub tokens: Vec<u32>,
    pub goal: Goal,
    pub reuse: Reuse,
    pub strengths: Vec<f32>,
    /// For a model's own drafter, the states from which its last tokens were drawn.
    pub states: Vec<f32>,
    /// `None` while it waits.
    pub seat: Option<Seat>,
    pub started: bool,
}

/// What a running job holds.
pub struct Seat {
    pub lease: Lease,
    pub slot: usize,
    /// The positions that came from the cache.
    pub resumed: usize,
    /// The end of its rows in steps that are still in flight, or else 0.
    pub sent: usize,
    /// How many of the guesses in its last step were right, until the back end has been told.
    pub accepted: Option<usize>,
    /// The positions, in order, at which its recurrent state is to be saved.
    pub stops: Vec<usize>,
}

pub enum Goal {
    Reply(Box<Reply>),
    /// Report the rows of the positions from `from` on, at most `rows` of them in a step.
    Score {
        from: usize,
        rows: usize,
        second_text: Option<usize>,
    },
    /// Compute whatever the caller appends.
    Follow,
}

impl Job {
    /// What two jobs must have in common to share a prefix.
    pub fn scope(&self) -> Vec<u32> {
        std::iter::once(self.reuse.scope).chain(self.strengths.iter().map(|strength| strength.to_bits())).collect()
    }

    pub fn computed(&self) -> usize {
        self.seat.as_ref().map_or(0, |seat| seat.lease.len())
    }

    /// The first position whose logits are wanted. The cache may supply only those before it.
    pub fn first_wanted(&self) -> usize {
        let last = self.tokens.len().saturating_sub(1);
        match self.goal {
            Goal::Score { from, .. } => from.min(last),
            Goal::Reply(_) | Goal::Follow => last,
        }
    }

    /// The positions that the job would like its next step to compute.
    pub fn pending(&self) -> Range<usize> {
        let rows = if let Goal::Score { rows, .. } = self.goal { rows } else { 1 };
        let start = self.computed().max(self.seat.as_ref().map_or(0, |seat| seat.sent));
        start..self.tokens.len().min(self.first_wanted().saturating_add(rows))
    }

    pub fn is_in_flight(&self) -> bool {
        self.seat.as_ref().is_some_and(|seat| seat.sent > 0)
    }

    pub fn second_text(&self) -> Option<usize> {
        if let Goal::Score { second_text, .. } = self.goal { second_text } else { None }
    }

    /// What its rows must report, with `drafted` guesses after its tokens.
    pub fn report(&self, drafted: usize) -> Report {
        match &self.goal {
            Goal::Reply(reply) => reply.report(self.tokens.len() + drafted),
            Goal::Score { .. } => Report::Rows,
            Goal::Follow => Report::Top(1),
        }
    }

    /// Takes in the `rows` of a step's outputs that its `sequence` wanted.
    pub fn absorb(
        &mut self,
        outputs: Outputs,
        rows: Range<usize>,
        sequence: &Sequence,
        candidates: &mut Candidates,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Option<Finish>> {
        match &mut self.goal {
            Goal::Reply(reply) if !rows.is_empty() => {
                reply.extend(&mut self.tokens, rows.map(|row| Logits::of(outputs, row)), candidates, tell)
            }
            Goal::Score { from, .. } => {
                for (row, position) in rows.zip(sequence.positions(RowSet::Wanted)) {
                    let values = outputs.row(row);
                    Logits::All(values).check(position)?;
                    if position >= *from {
                        tell(Event::Row { position, values });
                        *from = position + 1;
                    }
                }
                Ok((sequence.position + sequence.rows == self.tokens.len()).then_some(Finish::Length))
            }
            Goal::Reply(_) | Goal::Follow => Ok(None),
        }
    }
}
