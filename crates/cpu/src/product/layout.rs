//! What a weight format tells the kernels.
//!
//! A *panel* is as many weight rows as two vectors have lanes. Its blocks keep the file's bytes, transposed so that
//! each lane holds one row's 32-bit word. A *step* multiplies one word of codes: four quantised weights, or one float.

use crate::isa::{Floats, Isa, Words};
use vicugna_formats::Format;

/// The steps that one [`Record`](super::activations::Record) of activations covers.
pub const CHUNK_STEPS: usize = 64;

/// The same vector for both sides of a panel.
pub type Pair<I> = [<I as Isa>::Vector; 2];

/// A quantised weight is `factor * scale * (code - ZERO) + offset * min`. Blocks of 32 have no scales and mins.
pub trait Layout: 'static {
    const FORMAT: Format;
    const ZERO: i32 = 0;
    /// Whether codes reach 255. Otherwise they are below 64.
    const FULL_BYTES: bool = Self::ZERO == 128;
    const HAS_OFFSET: bool = false;
    /// The steps that share a scale.
    const GROUP: usize = 8;
    /// The steps whose sums fit 16 bits: `2 * RUN * 127 * |code - ZERO|` is below 2¹⁵, or the activations
    /// are [balanced](super::multiplied).
    const RUN: usize = if Self::FULL_BYTES { 2 } else { Self::GROUP };
    /// Where a block has an f16 that fills no word. It is first or last, and is stored after the words.
    const LONE_HALF: Option<usize> = None;
    /// Whether a block starts with a byte for a power of two. After the words, a lane has both sides' as bf16.
    const HAS_EXPONENT: bool = false;
    /// Whether each vector has both sides' f16 of one step, which then widen straight from memory.
    const HALVES_BY_STEP: bool = false;
    /// Where the bits of the codes lie, lowest first.
    const PLANES: &[Plane] = &[];
    /// For a format whose blocks are [rewritten](super::lattice), the bits that a weight then has.
    const LATTICE_BITS: usize = 0;

    const BLOCK_LEN: usize = if Self::FORMAT.is_quantized() { Self::FORMAT.block_len() } else { 8 };
    const BLOCK_BYTES: usize = Self::FORMAT.row_bytes(Self::BLOCK_LEN);
    const BLOCK_STEPS: usize = if Self::FORMAT.is_quantized() { Self::BLOCK_LEN / 4 } else { 8 };
    const BLOCK_VECTORS: usize = Self::BLOCK_BYTES.div_ceil(2);
    const CHUNK_BLOCKS: usize = CHUNK_STEPS / Self::BLOCK_STEPS;
    const HAS_SCALES: bool = Self::BLOCK_STEPS == CHUNK_STEPS;

    #[inline(always)]
    fn codes<I: Isa>(block: Block<I>, step: usize) -> Words<I> {
        let low = Self::PLANES[0];
        let codes = block.field(low.first, low.bits, low.bits, step);
        match Self::PLANES.get(1) {
            Some(high) => codes | (block.field(high.first, high.bits, high.bits, step) << low.bits),
            None => codes,
        }
    }

    /// The factor and the offset.
    #[inline(always)]
    fn factors<I: Isa>(block: Block<I>) -> [Floats<I>; 2] {
        if Self::LONE_HALF.is_some() { [block.lone_half(); 2] } else { block.word(0).widen_pairs() }
    }

    /// The signed scales of groups `4 * four` to `4 * four + 3`.
    fn scales<I: Isa>(_: Block<I>, _four: usize) -> Words<I> {
        unreachable!("{} has no scales", Self::FORMAT)
    }

    /// The unsigned mins of the same groups.
    fn mins<I: Isa>(_: Block<I>, _four: usize) -> Words<I> {
        unreachable!("{} has no mins", Self::FORMAT)
    }
}

/// Some bits of every code, as the file has them: see [`Block::field`]. A `run` of 0 means a bit for each weight in
/// turn. Packing regroups each plane so that eight steps fill `bits` words, which makes every shift a constant.
#[derive(Clone, Copy)]
pub struct Plane {
    pub first: usize,
    pub bits: usize,
    pub run: usize,
}

/// One side of a panel's block.
#[derive(Clone, Copy)]
pub struct Block<'a, I: Isa> {
    pub isa: I,
    pub vectors: &'a [I::Vector],
    pub side: usize,
}

impl<I: Isa> Block<'_, I> {
    #[inline(always)]
    pub fn word(self, index: usize) -> Words<I> {
        Words(self.isa, self.vectors[2 * index + self.side])
    }

    /// Fields of `bits` bits, from runs of `run` words that start at word `first`. A run gives the lowest field of
    /// each of its bytes, then the next.
    #[inline(always)]
    pub fn field(self, first: usize, bits: usize, run: usize, step: usize) -> Words<I> {
        let steps_in_run = run * 8 / bits;
        let word = self.word(first + step / steps_in_run * run + step % run);
        (word >> (step % steps_in_run / run * bits)) & each_byte((1 << bits) - 1)
    }

    #[inline(always)]
    pub fn lone_half(self) -> Floats<I> {
        self.halves(self.vectors.len() - 1)
    }

    /// From a vector that has an f16 for each lane of both sides.
    #[inline(always)]
    pub fn halves(self, vector: usize) -> Floats<I> {
        let halves = bytemuck::bytes_of(&self.vectors[vector]);
        Floats(self.isa, self.isa.widen(&halves[self.side * 2 * I::LANES..]))
    }
}

pub const fn each_byte(byte: u8) -> u32 {
    u32::from_ne_bytes([byte; 4])
}

/// That of the codes as the instruction set multiplies them. One with signed weights takes full bytes less 128.
pub const fn zero<I: Isa, L: Layout>() -> i32 {
    if I::SIGNED && L::FULL_BYTES { 0 } else { L::ZERO }
}

#[inline(always)]
pub fn both_codes<I: Isa, L: Layout>(isa: I, vectors: &[I::Vector], step: usize) -> Pair<I> {
    let flip = const { each_byte((L::ZERO - zero::<I, L>()) as u8) };
    [
        (L::codes(Block { isa, vectors, side: 0 }, step) ^ flip).1,
        (L::codes(Block { isa, vectors, side: 1 }, step) ^ flip).1,
    ]
}
