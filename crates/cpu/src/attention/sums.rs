//! The inner loop of both of attention's products.

use super::lines::{LINE, Line, Stored};
use crate::isa::{Floats, Isa};
use crate::memory::{CACHE_LINE, prefetch};

/// Weighted sums of some columns of lines, for `ROWS` sets of weights.
pub struct Sums<I: Isa, const ROWS: usize> {
    column: usize,
    sums: [[Floats<I>; 4]; ROWS],
}

impl<I: Isa, const ROWS: usize> Sums<I, ROWS> {
    /// As many as the registers hold.
    const VECTORS: usize = if ROWS > 2 || LINE / I::LANES == 2 { 2 } else { 4 };
    pub const WIDTH: usize = Self::VECTORS * I::LANES;

    #[inline(always)]
    pub fn new(isa: I, column: usize) -> Self {
        Self { column, sums: [[Floats::splat(isa, 0.0); 4]; ROWS] }
    }

    /// `sums[row] += Σ weights[row][i] * lines[i]`, while as many bytes of `ahead` are fetched. Quantised numbers are first
    /// multiplied by `scales(i, column)`.
    #[inline(always)]
    pub fn add<T: Stored>(
        &mut self,
        mut weights: [&[f32]; ROWS],
        lines: &[T],
        ahead: &[u8],
        scales: impl Fn(usize, usize) -> Floats<I>,
    ) {
        let (isa, column) = (self.sums[0][0].0, self.column.min(LINE - Self::WIDTH) / Self::WIDTH * Self::WIDTH);
        for weights in &mut weights {
            *weights = &weights[..lines.len()];
        }
        for (index, line) in lines.iter().enumerate() {
            for part in (0..Self::WIDTH * size_of::<T>() / LINE).step_by(CACHE_LINE) {
                prefetch(ahead, index * size_of::<T>() + column * size_of::<T>() / LINE + part);
            }
            let mut numbers = [Floats::splat(isa, 0.0); 4];
            for (vector, numbers) in numbers[..Self::VECTORS].iter_mut().enumerate() {
                *numbers = line.load(isa, column + vector * I::LANES);
                if T::FORMAT.is_quantized() {
                    *numbers = *numbers * scales(index, column + vector * I::LANES);
                }
            }
            for (sums, weights) in self.sums.iter_mut().zip(weights) {
                for (sum, numbers) in sums.iter_mut().zip(&numbers[..Self::VECTORS]) {
                    *sum = numbers.mul_add(Floats::splat(isa, weights[index]), *sum);
                }
            }
        }
    }

    #[inline(always)]
    pub fn store<'a>(&self, mut lines: impl Iterator<Item = &'a mut Line<f32>>) {
        for sums in &self.sums {
            let line = lines.next().expect("a line for each row");
            for (vector, sum) in sums[..Self::VECTORS].iter().enumerate() {
                sum.store(&mut line[self.column + vector * I::LANES..]);
            }
        }
    }
}
