//! Sixteen floats that the compiler keeps in vector registers.
//!
//! Lanes never mix and no multiply is fused with an add, so every instruction set gives the same bits.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Sub};

pub(super) const LANES: usize = 16;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Lanes(pub [f32; LANES]);

impl Lanes {
    #[inline(always)]
    pub fn map(self, rule: impl Fn(f32) -> f32) -> Self {
        self.zip(self, |value, _| rule(value))
    }

    #[inline(always)]
    fn zip(mut self, other: impl Into<Self>, rule: impl Fn(f32, f32) -> f32) -> Self {
        let other = other.into();
        for lane in 0..LANES {
            self.0[lane] = rule(self.0[lane], other.0[lane]);
        }
        self
    }

    /// `yes` in the lanes where `self < other`, and `no` in the rest.
    #[inline(always)]
    pub fn if_below(self, other: Self, yes: Self, mut no: Self) -> Self {
        for lane in 0..LANES {
            no.0[lane] = if self.0[lane] < other.0[lane] { yes.0[lane] } else { no.0[lane] };
        }
        no
    }

    /// One instruction, unlike `f32::min`. A NaN in `self` gives `other`.
    #[inline(always)]
    pub fn min(self, other: impl Into<Self>) -> Self {
        self.zip(other, |a, b| if a < b { a } else { b })
    }

    #[inline(always)]
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.zip(other, |a, b| if a > b { a } else { b })
    }

    /// `1 / self`, or zero where `self` is far smaller than any scale that a block can store.
    #[inline(always)]
    pub fn inverse(self) -> Self {
        self.map(|value| if value.abs() > 1e-20 { 1.0 / value } else { 0.0 })
    }

    /// The nearest integer from `lowest` to `highest`.
    #[inline(always)]
    pub fn round_within(self, lowest: f32, highest: f32) -> Self {
        self.max(lowest).min(highest) + ROUNDER - ROUNDER
    }

    /// The low byte of each lane, which must hold a small integer. A saturating `as` would not vectorise.
    #[inline(always)]
    pub fn bytes(self) -> [u8; LANES] {
        let shifted = self + ROUNDER;
        from_fn(|lane| shifted.0[lane].to_bits() as u8)
    }
}

/// Floats of this size are the integers, so adding it rounds, on processors with no instruction for that too.
const ROUNDER: f32 = (3 << 22) as f32;

impl From<f32> for Lanes {
    #[inline(always)]
    fn from(value: f32) -> Self {
        Self([value; LANES])
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<T: Into<Lanes>> $trait<T> for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                self.zip(other, f32::$method)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);
