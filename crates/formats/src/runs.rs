//! Every quantised format as runs of 32 codes with their scales. These functions define the formats.

use std::array::from_fn;

use half::f16;

use crate::{FP4_VALUES, Format, IQ4_VALUES, Lattice, Points, fp4_factor};

/// The weights in a [`Run`].
pub const RUN: usize = 32;

/// `w = d unit scale level(code) + m min`, with a scale and a min for each half of the run.
pub struct Run {
    /// An `f16`, or in `MXFP4` a power of two. All runs of a block share it.
    pub d: f32,
    /// An `f16`, likewise shared.
    pub m: f32,
    pub scales: [i8; 2],
    pub mins: [u8; 2],
    pub codes: [u8; RUN],
}

/// What all runs of a format have in common.
#[derive(Clone, Copy, Debug)]
pub struct Coding {
    /// Of a code.
    pub bits: usize,
    pub levels: Levels,
    pub unit: f32,
    /// How many scales a run has: with 0 they and the mins are 1, and with 1 both halves are alike.
    pub scales: usize,
    pub has_mins: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Levels {
    /// The code as a signed byte, less this.
    Around(i8),
    Table([i8; 16]),
}

impl Run {
    #[inline(always)]
    pub fn levels(&self, coding: &Coding) -> [i8; RUN] {
        match coding.levels {
            Levels::Around(zero) => self.codes.map(|code| code.cast_signed() - zero),
            Levels::Table(table) => self.codes.map(|code| table[usize::from(code & 15)]),
        }
    }

    /// For each half, what its levels are multiplied by, and what is then added.
    #[inline(always)]
    pub fn scales_and_offsets(&self, coding: &Coding) -> [[f32; 2]; 2] {
        // Adding a negative zero changes nothing, not even a sign.
        let offsets = self.mins.map(|min| if coding.has_mins { self.m * f32::from(min) } else { -0.0 });
        [self.scales.map(|scale| self.d * coding.unit * f32::from(scale)), offsets]
    }

    #[inline(always)]
    pub(crate) fn weights(&self, coding: &Coding) -> [f32; RUN] {
        let (levels, [scales, offsets]) = (self.levels(coding), self.scales_and_offsets(coding));
        from_fn(|at| scales[at / 16] * f32::from(levels[at]) + offsets[at / 16])
    }
}

impl Format {
    /// `None` for the float formats.
    pub const fn coding(self) -> Option<Coding> {
        use Levels::{Around, Table};
        let (bits, levels, scales, has_mins) = match self {
            Self::F32 | Self::F16 | Self::BF16 => return None,
            Self::Q4_0 => (4, Around(8), 0, false),
            Self::Q4_1 => (4, Around(0), 0, true),
            Self::Q5_0 => (5, Around(16), 0, false),
            Self::Q5_1 => (5, Around(0), 0, true),
            Self::Q8_0 => (8, Around(0), 0, false),
            Self::Q2_K => (2, Around(0), 2, true),
            Self::Q3_K => (3, Around(4), 2, false),
            Self::Q4_K => (4, Around(0), 1, true),
            Self::Q5_K => (5, Around(0), 1, true),
            Self::Q6_K => (6, Around(32), 2, false),
            Self::IQ4_NL => (4, Table(IQ4_VALUES), 0, false),
            Self::IQ4_XS => (4, Table(IQ4_VALUES), 1, false),
            Self::MXFP4 => (4, Table(FP4_VALUES), 0, false),
            Self::IQ1_S | Self::IQ2_XXS => return Some(self.on_lattice(3, 1)),
            Self::IQ1_M | Self::IQ2_XS | Self::IQ2_S => return Some(self.on_lattice(3, 2)),
            Self::IQ3_XXS | Self::IQ3_S => return Some(self.on_lattice(4, 1)),
        };
        Some(Coding { bits, levels, unit: 1.0, scales, has_mins })
    }

    const fn on_lattice(self, bits: usize, scales: usize) -> Coding {
        let Lattice { levels, unit } = Lattice::of(self);
        Coding { bits, levels: Levels::Table(levels), unit, scales, has_mins: false }
    }

    /// Calls `take` with the number and the contents of each run in some whole blocks.
    ///
    /// # Panics
    /// If the format has no [`coding`](Self::coding).
    pub fn runs(self, bytes: &[u8], take: impl FnMut(usize, &Run)) {
        let blocks = bytes.chunks_exact(self.block_bytes());
        match self {
            Self::Q4_0 | Self::IQ4_NL => each(blocks, take, |b| short(half_at(b, 0), 0.0, nibbles(&b[2..]))),
            Self::Q4_1 => each(blocks, take, |b| short(half_at(b, 0), half_at(b, 2), nibbles(&b[4..]))),
            Self::Q5_0 => each(blocks, take, |b| short(half_at(b, 0), 0.0, five_bit_codes(&b[2..]))),
            Self::Q5_1 => each(blocks, take, |b| short(half_at(b, 0), half_at(b, 2), five_bit_codes(&b[4..]))),
            Self::Q8_0 => each(blocks, take, |b| short(half_at(b, 0), 0.0, from_fn(|at| b[2 + at]))),
            Self::MXFP4 => each(blocks, take, |b| short(fp4_factor(b[0]), 0.0, nibbles(&b[1..]))),
            Self::Q2_K => each(blocks, take, q2_k),
            Self::Q3_K => each(blocks, take, q3_k),
            Self::Q4_K => each(blocks, take, |b| with_scales_and_mins(b, fields::<4, 32, 256>(&b[16..]))),
            Self::Q5_K => each(blocks, take, q5_k),
            Self::Q6_K => each(blocks, take, q6_k),
            Self::IQ4_XS => each(blocks, take, iq4_xs),
            _ => each(blocks, take, |b| lattice(&Points::read(self, b))),
        }
    }
}

fn each<'a, const RUNS: usize>(
    blocks: impl Iterator<Item = &'a [u8]>,
    mut take: impl FnMut(usize, &Run),
    read: impl Fn(&[u8]) -> [Run; RUNS],
) {
    for (index, block) in blocks.enumerate() {
        read(block).iter().enumerate().for_each(|(within, run)| take(index * RUNS + within, run));
    }
}

