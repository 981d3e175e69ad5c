//! The sampler for editors' completions, which had better stop than guess. Its thresholds are llama.cpp's.

use vicugna_program::Candidate;

use super::candidates::{Candidates, best_first};

/// Every pair of them is compared.
const MOST_CANDIDATES: usize = 256;
const LEAST_PROBABILITY: f64 = 0.2;

/// What a sampler may know of the text.
pub trait Lexicon: Send + Sync {
    /// A token's bytes as a reader sees them.
    fn spelling(&self, token: u32) -> &[u8];
    fn end_tokens(&self) -> &[u32];
}

impl Candidates {
    pub fn infill(&mut self, lexicon: &dyn Lexicon, is_banned: impl Fn(u32) -> bool) {
        self.keep_best(MOST_CANDIDATES);
        self.list.sort_unstable_by(best_first);
        let (softmax, count) = (self.softmax(), self.list.len());
        let odds = self.list.iter().map(|candidate| (candidate.token, softmax.probability(candidate)));
        let (ends, mut texts): (Vec<_>, Vec<_>) = odds.partition(|(token, _)| lexicon.end_tokens().contains(token));
        let mass = |odds: &[(u32, f64)]| odds.iter().map(|(_, probability)| probability).sum::<f64>();
        if 3.0 * mass(&ends) * count as f64 > mass(&texts) {
            texts.clear();
        }

        merge_prefixes(&mut texts, lexicon);
        texts.retain(|&(_, probability)| probability >= LEAST_PROBABILITY);
        let fair_share = (mass(&texts) + mass(&ends)) / (texts.len() + 1) as f64;
        texts.retain(|&(_, probability)| probability >= fair_share);

        let mut kept = [texts, ends].concat();
        if kept.is_empty() {
            let Some(&end) = lexicon.end_tokens().iter().find(|&&token| !is_banned(token)) else { return };
            kept.push((end, 1.0));
        }
        self.list.clear();
        self.list
            .extend(kept.into_iter().map(|(token, probability)| Candidate { token, logit: probability.ln() as f32 }));
    }
}

/// Where one token starts another, the likelier takes the odds of both.
fn merge_prefixes(odds: &mut [(u32, f64)], lexicon: &dyn Lexicon) {
    for short in 0..odds.len() {
        let start = lexicon.spelling(odds[short].0);
        for long in (0..odds.len()).filter(|&long| long != short && !start.is_empty()) {
            if odds[short].1 > 0.0 && lexicon.spelling(odds[long].0).starts_with(start) {
                let (winner, loser) = if odds[long].1 > odds[short].1 { (long, short) } else { (short, long) };
                odds[winner].1 += std::mem::take(&mut odds[loser].1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Words;

    impl Lexicon for Words {
        fn spelling(&self, token: u32) -> &[u8] {
            ["", "hel", "hello", "help", "a", "b", "c", "d", "e", "f"][token as usize].as_bytes()
        }

        fn end_tokens(&self) -> &[u32] {
            &[0]
        }
    }

    fn kept(odds: &[(u32, f32)]) -> Vec<u32> {
        let list = odds.iter().map(|&(token, probability)| Candidate { token, logit: probability.ln() }).collect();
        let mut candidates = Candidates { list };
        candidates.infill(&Words, |_| false);
        candidates.list.iter().map(|candidate| candidate.token).collect()
    }

    #[test]
    fn a_start_gathers_its_words_and_doubt_ends_the_reply() {
        assert_eq!(kept(&[(1, 0.3), (2, 0.25), (3, 0.2), (4, 0.25)]), [1]);
        assert_eq!(kept(&[(4, 0.8), (0, 0.2)]), [0]);
        assert_eq!(kept(&[(4, 0.99), (0, 0.01)]), [4, 0]);
        assert_eq!(kept(&[4, 5, 6, 7, 8, 9].map(|token| (token, 1.0 / 6.0))), [0]);
    }
}
