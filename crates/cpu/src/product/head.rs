//! A block's scales, laid out for the arithmetic.

use super::activations::has_multipliers;
use super::layout::{Block, Layout, Pair};
use crate::isa::Isa;

/// A head has the factor, the offset, a scale for each group, and mins in pairs.
pub const HEAD_LEN: usize = MINS + 8;
pub const SCALES: usize = 2;
pub const MINS: usize = SCALES + 16;

/// How much of a head the format uses.
pub const fn head_len<L: Layout>() -> usize {
    if L::HAS_SCALES { HEAD_LEN } else { SCALES }
}

/// Narrow sums must be widened by a multiplication anyway, and a scale rides along unless multipliers do.
pub const fn has_integer_scales<I: Isa, L: Layout>() -> bool {
    L::HAS_SCALES && I::NARROW && !has_multipliers::<I, L>()
}

#[inline(always)]
pub fn read_head<I: Isa, L: Layout>(isa: I, vectors: &[I::Vector], head: &mut [Pair<I>]) {
    if L::FORMAT.is_quantized() {
        read_side::<I, L>(Block { isa, vectors, side: 0 }, head);
        read_side::<I, L>(Block { isa, vectors, side: 1 }, head);
    }
}

#[inline(always)]
fn read_side<I: Isa, L: Layout>(block: Block<I>, head: &mut [Pair<I>]) {
    let ([factor, offset], side) = (L::factors(block), block.side);
    // Float scales are converted where they stand in the top byte.
    let shifted = L::HAS_SCALES && !has_integer_scales::<I, L>();
    head[0][side] = if shifted { factor * (1.0 / (1 << 24) as f32) } else { factor }.1;
    head[1][side] = offset.1;
    for four in 0..if L::HAS_SCALES { 16 / L::GROUP } else { 0 } {
        let scales = L::scales(block, four);
        for byte in 0..4 {
            head[SCALES + 4 * four + byte][side] = match shifted {
                true => ((scales << (24 - 8 * byte)) & 0xff00_0000).to_floats().1,
                false => scales.spread_byte(byte).1,
            };
        }
        if L::HAS_OFFSET {
            let mins = L::mins(block, four);
            head[MINS + 2 * four][side] = (mins & 0x00ff_00ff).1;
            head[MINS + 2 * four + 1][side] = ((mins >> 8) & 0x00ff_00ff).1;
        }
    }
}
