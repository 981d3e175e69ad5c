//! Matrix products, with the norm before them and the bias, residual or gate after them.
//!
//! Each lane of a vector works on its own weight row and activations are broadcast, so the inner loop has no shuffle
//! and no horizontal sum. A [format](formats) unpacks, an instruction set multiplies, and [one loop](grid) joins them.
#![allow(unsafe_code, reason = "tasks write their own parts of shared buffers")]

mod activations;
mod finish;
mod formats;
mod grid;
mod head;
mod kernel;
mod layout;
mod multiplied;
mod pack;
mod stream;
mod tile;
mod weights;

use crate::isa::Isa;
use crate::memory::Memory;
use crate::pool::{Disjoint, Pool};
use crate::rowwise;
use activations::{Record, Rounding};
use bytemuck::Zeroable;
use finish::finish;
use kernel::{BAND, MOST_ROWS, Operands, Sums};
use std::ops::Range;
use tile::Unpacked;
use vicugna_program::{Finish, Linear, Norm, Result};
use weights::Matrix;

pub struct Product<I: Isa> {
    norm: Option<Norm>,
    matrices: Vec<Matrix<I>>,
    finish: Finish,
    width: usize,
    /// Each way in which the matrices want their input, and the chunks in a row of the ways before it.
    roundings: Vec<(Rounding, usize)>,
    chunks: usize,
}

/// What a program's products share.
pub struct Multiplier<I: Isa> {
    isa: I,
    repacked: Memory<I::Vector>,
    /// `[rounding][chunk][row]`.
    records: Memory<Record>,
    scratch: Vec<Scratch<I>>,
}

struct Scratch<I: Isa> {
    normed: Vec<f32>,
    panels: Vec<I::Vector>,
    unpacked: Vec<Unpacked<I>>,
    /// A band's panels, for each of two matrices.
    sums: [Vec<Sums<I>>; 2],
}

impl<I: Isa> Scratch<I> {
    fn new() -> Self {
        let (panels, zeros) = (BAND / (2 * I::LANES), Zeroable::zeroed());
        let sums = std::array::from_fn(|_| vec![[zeros; _]; panels]);
        Self { normed: Vec::new(), panels: Vec::new(), unpacked: vec![[zeros; _]; panels], sums }
    }
}

impl<I: Isa> Product<I> {
    pub fn new(linear: &Linear) -> Self {
        let matrices: Vec<Matrix<I>> = linear.projections.iter().map(Matrix::new).collect();
        let (width, mut roundings, mut chunks) = (matrices[0].tensor.columns(), Vec::new(), 0);
        for rounding in matrices.iter().map(|matrix| matrix.kernel.rounding) {
            if roundings.iter().all(|&(other, _)| other != rounding) {
                roundings.push((rounding, chunks));
                chunks += width.div_ceil(rounding.chunk_len());
            }
        }
        Self { norm: linear.norm.clone(), matrices, finish: linear.finish, width, roundings, chunks }
    }
}

impl<I: Isa> Multiplier<I> {
    pub fn new(isa: I, pool: &mut Pool, products: Vec<&mut Product<I>>, rows: usize, repack: bool) -> Result<Self> {
        let chunks = products.iter().map(|product| product.chunks).max().unwrap_or(0);
        let records = Memory::new(chunks.saturating_mul(rows), "rounded activations")?;
        let scratch = (0..pool.threads()).map(|_| Scratch::new()).collect();
        let matrices = products.into_iter().flat_map(|product| &mut product.matrices).filter(|_| repack);
        Ok(Self { isa, repacked: weights::repack(isa, pool, matrices.collect())?, records, scratch })
    }

    pub fn lock_weights(&self) -> std::io::Result<()> {
        self.repacked.lock()
    }

    /// A residual's output must hold the rows to add to.
    pub fn run(&mut self, pool: &mut Pool, product: &Product<I>, x: &[f32], outputs: &[Disjoint<f32>]) {
        let rows = x.len() / product.width;
        self.round(pool, product, x);

        let widths = product.matrices[..outputs.len()].iter().map(|matrix| matrix.tensor.rows());
        let bands: usize = widths.clone().map(|width| width.div_ceil(BAND)).sum();
        let task_rows = task_rows(rows, bands, pool.threads());
        let (isa, repacked, records) = (self.isa, &self.repacked[..], &self.records[..]);
        pool.run_with(&mut self.scratch, bands * rows.div_ceil(task_rows), |scratch, task| {
            let (output, columns) = locate(widths.clone(), task % bands);
            let task_rows = task / bands * task_rows..rows.min((task / bands + 1) * task_rows);
            let matrices = &product.matrices[output..][..product.matrices.len() / outputs.len()];
            for (matrix, sums) in matrices.iter().zip(&mut scratch.sums) {
                let rounded = product.roundings.iter().find(|(rounding, _)| *rounding == matrix.kernel.rounding);
                let operands = Operands {
                    panels: matrix.panels(isa, columns.clone(), repacked, &mut scratch.panels),
                    panel_vectors: matrix.panel_vectors,
                    records: &records[rounded.expect("listed when compiling").1 * rows + task_rows.start..],
                    stride: rows,
                    rows: task_rows.len(),
                };
                (matrix.kernel.multiply)(isa, operands, &mut scratch.unpacked, sums);
            }
            finish(isa, product.finish, matrices, &scratch.sums, (task_rows, columns), &outputs[output]);
        });
    }

    fn round(&mut self, pool: &mut Pool, product: &Product<I>, x: &[f32]) {
        let (isa, width, rows) = (self.isa, product.width, x.len() / product.width);
        let (records, size) = (Disjoint::new(&mut self.records), Pool::batch(width));
        pool.run_with(&mut self.scratch, rows.div_ceil(size), |Scratch { normed, .. }, batch| {
            for (row, mut x) in x.chunks_exact(width).enumerate().skip(batch * size).take(size) {
                if let Some(norm) = &product.norm {
                    x.clone_into(normed);
                    rowwise::norm(isa, norm, normed);
                    x = normed;
                }
                for &(rounding, first) in &product.roundings {
                    for (chunk, values) in x.chunks(rounding.chunk_len()).enumerate() {
                        // SAFETY: the row is this task's.
                        rounding.fill(isa, values, &mut unsafe { records.part((first + chunk) * rows + row, 1) }[0]);
                    }
                }
            }
        });
    }
}

/// Rows are cut up further when there are too few bands to keep the threads level.
fn task_rows(rows: usize, bands: usize, threads: usize) -> usize {
    const FEWEST: usize = 48;
    const TASKS_FOR_A_THREAD: usize = 16;
    let pieces = (TASKS_FOR_A_THREAD * threads).div_ceil(bands).min(rows / FEWEST).max(rows.div_ceil(MOST_ROWS));
    rows.div_ceil(pieces).next_multiple_of(12)
}

/// The output and the columns of band number `index`.
fn locate(widths: impl Iterator<Item = usize>, mut index: usize) -> (usize, Range<usize>) {
    for (output, width) in widths.enumerate() {
        match index.checked_sub(width.div_ceil(BAND)) {
            Some(later) => index = later,
            None => return (output, index * BAND..width.min((index + 1) * BAND)),
        }
    }
    unreachable!("bands were counted")
}
