//! A *line* of 32 numbers, in each format of the cache.

use crate::isa::{Floats, Isa, Words};
use bytemuck::Pod;
use half::f16;
use half::slice::HalfFloatSliceExt;
use vicugna_program::{CacheFormat, PAGE_TOKENS};

pub const LINE: usize = PAGE_TOKENS;
pub type Line<T> = [T; LINE];

pub trait Stored: Pod {
    const FORMAT: CacheFormat;
    /// What a scale is multiplied by, to suit what `load` gives.
    const UNIT: f32 = 1.0;
    type Number: Copy;

    /// The numbers, and for a quantised format their scale.
    fn narrow(values: &Line<f32>) -> (Line<Self::Number>, f16);
    fn set(&mut self, column: usize, number: Self::Number);
    fn load<I: Isa>(&self, isa: I, column: usize) -> Floats<I>;
}

/// Evaluates the body with `$line` as the type of a format's lines.
macro_rules! with_line {
    ($format:expr, $line:ident => $body:expr) => {
        with_line!($format, $line => $body; F16 [half::f16; 32], F32 [f32; 32], Q8_0 [i8; 32], Q4_0 [u8; 16])
    };
    ($format:expr, $line:ident => $body:expr; $($name:ident $type:ty),+) => {
        match $format {
            $(vicugna_program::CacheFormat::$name => {
                type $line = $type;
                $body
            })+
        }
    };
}
pub(super) use with_line;

#[inline(always)]
fn in_range(values: &Line<f32>) -> Line<f32> {
    values.map(|x| x.clamp(f16::MIN.to_f32_const(), f16::MAX.to_f32_const()))
}

impl Stored for Line<f16> {
    const FORMAT: CacheFormat = CacheFormat::F16;
    type Number = f16;

    #[inline(always)]
    fn narrow(values: &Line<f32>) -> (Self, f16) {
        let mut line = [f16::ZERO; LINE];
        line.convert_from_f32_slice(&in_range(values));
        (line, f16::ONE)
    }

    #[inline(always)]
    fn set(&mut self, column: usize, number: f16) {
        self[column] = number;
    }

    #[inline(always)]
    fn load<I: Isa>(&self, isa: I, column: usize) -> Floats<I> {
        Floats(isa, isa.widen(bytemuck::cast_slice(&self[column..])))
    }
}

impl Stored for Line<f32> {
    const FORMAT: CacheFormat = CacheFormat::F32;
    type Number = f32;

    #[inline(always)]
    fn narrow(values: &Line<f32>) -> (Self, f16) {
        (values.map(|x| x.clamp(f32::MIN, f32::MAX)), f16::ONE)
    }

    #[inline(always)]
    fn set(&mut self, column: usize, number: f32) {
        self[column] = number;
    }

    #[inline(always)]
    fn load<I: Isa>(&self, isa: I, column: usize) -> Floats<I> {
        Floats::load(isa, &self[column..])
    }
}

impl Stored for Line<i8> {
    const FORMAT: CacheFormat = CacheFormat::Q8_0;
    type Number = i8;

    #[inline(always)]
    fn narrow(values: &Line<f32>) -> (Self, f16) {
        Self::FORMAT.round(&in_range(values))
    }

    #[inline(always)]
    fn set(&mut self, column: usize, number: i8) {
        self[column] = number;
    }

    #[inline(always)]
    fn load<I: Isa>(&self, isa: I, column: usize) -> Floats<I> {
        Words(isa, isa.widen_bytes(bytemuck::cast_slice(&self[column..]))).to_floats()
    }
}

/// Signed nibbles: the lower ones are the first half of the line.
impl Stored for [u8; LINE / 2] {
    const FORMAT: CacheFormat = CacheFormat::Q4_0;
    const UNIT: f32 = 1.0 / (1 << 28) as f32;
    type Number = i8;

    #[inline(always)]
    fn narrow(values: &Line<f32>) -> (Line<i8>, f16) {
        Self::FORMAT.round(&in_range(values))
    }

    #[inline(always)]
    fn set(&mut self, column: usize, number: i8) {
        let (byte, shift) = (&mut self[column % 16], column / 16 * 4);
        *byte = *byte & !(15 << shift) | (number.cast_unsigned() & 15) << shift;
    }

    #[inline(always)]
    fn load<I: Isa>(&self, isa: I, column: usize) -> Floats<I> {
        let bytes = Words(isa, isa.widen_bytes(&self[column % 16 / I::LANES * I::LANES..]));
        ((bytes << (28 - column / 16 * 4)) & 0xf000_0000).to_floats()
    }
}

/// A line of scales, ready to multiply what `T` loads.
#[inline(always)]
pub fn widen_scales<I: Isa, T: Stored>(isa: I, scales: &[Line<f16>], strip: usize) -> Line<f32> {
    let mut line = [0.0; LINE];
    for column in (0..LINE).step_by(I::LANES).filter(|_| T::FORMAT.is_quantized()) {
        (scales[strip].load(isa, column) * T::UNIT).store(&mut line[column..]);
    }
    line
}
