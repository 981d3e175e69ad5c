//! A reply under way: its sampler, its ends, and its guesses.

use vicugna_program::{Candidate, Report};

use crate::drafts::{Guess, MOST_ROWS, Record};
use crate::sampling::{Candidates, Logits, Sampler};
use crate::{Constraint, Error, Event, Finish, Result};

pub struct Reply {
    pub sampler: Sampler,
    /// The further tokens that the request allows, and that the context does.
    pub left: usize,
    pub room: usize,
    pub end_tokens: Vec<u32>,
    pub most_drafted: usize,
    pub logprobs: Option<usize>,
    pub constraint: Option<Box<dyn Constraint>>,
    pub shift_keeps: Option<usize>,
    /// What may follow the tokens so far.
    pub guess: Guess,
    pub record: Record,
}

impl Reply {
    /// One with no end, no drafts and no rule.
    pub fn new(sampler: Sampler) -> Self {
        Self {
            sampler,
            left: usize::MAX,
            room: usize::MAX,
            end_tokens: Vec::new(),
            most_drafted: 0,
            logprobs: None,
            constraint: None,
            shift_keeps: None,
            guess: Guess::default(),
            record: Record::default(),
        }
    }

    /// What the back end must report after `history` tokens.
    pub fn report(&self, history: usize) -> Report {
        if self.logprobs.is_some() || self.constraint.is_some() { Report::Rows } else { self.sampler.report(history) }
    }

    /// The most tokens that are worth guessing now.
    pub fn most_guessed(&self) -> usize {
        self.most_drafted.min(MOST_ROWS).min(self.left.min(self.room).saturating_sub(1))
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
        let most = self.most_guessed();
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
        let chosen @ Candidate { token, .. } = self.draw(logits, tokens, candidates)?;
        self.sampler.accept(chosen, candidates);
        if self.end_tokens.contains(&token) {
            return Ok(Some(Finish::End(token)));
        }
        if let Some(constraint) = &mut self.constraint {
            constraint.push(token).map_err(Error::Constraint)?;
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

    /// A model mostly keeps to a rule by itself, and checking one token costs far less than checking all. The second
    /// draw has the dice of the first, so a forbidden token's odds go to the others in proportion.
    fn draw(&mut self, logits: Logits, history: &[u32], candidates: &mut Candidates) -> Result<Candidate> {
        let free = self.sampler.draw(logits, history, candidates)?;
        let (Some(constraint), Logits::All(all)) = (&mut self.constraint, logits) else { return Ok(free) };
        if constraint.allows(free.token).map_err(Error::Constraint)? {
            return Ok(free);
        }
        let mut allowed = all.to_vec();
        constraint.forbid(&mut allowed).map_err(Error::Constraint)?;
        self.sampler.draw(Logits::All(&allowed), history, candidates)
    }
}
