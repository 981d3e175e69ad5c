//! Matrix products, with the norm before them and the bias, residual or gate after them.
//!
//! Each lane of a vector works on its own weight row and activations are broadcast, so the inner loop has no shuffle
//! and no horizontal sum. A [format](formats) unpacks, an instruction set multiplies, and [one loop](grid) joins them.
#![allow(unsafe_code, reason = "tasks write their own parts of shared buffers")]

mod activations;
mod finish;
mod formats;
mod grid;
mod groups;
mod head;
mod kernel;
mod lattice;
mod layout;
mod multiplied;
mod pack;
mod stream;
mod tile;
mod weights;

use crate::isa::Isa;
use crate::memory::Memory;
use crate::pool::{Disjoint, Pool};
use crate::{Repack, rowwise};
use activations::{Record, Rounding};
use finish::finish;
use groups::Groups;
use kernel::{BAND, Operands, Sums};
use std::ops::Range;
use tile::Unpacked;
use vicugna_program::{Finish, Linear, Norm, Result};
use weights::Matrix;

pub use formats::packed_bytes;

pub struct Product<I: Isa> {
    norm: Option<Norm>,
    /// By expert, and then by projection. A plain product has one expert.
    matrices: Vec<Matrix<I>>,
    experts: usize,
    /// The experts that a row meets.
    used: usize,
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
    /// `[rounding][chunk][place]`.
    records: Memory<Record>,
    groups: Groups,
    scratch: Vec<Scratch<I>>,
}

struct Scratch<I: Isa> {
    normed: Vec<f32>,
    panels: Vec<I::Vector>,
    /// This and the sums start at a page. Left to the allocator, their place moves a prompt's speed by a tenth.
    unpacked: Memory<Unpacked<I>>,
    /// A band's panels, for each of two matrices.
    sums: [Memory<Sums<I>>; 2],
}

impl<I: Isa> Scratch<I> {
    fn new() -> Result<Self> {
        let (panels, purpose) = (BAND / (2 * I::LANES), "a thread's products");
        let sums = [Memory::new(panels, purpose)?, Memory::new(panels, purpose)?];
        Ok(Self { normed: Vec::new(), panels: Vec::new(), unpacked: Memory::new(panels, purpose)?, sums })
    }
}

impl<I: Isa> Product<I> {
    pub fn new(experts: &[Linear], used: usize) -> Self {
        let matrices: Vec<Matrix<I>> = experts.iter().flat_map(|expert| &expert.projections).map(Matrix::new).collect();
        let (width, mut roundings, mut chunks) = (matrices[0].tensor.columns(), Vec::new(), 0);
        for rounding in matrices.iter().map(|matrix| matrix.kernel.rounding) {
            if roundings.iter().all(|&(other, _)| other != rounding) {
                roundings.push((rounding, chunks));
                chunks += width.div_ceil(rounding.chunk_len());
            }
        }
        let (norm, finish) = (experts[0].norm.clone(), experts[0].finish);
        Self { norm, matrices, experts: experts.len(), used, finish, width, roundings, chunks }
    }
}

impl<I: Isa> Multiplier<I> {
    pub fn new(isa: I, pool: &mut Pool, products: Vec<&mut Product<I>>, rows: usize, repack: Repack) -> Result<Self> {
        let chunks = products.iter().map(|product| product.chunks * product.used).max().unwrap_or(0);
        let records = Memory::new(chunks.saturating_mul(rows), "rounded activations")?;
        let scratch = (0..pool.threads()).map(|_| Scratch::new()).collect::<Result<_>>()?;
        let matrices = products.into_iter().filter(|product| repack.takes(product.used < product.experts));
        let matrices = matrices.flat_map(|product| &mut product.matrices);
        Ok(Self {
            isa,
            repacked: weights::repack(isa, pool, matrices.collect())?,
            records,
            groups: Groups::default(),
            scratch,
        })
    }

    pub fn lock_weights(&self) -> std::io::Result<()> {
        self.repacked.lock()
    }

    /// A residual's output must hold the rows to add to.
    pub fn run(
        &mut self,
        pool: &mut Pool,
        product: &Product<I>,
        x: &[f32],
        rows: usize,
        routes: Option<&[f32]>,
        outputs: &[Disjoint<f32>],
    ) {
        let widths = product.matrices[..outputs.len()].iter().map(|matrix| matrix.tensor.rows());
        let bands: usize = widths.clone().map(|width| width.div_ceil(BAND)).sum();
        match routes {
            None => self.groups.plan(
                (0..product.experts).cycle().take(rows * product.experts),
                product.experts,
                bands,
                pool.threads(),
            ),
            Some(routes) => {
                let chosen = routes.chunks_exact(2 * product.used).flat_map(|route| &route[..product.used]);
                self.groups.plan(chosen.map(|&expert| expert as usize), product.experts, bands, pool.threads());
            }
        }
        self.round(pool, product, x);

        let (isa, repacked, records, groups) = (self.isa, &self.repacked[..], &self.records[..], &self.groups);
        let (stride, projections) = (groups.sorted.len(), product.matrices.len() / product.experts);
        pool.run_with(&mut self.scratch, bands * groups.runs.len(), |scratch, task| {
            let ((output, columns), (expert, places)) =
                (locate(widths.clone(), task % bands), &groups.runs[task / bands]);
            let matrices = &product.matrices[expert * projections + output..][..projections / outputs.len()];
            for (matrix, sums) in matrices.iter().zip(&mut scratch.sums) {
                let rounded = product.roundings.iter().find(|(rounding, _)| *rounding == matrix.kernel.rounding);
                let operands = Operands {
                    panels: matrix.panels(isa, columns.clone(), repacked, &mut scratch.panels),
                    panel_vectors: matrix.panel_vectors,
                    records: &records[rounded.expect("listed when compiling").1 * stride + places.start..],
                    stride,
                    rows: places.len(),
                };
                (matrix.kernel.multiply)(isa, operands, &mut scratch.unpacked, sums);
            }
            let rows = &groups.sorted[places.clone()];
            finish(isa, product.finish, matrices, &scratch.sums, (rows, columns), &outputs[output]);
        });
    }

    /// A row that several experts share is rounded once, and copied.
    fn round(&mut self, pool: &mut Pool, product: &Product<I>, x: &[f32]) {
        let (isa, width, rows, places) = (self.isa, product.width, x.len() / product.width, &self.groups.places);
        let (records, size) = (Disjoint::new(&mut self.records), Pool::batch(width));
        pool.run_with(&mut self.scratch, rows.div_ceil(size), |Scratch { normed, .. }, batch| {
            for (own, mut x) in
                places.chunks_exact(places.len() / rows).zip(x.chunks_exact(width)).skip(batch * size).take(size)
            {
                if let Some(norm) = &product.norm {
                    x.clone_into(normed);
                    rowwise::norm(isa, norm, normed);
                    x = normed;
                }
                for &(rounding, first) in &product.roundings {
                    for (chunk, values) in x.chunks(rounding.chunk_len()).enumerate() {
                        // SAFETY: the row's places are this task's, and differ from each other.
                        let record =
                            |place: usize| unsafe { &mut records.part((first + chunk) * places.len() + place, 1)[0] };
                        let filled = record(own[0]);
                        rounding.fill(isa, values, filled);
                        own[1..].iter().for_each(|&place| *record(place) = *filled);
                    }
                }
            }
        });
    }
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
