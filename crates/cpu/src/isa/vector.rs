//! Vectors with operators, so that kernels read like formulas.

use super::{Isa, MOST_LANES};
use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Shl, Shr, Sub};

/// A vector of 32-bit integers, or of the halves or bytes in them.
#[derive(Clone, Copy)]
pub struct Words<I: Isa>(pub I, pub I::Vector);

#[derive(Clone, Copy)]
pub struct Floats<I: Isa>(pub I, pub I::Vector);

macro_rules! operators {
    ($($vector:ident $operator:ident $method:ident $scalar:ident $primitive:ident;)+) => {$(
        impl<I: Isa> $operator for $vector<I> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$primitive(self.1, other.1))
            }
        }
        impl<I: Isa> $operator<$scalar> for $vector<I> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: $scalar) -> Self {
                self.$method(Self::splat(self.0, other))
            }
        }
    )+};
}

operators! {
    Words BitAnd bitand u32 and;
    Words BitOr bitor u32 or;
    Words BitXor bitxor u32 xor;
    Words Add add u32 add_integers;
    Floats Add add f32 add;
    Floats Sub sub f32 sub;
    Floats Mul mul f32 mul;
    Floats Div div f32 div;
}

impl<I: Isa> Shl<usize> for Words<I> {
    type Output = Self;
    #[inline(always)]
    fn shl(self, bits: usize) -> Self {
        Self(self.0, self.0.shift_left(self.1, bits))
    }
}

impl<I: Isa> Shr<usize> for Words<I> {
    type Output = Self;
    #[inline(always)]
    fn shr(self, bits: usize) -> Self {
        Self(self.0, self.0.shift_right(self.1, bits))
    }
}

impl<I: Isa> Words<I> {
    #[inline(always)]
    pub fn splat(isa: I, word: u32) -> Self {
        Self(isa, isa.splat(word))
    }

    /// Reads the start of `values`.
    #[inline(always)]
    pub fn load<T: Pod>(isa: I, values: &[T]) -> Self {
        Self(isa, pod_read_unaligned(cast_slice(&values[..size_of::<I::Vector>() / size_of::<T>()])))
    }

    /// Overwrites the start of `values`.
    #[inline(always)]
    pub fn store<T: Pod>(self, values: &mut [T]) {
        cast_slice_mut(&mut values[..size_of::<I::Vector>() / size_of::<T>()]).copy_from_slice(bytes_of(&self.1));
    }

    /// The same bits.
    #[inline(always)]
    pub fn as_floats(self) -> Floats<I> {
        Floats(self.0, self.1)
    }

    /// The same numbers.
    #[inline(always)]
    pub fn to_floats(self) -> Floats<I> {
        Floats(self.0, self.0.to_floats(self.1))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(self.0, self.0.max_integers(self.1, other.1))
    }

    #[inline(always)]
    pub fn largest(self) -> i32 {
        let mut lanes = [i32::MIN; MOST_LANES];
        self.store(&mut lanes);
        lanes.into_iter().fold(i32::MIN, i32::max)
    }

    /// Replaces each byte, which is below 16, with its entry in `table`.
    #[inline(always)]
    pub fn look_up(self, table: [u8; 16]) -> Self {
        Self(self.0, self.0.pick_bytes(self.0.join(|_| u128::from_ne_bytes(table)), self.1))
    }

    /// A byte of each lane, in all of the lane's bytes.
    #[inline(always)]
    pub fn repeat_byte(self, byte: usize) -> Self {
        const LANE_STARTS: u128 = u128::from_ne_bytes([0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12]);
        let place = if cfg!(target_endian = "big") { 3 - byte } else { byte };
        let indices = Self(self.0, self.0.join(|_| LANE_STARTS)) + place as u32 * 0x0101_0101;
        Self(self.0, self.0.pick_bytes(self.1, indices.1))
    }

