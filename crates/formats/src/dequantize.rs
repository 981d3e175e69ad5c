//! From each format to `f32`. These functions define the formats: kernels and quantisers are tested against them.

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::{FP4_VALUES, Format, IQ4_VALUES, Lattice, Points, fp4_factor};

impl Format {
    /// Decodes whole blocks into `out`.
    ///
    /// # Panics
    /// If `bytes` does not hold exactly `out.len()` weights.
    pub fn dequantize(self, bytes: &[u8], out: &mut [f32]) {
        assert_eq!(bytes.len(), self.row_bytes(out.len()), "{} weights of {self}", out.len());
        match self {
            Self::F32 => each(bytes, out, |b, [w]| *w = f32::from_le_bytes(*b)),
            Self::F16 => halves(bytes, out),
            Self::BF16 => each(bytes, out, |b, [w]| *w = f32::from_bits(u32::from(u16::from_le_bytes(*b)) << 16)),
            Self::Q4_0 => each(bytes, out, q4_0),
            Self::Q4_1 => each(bytes, out, q4_1),
            Self::Q5_0 => each(bytes, out, q5_0),
            Self::Q5_1 => each(bytes, out, q5_1),
            Self::Q8_0 => each(bytes, out, q8_0),
            Self::Q2_K => each(bytes, out, q2_k),
            Self::Q3_K => each(bytes, out, q3_k),
            Self::Q4_K => each(bytes, out, q4_k),
            Self::Q5_K => each(bytes, out, q5_k),
            Self::Q6_K => each(bytes, out, q6_k),
            Self::IQ4_NL => each(bytes, out, iq4_nl),
            Self::IQ4_XS => each(bytes, out, iq4_xs),
            Self::MXFP4 => each(bytes, out, mxfp4),
            Self::IQ1_S | Self::IQ1_M | Self::IQ2_XXS | Self::IQ2_XS | Self::IQ2_S | Self::IQ3_XXS | Self::IQ3_S => {
                let blocks = bytes.chunks_exact(self.block_bytes()).zip(out.as_chunks_mut().0);
                blocks.for_each(|(block, out)| *out = Points::read(self, block).weights(Lattice::of(self)));
            }
        }
    }
}

fn each<const BYTES: usize, const LEN: usize>(
    bytes: &[u8],
    out: &mut [f32],
    decode: impl Fn(&[u8; BYTES], &mut [f32; LEN]),
) {
    for (block, weights) in bytes.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
        decode(block, weights);
    }
}

/// Goes through an aligned buffer, since only the slice conversion uses vector instructions.
fn halves(bytes: &[u8], out: &mut [f32]) {
    let mut buffer = [f16::ZERO; 256];
    for (pairs, out) in bytes.as_chunks().0.chunks(buffer.len()).zip(out.chunks_mut(buffer.len())) {
        for (value, pair) in buffer.iter_mut().zip(pairs) {
            *value = f16::from_le_bytes(*pair);
        }
        buffer[..out.len()].convert_to_f32_slice(out);
    }
}

fn half_at(block: &[u8], offset: usize) -> f32 {
    f16::from_le_bytes([block[offset], block[offset + 1]]).to_f32()
}

/// Fields of `BITS` bits, from runs of `RUN` bytes: a run gives the lowest field of each of its bytes, then the next.
fn fields<const BITS: usize, const RUN: usize, const LEN: usize>(bytes: &[u8]) -> [u8; LEN] {
    let mut codes = [0; LEN];
    for (run, codes) in bytes.as_chunks::<RUN>().0.iter().zip(codes.chunks_exact_mut(RUN * 8 / BITS)) {
        for (field, codes) in codes.chunks_exact_mut(RUN).enumerate() {
            for (code, byte) in codes.iter_mut().zip(run) {
                *code = (byte >> (field * BITS)) & ((1 << BITS) - 1);
            }
        }
    }
    codes
}

fn join<const LEN: usize>(low: [u8; LEN], high: [u8; LEN], shift: u8) -> [u8; LEN] {
    std::array::from_fn(|i| low[i] | high[i] << shift)
}

/// Applies the rule that `rule(group)` gives to each group of `GROUP` codes.
fn groups<const GROUP: usize, R: Fn(u8) -> f32>(codes: &[u8], out: &mut [f32], rule: impl Fn(usize) -> R) {
    for (group, (codes, out)) in codes.chunks_exact(GROUP).zip(out.chunks_exact_mut(GROUP)).enumerate() {
        let weight = rule(group);
        for (out, &code) in out.iter_mut().zip(codes) {
            *out = weight(code);
        }
    }
}

fn centered(scale: f32, zero: f32) -> impl Fn(u8) -> f32 {
    move |code| scale * (f32::from(code) - zero)
}

