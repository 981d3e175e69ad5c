//! One sequence: which of its rows are wanted, and what becomes of them.

use std::ops::Range;

use vicugna_program::{Outputs, Report};

use crate::cache::Lease;
use crate::sampling::{Candidates, Logits, Sampler};
use crate::{Event, Finish, JobId, Result};

/// The most rows of logits that a scored text takes from one step, which bounds their memory.
pub const SCORED_ROWS: usize = 128;

pub struct Job {
    pub id: JobId,
    /// The prompt, and the reply so far.
    pub tokens: Vec<u32>,
    pub goal: Goal,
    /// `None` while it waits.
    pub seat: Option<Seat>,
    pub started: bool,
}

/// What a running job holds.
pub struct Seat {
    pub lease: Lease,
    pub slot: usize,
}

pub enum Goal {
    /// Sample up to `left` more tokens.
    Reply { sampler: Box<Sampler>, left: usize, end_tokens: Vec<u32> },
    /// Report the logits of the positions from `from` on.
    Score { from: usize },
    /// Compute whatever the caller appends.
    Follow,
}

impl Job {
    pub fn computed(&self) -> usize {
        self.seat.as_ref().map_or(0, |seat| seat.lease.len())
    }

    /// The first position whose logits are wanted. The cache may supply only those before it.
    pub fn first_wanted(&self) -> usize {
        let last = self.tokens.len().saturating_sub(1);
        match self.goal {
            Goal::Score { from } => from.min(last),
            Goal::Reply { .. } | Goal::Follow => last,
        }
    }

    /// The positions that the job would like its next step to compute.
    pub fn pending(&self) -> Range<usize> {
        self.computed()..self.tokens.len().min(self.first_wanted() + SCORED_ROWS)
    }

    pub fn report(&self) -> Report {
        match &self.goal {
            Goal::Reply { sampler, .. } => sampler.report(self.tokens.len()),
            Goal::Score { .. } => Report::Rows,
            Goal::Follow => Report::Top(1),
        }
    }

    /// Takes in the job's `rows` of a step's outputs, which follow its last computed positions.
    pub fn absorb(
        &mut self,
        outputs: Outputs,
        rows: Range<usize>,
        candidates: &mut Candidates,
        context: usize,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Option<Finish>> {
        let positions = self.computed() - rows.len()..;
        for (row, position) in rows.zip(positions) {
            match &mut self.goal {
                Goal::Reply { sampler, left, end_tokens } => {
                    let logits = Logits::of(outputs, row);
                    if *left == 0 {
                        return logits.check(position).map(|()| Some(Finish::Length));
                    }
                    let token = sampler.sample(logits, &self.tokens, candidates)?;
                    if end_tokens.contains(&token) {
                        return Ok(Some(Finish::End(token)));
                    }
                    tell(Event::Token(token));
                    self.tokens.push(token);
                    *left -= 1;
                    if *left == 0 {
                        return Ok(Some(Finish::Length));
                    }
                    if self.tokens.len() > context {
                        return Ok(Some(Finish::ContextFull));
                    }
                }
                Goal::Score { from } => {
                    let logits = outputs.row(row);
                    Logits::All(logits).check(position)?;
                    if position >= *from {
                        tell(Event::Logits { position, logits });
                        *from = position + 1;
                    }
                    if position + 1 == self.tokens.len() {
                        return Ok(Some(Finish::Length));
                    }
                }
                Goal::Follow => {}
            }
        }
        Ok(None)
    }
}
