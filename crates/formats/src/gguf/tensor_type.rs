//! ggml's numbers for tensor types.

use std::fmt;

use crate::Format;

/// A tensor's type as a file gives it, supported or not. It displays as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TensorType(pub u32);

/// Types that we can name and measure but not compute with: number, name, weights in a block, bytes in a block.
const UNSUPPORTED: [(u32, &str, usize, usize); 13] = [
    (9, "Q8_1", 32, 36),
    (15, "Q8_K", 256, 292),
    (24, "I8", 1, 1),
    (25, "I16", 1, 2),
    (26, "I32", 1, 4),
    (27, "I64", 1, 8),
    (28, "F64", 1, 8),
    (34, "TQ1_0", 256, 54),
    (35, "TQ2_0", 256, 66),
    (40, "NVFP4", 64, 36),
    (41, "Q1_0", 128, 18),
    (42, "Q2_0", 64, 18),
    (43, "F8_E4M3", 1, 1),
];

impl TensorType {
    /// The format, if the type is supported.
    pub fn format(self) -> Option<Format> {
        Format::ALL.into_iter().find(|&format| Self::from(format) == self)
    }

    /// The weights and the bytes in a block.
    pub(super) fn block(self) -> Option<(usize, usize)> {
        match self.format() {
            Some(format) => Some((format.block_len(), format.block_bytes())),
            None => self.unsupported().map(|(_, _, len, bytes)| (len, bytes)),
        }
    }

    fn unsupported(self) -> Option<(u32, &'static str, usize, usize)> {
        UNSUPPORTED.into_iter().find(|&(number, ..)| number == self.0)
    }
}

impl From<Format> for TensorType {
    fn from(format: Format) -> Self {
        Self(match format {
            Format::F32 => 0,
            Format::F16 => 1,
            Format::Q4_0 => 2,
            Format::Q4_1 => 3,
            Format::Q5_0 => 6,
            Format::Q5_1 => 7,
            Format::Q8_0 => 8,
            Format::Q2_K => 10,
            Format::Q3_K => 11,
            Format::Q4_K => 12,
            Format::Q5_K => 13,
            Format::Q6_K => 14,
            Format::IQ4_NL => 20,
            Format::IQ4_XS => 23,
            Format::IQ2_XXS => 16,
            Format::IQ2_XS => 17,
            Format::IQ3_XXS => 18,
            Format::IQ1_S => 19,
            Format::IQ3_S => 21,
            Format::IQ2_S => 22,
            Format::IQ1_M => 29,
            Format::BF16 => 30,
            Format::MXFP4 => 39,
        })
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.format(), self.unsupported()) {
            (Some(format), _) => format.fmt(formatter),
            (_, Some((_, name, ..))) => formatter.pad(name),
            _ => formatter.pad(&format!("number {}", self.0)),
        }
    }
}