fn short(d: f32, m: f32, codes: [u8; RUN]) -> [Run; 1] {
    [Run { d, m, scales: [1; 2], mins: [1; 2], codes }]
}

/// `group` gives the scale and the min of each 16 weights. These formats subtract their mins.
fn long(d: f32, m: f32, codes: [u8; 256], group: impl Fn(usize) -> (i8, u8)) -> [Run; 8] {
    from_fn(|run| {
        let halves = [group(2 * run), group(2 * run + 1)];
        let (scales, mins) = (halves.map(|half| half.0), halves.map(|half| half.1));
        Run { d, m: -m, scales, mins, codes: codes.as_chunks().0[run] }
    })
}

fn half_at(block: &[u8], offset: usize) -> f32 {
    f16::from_le_bytes([block[offset], block[offset + 1]]).to_f32()
}

/// Fields of `BITS` bits, from spans of `SPAN` bytes: a span gives the lowest field of each of its bytes, then the next.
fn fields<const BITS: usize, const SPAN: usize, const LEN: usize>(bytes: &[u8]) -> [u8; LEN] {
    let mut codes = [0; LEN];
    for (span, codes) in bytes.as_chunks::<SPAN>().0.iter().zip(codes.chunks_exact_mut(SPAN * 8 / BITS)) {
        for (field, codes) in codes.as_chunks_mut::<SPAN>().0.iter_mut().enumerate() {
            for (code, byte) in codes.iter_mut().zip(span) {
                *code = (byte >> (field * BITS)) & ((1 << BITS) - 1);
            }
        }
    }
    codes
}

fn join<const LEN: usize>(low: [u8; LEN], high: [u8; LEN], shift: u8) -> [u8; LEN] {
    std::array::from_fn(|i| low[i] | high[i] << shift)
}

fn nibbles(bytes: &[u8]) -> [u8; RUN] {
    fields::<4, 16, RUN>(bytes)
}

fn five_bit_codes(bytes: &[u8]) -> [u8; RUN] {
    join(nibbles(&bytes[4..]), fields::<1, 1, RUN>(&bytes[..4]), 4)
}

fn q2_k(block: &[u8]) -> [Run; 8] {
    let codes = fields::<2, 32, 256>(&block[16..80]);
    long(half_at(block, 80), half_at(block, 82), codes, |g| ((block[g] & 15).cast_signed(), block[g] >> 4))
}

fn q3_k(block: &[u8]) -> [Run; 8] {
    let codes = join(fields::<2, 32, 256>(&block[32..96]), fields::<1, 32, 256>(&block[..32]), 2);
    let scales = join(fields::<4, 8, 16>(&block[96..104]), fields::<2, 4, 16>(&block[104..108]), 4);
    long(half_at(block, 108), 0.0, codes, |g| (scales[g].cast_signed() - 32, 0))
}

/// Applies the head of a `Q4_K` or `Q5_K` block: `d`, `m`, and eight 6-bit scales and mins.
fn with_scales_and_mins(head: &[u8], codes: [u8; 256]) -> [Run; 8] {
    let packed = &head[4..16];
    long(half_at(head, 0), half_at(head, 2), codes, |group| {
        let (scale, min) = match group / 2 {
            g @ ..4 => (packed[g] & 63, packed[g + 4] & 63),
            g => (packed[g + 4] & 15 | packed[g - 4] >> 6 << 4, packed[g + 4] >> 4 | packed[g] >> 6 << 4),
        };
        (scale.cast_signed(), min)
    })
}

fn q5_k(block: &[u8]) -> [Run; 8] {
    with_scales_and_mins(block, join(fields::<4, 32, 256>(&block[48..]), fields::<1, 32, 256>(&block[16..48]), 4))
}

fn q6_k(block: &[u8]) -> [Run; 8] {
    let codes = join(fields::<4, 64, 256>(&block[..128]), fields::<2, 32, 256>(&block[128..192]), 4);
    long(half_at(block, 208), 0.0, codes, |g| (block[192 + g].cast_signed(), 0))
}

fn iq4_xs(block: &[u8]) -> [Run; 8] {
    let scales = join(fields::<4, 1, 8>(&block[4..8]), fields::<2, 1, 8>(&block[2..4]), 4);
    long(half_at(block, 0), 0.0, fields::<4, 16, 256>(&block[8..]), |g| (scales[g / 2].cast_signed() - 32, 0))
}

fn lattice(points: &Points) -> [Run; 8] {
    let codes = fields::<4, 4, 256>(points.codes.map(u32::to_le_bytes).as_flattened());
    long(points.d.to_f32(), 0.0, codes, |g| (2 * (points.scales >> (4 * g) & 15) as i8 + 1, 0))
}