fn affine(scale: f32, offset: f32) -> impl Fn(u8) -> f32 {
    move |code| scale * f32::from(code) + offset
}

fn nonlinear(scale: f32) -> impl Fn(u8) -> f32 {
    move |code| scale * f32::from(IQ4_VALUES[usize::from(code)])
}

fn nibbles(bytes: &[u8]) -> [u8; 32] {
    fields::<4, 16, 32>(bytes)
}

fn five_bit_codes(bytes: &[u8]) -> [u8; 32] {
    join(nibbles(&bytes[4..]), fields::<1, 1, 32>(&bytes[..4]), 4)
}

fn q4_0(block: &[u8; 18], out: &mut [f32; 32]) {
    *out = nibbles(&block[2..]).map(centered(half_at(block, 0), 8.0));
}

fn q4_1(block: &[u8; 20], out: &mut [f32; 32]) {
    *out = nibbles(&block[4..]).map(affine(half_at(block, 0), half_at(block, 2)));
}

fn q5_0(block: &[u8; 22], out: &mut [f32; 32]) {
    *out = five_bit_codes(&block[2..]).map(centered(half_at(block, 0), 16.0));
}

fn q5_1(block: &[u8; 24], out: &mut [f32; 32]) {
    *out = five_bit_codes(&block[4..]).map(affine(half_at(block, 0), half_at(block, 2)));
}

fn q8_0(block: &[u8; 34], out: &mut [f32; 32]) {
    let d = half_at(block, 0);
    *out = std::array::from_fn(|i| d * f32::from(block[2 + i].cast_signed()));
}

fn q2_k(block: &[u8; 84], out: &mut [f32; 256]) {
    let (d, m) = (half_at(block, 80), half_at(block, 82));
    let codes = fields::<2, 32, 256>(&block[16..80]);
    groups::<16, _>(&codes, out, |g| affine(d * f32::from(block[g] & 15), -(m * f32::from(block[g] >> 4))));
}

fn q3_k(block: &[u8; 110], out: &mut [f32; 256]) {
    let codes = join(fields::<2, 32, 256>(&block[32..96]), fields::<1, 32, 256>(&block[..32]), 2);
    let scales = join(fields::<4, 8, 16>(&block[96..104]), fields::<2, 4, 16>(&block[104..108]), 4);
    let scales = scales.map(centered(half_at(block, 108), 32.0));
    groups::<16, _>(&codes, out, |g| centered(scales[g], 4.0));
}

/// Applies the head of a `Q4_K` or `Q5_K` block: `d`, `m`, and eight 6-bit scales and mins.
fn scales_and_mins(head: &[u8], codes: &[u8; 256], out: &mut [f32; 256]) {
    let (d, m, packed) = (half_at(head, 0), half_at(head, 2), &head[4..16]);
    groups::<32, _>(codes, out, |g| {
        let (scale, min) = match g {
            ..4 => (packed[g] & 63, packed[g + 4] & 63),
            _ => (packed[g + 4] & 15 | packed[g - 4] >> 6 << 4, packed[g + 4] >> 4 | packed[g] >> 6 << 4),
        };
        affine(d * f32::from(scale), -(m * f32::from(min)))
    });
}

fn q4_k(block: &[u8; 144], out: &mut [f32; 256]) {
    scales_and_mins(block, &fields::<4, 32, 256>(&block[16..]), out);
}

fn q5_k(block: &[u8; 176], out: &mut [f32; 256]) {
    scales_and_mins(block, &join(fields::<4, 32, 256>(&block[48..]), fields::<1, 32, 256>(&block[16..48]), 4), out);
}

fn q6_k(block: &[u8; 210], out: &mut [f32; 256]) {
    let d = half_at(block, 208);
    let codes = join(fields::<4, 64, 256>(&block[..128]), fields::<2, 32, 256>(&block[128..192]), 4);
    groups::<16, _>(&codes, out, |g| centered(d * f32::from(block[192 + g].cast_signed()), 32.0));
}

fn iq4_nl(block: &[u8; 18], out: &mut [f32; 32]) {
    *out = nibbles(&block[2..]).map(nonlinear(half_at(block, 0)));
}

fn iq4_xs(block: &[u8; 136], out: &mut [f32; 256]) {
    let scales = join(fields::<4, 1, 8>(&block[4..8]), fields::<2, 1, 8>(&block[2..4]), 4);
    let scales = scales.map(centered(half_at(block, 0), 32.0));
    groups::<32, _>(&fields::<4, 16, 256>(&block[8..]), out, |g| nonlinear(scales[g]));
}

fn mxfp4(block: &[u8; 17], out: &mut [f32; 32]) {
    *out = nibbles(&block[1..]).map(|code| fp4_factor(block[0]) * f32::from(FP4_VALUES[usize::from(code)]));
}
