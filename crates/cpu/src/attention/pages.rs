//! Where keys and values lie.
//!
//! A head's part of a page is a run of *lines* of 32 numbers. Keys come first, with a line for each column and a
//! number for each position. Values follow, with a line for each position in each strip of 32 columns. So both of
//! attention's products broadcast one factor and need no horizontal sum.

use crate::isa::{Floats, Isa};
use crate::memory::Memory;
use bytemuck::Pod;
use half::f16;
use half::slice::HalfFloatSliceExt;
use std::ops::Range;
use vicugna_program::{CacheShape, PAGE_TOKENS, PageId, Program, Result};

pub const LINE: usize = PAGE_TOKENS;
pub type Line<T> = [T; LINE];

/// A number as the cache stores it.
pub trait Stored: Pod + Send + Sync {
    const LARGEST: f32;
    fn narrow(values: &Line<f32>) -> Line<Self>;
    fn load<I: Isa>(isa: I, numbers: &[Self]) -> Floats<I>;
}

impl Stored for f16 {
    const LARGEST: f32 = f16::MAX.to_f32_const();

    fn narrow(values: &Line<f32>) -> Line<Self> {
        let mut line = [f16::ZERO; LINE];
        line.convert_from_f32_slice(values);
        line
    }

    #[inline(always)]
    fn load<I: Isa>(isa: I, numbers: &[Self]) -> Floats<I> {
        Floats(isa, isa.widen(bytemuck::cast_slice(numbers)))
    }
}

impl Stored for f32 {
    const LARGEST: f32 = f32::MAX;

    fn narrow(values: &Line<f32>) -> Line<Self> {
        *values
    }

    #[inline(always)]
    fn load<I: Isa>(isa: I, numbers: &[Self]) -> Floats<I> {
        Floats::load(isa, numbers)
    }
}

/// The pages of one pool, as `[page][cache][head]`, so that a short sequence touches little memory.
pub struct Pages<T> {
    pub lines: Memory<Line<T>>,
    stride: usize,
}

/// One cache's place in its pool.
#[derive(Clone, Copy)]
pub struct Place {
    pub shape: CacheShape,
    pub window: Option<usize>,
    start: usize,
    stride: usize,
}

fn head_lines(shape: &CacheShape) -> usize {
    shape.key_width + shape.value_width.next_multiple_of(LINE)
}

/// Lays out the program's pools and caches.
pub fn allocate<T: Stored>(program: &Program, pages: usize) -> Result<(Vec<Pages<T>>, Vec<Place>)> {
    let (mut used, mut places) = (vec![0; program.pools.len()], Vec::new());
    for &shape in &program.caches {
        places.push(Place { shape, window: program.pools[shape.pool], start: used[shape.pool], stride: 0 });
        used[shape.pool] += shape.heads * head_lines(&shape);
    }
    // With an odd number of strips in a page, a head's pages spread over the sets of the processor's caches.
    used.iter_mut().for_each(|lines| *lines = (lines.div_ceil(PAGE_TOKENS) | 1) * PAGE_TOKENS);
    places.iter_mut().for_each(|place| place.stride = used[place.shape.pool]);
    let pool =
        |stride: usize| Ok(Pages { lines: Memory::new(stride.saturating_mul(pages), "keys and values")?, stride });
    Ok((used.into_iter().map(pool).collect::<Result<_>>()?, places))
}

impl<T: Stored> Pages<T> {
    pub fn copy(&mut self, from: PageId, to: PageId) {
        let from = from as usize * self.stride;
        self.lines.copy_within(from..from + self.stride, to as usize * self.stride);
    }
}

impl Place {
    pub fn lines(&self, page: PageId, head: usize) -> Range<usize> {
        let start = page as usize * self.stride + self.start + head * head_lines(&self.shape);
        start..start + head_lines(&self.shape)
    }
}

/// Stores one position of one head in its `lines`.
#[inline(always)]
pub fn write<T: Stored>(lines: &mut [Line<T>], position: usize, key: &[f32], value: &[f32]) {
    let ((keys, values), slot) = (lines.split_at_mut(key.len()), position % PAGE_TOKENS);
    for (key, lines) in key.chunks(LINE).zip(keys.chunks_mut(LINE)) {
        lines.iter_mut().zip(T::narrow(&in_range::<T>(key))).for_each(|(line, number)| line[slot] = number);
    }
    for (value, strip) in value.chunks(LINE).zip(values.chunks_exact_mut(PAGE_TOKENS)) {
        let mut line = in_range::<T>(value);
        // A hidden position's value is multiplied by zero, so it must be finite: the page may next serve another
        // sequence. The fault moves to the key, which spoils only the queries that see it.
        if line.iter().fold(false, |found, x| found | x.is_nan()) {
            (line, keys[0][slot]) = ([0.0; LINE], T::narrow(&[f32::NAN; LINE])[0]);
        }
        strip[slot] = T::narrow(&line);
    }
}

#[inline(always)]
fn in_range<T: Stored>(values: &[f32]) -> Line<f32> {
    let mut line = [0.0; LINE];
    line.iter_mut().zip(values).for_each(|(stored, x)| *stored = x.clamp(-T::LARGEST, T::LARGEST));
    line
}
