//! The two ways through a band of panels: streaming for few rows, tiles for many.

use super::activations::{Record, Rounding};
use super::block::{Codes, HEAD_LEN, accumulate, eight_times, head_len, read_head};
use super::formats::{WithLayout, dispatch};
use super::layout::{Block, CHUNK_STEPS, Layout, Pair};
use super::pack::{pack, panel_vectors};
use crate::isa::{Isa, Words};
use crate::memory::{CACHE_LINE, prefetch};
use std::marker::PhantomData;
use vicugna_formats::{Format, Tensor};

/// The most weight rows in one call. Unpacked, a chunk of them takes half of a first-level cache.
pub const BAND: usize = 64;
/// How far a stream reads ahead, in bytes.
const READ_AHEAD: usize = 4096;

/// One input row's products with a band.
pub type Sums = [f32; BAND];

/// A chunk of a panel: the codes of each step, then the blocks' heads.
pub type Unpacked<I> = [Pair<I>; CHUNK_STEPS + HEAD_LEN];

/// One format's code for one instruction set.
#[derive(Clone, Copy)]
pub struct Kernel<I: Isa> {
    pub rounding: Rounding,
    pub panel_vectors: fn(usize) -> usize,
    pub pack: fn(I, &Tensor, usize, &mut [I::Vector]),
    /// Sets as many rows of sums as it is given.
    pub multiply: fn(I, Operands<I>, &mut [Unpacked<I>], &mut [Sums]),
}

#[derive(Clone, Copy)]
pub struct Operands<'a, I: Isa> {
    pub panels: &'a [I::Vector],
    pub panel_vectors: usize,
    /// From the first row's first chunk on.
    pub records: &'a [Record],
    /// How far apart a row's chunks are.
    pub stride: usize,
}

impl<I: Isa> Kernel<I> {
    pub fn new(format: Format) -> Self {
        struct Choose<I>(PhantomData<I>);
        impl<I: Isa> WithLayout for Choose<I> {
            type Output = Kernel<I>;
            fn call<L: Layout>(self) -> Kernel<I> {
                let (rounding, multiply) = (Rounding::of::<I, L>(), multiply::<I, L>);
                Kernel { rounding, panel_vectors: panel_vectors::<L>, pack: pack::<I, L>, multiply }
            }
        }
        dispatch(format, Choose(PhantomData))
    }
}

fn multiply<I: Isa, L: Layout>(isa: I, operands: Operands<I>, unpacked: &mut [Unpacked<I>], sums: &mut [Sums]) {
    match sums.len() {
        1 => stream::<I, L, 1>(isa, operands, sums),
        2 if const { I::STREAM_ROWS >= 2 } => stream::<I, L, 2>(isa, operands, sums),
        3 if const { I::STREAM_ROWS >= 3 } => stream::<I, L, 3>(isa, operands, sums),
        4 if const { I::STREAM_ROWS >= 4 } => stream::<I, L, 4>(isa, operands, sums),
        _ => tiles::<I, L>(isa, operands, unpacked, sums),
    }
}

/// Codes that are unpacked in registers.
struct Packed<'a, I: Isa, L>(I, &'a [I::Vector], PhantomData<L>);

impl<I: Isa, L: Layout> Codes<I> for Packed<'_, I, L> {
    #[inline(always)]
    fn at(&self, step: usize) -> Pair<I> {
        let block = Block { isa: self.0, vectors: self.1, side: 0 };
        [L::codes(block, step).1, L::codes(Block { side: 1, ..block }, step).1]
    }

    #[inline(always)]
    fn look_ahead(&self, eight: usize) {
        let bytes = L::BLOCK_VECTORS * size_of::<I::Vector>() / (L::BLOCK_STEPS / 8);
        for line in 0..bytes.div_ceil(CACHE_LINE) {
            prefetch(self.1, READ_AHEAD + eight * bytes + line * CACHE_LINE);
        }
    }
}

impl<I: Isa> Codes<I> for &[Pair<I>] {
    #[inline(always)]
    fn at(&self, step: usize) -> Pair<I> {
        self[step]
    }
}

fn stream<I: Isa, L: Layout, const ROWS: usize>(isa: I, operands: Operands<I>, sums: &mut [Sums]) {
    isa.run(
        #[inline(always)]
        || {
            let mut head = [[isa.splat(0); 2]; HEAD_LEN];
            for (index, panel) in operands.panels.chunks_exact(operands.panel_vectors).enumerate() {
                let mut y = [[isa.splat(0); 2]; ROWS];
                for (chunk, blocks) in panel.chunks(L::CHUNK_BLOCKS * L::BLOCK_VECTORS).enumerate() {
                    let x = operands.records[chunk * operands.stride..].first_chunk().expect("a record for each row");
                    for (vectors, block) in blocks.chunks_exact(L::BLOCK_VECTORS).zip(0..L::CHUNK_BLOCKS) {
                        read_head::<I, L>(isa, vectors, &mut head);
                        let codes = Packed::<I, L>(isa, vectors, PhantomData);
                        accumulate::<I, L, ROWS>(isa, (&head, &codes), (x, block), &mut y);
                    }
                }
                for (y, sums) in y.into_iter().zip(&mut *sums) {
                    store(isa, y, sums, index);
                }
            }
        },
    );
}

