//! The stages that look only at the distribution. Each leaves at least one candidate.

use vicugna_program::Candidate;

use super::candidates::{Candidates, best_first, finite};

/// Below this, a temperature could separate only logits that differ by rounding.
pub const GREEDY_BELOW: f32 = 1e-6;

impl Candidates {
    pub fn top_p(&mut self, p: f32, min_keep: usize) {
        self.keep_mass(p, min_keep, best_first);
    }

    pub fn min_p(&mut self, p: f32, min_keep: usize) {
        let floor = self.largest() + p.ln();
        self.keep_while(min_keep, |candidate| candidate.logit >= floor);
    }

    /// Meister et al., "Locally typical sampling".
    pub fn typical_p(&mut self, p: f32, min_keep: usize) {
        let softmax = self.softmax();
        let entropy = self.entropy(softmax);
        let distance = |candidate: &Candidate| (softmax.surprise(candidate) - entropy).abs();
        self.keep_mass(p, min_keep, |a, b| distance(a).total_cmp(&distance(b)).then(a.token.cmp(&b.token)));
    }

    pub fn top_n_sigma(&mut self, n: f32) {
        let logits = || self.list.iter().map(|candidate| f64::from(candidate.logit));
        let mean = logits().sum::<f64>() / self.list.len() as f64;
        let variance = logits().map(|logit| (logit - mean).powi(2)).sum::<f64>() / self.list.len() as f64;
        let floor = f64::from(self.largest()) - f64::from(n) * variance.sqrt();
        self.keep_while(1, |candidate| f64::from(candidate.logit) >= floor);
    }

    /// "Exclude top choices": of the candidates that reach the threshold, only the least likely stays.
    pub fn xtc(&mut self, threshold: f32, min_keep: usize) {
        let softmax = self.softmax();
        let likely = self.list.iter().filter(|candidate| softmax.probability(candidate) >= threshold.into()).count();
        let dropped = likely.saturating_sub(1);
        if dropped > 0 && self.list.len() - dropped >= min_keep {
            self.front(dropped);
            self.list.drain(..dropped);
        }
    }

    pub fn temperature(&mut self, temperature: f32) {
        if temperature < GREEDY_BELOW {
            return self.keep_best(1);
        }
        for candidate in &mut self.list {
            candidate.logit = finite((candidate.logit / temperature).into());
        }
    }

    /// The temperature runs from `centre - range` for a certain token to `centre + range` for a flat distribution.
    pub fn dynamic_temperature(&mut self, centre: f32, range: f32, exponent: f32) {
        if self.list.len() > 1 {
            let flatness = (self.entropy(self.softmax()) / (self.list.len() as f64).ln()).min(1.0);
            let (low, high) = (f64::from((centre - range).max(0.0)), f64::from(centre) + f64::from(range));
            self.temperature((low + (high - low) * flatness.powf(exponent.into())) as f32);
        }
    }
}
