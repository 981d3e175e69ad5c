//! A reply under way: its sampler, its ends, and its guesses.

use vicugna_program::Report;

use crate::drafts::{Guess, MOST_ROWS, Record};
use crate::sampling::{Candidates, Logits, Sampler};
use crate::{Event, Finish, Result};

pub struct Reply {
    pub sampler: Sampler,
    /// The further tokens that the request allows, and that the context does.
    pub left: usize,
    pub room: usize,
    pub end_tokens: Vec<u32>,
    pub most_drafted: usize,
    pub logprobs: Option<usize>,
    /// What may follow the tokens so far.
    pub guess: Guess,
    pub record: Record,
}

impl Reply {
    /// What the back end must report after `history` tokens.
    pub fn report(&self, history: usize) -> Report {
        if self.logprobs.is_some() { Report::Rows } else { self.sampler.report(history) }
    }

    /// Samples from the row after `tokens`, and from those after guesses for as long as the guesses are right.
    pub fn extend<'a>(
        &mut self,
        tokens: &mut Vec<u32>,
        rows: impl ExactSizeIterator<Item = Logits<'a>>,
        candidates: &mut Candidates,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Option<Finish>> {
        let (before, tried) = (tokens.len(), rows.len() - 1);
        let (mut finish, mut accepted) = (None, 0);
        for logits in rows {
            finish = self.take(logits, tokens, candidates, tell)?;
            if finish.is_some() || accepted == tried || tokens.last() != Some(&self.guess.tokens[accepted]) {
                break;
            }
            accepted += 1;
        }
        if tried > 0 {
            tell(Event::Drafted { tried, accepted });
        }
        let most = self.most_drafted.min(MOST_ROWS).min(self.left.min(self.room).saturating_sub(1));
        if most > 0 {
            self.record.learn(&self.guess, &tokens[before..]);
        }
        self.guess = if most > 0 { Guess::after(tokens, most) } else { Guess::default() };
        Ok(finish)
    }

    fn take(
        &mut self,
        logits: Logits,
        tokens: &mut Vec<u32>,
        candidates: &mut Candidates,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Option<Finish>> {
        if self.left == 0 {
            return logits.check(tokens.len() - 1).map(|()| Some(Finish::Length));
        }
        let token = self.sampler.sample(logits, tokens, candidates)?;
        if self.end_tokens.contains(&token) {
            return Ok(Some(Finish::End(token)));
        }
        tell(Event::Token(token, self.logprobs.map(|count| logits.logprobs(token, count))));
        tokens.push(token);
        (self.left, self.room) = (self.left - 1, self.room - 1);
        Ok(match (self.left, self.room) {
            (0, _) => Some(Finish::Length),
            (_, 0) => Some(Finish::ContextFull),
            _ => None,
        })
    }
}
