//! The weight formats and their sizes.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// The levels that the 4-bit codes of `IQ4_NL` and `IQ4_XS` stand for.
pub const IQ4_VALUES: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// Twice the levels of `MXFP4`'s codes, which makes them whole.
pub const FP4_VALUES: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// The factor for [`FP4_VALUES`]: `2^(exponent - 128)`.
pub fn fp4_factor(exponent: u8) -> f32 {
    f32::from_bits(if exponent < 2 { 1 << (21 + exponent) } else { u32::from(exponent - 1) << 23 })
}

/// How a row of weights is stored: as a run of blocks, laid out as in ggml.
///
/// Each variant gives its weight `w` and the fields of a block in order. `d` and `m` are `f16`.
#[allow(non_camel_case_types, reason = "these are the names that every model card uses")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Format {
    F32,
    F16,
    BF16,
    /// `w = d (q - 8)`: `d`, 16 bytes of nibbles.
    Q4_0,
    /// `w = d q + m`: `d`, `m`, 16 bytes of nibbles.
    Q4_1,
    /// `w = d (q - 16)`: `d`, 4 bytes of fifth bits, 16 of nibbles.
    Q5_0,
    /// `w = d q + m`: `d`, `m`, 4 bytes of fifth bits, 16 of nibbles.
    Q5_1,
    /// `w = d q`: `d`, 32 signed bytes.
    Q8_0,
    /// `w = d scale q - m min` in groups of 16: 16 bytes of scales and mins, 64 of bit pairs, `d`, `m`.
    Q2_K,
    /// `w = d (scale - 32) (q - 4)` in groups of 16: 32 bytes of third bits, 64 of bit pairs, 12 of scales, `d`.
    Q3_K,
    /// `w = d scale q - m min` in groups of 32: `d`, `m`, 12 bytes of scales and mins, 128 of nibbles.
    Q4_K,
    /// As `Q4_K`, with 32 bytes of fifth bits before the nibbles.
    Q5_K,
    /// `w = d scale (q - 32)` in groups of 16: 128 bytes of nibbles, 64 of high bit pairs, 16 signed scales, `d`.
    Q6_K,
    /// `w = d IQ4_VALUES[q]`: `d`, 16 bytes of nibbles.
    IQ4_NL,
    /// `w = d (scale - 32) IQ4_VALUES[q]` in groups of 32: `d`, 6 bytes of scales, 128 of nibbles.
    IQ4_XS,
    /// `w = 2^(e - 128) FP4_VALUES[q]`: the byte `e`, 16 bytes of nibbles.
    MXFP4,
    /// This and the rest look up runs of weights in a table: see [`Points`](crate::Points).
    IQ1_S,
    IQ1_M,
    IQ2_XXS,
    IQ2_XS,
    IQ2_S,
    IQ3_XXS,
    IQ3_S,
}

impl Format {
    /// Every format.
    pub const ALL: [Self; 23] = {
        use Format::*;
        [
            F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4, IQ1_S,
            IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S,
        ]
    };

    /// The number of weights in a block. A row holds a whole number of blocks.
    pub const fn block_len(self) -> usize {
        match self {
            Self::F32 | Self::F16 | Self::BF16 => 1,
            Self::Q4_0 | Self::Q4_1 | Self::Q5_0 | Self::Q5_1 | Self::Q8_0 | Self::IQ4_NL | Self::MXFP4 => 32,
            _ => 256,
        }
    }

    /// The size of a block.
    pub const fn block_bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::BF16 => 2,
            Self::Q4_0 | Self::IQ4_NL => 18,
            Self::Q4_1 => 20,
            Self::Q5_0 => 22,
            Self::Q5_1 => 24,
            Self::Q8_0 => 34,
            Self::Q2_K => 84,
            Self::Q3_K | Self::IQ3_S => 110,
            Self::Q4_K => 144,
            Self::Q5_K => 176,
            Self::Q6_K => 210,
            Self::IQ4_XS => 136,
            Self::MXFP4 => 17,
            Self::IQ1_S => 50,
            Self::IQ1_M => 56,
            Self::IQ2_XXS => 66,
            Self::IQ2_XS => 74,
            Self::IQ2_S => 82,
            Self::IQ3_XXS => 98,
        }
    }

    /// The size of a row of `columns` weights, which must be a whole number of blocks.
    pub const fn row_bytes(self, columns: usize) -> usize {
        assert!(columns.is_multiple_of(self.block_len()), "a row holds whole blocks");
        columns / self.block_len() * self.block_bytes()
    }

    /// False for the three float formats.
    pub const fn is_quantized(self) -> bool {
        self.block_len() > 1
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}"))
    }
}

impl FromStr for Format {
    type Err = Error;

    /// Reads a format's name in any letter case.
    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|format| format.to_string().eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::UnknownFormat(name.to_owned()))
    }
}
