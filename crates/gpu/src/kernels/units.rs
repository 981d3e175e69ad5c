//! A device's way to multiply small matrices of `f16`, with sums in `f32`.

use cubecl_core as cubecl;
use cubecl_core::cmma::{self, Matrix, MatrixIdent, MatrixLayout};
use cubecl_core::prelude::*;
use half::f16;

use super::memory::{Four, thread};
use super::numbers::to_halves;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixUnits {
    /// The threads that do it together.
    pub plane: usize,
    /// The rows, the columns and the depth.
    pub shape: [usize; 3],
}

impl MatrixUnits {
    /// Whether the kernels' tiles divide evenly among its planes.
    pub fn is_usable(self) -> bool {
        let [rows, ..] = self.shape;
        self.shape.iter().all(|size| [8, 16].contains(size)) && [1, 2, 4].map(|each| each * rows).contains(&self.plane)
    }
}

/// CubeCL's `PLANE_POS` gives invalid SPIR-V. Devices fill their planes in order, and one that did not would fail its check.
#[cube]
pub fn plane_number(#[comptime] units: MatrixUnits) -> usize {
    thread() / units.plane
}

#[cube]
fn zeros<F: Float>(#[comptime] units: MatrixUnits, #[comptime] role: MatrixIdent, layout: MatrixLayout) -> Matrix<F> {
    let (rows, columns, depth) = comptime![(units.shape[0], units.shape[1], units.shape[2])];
    Matrix::<F>::from_value(role, rows, columns, depth, layout, F::new(0.0f32))
}

/// Zeros, or without units, nothing.
#[cube]
pub fn sums(#[comptime] units: Option<MatrixUnits>, #[comptime] count: usize) -> Sequence<Matrix<f32>> {
    let mut all = Sequence::<Matrix<f32>>::new();
    #[unroll]
    for _ in 0..comptime![units.map_or(0, |_| count)] {
        all.push(zeros::<f32>(comptime![units.unwrap()], comptime![MatrixIdent::Accumulator], MatrixLayout::Undefined));
    }
    all
}

/// Either factor lies in `shared` as lines of `stride` vectors, with its depth along them.
#[cube]
pub fn left(
    #[comptime] units: MatrixUnits,
    shared: &Shared<[Four]>,
    at: usize,
    #[comptime] stride: usize,
) -> Matrix<f16> {
    let mut factor = zeros::<f16>(units, comptime![MatrixIdent::A], MatrixLayout::RowMajor);
    cmma::load(&mut factor, &shared[at..at + 1], comptime![4 * stride as u32]);
    factor
}

#[cube]
pub fn right(
    #[comptime] units: MatrixUnits,
    shared: &Shared<[Four]>,
    at: usize,
    #[comptime] stride: usize,
) -> Matrix<f16> {
    let mut factor = zeros::<f16>(units, comptime![MatrixIdent::B], MatrixLayout::ColMajor);
    cmma::load(&mut factor, &shared[at..at + 1], comptime![4 * stride as u32]);
    factor
}

/// The eight numbers from `start` on, as a vector of a factor.
#[cube]
pub fn pack(numbers: &Array<f32>, #[comptime] start: usize) -> Four {
    let mut four = Vector::<u32, Const<4>>::empty();
    #[unroll]
    for word in 0..4usize {
        four.insert(word, to_halves(numbers[start + 2 * word], numbers[start + 2 * word + 1]));
    }
    four
}
