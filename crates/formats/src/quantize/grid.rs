//! What each format lets the search choose, and how widely it looks.

use super::lanes::Lanes;

/// The levels open to a group of weights.
pub(super) struct Grid {
    /// The least code.
    pub lowest: f32,
    /// The greatest code.
    pub highest: f32,
    /// What a block stores for code 0.
    pub stored_zero: f32,
    offsets: (f32, f32),
    pub scales: Scales,
    /// How many steps beyond the last level a group's outermost weight is tried at: inside it if negative.
    pub overhangs: &'static [f32],
}

/// How a block stores the scales and offsets of its groups.
pub(super) enum Scales {
    /// A block is one group, with an `f16` for each.
    Own,
    /// As integers from `lowest` to `highest` that multiply the block's `f16`s.
    Shared {
        lowest: f32,
        highest: f32,
        /// How far from the nearest integer to look.
        reach: i8,
    },
}

const NO_OFFSET: (f32, f32) = (0.0, 0.0);
const CENTRED_OVERHANGS: &[f32] = &[0.0, -1.0, -0.75, -0.5, -0.25, 0.25, 0.5, 0.75];
const AFFINE_OVERHANGS: &[f32] = &[0.0, -0.3, 0.3, 0.6];

impl Grid {
    pub const Q4_0: Self = Self::centred(4);
    pub const Q5_0: Self = Self::centred(5);
    /// Leaves out -128, which kernels that negate codes cannot take.
    pub const Q8_0: Self =
        Self { lowest: -127.0, stored_zero: 0.0, overhangs: &[0.0, -1.0, -2.0, -3.0], ..Self::centred(8) };
    pub const Q6_K: Self = Self {
        scales: Scales::Shared { lowest: -128.0, highest: 127.0, reach: 4 },
        overhangs: &[-1.0],
        ..Self::centred(6)
    };
    pub const Q4_1: Self = Self::affine(4);
    pub const Q5_1: Self = Self::affine(5);
    pub const Q4_K: Self = Self::affine_k(4);
    pub const Q5_K: Self = Self::affine_k(5);

    const fn centred(bits: u32) -> Self {
        let half = (1 << (bits - 1)) as f32;
        let (scales, overhangs) = (Scales::Own, CENTRED_OVERHANGS);
        Self { lowest: -half, highest: half - 1.0, stored_zero: half, offsets: NO_OFFSET, scales, overhangs }
    }

    const fn affine(bits: u32) -> Self {
        let highest = ((1 << bits) - 1) as f32;
        let (scales, overhangs) = (Scales::Own, AFFINE_OVERHANGS);
        Self { lowest: 0.0, highest, stored_zero: 0.0, offsets: (f32::MIN, f32::MAX), scales, overhangs }
    }

    /// The offsets of a block share their sign.
    const fn affine_k(bits: u32) -> Self {
        let scales = Scales::Shared { lowest: 0.0, highest: 63.0, reach: 1 };
        Self { offsets: (f32::MIN, 0.0), scales, ..Self::affine(bits) }
    }

    #[inline(always)]
    pub fn has_offset(&self) -> bool {
        self.offsets != NO_OFFSET
    }

    /// The nearest offset that the format can store.
    #[inline(always)]
    pub fn allowed_offset(&self, offset: Lanes) -> Lanes {
        offset.max(self.offsets.0).min(self.offsets.1)
    }
}