    /// A signed byte of each lane, in both of the lane's halves.
    #[inline(always)]
    pub fn spread_byte(self, byte: usize) -> Self {
        Self(self.0, self.0.upper_bytes(self.repeat_byte(byte).1))
    }

    /// See [`Isa::dot_halves`].
    #[inline(always)]
    pub fn plus_dot_halves(self, a: Self, b: Self) -> Self {
        Self(self.0, self.0.dot_halves(self.1, a.1, b.1))
    }

    /// The lower and the upper f16 of each lane.
    #[inline(always)]
    pub fn widen_pairs(self) -> [Floats<I>; 2] {
        let [lower, upper] = self.0.widen_pairs(self.1);
        [Floats(self.0, lower), Floats(self.0, upper)]
    }
}

impl<I: Isa> Floats<I> {
    #[inline(always)]
    pub fn splat(isa: I, value: f32) -> Self {
        Self(isa, isa.splat(value.to_bits()))
    }

    #[inline(always)]
    pub fn load(isa: I, values: &[f32]) -> Self {
        Words::load(isa, values).as_floats()
    }

    #[inline(always)]
    pub fn store(self, values: &mut [f32]) {
        self.as_words().store(values);
    }

    #[inline(always)]
    pub fn as_words(self) -> Words<I> {
        Words(self.0, self.1)
    }

    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0, self.0.mul_add(self.1, factor.1, term.1))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        (self.as_words() & 0x7fff_ffff).as_floats()
    }

    /// Keeps NaN in `self`.
    #[inline(always)]
    pub fn at_least(self, bound: Self) -> Self {
        Self(self.0, self.0.max(bound.1, self.1))
    }

    /// Keeps NaN.
    #[inline(always)]
    pub fn at_most(self, bound: f32) -> Self {
        Self(self.0, self.0.min(Self::splat(self.0, bound).1, self.1))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.reduce(|a, b| a + b)
    }

    #[inline(always)]
    pub fn largest(self) -> f32 {
        self.reduce(|a, b| if a > b { a } else { b })
    }

    #[inline(always)]
    fn reduce(self, join: impl Fn(f32, f32) -> f32) -> f32 {
        let mut lanes = [0.0; MOST_LANES];
        self.store(&mut lanes);
        for half in [8, 4, 2, 1] {
            for lane in 0..if half < I::LANES { half } else { 0 } {
                lanes[lane] = join(lanes[lane], lanes[lane + half]);
            }
        }
        lanes[0]
    }

    /// `self * factor`, rounded to an integer that stands in the low bits of the result. Taking [`ROUNDER`] off
    /// gives the integer as a float.
    #[inline(always)]
    pub fn mul_round(self, factor: f32) -> Self {
        self.mul_add(Self::splat(self.0, factor), Self::splat(self.0, ROUNDER))
    }

    /// For values below 2²².
    #[inline(always)]
    pub fn round(self) -> Self {
        self.mul_round(1.0) - ROUNDER
    }

    /// `eˣ` to two units in the last place. It is exactly 1 at 0, exactly 0 below -88, and stays finite.
    #[inline(always)]
    pub fn exp(self) -> Self {
        // The upper part has few bits, so that its product with `n` is exact.
        const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
        const SERIES: [f32; 7] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
        let splat = |value| Self::splat(self.0, value);
        let x = self.at_most(88.0).at_least(splat(-88.0));
        let rounded = x.mul_round(std::f32::consts::LOG2_E);
        let n = rounded - ROUNDER;
        let rest = n.mul_add(splat(-LN_2[1]), n.mul_add(splat(-LN_2[0]), x));
        let mut series = splat(SERIES[0]);
        for coefficient in &SERIES[1..] {
            series = series.mul_add(rest, splat(*coefficient));
        }
        series * ((rounded.as_words() + 127) << 23).as_floats()
    }
}

/// Floats near this one are whole numbers.
const ROUNDER: f32 = (3 << 22) as f32;
