//! AVX2 with FMA and F16C, with or without AVX-VNNI's dot products.
#![allow(unsafe_code, reason = "intrinsics; each is sound because `self` proves that the processor has it")]

use super::{Isa, MOST_LANES, intrinsics};
use bytemuck::{must_cast, pod_read_unaligned};
use std::arch::{asm, x86_64::*};

#[derive(Clone, Copy)]
pub struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn detect() -> Option<Self> {
        let base = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        (base && is_x86_feature_detected!("f16c") && (!VNNI || is_x86_feature_detected!("avxvnni"))).then_some(Self(()))
    }
}

impl<const VNNI: bool> Isa for Avx2<VNNI> {
    type Vector = __m256i;
    const NARROW: bool = !VNNI;
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn plain<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn vnni<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        unsafe { if VNNI { vnni(kernel) } else { plain(kernel) } }
    }

    intrinsics! {
        pick_bytes(table, indices) = _mm256_shuffle_epi8;
        and(a, b) = _mm256_and_si256;
        or(a, b) = _mm256_or_si256;
        xor(a, b) = _mm256_xor_si256;
        upper_bytes(a) = _mm256_srai_epi16::<8>;
        add_integers(a, b) = _mm256_add_epi32;
        max_integers(a, b) = _mm256_max_epi32;
        add(a, b) = _mm256_add_ps;
        sub(a, b) = _mm256_sub_ps;
        mul(a, b) = _mm256_mul_ps;
        div(a, b) = _mm256_div_ps;
        mul_add(a, b, c) = _mm256_fmadd_ps;
        max(a, b) = _mm256_max_ps;
        min(a, b) = _mm256_min_ps;
        to_floats(integers) = _mm256_cvtepi32_ps;
    }

    #[inline(always)]
    fn splat(self, word: u32) -> __m256i {
        unsafe { _mm256_set1_epi32(word.cast_signed()) }
    }

    #[inline(always)]
    fn join(self, piece: impl Fn(usize) -> u128) -> __m256i {
        unsafe { _mm256_setr_m128i(must_cast(piece(0)), must_cast(piece(1))) }
    }

    #[inline(always)]
    fn transpose(self, [a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
        unsafe {
            let (low_ab, low_cd) = (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
            let (high_ab, high_cd) = (_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
            [
                _mm256_unpacklo_epi64(low_ab, low_cd),
                _mm256_unpackhi_epi64(low_ab, low_cd),
                _mm256_unpacklo_epi64(high_ab, high_cd),
                _mm256_unpackhi_epi64(high_ab, high_cd),
            ]
        }
    }

    #[inline(always)]
    fn low_bytes(self, a: __m256i) -> [u8; MOST_LANES] {
        let gathered = self.pick_bytes(a, self.splat(0x0c08_0400));
        unsafe {
            must_cast(_mm_unpacklo_epi32(_mm256_castsi256_si128(gathered), _mm256_extracti128_si256::<1>(gathered)))
        }
    }

    #[inline(always)]
    fn shift_left(self, a: __m256i, bits: usize) -> __m256i {
        unsafe { _mm256_sllv_epi32(a, self.splat(bits as u32)) }
    }

    #[inline(always)]
    fn shift_right(self, a: __m256i, bits: usize) -> __m256i {
        unsafe { _mm256_srlv_epi32(a, self.splat(bits as u32)) }
    }

    #[inline(always)]
    fn dot(self, sum: __m256i, weights: __m256i, x: __m256i) -> __m256i {
        unsafe {
            if VNNI {
                _mm256_dpbusd_avx_epi32(sum, weights, x)
            } else {
                in_order(_mm256_add_epi16(sum, _mm256_maddubs_epi16(weights, x)))
            }
        }
    }

    #[inline(always)]
    fn dot_both(self, sums: [__m256i; 2], weights: [__m256i; 2], x: __m256i) -> [__m256i; 2] {
        if VNNI {
            return [self.dot(sums[0], weights[0], x), self.dot(sums[1], weights[1], x)];
        }
        // Both products before either sum spreads them better over the ports.
        unsafe {
            let products =
                [in_order(_mm256_maddubs_epi16(weights[0], x)), in_order(_mm256_maddubs_epi16(weights[1], x))];
            [in_order(_mm256_add_epi16(sums[0], products[0])), in_order(_mm256_add_epi16(sums[1], products[1]))]
        }
    }

    #[inline(always)]
    fn dot_halves(self, sum: __m256i, a: __m256i, b: __m256i) -> __m256i {
        unsafe {
            if VNNI {
                _mm256_dpwssd_avx_epi32(sum, a, b)
            } else {
                in_order(_mm256_add_epi32(sum, _mm256_madd_epi16(a, b)))
            }
        }
    }

    #[inline(always)]
    fn widen(self, halves: &[u8]) -> __m256i {
        must_cast(unsafe { _mm256_cvtph_ps(pod_read_unaligned(&halves[..16])) })
    }

    #[inline(always)]
    fn widen_bytes(self, bytes: &[u8]) -> __m256i {
        unsafe { _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(pod_read_unaligned(&bytes[..8]))) }
    }

    #[inline(always)]
    fn widen_pairs(self, pairs: __m256i) -> [__m256i; 2] {
        const LOWER_FIRST: [u8; 16] = [0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15];
        unsafe {
            let sorted = _mm256_permute4x64_epi64::<0b11_01_10_00>(
                self.pick_bytes(pairs, self.join(|_| u128::from_ne_bytes(LOWER_FIRST))),
            );
            let (lower, upper) = (_mm256_castsi256_si128(sorted), _mm256_extracti128_si256::<1>(sorted));
            must_cast([_mm256_cvtph_ps(lower), _mm256_cvtph_ps(upper)])
        }
    }
}

/// Hides an integer sum from LLVM, which would otherwise put off the additions and spill every product.
#[inline]
#[target_feature(enable = "avx2")]
fn in_order(mut sum: __m256i) -> __m256i {
    unsafe { asm!("/* {} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}
