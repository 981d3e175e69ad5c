//! From a band's sums to the output: the bias, and the residual, the gate or the activation.

use super::kernel::{BAND, Sums};
use super::weights::Matrix;
use crate::isa::{Floats, Isa};
use crate::memory::{CACHE_LINE, Memory, padded, prefetch};
use crate::pool::Disjoint;
use crate::rowwise::{activate, activate_all};
use std::ops::Range;
use vicugna_program::Finish;

/// The rows of the output lie too far apart for the processor's own prefetching.
const ROWS_AHEAD: usize = 4;

/// `rows` are those of the output, in rising order.
pub fn finish<I: Isa>(
    isa: I,
    finish: Finish,
    matrices: &[Matrix<I>],
    sums: &[Memory<Sums<I>>; 2],
    (rows, columns): (&[usize], Range<usize>),
    output: &Disjoint<f32>,
) {
    let width = matrices[0].tensor.rows();
    let biases = [0, 1].map(|index| {
        let bias = matrices.get(index).and_then(|matrix| matrix.bias.as_ref());
        bias.map_or([0.0; BAND], |bias| padded(&bias[columns.clone()]))
    });
    let sums = sums.each_ref().map(|sums| &sums[..BAND / (2 * I::LANES)]);
    isa.run(
        #[inline(always)]
        || {
            for (index, row) in rows.iter().enumerate() {
                // SAFETY: no other task has both this row and these columns.
                let y = unsafe { output.part(row * width + columns.start, columns.len()) };
                if let Some(later) = rows.get(index + ROWS_AHEAD) {
                    for line in (0..size_of_val(y)).step_by(CACHE_LINE) {
                        prefetch(y, (later - row) * width * size_of::<f32>() + line);
                    }
                }
                let mut results = biased(isa, sums[0], index, &biases[0]);
                if let Finish::Gate(activation, second) = finish {
                    let mut ups = biased(isa, sums[1], index, &biases[1]);
                    if let Some(second) = second {
                        activate_all(isa, second, &mut ups);
                    }
                    for (gate, up) in results.chunks_exact_mut(I::LANES).zip(ups.chunks_exact(I::LANES)) {
                        (activate(activation, Floats::load(isa, gate)) * Floats::load(isa, up)).store(gate);
                    }
                } else if let Finish::Activate(activation) = finish {
                    activate_all(isa, activation, &mut results);
                }
                match (finish, y.first_chunk_mut::<BAND>()) {
                    (Finish::Residual, _) => y.iter_mut().zip(&results).for_each(|(y, result)| *y += result),
                    (_, Some(whole)) => *whole = results,
                    (_, None) => y.copy_from_slice(&results[..y.len()]),
                }
            }
        },
    );
}

#[inline(always)]
fn biased<I: Isa>(isa: I, panels: &[Sums<I>], row: usize, bias: &[f32; BAND]) -> [f32; BAND] {
    let mut results = *bias;
    for (vector, result) in results.chunks_exact_mut(I::LANES).enumerate() {
        (Floats(isa, panels[vector / 2][row][vector % 2]) + Floats::load(isa, result)).store(result);
    }
    results
}
