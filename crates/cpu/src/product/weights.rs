//! The two sources of panels, which give the same bits: repacked once, or packed from the file as they are needed.

use super::kernel::{BAND, Kernel};
use crate::isa::Isa;
use crate::memory::Memory;
use crate::pool::Pool;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use vicugna_formats::Tensor;
use vicugna_program::{Projection, Result};

pub struct Matrix<I: Isa> {
    pub tensor: Tensor,
    pub kernel: Kernel<I>,
    pub panel_vectors: usize,
    pub bias: Option<Arc<[f32]>>,
    /// Where it starts among the repacked weights.
    start: Option<usize>,
}

impl<I: Isa> Matrix<I> {
    pub fn new(Projection { weight, bias }: &Projection) -> Self {
        let kernel = Kernel::new(weight.format());
        let panel_vectors = (kernel.panel_vectors)(weight.columns());
        Self { tensor: weight.clone(), kernel, panel_vectors, bias: bias.clone(), start: None }
    }

    /// The vectors that hold the first `rows` rows, in whole bands.
    pub fn vectors(&self, rows: usize) -> usize {
        rows.next_multiple_of(BAND) / (2 * I::LANES) * self.panel_vectors
    }

    /// The panels of `rows`, which start at a band.
    pub fn panels<'a>(
        &self,
        isa: I,
        rows: Range<usize>,
        repacked: &'a [I::Vector],
        scratch: &'a mut Vec<I::Vector>,
    ) -> &'a [I::Vector] {
        let len = self.vectors(rows.len());
        if let Some(start) = self.start {
            return &repacked[start + self.vectors(rows.start)..][..len];
        }
        scratch.resize(len.max(scratch.len()), bytemuck::Zeroable::zeroed());
        (self.kernel.pack)(isa, &self.tensor, rows.start, &mut scratch[..len]);
        &scratch[..len]
    }
}

/// Packs `matrices` one after another, and drops the file's pages behind it so that only one copy stays in memory.
pub fn repack<I: Isa>(isa: I, pool: &mut Pool, mut matrices: Vec<&mut Matrix<I>>) -> Result<Memory<I::Vector>> {
    const TASK_BYTES: usize = 2 << 20;
    let mut len = 0;
    for matrix in &mut matrices {
        matrix.start = Some(len);
        len += matrix.vectors(matrix.tensor.rows());
    }
    let mut memory = Memory::new(len, "the repacked weights")?;

    let (mut rest, mut tasks) = (&mut memory[..], Vec::new());
    for matrix in &matrices {
        let all = matrix.tensor.rows();
        let size = TASK_BYTES.div_ceil(matrix.vectors(BAND) * size_of::<I::Vector>()) * BAND;
        for rows in (0..all).step_by(size).map(|first| first..all.min(first + size)) {
            let panels = rest.split_off_mut(..matrix.vectors(rows.len())).expect("counted above");
            tasks.push((&**matrix, rows, Mutex::new(panels)));
        }
    }
    pool.run(tasks.len(), |index| {
        let (matrix, rows, panels) = &tasks[index];
        (matrix.kernel.pack)(isa, &matrix.tensor, rows.start, &mut panels.lock().expect("used once"));
        matrix.tensor.release_rows(rows.clone());
    });
    drop(tasks);
    Ok(memory)
}
