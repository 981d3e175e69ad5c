//! Arithmetic that devices lack or disagree on. It keeps a NaN, and uses `f16` only where a device has it.

use cubecl_core as cubecl;
use cubecl_core::ir::{ElemType, FloatKind};
use cubecl_core::prelude::*;
use half::f16;
use vicugna_program::Activation;

pub const MAGNITUDE: u32 = 0x7fff_ffff;
pub const INFINITY: u32 = 0x7f80_0000;
const LARGEST_HALF: u32 = 0x477f_e000;
const LEAST_NORMAL_HALF: u32 = 0x3880_0000;
/// The difference between the exponents' biases.
const REBIAS: u32 = 0x3800_0000;
/// Adding this leaves the nearest whole number in the lowest bits.
const ROUNDER: f32 = (3 << 22) as f32;

pub const HALF: ElemType = ElemType::Float(FloatKind::F16);

/// The `f16` in a word's lower half.
#[cube]
pub fn from_half(word: u32) -> f32 {
    let device = comptime::device_properties();
    if comptime![device.supports_type(HALF)] {
        f32::cast_from(Vector::<f16, Const<2>>::reinterpret(word).extract(0usize))
    } else {
        let size = word & 0x7fff;
        let small = u32::reinterpret(size as f32 * comptime![2f32.powi(-24)]);
        let large = select(size >= 0x7c00, (size << 13) | INFINITY, (size << 13) + REBIAS);
        f32::reinterpret(select(size < 0x400, small, large) | ((word & 0x8000) << 16))
    }
}

/// For matrix units, which come with `f16`.
#[cube]
pub fn to_halves(low: f32, high: f32) -> u32 {
    let mut pair = Vector::<f16, Const<2>>::empty();
    pair.insert(0usize, f16::cast_from(low));
    pair.insert(1usize, f16::cast_from(high));
    u32::reinterpret(pair)
}

/// Rounds to the nearest finite `f16`.
#[cube]
pub fn to_half(x: f32) -> u32 {
    let bits = u32::reinterpret(x);
    let size = (bits & MAGNITUDE).min(LARGEST_HALF);
    let small = u32::reinterpret(f32::reinterpret(size) + 0.5) & 0x7ff;
    let large = (size - REBIAS + 0xfff + ((size >> 13) & 1)) >> 13;
    let finite = select(size < LEAST_NORMAL_HALF, small, large);
    select((bits & MAGNITUDE) > INFINITY, 0x7e00u32, finite) | ((bits >> 16) & 0x8000)
}

/// The nearest whole number, in two's complement of `bits` bits.
#[cube]
pub fn to_code(x: f32, #[comptime] bits: usize) -> u32 {
    u32::reinterpret(x + ROUNDER) & comptime![(1u32 << bits) - 1]
}

/// The signed field of `bits` bits that starts at bit `start`.
#[cube]
pub fn signed(word: u32, start: u32, #[comptime] bits: usize) -> i32 {
    i32::reinterpret(word << (comptime![32 - bits as u32] - start)) >> comptime![32 - bits as i32]
}

#[cube]
pub fn within(x: f32, #[comptime] least: f32, #[comptime] most: f32) -> f32 {
    select(x > most, most.runtime(), select(x < least, least.runtime(), x))
}

#[cube]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + within(-x, comptime![f32::MIN], 80.0f32).exp())
}

#[cube]
pub fn activate(#[comptime] activation: Activation, x: f32) -> f32 {
    let cap = comptime![Activation::CAP];
    match activation {
        Activation::Silu => x * sigmoid(x),
        Activation::Gelu => x * (1.0 + Erf::erf(x * std::f32::consts::FRAC_1_SQRT_2)) * 0.5,
        Activation::GeluTanh => {
            x * sigmoid((x + 0.044_715 * x * x * x) * comptime![2.0 * std::f32::consts::FRAC_2_PI.sqrt()])
        }
        Activation::Tanh => 2.0 * sigmoid(2.0 * x) - 1.0,
        Activation::Sigmoid => sigmoid(x),
        Activation::CappedSwish => {
            let capped = within(x, comptime![f32::MIN], cap);
            capped * sigmoid(capped * comptime![Activation::SWISH_SLOPE])
        }
        Activation::CappedShift => within(x, comptime![-cap], cap) + 1.0,
    }
}

/// Keys order as the floats with these bits do, with NaN on top. None is zero.
#[cube]
pub fn order_key(bits: u32) -> u32 {
    let size = bits & MAGNITUDE;
    select(size > INFINITY, 0xffff_ffffu32, select(bits > 0x8000_0000, MAGNITUDE - size, size | 0x8000_0000))
}

pub fn from_order_key(key: u32) -> f32 {
    f32::from_bits(if key > MAGNITUDE { key & MAGNITUDE } else { !key })
}
