//! Lays the search's choices out as blocks: the inverse of `dequantize`.

use half::f16;

/// One block's share of a search's choice.
pub(super) struct Block<'a> {
    pub codes: &'a [u8],
    pub d: f16,
    pub scales: &'a [u8],
    pub m: f16,
    pub mins: &'a [u8],
}

/// Puts `BITS` bits of each code, from bit `shift` up, into runs of `RUN` bytes: a run takes the lowest field of each
/// of its bytes first.
#[inline(always)]
fn fields<const BITS: usize, const RUN: usize>(codes: &[u8], shift: u8, out: &mut [u8]) {
    for (run, codes) in out.as_chunks_mut::<RUN>().0.iter_mut().zip(codes.chunks_exact(RUN * 8 / BITS)) {
        let mut bytes = [0; RUN];
        for (field, codes) in codes.as_chunks::<RUN>().0.iter().enumerate() {
            for (byte, code) in bytes.iter_mut().zip(codes) {
                *byte |= (code >> shift & ((1 << BITS) - 1)) << (field * BITS);
            }
        }
        *run = bytes;
    }
}

fn put_half(value: f16, out: &mut [u8]) {
    out[..2].copy_from_slice(&value.to_le_bytes());
}

fn five_bit_codes(codes: &[u8], out: &mut [u8]) {
    fields::<1, 1>(codes, 4, &mut out[..4]);
    fields::<4, 16>(codes, 0, &mut out[4..]);
}

pub(super) fn q4_0(block: Block, out: &mut [u8; 18]) {
    put_half(block.d, out);
    fields::<4, 16>(block.codes, 0, &mut out[2..]);
}

pub(super) fn q4_1(block: Block, out: &mut [u8; 20]) {
    put_half(block.d, out);
    put_half(block.m, &mut out[2..]);
    fields::<4, 16>(block.codes, 0, &mut out[4..]);
}

pub(super) fn q5_0(block: Block, out: &mut [u8; 22]) {
    put_half(block.d, out);
    five_bit_codes(block.codes, &mut out[2..]);
}

pub(super) fn q5_1(block: Block, out: &mut [u8; 24]) {
    put_half(block.d, out);
    put_half(block.m, &mut out[2..]);
    five_bit_codes(block.codes, &mut out[4..]);
}

pub(super) fn q8_0(block: Block, out: &mut [u8; 34]) {
    put_half(block.d, out);
    out[2..].copy_from_slice(block.codes);
}

/// The head of a `Q4_K` or `Q5_K` block, whose `m` is subtracted.
fn scales_and_mins(block: &Block, out: &mut [u8]) {
    put_half(block.d, out);
    put_half(-block.m, &mut out[2..]);
    let (scales, mins) = (block.scales, block.mins);
    for g in 0..4 {
        out[4 + g] = scales[g] | scales[g + 4] >> 4 << 6;
        out[8 + g] = mins[g] | mins[g + 4] >> 4 << 6;
        out[12 + g] = scales[g + 4] & 15 | mins[g + 4] << 4;
    }
}

pub(super) fn q4_k(block: Block, out: &mut [u8; 144]) {
    scales_and_mins(&block, out);
    fields::<4, 32>(block.codes, 0, &mut out[16..]);
}

pub(super) fn q5_k(block: Block, out: &mut [u8; 176]) {
    scales_and_mins(&block, out);
    fields::<1, 32>(block.codes, 4, &mut out[16..48]);
    fields::<4, 32>(block.codes, 0, &mut out[48..]);
}

pub(super) fn q6_k(block: Block, out: &mut [u8; 210]) {
    fields::<4, 64>(block.codes, 0, &mut out[..128]);
    fields::<2, 32>(block.codes, 4, &mut out[128..192]);
    out[192..208].copy_from_slice(block.scales);
    put_half(block.d, &mut out[208..]);
}
