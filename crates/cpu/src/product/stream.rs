//! Products with few rows, which are bound by memory: weights are unpacked in registers as they stream past.

use super::grid::{Chunk, Grid, unroll};
use super::head::read_head;
use super::kernel::{Operands, Sums};
use super::layout::{Layout, Pair, both_codes};
use super::tile::Unpacked;
use crate::isa::Isa;
use crate::memory::{CACHE_LINE, prefetch};
use std::marker::PhantomData;

/// The bytes that all panels together read ahead.
const READ_AHEAD: usize = 4096;

/// Reads `PANELS` panels side by side, which keeps more requests to memory in flight. `N` is `ROWS * PANELS`.
pub fn stream<I: Isa, L: Layout, const ROWS: usize, const PANELS: usize, const N: usize>(
    isa: I,
    Operands { panels, panel_vectors, records, stride, .. }: Operands<I>,
    first_row: usize,
    scratch: &mut [Unpacked<I>],
    sums: &mut [Sums<I>],
) {
    isa.run(
        #[inline(always)]
        || {
            let heads = scratch.first_chunk_mut().expect("room for each panel");
            let leap = (PANELS - 1) * panel_vectors * size_of::<I::Vector>();
            for (panels, sums) in panels.chunks_exact(PANELS * panel_vectors).zip(sums.as_chunks_mut::<PANELS>().0) {
                let rest = std::array::from_fn(|panel| &panels[panel * panel_vectors..][..panel_vectors]);
                let mut weights =
                    Packed::<I, L, PANELS> { isa, rest, blocks: rest, heads, ahead: 0, leap, layout: PhantomData };
                let mut y = [[isa.splat(0); 2]; N];
                for chunk in 0..panel_vectors.div_ceil(L::CHUNK_BLOCKS * L::BLOCK_VECTORS) {
                    Grid::<I, L, ROWS, N>::new(isa, &records[chunk * stride + first_row..])
                        .accumulate(&mut weights, &mut y);
                }
                sums.iter_mut()
                    .zip(y.as_chunks::<ROWS>().0)
                    .for_each(|(sums, y)| sums[first_row..][..ROWS].copy_from_slice(y));
            }
        },
    );
}

/// A chunk of some panels, whose codes are unpacked in registers.
struct Packed<'a, I: Isa, L, const PANELS: usize> {
    isa: I,
    /// What is left of each panel.
    rest: [&'a [I::Vector]; PANELS],
    blocks: [&'a [I::Vector]; PANELS],
    heads: &'a mut [Unpacked<I>; PANELS],
    /// How far ahead to read, in bytes.
    ahead: usize,
    /// The bytes from the end of a panel to the one that takes its place.
    leap: usize,
    layout: PhantomData<L>,
}

impl<I: Isa, L: Layout, const PANELS: usize> Chunk<I> for Packed<'_, I, L, PANELS> {
    #[inline(always)]
    fn enter(&mut self, _: usize) -> bool {
        // Whole blocks, because a block is not read in order.
        let ahead = (READ_AHEAD / PANELS).next_multiple_of(L::BLOCK_VECTORS * size_of::<I::Vector>());
        self.ahead = ahead + if size_of_val(self.rest[0]) > ahead { 0 } else { self.leap };
        unroll!(panel < PANELS => {
            let Some(block) = self.rest[panel].split_off(..L::BLOCK_VECTORS) else { return false };
            read_head::<I, L>(self.isa, block, &mut self.heads[panel]);
            self.blocks[panel] = block;
        });
        true
    }

    #[inline(always)]
    fn head(&self, panel: usize) -> &[Pair<I>] {
        &self.heads[panel]
    }

    #[inline(always)]
    fn codes(&self, panel: usize, step: usize) -> Pair<I> {
        both_codes::<I, L>(self.isa, self.blocks[panel], step)
    }

    #[inline(always)]
    fn look_ahead(&self, eight: usize, step: usize) {
        let bytes = L::BLOCK_VECTORS * size_of::<I::Vector>() / (L::BLOCK_STEPS / 8);
        let lines = bytes.div_ceil(CACHE_LINE);
        for line in step * lines / 8..(step + 1) * lines / 8 {
            for block in self.blocks {
                prefetch(block, self.ahead + eight * bytes + line * CACHE_LINE);
            }
        }
    }
}
