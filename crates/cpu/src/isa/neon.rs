//! Arm's NEON, with or without dot products and products of small matrices.
#![allow(unsafe_code, reason = "intrinsics; each is sound because `self` proves that the processor has it")]

use super::{Isa, MOST_LANES, intrinsics};
use bytemuck::{must_cast, pod_read_unaligned};
use std::arch::{aarch64::*, asm, is_aarch64_feature_detected};

#[derive(Clone, Copy)]
pub struct Neon<const DOTPROD: bool, const I8MM: bool>(());

impl<const DOTPROD: bool, const I8MM: bool> Neon<DOTPROD, I8MM> {
    pub fn detect() -> Option<Self> {
        let has_dots = !DOTPROD || is_aarch64_feature_detected!("dotprod");
        (has_dots && (!I8MM || is_aarch64_feature_detected!("i8mm"))).then_some(Self(()))
    }
}

impl<const DOTPROD: bool, const I8MM: bool> Isa for Neon<DOTPROD, I8MM> {
    type Vector = int8x16_t;
    const NARROW: bool = false;
    const SIGNED: bool = true;
    const HAS_LANES: bool = DOTPROD;
    const HAS_SQUARES: bool = I8MM;
    const REGISTERS: usize = 32;
    const STREAM_ROWS: usize = 4;
    const TILE_ROWS: usize = 4;

