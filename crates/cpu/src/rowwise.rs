//! The ops that work on one row at a time.

use crate::isa::{Floats, Isa, MOST_LANES};
use crate::memory::padded;
use vicugna_program::{Activation, CausalConv, Expr, Norm, Pairing, Rope};

pub fn norm<I: Isa>(isa: I, norm: &Norm, row: &mut [f32]) {
    isa.run(
        #[inline(always)]
        || {
            for run in row.chunks_exact_mut(norm.weight.len()) {
                if norm.centers {
                    let mean = sum(isa, run, |_| Floats::splat(isa, 1.0)) / run.len() as f32;
                    run.iter_mut().for_each(|x| *x -= mean);
                }
                let factor = 1.0 / (sum(isa, run, |x| x) / run.len() as f32 + norm.epsilon).sqrt();
                run.iter_mut().zip(&*norm.weight).for_each(|(x, weight)| *x = *x * factor * weight);
                if let Some(bias) = &norm.bias {
                    run.iter_mut().zip(&**bias).for_each(|(x, bias)| *x += bias);
                }
            }
        },
    );
}

pub fn squares<I: Isa>(isa: I, values: &[f32]) -> f32 {
    isa.run(
        #[inline(always)]
        || sum(isa, values, |x| x),
    )
}

/// `Σ x * factor(x)`.
#[inline(always)]
fn sum<I: Isa>(isa: I, values: &[f32], factor: impl Fn(Floats<I>) -> Floats<I>) -> f32 {
    let (mut sums, fours) = ([Floats::splat(isa, 0.0); 4], values.chunks_exact(4 * I::LANES));
    for values in fours.remainder().chunks(I::LANES) {
        let x = Floats::load(isa, &padded::<MOST_LANES>(values));
        sums[0] = x.mul_add(factor(x), sums[0]);
    }
    for four in fours {
        for (sum, values) in sums.iter_mut().zip(four.chunks_exact(I::LANES)) {
            let x = Floats::load(isa, values);
            *sum = x.mul_add(factor(x), *sum);
        }
    }
    (sums[0] + sums[1] + (sums[2] + sums[3])).sum()
}

pub fn hadamard<I: Isa>(isa: I, run: usize, row: &mut [f32]) {
    isa.run(
        #[inline(always)]
        || {
            for run in row.chunks_exact_mut(run) {
                vicugna_program::hadamard(run);
            }
        },
    );
}

pub fn combine<I: Isa>(isa: I, parts: &[f32], route: &[f32], row: &mut [f32]) {
    row.fill(0.0);
    isa.run(
        #[inline(always)]
        || {
            for (part, weight) in parts.chunks_exact(row.len()).zip(&route[route.len() / 2..]) {
                row.iter_mut().zip(part).for_each(|(y, x)| *y += weight * x);
            }
        },
    );
}

/// Fills `turns` with the cosine of each pair's angle, and then the sines, all times the gain.
pub fn turns(rope: &Rope, position: usize, turns: &mut [f32]) {
    let ((cosines, sines), gain) = (turns.split_at_mut(rope.frequencies.len()), rope.gain.at(position));
    for ((frequency, cos), sin) in rope.frequencies.iter().zip(cosines).zip(sines) {
        let angle = (position as f32 * frequency).sin_cos();
        (*sin, *cos) = (gain * angle.0, gain * angle.1);
    }
}

