//! The tokens still in the running. They are selected, never sorted, so every operation is linear.

use std::cmp::Ordering;

use vicugna_program::{Candidate, Outputs, Report, top_candidates};

use crate::{Error, Logprobs, Result};

const LIKELY_NUCLEUS: usize = 256;

/// One row of a step's outputs.
#[derive(Clone, Copy)]
pub enum Logits<'a> {
    All(&'a [f32]),
    Top(&'a [Candidate]),
}

impl<'a> Logits<'a> {
    pub fn of(outputs: Outputs<'a>, row: usize) -> Self {
        match outputs {
            Outputs::Rows { .. } => Self::All(outputs.row(row)),
            Outputs::Top { .. } => Self::Top(outputs.top(row)),
        }
    }

    /// The odds of `token`, and of the `count` likeliest. They need the whole row.
    pub fn logprobs(self, token: u32, count: usize) -> Logprobs {
        let Self::All(logits) = self else { unreachable!("a step reports at least what each job asks for") };
        let mut best = Vec::new();
        top_candidates(logits, count.max(1), &mut best);
        let total: f64 = logits.iter().map(|logit| f64::from((logit - best[0].logit).exp())).sum();
        let logprob = |logit: f32| finite(f64::from(logit) - f64::from(best[0].logit) - total.ln());
        let likeliest = best.iter().take(count).map(|candidate| (candidate.token, logprob(candidate.logit))).collect();
        Logprobs { chosen: logprob(logits[token as usize]), likeliest }
    }

    /// Minus infinity is a sound logit; NaN and plus infinity are not.
    pub fn check(self, position: usize) -> Result<()> {
        let is_sound = match self {
            Self::All(logits) => logits.iter().fold(true, |all, &logit| all & (logit < f32::INFINITY)),
            Self::Top(best) => best[0].logit < f32::INFINITY,
        };
        if is_sound { Ok(()) } else { Err(Error::BrokenLogits { position }) }
    }
}

/// In no particular order. Its memory is used again for each token.
#[derive(Default)]
pub struct Candidates {
    pub list: Vec<Candidate>,
}

impl Candidates {
    /// Takes just what was `asked` for, even if the step reported more for another job's sake.
    pub fn load(&mut self, logits: Logits, asked: Report) {
        self.list.clear();
        match (logits, asked) {
            (Logits::All(all), Report::Rows) => {
                self.list.extend(all.iter().zip(0..).map(|(&logit, token)| Candidate { token, logit }));
            }
            (Logits::All(all), Report::Top(count)) => top_candidates(all, count, &mut self.list),
            (Logits::Top(best), Report::Top(count)) => self.list.extend(best.iter().take(count)),
            (Logits::Top(_), Report::Rows) => unreachable!("a step reports at least what each job asks for"),
        }
    }

    /// Gives a new logit to each token that `changes` lists, in the order of their ids. Results stay finite.
    pub fn adjust<T: Copy>(&mut self, changes: &[(u32, T)], change: impl Fn(f64, T) -> f64) {
        let apply = |candidate: &mut Candidate, by: T| candidate.logit = finite(change(candidate.logit.into(), by));
        if self.list.is_sorted_by_key(|candidate| candidate.token) {
            for &(token, by) in changes {
                let place = self.list.binary_search_by_key(&token, |candidate| candidate.token);
                place.into_iter().for_each(|place| apply(&mut self.list[place], by));
            }
            return;
        }
        for candidate in &mut self.list {
            if let Ok(index) = changes.binary_search_by_key(&candidate.token, |&(token, _)| token) {
                apply(candidate, changes[index].1);
            }
        }
    }

    pub fn largest(&self) -> f32 {
        self.list.iter().fold(f32::MIN, |largest, candidate| largest.max(candidate.logit))
    }

    pub fn softmax(&self) -> Softmax {
        let largest = f64::from(self.largest());
        let total: f64 = self.list.iter().map(|candidate| (f64::from(candidate.logit) - largest).exp()).sum();
        Softmax { largest, log_total: total.ln() }
    }

    /// In nats.
    pub fn entropy(&self, softmax: Softmax) -> f64 {
        self.list.iter().map(|candidate| softmax.probability(candidate) * softmax.surprise(candidate)).sum()
    }

    /// Moves the `count` best to the front.
    pub fn front(&mut self, count: usize) -> &mut [Candidate] {
        let count = count.min(self.list.len());
        if count < self.list.len() {
            self.list.select_nth_unstable_by(count, best_first);
        }
        &mut self.list[..count]
    }

    /// Keeps the `count` best, and at least one.
    pub fn keep_best(&mut self, count: usize) {
        let kept = self.front(count.max(1)).len();
        self.list.truncate(kept);
    }

    /// Keeps the best down to the last that `passes`, and at least `min_keep`.
    pub fn keep_while(&mut self, min_keep: usize, passes: impl Fn(&Candidate) -> bool) {
        match self.list.iter().filter(|candidate| passes(candidate)).count() {
            count if count >= min_keep.max(1) => self.list.retain(passes),
            _ => self.keep_best(min_keep),
        }
    }

    /// Keeps the shortest run of the first in `order` that has `min_keep` candidates and the probability `mass`.
    pub fn keep_mass(&mut self, mass: f32, min_keep: usize, order: impl Fn(&Candidate, &Candidate) -> Ordering) {
        let (softmax, mut missing) = (self.softmax(), f64::from(mass));
        // The first `short` are too few and the first `enough` suffice.
        let (mut short, mut enough) = (0, self.list.len());
        while enough - short > 1 {
            // A few tokens mostly have the mass, so the first cut is near the front.
            let half = ((enough - short) / 2).min(if short == 0 { LIKELY_NUCLEUS } else { usize::MAX });
            let (first, ..) = self.list[short..enough].select_nth_unstable_by(half, &order);
            let gained: f64 = first.iter().map(|candidate| softmax.probability(candidate)).sum();
            if gained >= missing && short + half >= min_keep {
                enough = short + half;
            } else {
                (short, missing) = (short + half, missing - gained);
            }
        }
        self.list.truncate(enough);
    }
}

/// Turns the logits of a list into probabilities.
#[derive(Clone, Copy)]
pub struct Softmax {
    largest: f64,
    log_total: f64,
}

impl Softmax {
    /// `-ln(probability)`.
    pub fn surprise(self, candidate: &Candidate) -> f64 {
        self.largest - f64::from(candidate.logit) + self.log_total
    }

    pub fn probability(self, candidate: &Candidate) -> f64 {
        (-self.surprise(candidate)).exp()
    }
}

/// Ties go by token, as in [`top_candidates`].
pub fn best_first(a: &Candidate, b: &Candidate) -> Ordering {
    b.logit.partial_cmp(&a.logit).expect("logits are checked for NaN").then(a.token.cmp(&b.token))
}

/// Extreme settings saturate, so that no later stage meets infinity or NaN.
pub fn finite(logit: f64) -> f32 {
    (logit as f32).clamp(f32::MIN, f32::MAX)
}
