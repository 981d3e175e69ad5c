//! AVX-512 with VNNI.
#![allow(unsafe_code, reason = "intrinsics; each is sound because `self` proves that the processor has it")]

use super::{Isa, MOST_LANES, intrinsics};
use bytemuck::{must_cast, pod_read_unaligned};
use std::arch::{asm, x86_64::*};

#[derive(Clone, Copy)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let base = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
        (base && is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("avx512vnni")).then_some(Self(()))
    }
}

impl Isa for Avx512 {
    type Vector = __m512i;
    const NARROW: bool = false;
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
        fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        unsafe { enabled(kernel) }
    }

    intrinsics! {
        pick_bytes(table, indices) = _mm512_shuffle_epi8;
        and(a, b) = _mm512_and_si512;
        or(a, b) = _mm512_or_si512;
        xor(a, b) = _mm512_xor_si512;
        upper_bytes(a) = _mm512_srai_epi16::<8>;
        add_integers(a, b) = _mm512_add_epi32;
        max_integers(a, b) = _mm512_max_epi32;
        dot(sum, weights, x) = _mm512_dpbusd_epi32;
        dot_halves(sum, a, b) = fused_dot_halves;
        add(a, b) = _mm512_add_ps;
        sub(a, b) = _mm512_sub_ps;
        mul(a, b) = _mm512_mul_ps;
        div(a, b) = _mm512_div_ps;
        mul_add(a, b, c) = _mm512_fmadd_ps;
        max(a, b) = _mm512_max_ps;
        min(a, b) = _mm512_min_ps;
        to_floats(integers) = _mm512_cvtepi32_ps;
    }

    #[inline(always)]
    fn splat(self, word: u32) -> __m512i {
        unsafe { _mm512_set1_epi32(word.cast_signed()) }
    }

    #[inline(always)]
    fn join(self, piece: impl Fn(usize) -> u128) -> __m512i {
        unsafe {
            let lower = _mm256_setr_m128i(must_cast(piece(0)), must_cast(piece(1)));
            let upper = _mm256_setr_m128i(must_cast(piece(2)), must_cast(piece(3)));
            _mm512_inserti64x4::<1>(_mm512_castsi256_si512(lower), upper)
        }
    }

    #[inline(always)]
    fn transpose(self, [a, b, c, d]: [__m512i; 4]) -> [__m512i; 4] {
        unsafe {
            let (low_ab, low_cd) = (_mm512_unpacklo_epi32(a, b), _mm512_unpacklo_epi32(c, d));
            let (high_ab, high_cd) = (_mm512_unpackhi_epi32(a, b), _mm512_unpackhi_epi32(c, d));
            [
                _mm512_unpacklo_epi64(low_ab, low_cd),
                _mm512_unpackhi_epi64(low_ab, low_cd),
                _mm512_unpacklo_epi64(high_ab, high_cd),
                _mm512_unpackhi_epi64(high_ab, high_cd),
            ]
        }
    }

    #[inline(always)]
    fn low_bytes(self, a: __m512i) -> [u8; MOST_LANES] {
        must_cast(unsafe { _mm512_cvtepi32_epi8(a) })
    }

    #[inline(always)]
    fn shift_left(self, a: __m512i, bits: usize) -> __m512i {
        unsafe { _mm512_sllv_epi32(a, self.splat(bits as u32)) }
    }

    #[inline(always)]
    fn shift_right(self, a: __m512i, bits: usize) -> __m512i {
        unsafe { _mm512_srlv_epi32(a, self.splat(bits as u32)) }
    }

    #[inline(always)]
    fn widen(self, halves: &[u8]) -> __m512i {
        must_cast(unsafe { _mm512_cvtph_ps(pod_read_unaligned(&halves[..32])) })
    }

    #[inline(always)]
    fn widen_bytes(self, bytes: &[u8]) -> __m512i {
        unsafe { _mm512_cvtepi8_epi32(pod_read_unaligned(&bytes[..16])) }
    }

    #[inline(always)]
    fn widen_pairs(self, pairs: __m512i) -> [__m512i; 2] {
        unsafe {
            let (lower, upper) = (_mm512_cvtepi32_epi16(pairs), _mm512_cvtepi32_epi16(self.shift_right(pairs, 16)));
            must_cast([_mm512_cvtph_ps(lower), _mm512_cvtph_ps(upper)])
        }
    }
}

/// LLVM would split the intrinsic into two instructions.
#[inline]
#[target_feature(enable = "avx512f,avx512vnni")]
fn fused_dot_halves(mut sum: __m512i, a: __m512i, b: __m512i) -> __m512i {
    unsafe {
        asm!("vpdpwssd {}, {}, {}", inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b, options(pure, nomem, nostack))
    };
    sum
}
