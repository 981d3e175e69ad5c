//! A product's input rows, rounded to bytes and with the sums that a format's zero and mins need.

use super::layout::{CHUNK_STEPS, Layout, each_byte, zero};
use super::multiplied;
use crate::isa::{Floats, Isa, Words};
use crate::memory::padded;
use bytemuck::{Pod, Zeroable, cast_slice_mut, must_cast};

/// Values this small round to zero, since their scale has no inverse.
pub const NEGLIGIBLE: f32 = 1e-30;

/// One chunk of one row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct Record {
    /// Four signed bytes or a float for each step. With multipliers, the first step of every run comes first.
    pub steps: [u32; CHUNK_STEPS],
    /// By block.
    pub scales: [f32; 8],
    /// By run, as halves.
    pub multipliers: [u32; 32],
    /// For blocks of 32, each one's sum as a float. Otherwise the groups' sums as halves: 0 and 2, 1 and 3, 4 and 6…
    pub sums: [u32; 8],
    /// By group: the dot product with codes that are all minus the zero.
    pub starts: [u32; 16],
    /// An odd number of half lines spreads the records over the sets of a cache.
    padding: [u32; 8],
}

pub const fn has_multipliers<I: Isa, L: Layout>() -> bool {
    I::NARROW && L::FORMAT.is_quantized() && (L::FULL_BYTES || !L::HAS_SCALES)
}

impl Record {
    /// The bytes of step `index` of the run that starts at `step`.
    #[inline(always)]
    pub fn quad<I: Isa, L: Layout>(&self, step: usize, index: usize) -> u32 {
        self.steps
            [if has_multipliers::<I, L>() { index * (CHUNK_STEPS / L::RUN) + step / L::RUN } else { step + index }]
    }
}

/// Formats that agree on this share their records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    None,
    Bytes { block_len: usize, group_len: usize, zero: i32 },
    Multiplied { run: usize, group: usize, zero: i32 },
}

impl Rounding {
    pub fn of<I: Isa, L: Layout>() -> Self {
        match L::FORMAT.is_quantized() {
            true if has_multipliers::<I, L>() => Self::Multiplied { run: L::RUN, group: L::GROUP, zero: L::ZERO },
            true => Self::Bytes { block_len: L::BLOCK_LEN, group_len: 4 * L::GROUP, zero: zero::<I, L>() },
            false => Self::None,
        }
    }

    /// The columns in a record.
    pub fn chunk_len(self) -> usize {
        if self == Self::None { CHUNK_STEPS } else { 4 * CHUNK_STEPS }
    }

    pub fn fill<I: Isa>(self, isa: I, values: &[f32], record: &mut Record) {
        isa.run(
            #[inline(always)]
            || match self {
                Self::None => record.steps = must_cast(padded::<64>(values)),
                Self::Bytes { block_len, group_len, zero } => {
                    let codes = cast_slice_mut(&mut record.steps).chunks_exact_mut(block_len);
                    for ((values, codes), scale) in values.chunks_exact(block_len).zip(codes).zip(&mut record.scales) {
                        *scale = round(isa, values, codes);
                    }
                    record.steps[..values.len() / 4].iter_mut().for_each(|step| *step = u32::from_le(*step));
                    match group_len {
                        16 => add_sums::<I, 1>(isa, record, block_len, zero),
                        _ => add_sums::<I, 2>(isa, record, block_len, zero),
                    }
                }
                Self::Multiplied { .. } if !I::NARROW => unreachable!("only narrow sums have multipliers"),
                Self::Multiplied { run: 2, group: 4, zero } => {
                    multiplied::round::<I, 2, 4>(isa, &padded(values), zero, record)
                }
                Self::Multiplied { run: 2, zero, .. } => {
                    multiplied::round::<I, 2, 8>(isa, &padded(values), zero, record)
                }
                Self::Multiplied { zero, .. } => multiplied::round::<I, 8, 8>(isa, &padded(values), zero, record),
            },
        );
    }
}

/// Rounds `values` to multiples of the scale that it returns, from -127 to 127.
#[inline(always)]
fn round<I: Isa>(isa: I, values: &[f32], codes: &mut [u8]) -> f32 {
    // Sizes order like their bits, and NaN comes out on top.
    let mut sizes = Words::splat(isa, 0);
    for values in values.chunks_exact(I::LANES) {
        sizes = sizes.max(Words::load(isa, values) & 0x7fff_ffff);
    }
    let largest = f32::from_bits(sizes.largest().cast_unsigned());
    let (scale, inverse) = if largest < NEGLIGIBLE { (0.0, 0.0) } else { (largest / 127.0, 127.0 / largest) };
    for (values, codes) in values.chunks_exact(I::LANES).zip(codes.chunks_exact_mut(I::LANES)) {
        codes.copy_from_slice(&isa.low_bytes(Floats::load(isa, values).mul_round(inverse).1)[..I::LANES]);
    }
    scale
}

/// A group has `SIXTEENS` runs of 16 codes.
#[inline(always)]
fn add_sums<I: Isa, const SIXTEENS: usize>(isa: I, record: &mut Record, block_len: usize, zero: i32) {
    let (pieces, mut dots): ([u128; 16], [u32; 16]) = (must_cast(record.steps), [0; 16]);
    for first in (0..16).step_by(I::LANES) {
        let mut vectors = [isa.splat(0); 4];
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = isa.join(|piece| pieces[first + 4 * piece + index]);
        }
        let mut sum = isa.splat(0);
        for codes in isa.transpose(vectors) {
            sum = isa.dot(sum, isa.splat(each_byte(1)), codes);
        }
        Words(isa, sum).store(&mut dots[first..]);
    }

    let mut sums = [0; 16];
    for (group, dots) in dots.as_chunks::<SIXTEENS>().0.iter().enumerate() {
        let half = |shift: u32| dots.iter().map(|&dot| i32::from((dot >> shift) as i16)).sum::<i32>();
        (sums[group], record.starts[group]) = match I::NARROW {
            true => (half(0) + half(16), halves(-zero * half(0), -zero * half(16))),
            false => (half(0), (-zero * half(0)).cast_unsigned()),
        };
    }
    for (index, sum) in record.sums.iter_mut().enumerate() {
        let first = index / 2 * 4 + index % 2;
        *sum = if block_len == 32 { (sums[index] as f32).to_bits() } else { halves(sums[first], sums[first + 2]) };
    }
}

pub fn halves(lower: i32, upper: i32) -> u32 {
    (lower & 0xffff | upper << 16).cast_unsigned()
}
