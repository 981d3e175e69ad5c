//! Randomness as a pure function of the seed, the token's place in the reply, and what it is for.
//!
//! No draw depends on an earlier one, or on the order of the candidates.

use vicugna_program::Candidate;

/// The random numbers for one token of a reply.
#[derive(Clone, Copy)]
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u32, place: u32) -> Self {
        Self(split_mix(u64::from(seed) << 32 | u64::from(place), 0))
    }

    /// True with the given probability. There is one such toss for each token of the reply.
    pub fn toss(self, probability: f32) -> bool {
        self.uniform(u64::MAX) < probability.into()
    }

    /// Draws from the softmax of the logits, as the largest logit once Gumbel noise is added to each.
    pub fn draw(self, candidates: &[Candidate], largest: f32) -> Candidate {
        let noisy = |candidate: &Candidate| {
            f64::from(candidate.logit) - f64::from(largest) - (-self.uniform(candidate.token.into()).ln()).ln()
        };
        let scored = candidates.iter().map(|candidate| (noisy(candidate), *candidate));
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).expect("every stage leaves a candidate").1
    }

    /// Strictly between 0 and 1.
    fn uniform(self, index: u64) -> f64 {
        ((split_mix(self.0, index) >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }
}

/// Output `index` of the SplitMix64 generator started at `state`.
fn split_mix(state: u64, index: u64) -> u64 {
    let z = state.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}
