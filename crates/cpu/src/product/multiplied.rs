//! Rounding for [narrow](Isa::NARROW) sums, which are widened by a multiplication.
//!
//! Where the weights have no scale to put there, the activations of each sum get an integer *multiplier*, and the whole
//! chunk one float scale.
//!
//! For full bytes, a sum takes only four activations, and they are *balanced*: the positive ones add up to at most 128,
//! and so do the negative ones. No weights can then overflow the sum, which spares the usual detour through signs. The
//! steps are about as fine as those of one scale for 32 values, and finer beside an outlier.

use super::activations::{NEGLIGIBLE, Record, halves};
use super::layout::{CHUNK_STEPS, each_byte};
use crate::isa::{Floats, Isa, Words};
use bytemuck::must_cast;

/// Keeps a block's sum within 31 bits, even after a fit has added 2%.
const LARGEST_MULTIPLIER: f32 = 8000.0;
/// Leaves room for four values to be rounded up.
const BALANCE: f32 = 126.3;

/// Each lane works on one run of `RUN` steps.
#[inline(always)]
pub fn round<I: Isa, const RUN: usize, const GROUP: usize>(
    isa: I,
    values: &[f32; 256],
    zero: i32,
    record: &mut Record,
) {
    let (runs, mut needs, mut largest) = (CHUNK_STEPS / RUN, [[0.0; 32]; 2], Words::splat(isa, 0));
    for first in (0..runs).step_by(I::LANES) {
        for (need, needs) in finest_steps::<I, RUN>(isa, values, first).into_iter().zip(&mut needs) {
            need.store(&mut needs[first..]);
            largest = largest.max(need.as_words() & 0x7fff_ffff);
        }
    }
    let largest = f32::from_bits(largest.largest().cast_unsigned());
    let inverse = if largest < NEGLIGIBLE { 0.0 } else { LARGEST_MULTIPLIER / largest };
    record.scales[0] = largest / LARGEST_MULTIPLIER;

    let (mut narrow, mut wide) = ([0u32; 32], [0i32; 32]);
    for first in (0..runs).step_by(I::LANES) {
        let one = Floats::splat(isa, 1.0);
        let mut multipliers = [one; 2];
        for (multiplier, needs) in multipliers.iter_mut().zip(&needs) {
            // Rounded up, but for a margin that keeps a whole number where it is.
            *multiplier = (Floats::load(isa, &needs[first..]) * inverse + 0.498).at_least(one).round();
        }
        let inverses = [one * inverse / multipliers[0], one * inverse / multipliers[1]];
        let (mut sums, mut fits) = (isa.splat(0), [[one * 0.0; 2]; 2]);
        for step in 0..RUN {
            let mut quads = Words::splat(isa, 0);
            for (byte, x) in step_values::<I, RUN>(isa, values, first, step).into_iter().enumerate() {
                let (exact, [cross, square]) = (x * inverses[byte / 2], fits[byte / 2]);
                fits[byte / 2] = [exact.mul_add(exact.round(), cross), exact.round().mul_add(exact.round(), square)];
                quads = quads | ((exact.mul_round(1.0).as_words() & 0xff) << (8 * byte));
            }
            quads.store(&mut record.steps[step * runs + first..]);
            sums = isa.dot(sums, isa.splat(each_byte(1)), quads.1);
        }
        // Fitting the multiplier to four codes, by least squares, takes off a quarter of their squared error.
        for (multiplier, [cross, square]) in multipliers.iter_mut().zip(fits).filter(|_| RUN == 2) {
            *multiplier = *multiplier * cross / square.at_least(one);
        }
        let [lower, upper] = [multipliers[0].mul_round(1.0).as_words(), multipliers[1].mul_round(1.0).as_words()];
        let multipliers = (lower & 0xffff) | (upper << 16);
        multipliers.store(&mut record.multipliers[first..]);
        Words(isa, sums).store(&mut narrow[first..]);
        Words::splat(isa, 0).plus_dot_halves(Words(isa, sums), multipliers).store(&mut wide[first..]);
    }

    for group in 0..CHUNK_STEPS / GROUP {
        let sum: i32 = wide[group * GROUP / RUN..][..GROUP / RUN].iter().sum();
        let [lower, upper] = [0, 16].map(|shift| i32::from((narrow[group] >> shift) as i16));
        if GROUP == 8 {
            record.sums[group] = (sum as f32).to_bits();
        }
        record.starts[group] =
            if RUN == 8 { halves(-zero * lower, -zero * upper) } else { (-zero * sum).cast_unsigned() };
    }
}

/// The least step at which each of a run's two sums has its values in range.
#[inline(always)]
fn finest_steps<I: Isa, const RUN: usize>(isa: I, values: &[f32; 256], first: usize) -> [Floats<I>; 2] {
    let (mut largest, mut sizes, mut sums) =
        (Words::splat(isa, 0), [Floats::splat(isa, 0.0); 2], [Floats::splat(isa, 0.0); 2]);
    for step in 0..RUN {
        for (byte, x) in step_values::<I, RUN>(isa, values, first, step).into_iter().enumerate() {
            largest = largest.max(x.abs().as_words());
            (sizes[byte / 2], sums[byte / 2]) = (sizes[byte / 2] + x.abs(), sums[byte / 2] + x);
        }
    }
    match RUN {
        8 => [largest.as_floats() * (1.0 / 127.0); 2],
        _ => [(sizes[0] + sums[0].abs()) * (0.5 / BALANCE), (sizes[1] + sums[1].abs()) * (0.5 / BALANCE)],
    }
}

/// The four values of one step, for the runs from `first` on.
#[inline(always)]
fn step_values<I: Isa, const RUN: usize>(isa: I, values: &[f32; 256], first: usize, step: usize) -> [Floats<I>; 4] {
    let (steps, mut vectors) = (values.as_chunks::<4>().0, [isa.splat(0); 4]);
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = isa.join(|piece| must_cast(steps[(first + 4 * piece + index) * RUN + step]));
    }
    let [a, b, c, d] = isa.transpose(vectors);
    [Floats(isa, a), Floats(isa, b), Floats(isa, c), Floats(isa, d)]
}
