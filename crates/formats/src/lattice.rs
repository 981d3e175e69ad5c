//! The formats from `IQ1_S` to `IQ3_S`, whose runs of four or eight weights are chosen points of a lattice.

use half::f16;

use crate::Format;

/// What the codes of [`Points`] stand for.
#[derive(Clone, Copy)]
pub struct Lattice {
    pub levels: [i8; 16],
    pub unit: f32,
}

impl Lattice {
    /// # Panics
    /// If the format has none.
    pub const fn of(format: Format) -> Self {
        let (levels, unit) = match format {
            // -1, 0 and 1, all moved up or down by an eighth.
            Format::IQ1_S | Format::IQ1_M => ([-7, 1, 9, 0, -9, -1, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0], 0.125),
            Format::IQ2_XXS | Format::IQ2_XS | Format::IQ2_S => {
                ([8, 25, 43, 0, -8, -25, -43, 0, 0, 0, 0, 0, 0, 0, 0, 0], 0.125)
            }
            Format::IQ3_XXS => ([4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62], 0.25),
            Format::IQ3_S => ([1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15], 1.0),
            _ => panic!("the format has no lattice"),
        };
        Self { levels, unit }
    }
}

/// A block with its points looked up: `w = d unit (2 scale + 1) levels[code]`.
pub struct Points {
    pub d: f16,
    /// Four bits for each 16 weights, the first lowest.
    pub scales: u64,
    /// A word for each eight weights. The first four are the lower nibbles of its bytes, and the rest the upper.
    pub codes: [u32; 32],
}

/// ggml's points, as little-endian words of codes. `tests/fixtures/generate.py` takes them from the gguf package.
const TABLES: &[[u8; 4]] = include_bytes!("lattice.bin").as_chunks().0;
const IQ1: usize = 0;
const IQ2_XXS: usize = IQ1 + 2048;
const IQ2_XS: usize = IQ2_XXS + 256;
const IQ2_S: usize = IQ2_XS + 512;
const IQ3_XXS: usize = IQ2_S + 1024;
const IQ3_S: usize = IQ3_XXS + 256;

const EACH_CODE: u32 = 0x1111_1111;

/// Eight bits, each moved to the lowest bit of its weight's code.
const SPREAD: [u32; 256] = {
    let (mut table, mut bits) = ([0; 256], 1usize);
    while bits < 256 {
        let weight = bits.trailing_zeros();
        table[bits] = table[bits & (bits - 1)] | 1 << (weight % 4 * 8 + weight / 4 * 4);
        bits += 1;
    }
    table
};

/// The same for seven bits, with an eighth that makes their number even.
const SPREAD_EVEN: [u32; 128] = {
    let (mut table, mut bits) = ([0; 128], 0usize);
    while bits < 128 {
        table[bits] = SPREAD[bits | (bits.count_ones() as usize % 2) << 7];
        bits += 1;
    }
    table
};

impl Points {
    /// # Panics
    /// If `block` is not one of a format with a [`Lattice`].
    #[inline(always)]
    pub fn read(format: Format, block: &[u8]) -> Self {
        let block = &block[..format.block_bytes()];
        let byte = |at: usize| usize::from(block[at]);
        let half = |at: usize| usize::from(u16::from_le_bytes([block[at], block[at + 1]]));
        let word = |at: usize| half(at) | half(at + 2) << 16;
        let point = |index: usize| u32::from_le_bytes(TABLES[index]);
        let even_signs = |at: usize, run: usize| SPREAD_EVEN[word(at) >> (7 * run) & 127];
        let moved = |down: usize| (down & 1) as u32 * (EACH_CODE << 2);

        let (mut d, mut scales, mut codes) = (half(0), 0, [0; 32]);
        if format == Format::IQ1_M {
            d = (0..4).map(|part| half(48 + 2 * part) >> 12 << (4 * part)).sum();
        }
        for (group, codes) in codes.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            for (run, code) in codes.iter_mut().enumerate() {
                let eight = 4 * group + run;
                *code = match format {
                    Format::IQ1_S => {
                        let high = half(34 + 2 * group);
                        point(IQ1 + (byte(2 + eight) | (high >> (3 * run) & 7) << 8)) | moved(high >> 15)
                    }
                    Format::IQ1_M => {
                        let high = half(32 + 2 * group) >> (4 * run);
                        point(IQ1 + (byte(eight) | (high & 7) << 8)) | moved(high >> 3)
                    }
                    Format::IQ2_XXS => point(IQ2_XXS + byte(2 + 8 * group + run)) | even_signs(6 + 8 * group, run) << 2,
                    Format::IQ2_XS => {
                        point(IQ2_XS + (half(2 + 2 * eight) & 511)) | SPREAD_EVEN[half(2 + 2 * eight) >> 9] << 2
                    }
                    Format::IQ2_S => {
                        let index = byte(2 + eight) | (byte(66 + group) >> (2 * run) & 3) << 8;
                        point(IQ2_S + index) | SPREAD[byte(34 + eight)] << 2
                    }
                    Format::IQ3_XXS => {
                        let four = |side: usize| point(IQ3_XXS + byte(2 + 2 * eight + side));
                        four(0) | four(1) << 4 | even_signs(66 + 4 * group, run) << 3
                    }
                    Format::IQ3_S => {
                        let high = |side: usize| byte(66 + group) >> (2 * run + side) & 1;
                        let four = |side: usize| point(IQ3_S + (byte(2 + 2 * eight + side) | high(side) << 8));
                        four(0) | four(1) << 4 | SPREAD[byte(74 + eight)] << 3
                    }
                    _ => panic!("{format} has no lattice"),
                };
            }
            // Multiplying by 17 gives both halves of the group the same scale.
            let both = match format {
                Format::IQ1_S => (half(34 + 2 * group) >> 12 & 7) * 17,
                Format::IQ1_M => {
                    let six = half(48 + group / 2 * 2) >> (group % 2 * 6);
                    six & 7 | (six & 56) << 1
                }
                Format::IQ2_XXS => (byte(9 + 8 * group) >> 4) * 17,
                Format::IQ2_XS => byte(66 + group),
                Format::IQ2_S => byte(74 + group),
                Format::IQ3_XXS => (byte(69 + 4 * group) >> 4) * 17,
                _ => (byte(106 + group / 2) >> (group % 2 * 4) & 15) * 17,
            };
            scales |= (both as u64) << (8 * group);
        }
        Self { d: f16::from_bits(d as u16), scales, codes }
    }
}
