//! The arithmetic of one block of a panel with a few rows. Every kernel comes here, so all give the same bits.

use super::activations::{Record, zero};
use super::layout::{Block, Layout, Pair};
use crate::isa::{Floats, Isa, Words};

/// A block's scales, ready for use: the factor, the offset, a scale for each group, and mins in pairs.
pub const HEAD_LEN: usize = MINS + 8;
const SCALES: usize = 2;
const MINS: usize = SCALES + 16;

/// How much of a head the format uses.
pub const fn head_len<L: Layout>() -> usize {
    if L::HAS_SCALES { HEAD_LEN } else { SCALES }
}

#[inline(always)]
pub fn read_head<I: Isa, L: Layout>(isa: I, vectors: &[I::Vector], head: &mut [Pair<I>]) {
    if L::FORMAT.is_quantized() {
        read_side::<I, L>(Block { isa, vectors, side: 0 }, head);
        read_side::<I, L>(Block { isa, vectors, side: 1 }, head);
    }
}

#[inline(always)]
fn read_side<I: Isa, L: Layout>(block: Block<I>, head: &mut [Pair<I>]) {
    let ([factor, offset], side) = (L::factors(block), block.side);
    // Float scales are converted where they stand in the top byte.
    head[0][side] = if L::HAS_SCALES && !I::NARROW { factor * (1.0 / (1 << 24) as f32) } else { factor }.1;
    head[1][side] = offset.1;
    for four in 0..if L::HAS_SCALES { 16 / L::GROUP } else { 0 } {
        let scales = L::scales(block, four);
        for byte in 0..4 {
            head[SCALES + 4 * four + byte][side] = match I::NARROW {
                true => scales.spread_byte(byte).1,
                false => ((scales << (24 - 8 * byte)) & 0xff00_0000).to_floats().1,
            };
        }
        if L::HAS_OFFSET {
            let mins = L::mins(block, four);
            head[MINS + 2 * four][side] = (mins & 0x00ff_00ff).1;
            head[MINS + 2 * four + 1][side] = ((mins >> 8) & 0x00ff_00ff).1;
        }
    }
}

/// Where a block's codes come from.
pub trait Codes<I: Isa> {
    fn at(&self, step: usize) -> Pair<I>;
    /// Comes before each eight steps.
    fn look_ahead(&self, _eight: usize) {}
}

/// Repeats the body for 0 to 7, since shifts and runs must be constants and LLVM leaves a loop this long rolled.
macro_rules! eight_times {
    ($index:ident => $body:block) => {
        eight_times!($index => $body 0 1 2 3 4 5 6 7)
    };
    ($index:ident => $body:block $($value:literal)+) => {$({
        let $index: usize = $value;
        $body
    })+};
}
pub(super) use eight_times;

/// Adds the products of block number `block` of the chunk `x` to `y`.
#[inline(always)]
pub fn accumulate<I: Isa, L: Layout, const ROWS: usize>(
    isa: I,
    (head, codes): (&[Pair<I>], &impl Codes<I>),
    (x, block): (&[Record; ROWS], usize),
    y: &mut [Pair<I>; ROWS],
) {
    if const { !L::FORMAT.is_quantized() } {
        codes.look_ahead(0);
        eight_times!(step => {
            let weights = codes.at(step);
            for (y, x) in y.iter_mut().zip(x) {
                let x = isa.splat(x.steps[8 * block + step]);
                *y = [isa.mul_add(weights[0], x, y[0]), isa.mul_add(weights[1], x, y[1])];
            }
        });
        return;
    }

    let totals = scaled_dots::<I, L, ROWS>(isa, head, codes, x, block * L::BLOCK_STEPS);
    for ((y, x), totals) in y.iter_mut().zip(x).zip(totals) {
        for side in 0..2 {
            let total = if L::HAS_SCALES && !I::NARROW { totals[side] } else { isa.to_floats(totals[side]) };
            let mut product = isa.mul(total, head[0][side]);
            if L::HAS_OFFSET {
                product = isa.mul_add(sum_of_mins::<I, L>(isa, head, side, x, block).1, head[1][side], product);
            }
            y[side] = isa.mul_add(product, Floats::splat(isa, x.scales[block]).1, y[side]);
        }
    }
}

/// `Σ scale * (code - zero) * x`: as floats if scales are floats, and otherwise as integers.
#[inline(always)]
fn scaled_dots<I: Isa, L: Layout, const ROWS: usize>(
    isa: I,
    head: &[Pair<I>],
    codes: &impl Codes<I>,
    x: &[Record; ROWS],
    first_step: usize,
) -> [Pair<I>; ROWS] {
    let (run, nothing) = (if I::NARROW { L::RUN } else { L::GROUP }, isa.splat(0));
    let (mut totals, mut dots) = ([[nothing; 2]; ROWS], [[nothing; 2]; ROWS]);
    for eight in 0..L::BLOCK_STEPS / 8 {
        codes.look_ahead(eight);
        eight_times!(index => {
            let (step, weights) = (first_step + 8 * eight + index, codes.at(8 * eight + index));
            let group = step / L::GROUP;
            let scales = if L::HAS_SCALES { head[SCALES + group] } else { [isa.splat(0x0001_0001); 2] };
            for row in 0..ROWS {
                if index.is_multiple_of(run) {
                    dots[row] = [if zero::<I, L>() == 0 { nothing } else { isa.splat(x[row].starts[group]) }; 2];
                }
                let quad = isa.splat(x[row].steps[step]);
                for side in 0..2 {
                    let (dot, total) = (&mut dots[row][side], &mut totals[row][side]);
                    *dot = match const { L::SIGNED } {
                        true => isa.dot_signed(*dot, weights[side], quad),
                        false => isa.dot(*dot, weights[side], quad),
                    };
                    if (index + 1).is_multiple_of(run) {
                        *total = scale::<I, L>(isa, *total, *dot, scales[side]);
                    }
                }
            }
        });
    }
    totals
}

#[inline(always)]
fn scale<I: Isa, L: Layout>(isa: I, total: I::Vector, dot: I::Vector, scale: I::Vector) -> I::Vector {
    match (I::NARROW, L::HAS_SCALES) {
        (true, _) => isa.dot_halves(total, dot, scale),
        (false, true) => isa.mul_add(isa.to_floats(dot), scale, total),
        (false, false) => dot,
    }
}

/// `Σ min * x`.
#[inline(always)]
fn sum_of_mins<I: Isa, L: Layout>(isa: I, head: &[Pair<I>], side: usize, x: &Record, block: usize) -> Floats<I> {
    if !L::HAS_SCALES {
        return Words::splat(isa, x.sums[block]).as_floats();
    }
    let mut sum = Words::splat(isa, 0);
    for pair in 0..32 / L::GROUP {
        sum = sum.plus_dot_halves(Words(isa, head[MINS + pair][side]), Words::splat(isa, x.sums[pair]));
    }
    sum.to_floats()
}