fn tiles<I: Isa, L: Layout>(isa: I, operands: Operands<I>, unpacked: &mut [Unpacked<I>], sums: &mut [Sums]) {
    let Operands { panels, panel_vectors, records, stride } = operands;
    let (unpacked, chunk_vectors) = (&mut unpacked[..panels.len() / panel_vectors], L::CHUNK_BLOCKS * L::BLOCK_VECTORS);
    let (rows, lines) = (sums.len(), (chunk_vectors * size_of::<I::Vector>()).div_ceil(CACHE_LINE));
    sums.fill([0.0; BAND]);
    for (chunk, start) in (0..panel_vectors).step_by(chunk_vectors).enumerate() {
        let end = panel_vectors.min(start + chunk_vectors);
        for (panel, unpacked) in panels.chunks_exact(panel_vectors).zip(&mut *unpacked) {
            unpack::<I, L>(isa, &panel[start..end], unpacked);
        }
        // After a band's last chunk comes the next band's first.
        let next = if end < panel_vectors { end } else { panels.len() } * size_of::<I::Vector>();
        let (blocks, records) = ((end - start) / L::BLOCK_VECTORS, &records[chunk * stride..][..rows]);
        let (mut row, lines_per_row) = (0, lines.div_ceil(rows));
        while row < rows {
            let (x, y) = (&records[row..], &mut sums[row..]);
            let ahead = Ahead { panels, panel_vectors, offset: next + row * lines_per_row * CACHE_LINE, lines_per_row };
            let tile = Tile { unpacked, blocks, ahead: (row * lines_per_row < lines).then_some(ahead) };
            row += match x.len() {
                // Signs take registers of their own where they move to the activations.
                6.. if const { !(L::SIGNED && I::NARROW) } => tile.run::<L, 6>(isa, x, y),
                4.. => tile.run::<L, 4>(isa, x, y),
                2.. => tile.run::<L, 2>(isa, x, y),
                _ => tile.run::<L, 1>(isa, x, y),
            };
        }
    }
}

fn unpack<I: Isa, L: Layout>(isa: I, blocks: &[I::Vector], unpacked: &mut Unpacked<I>) {
    isa.run(
        #[inline(always)]
        || {
            let (codes, heads) = unpacked.split_at_mut(CHUNK_STEPS);
            for (vectors, block) in blocks.chunks_exact(L::BLOCK_VECTORS).zip(0..L::CHUNK_BLOCKS) {
                read_head::<I, L>(isa, vectors, &mut heads[block * head_len::<L>()..]);
                let packed = Packed::<I, L>(isa, vectors, PhantomData);
                for eight in 0..L::BLOCK_STEPS / 8 {
                    eight_times!(index => {
                        codes[block * L::BLOCK_STEPS + 8 * eight + index] = packed.at(8 * eight + index);
                    });
                }
            }
        },
    );
}

/// A chunk of a band, unpacked.
struct Tile<'a, I: Isa> {
    unpacked: &'a [Unpacked<I>],
    blocks: usize,
    ahead: Option<Ahead<'a, I>>,
}

/// A tile's share of the next chunk, which is fetched while this one is multiplied.
#[derive(Clone, Copy)]
struct Ahead<'a, I: Isa> {
    panels: &'a [I::Vector],
    panel_vectors: usize,
    offset: usize,
    lines_per_row: usize,
}

impl<I: Isa> Tile<'_, I> {
    /// Adds to the first `ROWS` sums, and returns that number.
    fn run<L: Layout, const ROWS: usize>(&self, isa: I, x: &[Record], sums: &mut [Sums]) -> usize {
        let (x, sums) = (x.first_chunk().expect("enough rows"), &mut sums[..ROWS]);
        isa.run(
            #[inline(always)]
            || {
                for (unpacked, index) in self.unpacked.iter().zip(0..BAND / (2 * I::LANES)) {
                    if let Some(Ahead { panels, panel_vectors, offset, lines_per_row }) = self.ahead {
                        for line in 0..ROWS * lines_per_row {
                            prefetch(&panels[index * panel_vectors..], offset + line * CACHE_LINE);
                        }
                    }
                    let mut y = [[isa.splat(0); 2]; ROWS];
                    for (y, sums) in y.iter_mut().zip(&*sums) {
                        *y = load(isa, sums, index);
                    }
                    for block in 0..self.blocks.min(L::CHUNK_BLOCKS) {
                        let head = &unpacked[CHUNK_STEPS + block * head_len::<L>()..];
                        let codes = &unpacked[block * L::BLOCK_STEPS..];
                        accumulate::<I, L, ROWS>(isa, (head, &codes), (x, block), &mut y);
                    }
                    for (y, sums) in y.into_iter().zip(&mut *sums) {
                        store(isa, y, sums, index);
                    }
                }
            },
        );
        ROWS
    }
}

#[inline(always)]
fn load<I: Isa>(isa: I, sums: &Sums, panel: usize) -> Pair<I> {
    let sums = &sums[2 * panel * I::LANES..];
    [Words::load(isa, sums).1, Words::load(isa, &sums[I::LANES..]).1]
}

#[inline(always)]
fn store<I: Isa>(isa: I, y: Pair<I>, sums: &mut Sums, panel: usize) {
    let sums = &mut sums[2 * panel * I::LANES..];
    Words(isa, y[0]).store(sums);
    Words(isa, y[1]).store(&mut sums[I::LANES..]);
}
