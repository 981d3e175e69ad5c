//! Sums over a row of logits, written so that the compiler can use vectors: a library's `exp` is a call for each
//! value, and a single running sum is an order that it may not change.

use std::f32::consts::LOG2_E;

const LANES: usize = 16;

/// The sum of `term(a[i], b[i])`, kept in several lanes.
#[inline]
pub fn sum_over<A: Copy, B: Copy>(a: &[A], b: &[B], term: impl Fn(A, B) -> f32) -> f64 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sum: f64 = a_tail.iter().zip(b_tail).map(|(&a, &b)| f64::from(term(a, b))).sum();
    // Short runs in `f32` lose nothing that the report's digits show.
    for (a, b) in a.chunks(16).zip(b.chunks(16)) {
        let mut lanes = [0.0; LANES];
        for (a, b) in a.iter().zip(b) {
            (0..LANES).for_each(|lane| lanes[lane] += term(a[lane], b[lane]));
        }
        sum += lanes.into_iter().map(f64::from).sum::<f64>();
    }
    sum
}

/// The least and the greatest logit.
pub fn extremes(logits: &[f32]) -> (f32, f32) {
    let (mut least, mut greatest) = ([f32::INFINITY; LANES], [f32::NEG_INFINITY; LANES]);
    let mut widen = |values: &[f32]| {
        for ((least, greatest), &value) in least.iter_mut().zip(&mut greatest).zip(values) {
            *least = if value < *least { value } else { *least };
            *greatest = if value > *greatest { value } else { *greatest };
        }
    };
    let (body, tail) = logits.as_chunks::<LANES>();
    body.iter().for_each(|values| widen(values));
    widen(tail);
    (least.into_iter().fold(f32::INFINITY, f32::min), greatest.into_iter().fold(f32::NEG_INFINITY, f32::max))
}

/// `e^x` for `x <= 0`, to a few units in the last place. NaN stays NaN.
#[inline]
pub fn exp(x: f32) -> f32 {
    /// Adding it rounds to an integer, which then lies in the low bits.
    const ROUND: f32 = (3 << 22) as f32;
    /// ln 2 in two parts, of which the first has so few bits that its multiples are exact.
    const LN_2: (f32, f32) = (355.0 / 512.0, -2.121_944_4e-4);
    const TAYLOR: [f32; 7] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let x = if x < -80.0 { -80.0 } else { x };
    let rounded = x * LOG2_E + ROUND;
    let twos = rounded - ROUND;
    let rest = x - twos * LN_2.0 - twos * LN_2.1;
    let power_of_two = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    TAYLOR.into_iter().fold(1.0 / 5040.0, |sum, coefficient| sum * rest + coefficient) * power_of_two
}

/// A row of logits, with what turns them into log-probabilities.
pub struct Softmax<'a> {
    pub logits: &'a [f32],
    pub least: f32,
    pub greatest: f32,
    /// `ln Σ e^logit`.
    pub log_sum: f32,
}

impl<'a> Softmax<'a> {
    pub fn new(logits: &'a [f32]) -> Self {
        let (least, greatest) = extremes(logits);
        let sum = sum_over(logits, logits, |logit, _| exp(logit - greatest));
        Self { logits, least, greatest, log_sum: (f64::from(greatest) + sum.ln()) as f32 }
    }

    /// `-ln p(token)`.
    pub fn surprise(&self, token: usize) -> f64 {
        f64::from(self.log_sum - self.logits[token])
    }

    pub fn likeliest(&self) -> Option<usize> {
        self.logits.iter().position(|&logit| logit == self.greatest)
    }
}

#[cfg(test)]
mod tests {
    use super::{Softmax, exp};

    #[test]
    fn exp_matches_the_library() {
        for x in (0..8000).map(|step| step as f32 * -0.01) {
            assert!((f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 3e-7, "{x}");
        }
        assert!(exp(f32::NEG_INFINITY) < 1e-30);
    }

    #[test]
    fn rows_of_any_length_are_normalised() {
        for len in [1, 15, 16, 17, 256, 1001] {
            let logits: Vec<_> = (0..len).map(|index| (index as f32 * 0.7).sin() * 9.0).collect();
            let expected = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
            assert!((Softmax::new(&logits).surprise(0) - expected).abs() < 2e-6, "{len}");
        }
    }

    #[test]
    fn a_nan_is_not_hidden() {
        assert!(Softmax::new(&[1.0, f32::NAN, 2.0]).surprise(0).is_nan());
    }
}
