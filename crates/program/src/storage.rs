//! How keys and values are stored.

use half::f16;
use serde::{Deserialize, Serialize};

/// The columns of a head that share a scale. A head's last run is filled up with zeros.
pub const CACHE_BLOCK: usize = 32;

/// In all but `F32`, numbers past the range of an `f16` are stored as its largest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CacheFormat {
    #[default]
    F16,
    F32,
    Q8_0,
    Q4_0,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CacheFormats {
    pub keys: CacheFormat,
    pub values: CacheFormat,
}

impl From<CacheFormat> for CacheFormats {
    fn from(format: CacheFormat) -> Self {
        Self { keys: format, values: format }
    }
}

impl CacheFormat {
    pub const fn is_quantized(self) -> bool {
        matches!(self, Self::Q8_0 | Self::Q4_0)
    }

    pub const fn bits(self) -> usize {
        match self {
            Self::F32 => 32,
            Self::F16 => 16,
            Self::Q8_0 => 8,
            Self::Q4_0 => 4,
        }
    }

    /// For one position of a head.
    pub const fn bytes(self, width: usize) -> usize {
        let scales = if self.is_quantized() { width.div_ceil(CACHE_BLOCK) } else { 0 };
        (width * self.bits()).div_ceil(8) + scales * size_of::<f16>()
    }

    /// The codes and the scale of a quantised block, as ggml chooses them. NaN shows in the scale.
    #[inline(always)]
    pub fn round(self, block: &[f32; CACHE_BLOCK]) -> ([i8; CACHE_BLOCK], f16) {
        // With the sign last, numbers order by size, and NaN comes out on top.
        let extreme =
            f32::from_bits(block.iter().fold(0, |most, x| x.to_bits().rotate_left(1).max(most)).rotate_right(1));
        let (scale, least, most) =
            if self == Self::Q8_0 { (extreme.abs() / 127.0, -127.0, 127.0) } else { (extreme / -8.0, -8.0, 7.0) };
        let scale = f16::from_f32(scale);
        let inverse = if scale == f16::ZERO { 0.0 } else { 1.0 / scale.to_f32() };
        // Adding this leaves the nearest whole number in the lowest bits.
        const ROUNDER: f32 = (3 << 22) as f32;
        (block.map(|x| ((x * inverse).clamp(least, most) + ROUNDER).to_bits() as i8), scale)
    }
}

/// The Walsh-Hadamard transform, scaled so that it keeps lengths and is its own inverse. The length is a power of two.
#[inline(always)]
pub fn hadamard(run: &mut [f32]) {
    let factor = (run.len() as f32).sqrt().recip();
    let mut distance = 1;
    if run.len() >= 8 {
        // Loops this short are quick only with constant lengths.
        for eight in run.as_chunks_mut::<8>().0 {
            for distance in [1, 2, 4] {
                let x = *eight;
                *eight = std::array::from_fn(|at| x[at ^ distance] + if at & distance == 0 { x[at] } else { -x[at] });
            }
        }
        distance = 8;
    }
    while distance < run.len() {
        for pair in run.chunks_exact_mut(2 * distance) {
            let (first, second) = pair.split_at_mut(distance);
            first.iter_mut().zip(second).for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
        }
        distance *= 2;
    }
    run.iter_mut().for_each(|x| *x *= factor);
}
