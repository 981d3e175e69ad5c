//! From a file's rows to panels.

use super::grid::unroll;
use super::lattice;
use super::layout::{Block, Layout, Plane};
use crate::isa::{Isa, MOST_LANES, Words};
use crate::memory::{CACHE_LINE, prefetch};
use vicugna_formats::{Tensor, fp4_factor};

pub fn panel_vectors<L: Layout>(columns: usize) -> usize {
    columns.div_ceil(L::BLOCK_LEN) * L::BLOCK_VECTORS
}

/// Fills `panels` with the rows from `first_row` on. The last row stands in for any past the end.
pub fn pack<I: Isa, L: Layout>(isa: I, tensor: &Tensor, first_row: usize, panels: &mut [I::Vector]) {
    let (last_row, whole_blocks) = (tensor.rows() - 1, tensor.columns() / L::BLOCK_LEN);
    let mut rewritten = vec![0; if L::LATTICE_BITS > 0 { 2 * I::LANES * whole_blocks * L::BLOCK_BYTES } else { 0 }];
    for (index, panel) in panels.chunks_exact_mut(panel_vectors::<L>(tensor.columns())).enumerate() {
        let mut rows: [&[u8]; 2 * MOST_LANES] = [&[]; _];
        for (lane, row) in rows[..2 * I::LANES].iter_mut().enumerate() {
            *row = tensor.row(last_row.min(first_row + index * 2 * I::LANES + lane));
        }
        if L::LATTICE_BITS > 0 {
            for (row, out) in rows.iter_mut().zip(rewritten.chunks_exact_mut(whole_blocks * L::BLOCK_BYTES)) {
                lattice::rewrite::<L>(tensor.format(), row, out);
                *row = out;
            }
        }
        let (whole, partial) = panel.split_at_mut(whole_blocks * L::BLOCK_VECTORS);
        pack_blocks::<I, L>(isa, &rows, whole);
        if !partial.is_empty() {
            // Only rows of floats can end inside a block.
            let tails = rows.map(|row| {
                let (mut padded, tail) = ([0; 32], row.chunks_exact(L::BLOCK_BYTES).remainder());
                padded[..tail.len()].copy_from_slice(tail);
                padded
            });
            pack_blocks::<I, L>(isa, &tails.each_ref().map(|tail| &tail[..]), partial);
        }
    }
}

fn pack_blocks<I: Isa, L: Layout>(isa: I, rows: &[&[u8]; 2 * MOST_LANES], panel: &mut [I::Vector]) {
    let (words, first_word) =
        (L::BLOCK_BYTES / 4, if L::LONE_HALF == Some(0) { 2 } else { usize::from(L::HAS_EXPONENT) });
    let (block_bytes, panel_bytes) = (L::BLOCK_VECTORS * size_of::<I::Vector>(), size_of_val(panel));
    isa.run(
        #[inline(always)]
        || {
            for (index, block) in panel.chunks_exact_mut(L::BLOCK_VECTORS).enumerate() {
                // So many short streams defeat the processor's own prefetching.
                for line in (0..block_bytes).step_by(CACHE_LINE) {
                    prefetch(rows[0], panel_bytes + index * block_bytes + line);
                }
                let start = index * L::BLOCK_BYTES;
                for side in 0..2 {
                    for word in (0..words).step_by(4).map(|word| word.min(words - 4)) {
                        let four = four_words(isa, &rows[side * I::LANES..], start + first_word + 4 * word);
                        for (offset, vector) in four.into_iter().enumerate() {
                            block[2 * (word + offset) + side] = vector;
                        }
                    }
                    unroll!(plane < L::PLANES.len() => {
                        regroup(isa, L::PLANES[plane], block, side);
                    });
                }
                if L::HALVES_BY_STEP {
                    for sides in block.as_chunks_mut::<2>().0 {
                        let pairs = *sides;
                        for (step, vector) in sides.iter_mut().enumerate() {
                            let halves = bytemuck::cast_slice_mut::<_, u16>(std::slice::from_mut(vector));
                            let pairs = bytemuck::cast_slice::<_, u32>(&pairs);
                            halves.iter_mut().zip(pairs).for_each(|(half, pair)| *half = (pair >> (16 * step)) as u16);
                        }
                    }
                }
                if L::HAS_EXPONENT {
                    let factor = |row: usize| fp4_factor(rows[row][start]).to_bits();
                    let lanes = bytemuck::cast_slice_mut::<_, u32>(&mut block[2 * words..]);
                    lanes
                        .iter_mut()
                        .enumerate()
                        .for_each(|(lane, both)| *both = factor(lane) >> 16 | factor(I::LANES + lane));
                }
                if let Some(at) = L::LONE_HALF {
                    for (half, row) in bytemuck::cast_slice_mut(&mut block[2 * words..]).iter_mut().zip(rows) {
                        *half = u16::from_le(bytemuck::pod_read_unaligned(&row[start + at..start + at + 2]));
                    }
                }
            }
        },
    );
}

/// The four words from byte `at` on, each with a lane for every row.
#[inline(always)]
fn four_words<I: Isa>(isa: I, rows: &[&[u8]], at: usize) -> [I::Vector; 4] {
    let mut vectors = [isa.splat(0); 4];
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = isa.join(|piece| bytemuck::pod_read_unaligned(&rows[4 * piece + index][at..at + 16]));
    }
    if cfg!(target_endian = "big") {
        bytemuck::cast_slice_mut(&mut vectors).iter_mut().for_each(|word| *word = u32::from_le(*word));
    }
    isa.transpose(vectors)
}

#[inline(always)]
fn regroup<I: Isa>(isa: I, Plane { first, bits, run }: Plane, vectors: &mut [I::Vector], side: usize) {
    if run == 0 {
        vectors[2 * first + side] = bits_by_step(Words(isa, vectors[2 * first + side])).1;
    } else if run != bits {
        let (block, mut words) = (Block { isa, vectors, side }, [[isa.splat(0); 4]; 8]);
        for (eight, words) in words.iter_mut().enumerate() {
            unroll!(step < 8 => {
                let field = block.field(first, bits, run, 8 * eight + step) << (step / bits * bits);
                words[step % bits] = isa.or(words[step % bits], field.1);
            });
        }
        for word in 0..8 * bits {
            vectors[2 * (first + word) + side] = words[word / bits][word % bits];
        }
    }
}

/// Moves bit `4 * step + byte` to `8 * byte + step`, by exchanging bits of that index.
#[inline(always)]
fn bits_by_step<I: Isa>(mut word: Words<I>) -> Words<I> {
    const HAVE_INDEX_BIT: [u32; 5] = [0xaaaa_aaaa, 0xcccc_cccc, 0xf0f0_f0f0, 0xff00_ff00, 0xffff_0000];
    for (low, high) in [(0, 3), (1, 4), (0, 2), (1, 2)] {
        let distance = (1 << high) - (1 << low);
        let differing = ((word >> distance) ^ word) & (HAVE_INDEX_BIT[low] & !HAVE_INDEX_BIT[high]);
        word = word ^ differing ^ (differing << distance);
    }
    word
}
