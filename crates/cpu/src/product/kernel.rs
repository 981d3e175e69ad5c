//! One format's code for one instruction set, behind function pointers.

use super::activations::{Record, Rounding};
use super::formats::{WithLayout, dispatch};
use super::layout::{Layout, Pair};
use super::pack::{pack, panel_vectors};
use super::stream::stream;
use super::tile::{Unpacked, tiles};
use crate::isa::Isa;
use std::marker::PhantomData;
use vicugna_formats::{Format, Tensor};

/// The most weight rows in one call. Unpacked, a chunk of them takes half of a first-level cache.
pub const BAND: usize = 64;

/// The most input rows in one call, so that their sums stay in the second-level cache.
pub const MOST_ROWS: usize = 516;

/// Up to this many input rows, streaming beats tiles.
const FEW_ROWS: usize = 20;

/// Each input row's products with one panel.
pub type Sums<I> = [Pair<I>; MOST_ROWS];

#[derive(Clone, Copy)]
pub struct Kernel<I: Isa> {
    pub rounding: Rounding,
    pub panel_vectors: fn(usize) -> usize,
    pub pack: fn(I, &Tensor, usize, &mut [I::Vector]),
    pub multiply: Multiply<I>,
}

/// Sets the sums of each panel.
type Multiply<I> = fn(I, Operands<I>, &mut [Unpacked<I>], &mut [Sums<I>]);

#[derive(Clone, Copy)]
pub struct Operands<'a, I: Isa> {
    pub panels: &'a [I::Vector],
    pub panel_vectors: usize,
    /// From the first row's first chunk on.
    pub records: &'a [Record],
    /// How far apart a row's chunks are.
    pub stride: usize,
    pub rows: usize,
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

fn multiply<I: Isa, L: Layout>(isa: I, operands: Operands<I>, scratch: &mut [Unpacked<I>], sums: &mut [Sums<I>]) {
    if operands.rows > FEW_ROWS {
        return tiles::<I, L>(isa, operands, scratch, sums);
    }
    // A later pass finds the band in the cache.
    let each = operands.rows.div_ceil(operands.rows.div_ceil(I::STREAM_ROWS));
    for first in (0..operands.rows).step_by(each) {
        let pass = match each.min(operands.rows - first) {
            1 if const { BAND >= 8 * I::LANES } => stream::<I, L, 1, 4, 4>,
            1 if const { BAND < 8 * I::LANES } => stream::<I, L, 1, 2, 2>,
            2 => stream::<I, L, 2, 2, 4>,
            3 => stream::<I, L, 3, 1, 3>,
            4 => stream::<I, L, 4, 1, 4>,
            5 if const { I::STREAM_ROWS >= 5 } => stream::<I, L, 5, 1, 5>,
            6 if const { I::STREAM_ROWS >= 6 } => stream::<I, L, 6, 1, 6>,
            7 if const { I::STREAM_ROWS >= 7 } => stream::<I, L, 7, 1, 7>,
            8 if const { I::STREAM_ROWS >= 8 } => stream::<I, L, 8, 1, 8>,
            rows => unreachable!("a pass of {rows} rows"),
        };
        pass(isa, operands, first, scratch, sums);
    }
}
