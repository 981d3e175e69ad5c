//! From a row of logits to a token: the logit bias, a chain of stages, and one draw.

mod candidates;
mod dice;
mod infill;
mod mirostat;
mod repeats;
mod settings;
mod shape;
mod stage;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::f64::consts::LN_2;
use std::sync::Arc;

use vicugna_program::{Candidate, Report};

use crate::{Error, Result};
pub use candidates::{Candidates, Logits};
use dice::Dice;
pub use infill::Lexicon;
use repeats::Breakers;
pub use settings::{Mirostat, Sampling};
use shape::GREEDY_BELOW;
pub use stage::Stage;

/// Past this many candidates, a back end may as well hand over the whole row.
const MOST_CANDIDATES: usize = 1024;

/// Chooses the tokens of one reply.
#[derive(Clone)]
pub struct Sampler {
    settings: Sampling,
    /// The stages that have something to do.
    chain: Vec<Stage>,
    /// Both in the order of their tokens.
    bias: Vec<(u32, f64)>,
    banned: Vec<u32>,
    breakers: Arc<Breakers>,
    pub lexicon: Option<Arc<dyn Lexicon>>,
    vocabulary: usize,
    seed: u32,
    drawn: u32,
    /// Mirostat's limit on the surprise, in bits.
    mu: f64,
}

impl Sampler {
    pub fn new(settings: Sampling, dry_breakers: Vec<Vec<u32>>, vocabulary: usize) -> Result<Self> {
        settings.validate()?;
        let banned = settings.logit_bias.iter().filter(|(_, bias)| *bias == f32::NEG_INFINITY);
        let mut banned: Vec<u32> = banned.map(|&(token, _)| token).collect();
        banned.sort_unstable();
        let mut bias = BTreeMap::new();
        for &(token, by) in settings.logit_bias.iter().filter(|(token, _)| banned.binary_search(token).is_err()) {
            *bias.entry(token).or_default() += f64::from(by);
        }
        Ok(Self {
            chain: settings.order.iter().copied().filter(|&stage| settings.runs(stage)).collect(),
            bias: Vec::from_iter(bias),
            banned,
            breakers: Arc::new(Breakers::new(&dry_breakers)),
            lexicon: None,
            vocabulary,
            // A drawn seed fits the signed 32-bit field that many clients keep it in.
            seed: settings.seed.unwrap_or_else(|| rand::random::<u32>() >> 1),
            drawn: 0,
            mu: 2.0 * f64::from(settings.mirostat_tau),
            settings,
        })
    }

    pub fn seed(&self) -> u32 {
        self.seed
    }

    /// The least that the back end must report after `history` tokens.
    ///
    /// If the chain lowers at most `n` logits and then keeps the best `k`, those are among the `k + n` best at first.
    pub fn report(&self, history: usize) -> Report {
        let settings = &self.settings;
        let mut lowered = self.bias.len() + self.banned.len();
        let mut raises = self.bias.iter().any(|&(_, bias)| bias > 0.0);
        let mut chain = self.chain.as_slice();
        while let [stage @ (Stage::Penalties | Stage::Dry), rest @ ..] = chain {
            if *stage == Stage::Penalties {
                lowered += history.min(settings.repeat_last_n);
                raises |=
                    settings.repeat_penalty < 1.0 || settings.presence_penalty.min(settings.frequency_penalty) < 0.0;
            } else {
                lowered += history.min(settings.dry_last_n);
            }
            chain = rest;
        }
        let keeps_the_best =
            |stage: &&Stage| matches!(stage, Stage::TopNSigma | Stage::TopK | Stage::TopP | Stage::MinP);
        let is_greedy = settings.temperature < GREEDY_BELOW && settings.dynatemp_range == 0.0;
        let kept = match chain {
            _ if is_greedy && chain.iter().find(|stage| !keeps_the_best(stage)) == Some(&Stage::Temperature) => 1,
            [Stage::TopK, ..] => settings.top_k,
            _ => usize::MAX,
        };
        match kept.saturating_add(lowered) {
            count @ ..=MOST_CANDIDATES if !raises => Report::Top(count),
            _ => Report::Rows,
        }
    }

    /// Chooses the token that follows `history`. The dice stay the same until one is [accepted](Self::accept).
    pub fn draw(&self, logits: Logits, history: &[u32], candidates: &mut Candidates) -> Result<Candidate> {
        logits.check(history.len() - 1)?;
        candidates.load(logits, self.report(history.len()));
        self.narrow(candidates, history)?;
        Ok(self.dice().draw(&candidates.list, candidates.largest()))
    }

    /// Leaves the distribution to draw from.
    fn narrow(&self, candidates: &mut Candidates, history: &[u32]) -> Result<()> {
        let is_allowed = |it: &Candidate| it.logit > f32::NEG_INFINITY && !self.is_banned(it.token);
        candidates.list.retain(is_allowed);
        if candidates.list.is_empty() {
            return Err(Error::NoCandidate { position: history.len() });
        }
        candidates.adjust(&self.bias, |logit, bias| logit + bias);
        self.chain.iter().for_each(|&stage| self.apply(stage, candidates, history));
        if self.settings.mirostat != Mirostat::Off {
            candidates.temperature(self.settings.temperature);
        }
        match self.settings.mirostat {
            Mirostat::Off => {}
            Mirostat::V1 => candidates.mirostat_1(self.mu, self.vocabulary),
            Mirostat::V2 => candidates.mirostat_2(self.mu),
        }
        Ok(())
    }

    fn apply(&self, stage: Stage, candidates: &mut Candidates, history: &[u32]) {
        let settings @ &Sampling { min_keep, temperature, dynatemp_range, .. } = &self.settings;
        match stage {
            Stage::Penalties => repeats::penalize(candidates, history, settings),
            Stage::Dry => repeats::dry(candidates, history, &self.breakers, settings),
            Stage::TopNSigma => candidates.top_n_sigma(settings.top_n_sigma),
            Stage::TopK => candidates.keep_best(settings.top_k),
            Stage::TypicalP => candidates.typical_p(settings.typical_p, min_keep),
            Stage::TopP => candidates.top_p(settings.top_p, min_keep),
            Stage::MinP => candidates.min_p(settings.min_p, min_keep),
            Stage::Xtc if self.dice().toss(settings.xtc_probability) => {
                candidates.xtc(settings.xtc_threshold, min_keep)
            }
            Stage::Infill if let Some(lexicon) = &self.lexicon => {
                candidates.infill(&**lexicon, |token| self.is_banned(token))
            }
            Stage::Xtc | Stage::Infill => {}
            Stage::Temperature if dynatemp_range > 0.0 => {
                candidates.dynamic_temperature(temperature, dynatemp_range, settings.dynatemp_exponent);
            }
            Stage::Temperature => candidates.temperature(temperature),
        }
    }

    /// `candidates` must be as the draw left them.
    pub fn accept(&mut self, chosen: Candidate, candidates: &Candidates) {
        self.drawn += 1;
        if self.settings.mirostat != Mirostat::Off {
            let error = candidates.softmax().surprise(&chosen) / LN_2 - f64::from(self.settings.mirostat_tau);
            self.mu -= f64::from(self.settings.mirostat_eta) * error;
        }
    }

    fn is_banned(&self, token: u32) -> bool {
        self.banned.binary_search(&token).is_ok()
    }

    fn dice(&self) -> Dice {
        Dice::new(self.seed, self.drawn)
    }
}