pub fn rope<I: Isa>(isa: I, rope: &Rope, turns: &[f32], row: &mut [f32]) {
    let (cosines, sines) = turns.split_at(turns.len() / 2);
    let turn =
        |a: &mut f32, b: &mut f32, (cos, sin): (&f32, &f32)| (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
    isa.run(
        #[inline(always)]
        || {
            for head in row.chunks_exact_mut(rope.head_width) {
                let angles = cosines.iter().zip(sines);
                match rope.pairing {
                    Pairing::Adjacent => {
                        head.as_chunks_mut().0.iter_mut().zip(angles).for_each(|([a, b], angle)| turn(a, b, angle));
                    }
                    Pairing::Halves => {
                        let (first, second) = head.split_at_mut(cosines.len());
                        first.iter_mut().zip(second).zip(angles).for_each(|((a, b), angle)| turn(a, b, angle));
                    }
                }
            }
        },
    );
}

#[inline(always)]
pub fn activate<I: Isa>(activation: Activation, x: Floats<I>) -> Floats<I> {
    match activation {
        Activation::Silu => x / ((x * -1.0).exp() + 1.0),
        Activation::Gelu => x.at_least(Floats::splat(x.0, 0.0)) - x.abs() * normal_tail(x.abs()),
        // `(1 + tanh(u)) / 2` is the logistic function of `2u`.
        Activation::GeluTanh => x / ((x * (x * x * -0.071_354_814 - 1.595_769)).exp() + 1.0),
        Activation::Sigmoid => Floats::splat(x.0, 1.0) / ((x * -1.0).exp() + 1.0),
        Activation::Tanh => Floats::splat(x.0, -2.0) / ((x + x).exp() + 1.0) + 1.0,
        Activation::CappedSwish => {
            let capped = x.at_most(Activation::CAP);
            capped / ((capped * -Activation::SWISH_SLOPE).exp() + 1.0)
        }
        Activation::CappedShift => x.at_most(Activation::CAP).at_least(Floats::splat(x.0, -Activation::CAP)) + 1.0,
    }
}

#[inline(always)]
pub fn activate_all<I: Isa>(isa: I, activation: Activation, values: &mut [f32]) {
    for values in values.chunks_exact_mut(I::LANES) {
        activate(activation, Floats::load(isa, values)).store(values);
    }
}

/// The chance that a standard normal value exceeds `x ≥ 0`, to 1e-7 (Abramowitz and Stegun, 26.2.17).
#[inline(always)]
fn normal_tail<I: Isa>(x: Floats<I>) -> Floats<I> {
    const SERIES: [f32; 5] = [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_53];
    const DENSITY_AT_ZERO: f32 = 0.398_942_3;
    let t = Floats::splat(x.0, 1.0) / x.mul_add(Floats::splat(x.0, 0.231_641_9), Floats::splat(x.0, 1.0));
    let mut series = Floats::splat(x.0, SERIES[0] * DENSITY_AT_ZERO);
    for coefficient in &SERIES[1..] {
        series = series.mul_add(t, Floats::splat(x.0, coefficient * DENSITY_AT_ZERO));
    }
    series * t * (x * x * -0.5).exp()
}

/// An expression is evaluated for this many columns at a time.
const PIECE: usize = 256;

/// `row` is the part of the output that starts at `start`.
pub fn map<I: Isa>(isa: I, expr: &Expr, inputs: &[&[f32]], start: usize, row: &mut [f32]) {
    for (piece, y) in row.chunks_mut(PIECE).enumerate() {
        let len = y.len();
        y.copy_from_slice(&evaluate(isa, expr, &|input| &inputs[input][start + piece * PIECE..][..len])[..len]);
    }
}

fn evaluate<'a, I: Isa>(isa: I, expr: &Expr, input: &impl Fn(usize) -> &'a [f32]) -> [f32; PIECE] {
    let inner = |expr| evaluate(isa, expr, input);
    match expr {
        Expr::Input(index) => padded(input(*index)),
        Expr::Constant(value) => [*value; PIECE],
        Expr::Add(left, right) => zip(inner(left), inner(right), |a, b| a + b),
        Expr::Mul(left, right) => zip(inner(left), inner(right), |a, b| a * b),
        Expr::Apply(activation, argument) => {
            let mut piece = inner(argument);
            isa.run(
                #[inline(always)]
                || activate_all(isa, *activation, &mut piece),
            );
            piece
        }
    }
}

fn zip(left: [f32; PIECE], right: [f32; PIECE], join: impl Fn(f32, f32) -> f32) -> [f32; PIECE] {
    std::array::from_fn(|index| join(left[index], right[index]))
}

/// A convolution's weights as `[taps, width]`, so that each tap is a pass along a row.
pub fn by_tap(conv: &CausalConv) -> Vec<f32> {
    (0..conv.taps).flat_map(|tap| conv.weight[tap..].iter().step_by(conv.taps).copied()).collect()
}

/// `window` starts with the earliest row that `row` depends on.
pub fn causal_conv<I: Isa>(isa: I, by_tap: &[f32], window: &[f32], row: &mut [f32]) {
    row.fill(0.0);
    isa.run(
        #[inline(always)]
        || {
            for (weights, x) in by_tap.chunks_exact(row.len()).zip(window.chunks_exact(row.len())) {
                row.iter_mut().zip(weights).zip(x).for_each(|((y, weight), x)| *y += weight * x);
            }
        },
    );
}
