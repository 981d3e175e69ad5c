//! Blocks of the lattice formats, rewritten with a code for each weight.
//!
//! A lane cannot look up a table of a thousand points quickly, so that is done once, when packing, at a cost in memory.
//! A rewritten block has its codes, two words of scales, with two bits a word for the runs that are moved down, and `d`.

use super::layout::{Block, Layout, each_byte};
use crate::isa::{Isa, Words};
use vicugna_formats::{Format, Points};

const EACH_NIBBLE: u32 = 0x1111_1111;

pub const fn block_bytes(bits: usize) -> usize {
    32 * bits + 8 + if bits == 2 { 4 } else { 0 } + 2
}

/// Rewrites the blocks of a row.
pub fn rewrite<L: Layout>(format: Format, row: &[u8], out: &mut [u8]) {
    // With a constant format, each copy of the loop is free of branches.
    match format {
        Format::IQ1_S if L::LATTICE_BITS == 2 => rewrite_as::<L>(Format::IQ1_S, row, out),
        Format::IQ2_XXS if L::LATTICE_BITS == 3 => rewrite_as::<L>(Format::IQ2_XXS, row, out),
        Format::IQ2_XS if L::LATTICE_BITS == 3 => rewrite_as::<L>(Format::IQ2_XS, row, out),
        _ => rewrite_as::<L>(L::FORMAT, row, out),
    }
}

#[inline(always)]
fn rewrite_as<L: Layout>(format: Format, row: &[u8], out: &mut [u8]) {
    for (block, out) in row.chunks_exact(format.block_bytes()).zip(out.chunks_exact_mut(L::BLOCK_BYTES)) {
        let (Points { d, scales, codes }, bits) = (Points::read(format, block), L::LATTICE_BITS);
        let ((words, half), mut moved) = (out.as_chunks_mut::<4>(), 0);
        for (eight, four) in codes.as_chunks::<4>().0.iter().enumerate() {
            for word in 0..bits {
                let packed = match bits {
                    2 => four[2 * word] & (3 * EACH_NIBBLE) | (four[2 * word + 1] & (3 * EACH_NIBBLE)) << 2,
                    // The fourth word's three bits go into the spare ones of the others.
                    3 => four[word] | (four[3] >> word & EACH_NIBBLE) << 3,
                    _ => four[word],
                };
                words[bits * eight + word] = packed.to_le_bytes();
            }
            moved |= (0..4).map(|run| (four[run] >> 2 & 1) << (4 * eight + run)).sum::<u32>();
        }
        for (half, word) in words[8 * bits..][..2].iter_mut().enumerate() {
            // Groups of 32 have the scale of their first 16 weights.
            let scale = |group: usize| (scales >> (L::GROUP * group) & 15) as u8;
            *word = std::array::from_fn(|byte| {
                if L::GROUP == 4 {
                    scale(8 * half + byte) | scale(8 * half + 4 + byte) << 4
                } else {
                    scale(4 * half + byte)
                }
            });
        }
        if bits == 2 {
            words[8 * bits + 2] = moved.to_le_bytes();
        }
        half.copy_from_slice(&d.to_le_bytes());
    }
}

/// The places of a step's weights among the lattice's levels.
#[inline(always)]
pub fn codes<I: Isa, const BITS: usize>(block: Block<I>, step: usize) -> Words<I> {
    let (first, run, shift) = (step / 8 * BITS, step % 8 / 2, step % 2 * 4);
    match (BITS, run) {
        (2, _) => {
            let moved = block.word(8 * BITS + 2).repeat_byte(step / 16) >> (step / 2 % 8);
            ((block.word(first + run / 2) >> (shift + run % 2 * 2)) & each_byte(3)) | ((moved & each_byte(1)) << 2)
        }
        (3, 3) => {
            let [low, middle, high] = [block.word(first), block.word(first + 1), block.word(first + 2)];
            let joined =
                ((low >> 3) & EACH_NIBBLE) | ((middle >> 2) & (EACH_NIBBLE << 1)) | ((high >> 1) & (EACH_NIBBLE << 2));
            (joined >> shift) & each_byte(7)
        }
        _ => (block.word(first + run) >> shift) & each_byte((1 << BITS) - 1),
    }
}

#[inline(always)]
pub fn scales<I: Isa, L: Layout>(block: Block<I>, four: usize) -> Words<I> {
    let first = 8 * L::LATTICE_BITS;
    (if L::GROUP == 4 { block.field(first, 4, 1, four) } else { block.word(first + four) } << 1) | each_byte(1)
}
