//! Mirostat's two ways to cut the candidates so that their surprise stays near `mu` bits.

use std::f64::consts::LN_2;

use super::candidates::{Candidates, best_first};

/// How many of the best candidates the Zipf exponent is estimated from.
const FITTED: usize = 100;

impl Candidates {
    /// Fits Zipf's law to the best candidates, and keeps as many as that law says will give the surprise.
    pub fn mirostat_1(&mut self, mu: f64, vocabulary: usize) {
        let best = self.front(FITTED);
        best.sort_unstable_by(best_first);
        let (mut covariance, mut variance) = (0.0, 0.0);
        for (pair, rank) in best.windows(2).zip(1..) {
            let rank_step = (f64::from(rank + 1) / f64::from(rank)).ln();
            covariance += rank_step * (f64::from(pair[0].logit) - f64::from(pair[1].logit));
            variance += rank_step * rank_step;
        }
        let exponent = covariance / variance;
        let excess = exponent - 1.0;
        let count = (excess * mu.exp2() / (1.0 - (vocabulary as f64).powf(-excess))).powf(exponent.recip());
        self.keep_best(count as usize);
    }

    pub fn mirostat_2(&mut self, mu: f64) {
        let softmax = self.softmax();
        self.keep_while(1, |candidate| softmax.surprise(candidate) / LN_2 <= mu);
    }
}
