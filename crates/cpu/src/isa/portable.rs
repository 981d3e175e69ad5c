//! The 128-bit vectors that every processor of the target has, such as SSE2, through `wide`.

use super::{Isa, MOST_LANES};
use bytemuck::{must_cast as cast, pod_read_unaligned};
use wide::{f32x4, i16x8, i32x4, u8x16, u32x4};

#[derive(Clone, Copy)]
pub struct Portable;

macro_rules! lanewise {
    ($($name:ident($($operand:ident: $lanes:ty),+) = $result:expr;)+) => {$(
        #[inline(always)]
        fn $name(self, $($operand: u32x4),+) -> u32x4 {
            $(let $operand: $lanes = cast($operand);)+
            cast($result)
        }
    )+};
}

impl Isa for Portable {
    type Vector = u32x4;
    const NARROW: bool = true;
    const REGISTERS: usize = 16;

    #[inline(never)]
    fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    lanewise! {
        pick_bytes(table: u8x16, indices: u8x16) = table.shuffle(indices);
        and(a: u32x4, b: u32x4) = a & b;
        or(a: u32x4, b: u32x4) = a | b;
        xor(a: u32x4, b: u32x4) = a ^ b;
        upper_bytes(a: i16x8) = a >> 8u32;
        add_integers(a: i32x4, b: i32x4) = a + b;
        max_integers(a: i32x4, b: i32x4) = a.max(b);
        dot(sum: i16x8, weights: i16x8, x: i16x8) = sum + pair_products(weights, x);
        dot_halves(sum: i32x4, a: i16x8, b: i16x8) = sum + a.dot(b);
        add(a: f32x4, b: f32x4) = a + b;
        sub(a: f32x4, b: f32x4) = a - b;
        mul(a: f32x4, b: f32x4) = a * b;
        div(a: f32x4, b: f32x4) = a / b;
        mul_add(a: f32x4, b: f32x4, c: f32x4) = a.mul_add(b, c);
        max(a: f32x4, b: f32x4) = a.simd_gt(b).select(a, b);
        min(a: f32x4, b: f32x4) = a.simd_lt(b).select(a, b);
        to_floats(integers: i32x4) = integers.round_float();
    }

    #[inline(always)]
    fn splat(self, word: u32) -> u32x4 {
        u32x4::splat(word)
    }

    #[inline(always)]
    fn join(self, piece: impl Fn(usize) -> u128) -> u32x4 {
        cast(piece(0))
    }

    #[inline(always)]
    fn transpose(self, rows: [u32x4; 4]) -> [u32x4; 4] {
        u32x4::transpose(rows)
    }

    #[inline(always)]
    fn low_bytes(self, a: u32x4) -> [u8; MOST_LANES] {
        cast([a.to_array().map(|lane| lane as u8); 4])
    }

    #[inline(always)]
    fn shift_left(self, a: u32x4, bits: usize) -> u32x4 {
        a << bits as u32
    }

    #[inline(always)]
    fn shift_right(self, a: u32x4, bits: usize) -> u32x4 {
        a >> bits as u32
    }

    #[inline(always)]
    fn widen(self, halves: &[u8]) -> u32x4 {
        let halves: [u16; 4] = pod_read_unaligned(&halves[..8]);
        widen_upper(u32x4::from_array(halves.map(u32::from)) << 16u32)
    }

    #[inline(always)]
    fn widen_bytes(self, bytes: &[u8]) -> u32x4 {
        cast(pod_read_unaligned::<[i8; 4]>(&bytes[..4]).map(i32::from))
    }

    #[inline(always)]
    fn widen_pairs(self, pairs: u32x4) -> [u32x4; 2] {
        [widen_upper(pairs << 16u32), widen_upper(pairs)]
    }
}

#[inline(always)]
fn pair_products(weights: i16x8, x: i16x8) -> i16x8 {
    let byte = i16x8::splat(0xff);
    (weights & byte) * (x << 8u32 >> 8u32) + (weights >> 8u32 & byte) * (x >> 8u32)
}

/// Converts the f16 in the upper half of each lane.
#[inline(always)]
fn widen_upper(words: u32x4) -> u32x4 {
    const REBIAS: f32 = (1u128 << (127 - 15)) as f32;
    let size = cast::<u32x4, f32x4>((words & u32x4::splat(0x7fff_0000)) >> 3u32) * REBIAS;
    let not_finite = size.simd_gt(f32x4::splat(half::f16::MAX.to_f32_const())) & f32x4::splat(f32::INFINITY);
    cast::<f32x4, u32x4>(size | not_finite) | (words & u32x4::splat(0x8000_0000))
}
