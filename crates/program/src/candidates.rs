use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub token: u32,
    pub logit: f32,
}

/// Appends the `count` largest logits to `out`, largest first and ties by token, in one pass over them.
///
/// NaN ranks above everything, so a broken row shows in its first candidate.
pub fn top_candidates(logits: &[f32], count: usize, out: &mut Vec<Candidate>) {
    const RUN: usize = 32;
    let (start, count) = (out.len(), count.min(logits.len()));
    if count == 0 {
        return;
    }
    // NaN compares below nothing, so everything passes until the first trim sets a real bar.
    let mut bar = f32::NAN;
    for (run, logits) in logits.chunks(RUN).enumerate() {
        let passes = |logit: f32| !matches!(logit.partial_cmp(&bar), Some(Ordering::Less | Ordering::Equal));
        if !logits.iter().fold(false, |any, &logit| any | passes(logit)) {
            continue;
        }
        let candidates = logits.iter().zip((run * RUN) as u32..).map(|(&logit, token)| Candidate { token, logit });
        out.extend(candidates.filter(|candidate| passes(candidate.logit)));
        if out.len() - start >= 2 * count {
            bar = out[start..].select_nth_unstable_by(count - 1, best_first).1.logit;
            out.truncate(start + count);
        }
    }
    out[start..].sort_unstable_by(best_first);
    out.truncate(start + count);
}

fn best_first(a: &Candidate, b: &Candidate) -> Ordering {
    let by_logit = b.logit.partial_cmp(&a.logit).unwrap_or_else(|| b.logit.is_nan().cmp(&a.logit.is_nan()));
    by_logit.then(a.token.cmp(&b.token))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    fn tokens(logits: &[f32], count: usize) -> Vec<u32> {
        let mut out = Vec::new();
        top_candidates(logits, count, &mut out);
        out.iter().map(|candidate| candidate.token).collect()
    }

    #[test]
    fn agrees_with_a_stable_sort() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let logits: Vec<f32> = (0..rng.random_range(0..500)).map(|_| rng.random_range(-20..20) as f32).collect();
            let count = rng.random_range(0..80);
            let mut sorted: Vec<u32> = (0..logits.len() as u32).collect();
            sorted.sort_by_key(|&token| -logits[token as usize] as i32);
            sorted.truncate(count);
            assert_eq!(tokens(&logits, count), sorted);
        }
    }

    #[test]
    fn nan_of_either_sign_comes_first_and_minus_infinity_last() {
        let mut logits = vec![f32::NEG_INFINITY; 200];
        (logits[3], logits[150]) = (1.0, -f32::NAN);
        assert_eq!(tokens(&logits, 3), [150, 3, 0]);
    }
}