    #[inline(always)]
    fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[inline(never)]
        fn plain<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "dotprod")]
        fn dotprod<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "dotprod,i8mm")]
        fn i8mm<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        match (DOTPROD, I8MM) {
            (_, true) => unsafe { i8mm(kernel) },
            (true, _) => unsafe { dotprod(kernel) },
            _ => plain(kernel),
        }
    }

    intrinsics! {
        pick_bytes(table, indices) = vqtbl1q_u8;
        and(a, b) = vandq_u32;
        or(a, b) = vorrq_u32;
        xor(a, b) = veorq_u32;
        upper_bytes(a) = vshrq_n_s16::<8>;
        add_integers(a, b) = vaddq_s32;
        max_integers(a, b) = vmaxq_s32;
        add(a, b) = vaddq_f32;
        sub(a, b) = vsubq_f32;
        mul(a, b) = vmulq_f32;
        div(a, b) = vdivq_f32;
        to_floats(integers) = vcvtq_f32_s32;
        dot_square(sums, x, weights) = multiply_matrices;
    }

    #[inline(always)]
    fn splat(self, word: u32) -> int8x16_t {
        must_cast(unsafe { vdupq_n_u32(word) })
    }

    #[inline(always)]
    fn join(self, piece: impl Fn(usize) -> u128) -> int8x16_t {
        must_cast(piece(0))
    }

    #[inline(always)]
    fn zip_words(self, pair: [int8x16_t; 2]) -> [int8x16_t; 2] {
        let [a, b] = must_cast::<_, [uint32x4_t; 2]>(pair);
        must_cast(unsafe { [vzip1q_u32(a, b), vzip2q_u32(a, b)] })
    }

    #[inline(always)]
    fn zip_halves(self, pair: [int8x16_t; 2]) -> [int8x16_t; 2] {
        let [a, b] = must_cast::<_, [uint64x2_t; 2]>(pair);
        must_cast(unsafe { [vzip1q_u64(a, b), vzip2q_u64(a, b)] })
    }

    #[inline(always)]
    fn transpose(self, [a, b, c, d]: [int8x16_t; 4]) -> [int8x16_t; 4] {
        let ([low_ab, high_ab], [low_cd, high_cd]) = (self.zip_words([a, b]), self.zip_words([c, d]));
        must_cast([self.zip_halves([low_ab, low_cd]), self.zip_halves([high_ab, high_cd])])
    }

    #[inline(always)]
    fn low_bytes(self, a: int8x16_t) -> [u8; MOST_LANES] {
        must_cast(self.pick_bytes(a, self.splat(0x0c08_0400)))
    }

    #[inline(always)]
    fn shift_left(self, a: int8x16_t, bits: usize) -> int8x16_t {
        must_cast(unsafe { vshlq_u32(must_cast(a), vdupq_n_s32(bits as i32)) })
    }

    #[inline(always)]
    fn shift_right(self, a: int8x16_t, bits: usize) -> int8x16_t {
        must_cast(unsafe { vshlq_u32(must_cast(a), vdupq_n_s32(-(bits as i32))) })
    }

    #[inline(always)]
    fn dot(self, sum: int8x16_t, weights: int8x16_t, x: int8x16_t) -> int8x16_t {
        must_cast(unsafe {
            if DOTPROD {
                vdotq_s32(must_cast(sum), weights, x)
            } else {
                let (low, high) = (vmull_s8(vget_low_s8(weights), vget_low_s8(x)), vmull_high_s8(weights, x));
                vpadalq_s16(must_cast(sum), vpaddq_s16(low, high))
            }
        })
    }

    #[inline(always)]
    fn dot_lane(self, sum: int8x16_t, weights: int8x16_t, x: int8x16_t, lane: usize) -> int8x16_t {
        must_cast(unsafe {
            match lane {
                0 => vdotq_laneq_s32::<0>(must_cast(sum), weights, x),
                1 => vdotq_laneq_s32::<1>(must_cast(sum), weights, x),
                2 => vdotq_laneq_s32::<2>(must_cast(sum), weights, x),
                _ => vdotq_laneq_s32::<3>(must_cast(sum), weights, x),
            }
        })
    }

    #[inline(always)]
    fn dot_halves(self, sum: int8x16_t, a: int8x16_t, b: int8x16_t) -> int8x16_t {
        let [a, b] = must_cast::<_, [int16x8_t; 2]>([a, b]);
        let products = unsafe { vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)) };
        self.add_integers(sum, must_cast(products))
    }

    #[inline(always)]
    fn mul_add(self, a: int8x16_t, b: int8x16_t, c: int8x16_t) -> int8x16_t {
        must_cast(unsafe { vfmaq_f32(must_cast(c), must_cast(a), must_cast(b)) })
    }

    #[inline(always)]
    fn max(self, a: int8x16_t, b: int8x16_t) -> int8x16_t {
        unsafe { vbslq_s8(must_cast(vcgtq_f32(must_cast(a), must_cast(b))), a, b) }
    }

    #[inline(always)]
    fn min(self, a: int8x16_t, b: int8x16_t) -> int8x16_t {
        unsafe { vbslq_s8(must_cast(vcltq_f32(must_cast(a), must_cast(b))), a, b) }
    }

    #[inline(always)]
    fn widen(self, halves: &[u8]) -> int8x16_t {
        widen_halves(pod_read_unaligned(&halves[..8]))
    }

    #[inline(always)]
    fn widen_bytes(self, bytes: &[u8]) -> int8x16_t {
        let bytes = u64::from(pod_read_unaligned::<u32>(&bytes[..4]));
        must_cast(unsafe { vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(bytes)))) })
    }

    #[inline(always)]
    fn widen_pairs(self, pairs: int8x16_t) -> [int8x16_t; 2] {
        unsafe { [widen_halves(vmovn_u32(must_cast(pairs))), widen_halves(vshrn_n_u32::<16>(must_cast(pairs)))] }
    }
}

#[inline(always)]
fn widen_halves(halves: uint16x4_t) -> int8x16_t {
    must_cast(unsafe { vcvt_f32_f16(vreinterpret_f16_u16(halves)) })
}

/// Its intrinsic is not stable.
#[inline]
#[target_feature(enable = "i8mm")]
fn multiply_matrices(mut sums: int32x4_t, left: int8x16_t, right: int8x16_t) -> int32x4_t {
    unsafe {
        asm!(
            "smmla {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sums, in(vreg) left, in(vreg) right,
            options(pure, nomem, nostack, preserves_flags)
        )
    };
    sums
}
