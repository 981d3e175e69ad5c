//! Products with many rows, which are bound by arithmetic: a chunk of a band is unpacked once, and all rows pass over it.

use super::activations::Record;
use super::grid::{Chunk, Grid, unroll};
use super::head::{HEAD_LEN, head_len, read_head};
use super::kernel::{Operands, Sums};
use super::layout::{CHUNK_STEPS, Layout, Pair, both_codes};
use crate::isa::Isa;
use crate::memory::{CACHE_LINE, prefetch};
use std::marker::PhantomData;

/// A chunk of a panel: the codes of each step, then the blocks' heads.
pub type Unpacked<I> = [Pair<I>; CHUNK_STEPS + HEAD_LEN];

pub fn tiles<I: Isa, L: Layout>(isa: I, operands: Operands<I>, unpacked: &mut [Unpacked<I>], sums: &mut [Sums<I>]) {
    let Operands { panels, panel_vectors, records, stride, rows } = operands;
    let (unpacked, chunk_vectors) = (&mut unpacked[..panels.len() / panel_vectors], L::CHUNK_BLOCKS * L::BLOCK_VECTORS);
    let lines = (chunk_vectors * size_of::<I::Vector>()).div_ceil(CACHE_LINE);
    sums.iter_mut().for_each(|sums| bytemuck::fill_zeroes(&mut sums[..rows]));
    for (chunk, start) in (0..panel_vectors).step_by(chunk_vectors).enumerate() {
        let end = panel_vectors.min(start + chunk_vectors);
        for (panel, unpacked) in panels.chunks_exact(panel_vectors).zip(&mut *unpacked) {
            unpack::<I, L>(isa, &panel[start..end], unpacked);
        }
        // After a band's last chunk comes the next band's first.
        let next = if end < panel_vectors { end } else { panels.len() } * size_of::<I::Vector>();
        let (blocks, records) = ((end - start) / L::BLOCK_VECTORS, &records[chunk * stride..][..rows]);
        let (mut row, mut fetched) = (0, 0);
        while row < rows {
            let count = match rows - row {
                left if left >= tile_rows::<I, L>() => tile_rows::<I, L>(),
                left => 1 << left.ilog2(),
            };
            // Each tile fetches its share of the next chunk, a little before every eight steps.
            let share = lines.min((row + count) * lines.div_ceil(rows)).saturating_sub(fetched).div_ceil(8);
            let ahead = Ahead { panels, offset: next + fetched * CACHE_LINE, lines: share };
            let tile = Tile { unpacked, blocks, x: &records[row..], first_row: row, ahead, panel_vectors };
            fetched += 8 * share;
            match count {
                6 if const { tile_rows::<I, L>() == 6 } => tile.run::<L, 6>(isa, sums),
                4 => tile.run::<L, 4>(isa, sums),
                2 => tile.run::<L, 2>(isa, sums),
                _ => tile.run::<L, 1>(isa, sums),
            }
            row += count;
        }
    }
}

/// Paired steps have twice the operands.
const fn tile_rows<I: Isa, L: Layout>() -> usize {
    if L::FULL_BYTES && I::NARROW { 4 } else { I::TILE_ROWS }
}

const fn is_zipped<I: Isa, L: Layout>() -> bool {
    I::HAS_SQUARES && L::FORMAT.is_quantized()
}

fn unpack<I: Isa, L: Layout>(isa: I, blocks: &[I::Vector], unpacked: &mut Unpacked<I>) {
    isa.run(
        #[inline(always)]
        || {
            let (steps, heads) = unpacked.split_at_mut(CHUNK_STEPS);
            for (vectors, block) in blocks.chunks_exact(L::BLOCK_VECTORS).zip(0..L::CHUNK_BLOCKS) {
                read_head::<I, L>(isa, vectors, &mut heads[block * head_len::<L>()..]);
                for eight in 0..L::BLOCK_STEPS / 8 {
                    unroll!(index < 8 => {
                        steps[block * L::BLOCK_STEPS + 8 * eight + index] = both_codes::<I, L>(isa, vectors, 8 * eight + index);
                    });
                }
            }
            if is_zipped::<I, L>() {
                for [first, second] in steps.as_chunks_mut().0 {
                    let [left, right] = [isa.zip_words([first[0], second[0]]), isa.zip_words([first[1], second[1]])];
                    (*first, *second) = ([left[0], right[0]], [left[1], right[1]]);
                }
            }
        },
    );
}

/// A few input rows, and a chunk of a band.
struct Tile<'a, I: Isa> {
    unpacked: &'a [Unpacked<I>],
    blocks: usize,
    x: &'a [Record],
    first_row: usize,
    ahead: Ahead<'a, I>,
    panel_vectors: usize,
}

/// Asking for many lines at once would stall the arithmetic until they came.
#[derive(Clone, Copy)]
struct Ahead<'a, I: Isa> {
    panels: &'a [I::Vector],
    offset: usize,
    /// For each eight steps.
    lines: usize,
}

impl<I: Isa> Tile<'_, I> {
    fn run<L: Layout, const ROWS: usize>(&self, isa: I, sums: &mut [Sums<I>]) {
        let grid = Grid::<I, L, ROWS, ROWS>::new(isa, self.x);
        isa.run(
            #[inline(always)]
            || {
                for (panel, (unpacked, sums)) in self.unpacked.iter().zip(sums).enumerate() {
                    let offset = self.ahead.offset + panel * self.panel_vectors * size_of::<I::Vector>();
                    let ahead = Ahead { offset, ..self.ahead };
                    let y = sums[self.first_row..].first_chunk_mut().expect("enough rows");
                    let mut chunk =
                        Ready::<I, L> { unpacked, blocks: self.blocks, block: 0, ahead, layout: PhantomData };
                    grid.accumulate(&mut chunk, y);
                }
            },
        );
    }
}

/// A chunk that has been unpacked.
struct Ready<'a, I: Isa, L> {
    unpacked: &'a Unpacked<I>,
    blocks: usize,
    block: usize,
    ahead: Ahead<'a, I>,
    layout: PhantomData<L>,
}

impl<I: Isa, L: Layout> Chunk<I> for Ready<'_, I, L> {
    const ZIPPED: bool = is_zipped::<I, L>();

    #[inline(always)]
    fn enter(&mut self, block: usize) -> bool {
        self.block = block;
        block == 0 || block < self.blocks
    }

    #[inline(always)]
    fn head(&self, _: usize) -> &[Pair<I>] {
        &self.unpacked[CHUNK_STEPS + self.block * head_len::<L>()..]
    }

    #[inline(always)]
    fn codes(&self, _: usize, step: usize) -> Pair<I> {
        self.unpacked[self.block * L::BLOCK_STEPS + step]
    }

    #[inline(always)]
    fn look_ahead(&self, eight: usize, step: usize) {
        let Ahead { panels, offset, lines } = self.ahead;
        let first = (self.block + eight) * lines;
        for line in first..first + if step == 0 { lines } else { 0 } {
            prefetch(panels, offset + line * CACHE_LINE);
        }
    }
}
