//! Where keys and values lie.
//!
//! In a head's part of a page, keys come first, with a line for each column and a number for each position. Values
//! follow, with a line for each position in each *strip* of 32 columns. So both of attention's products broadcast one
//! factor and need no horizontal sum. In a quantised format, each strip also has a line of scales, by position.

use super::lines::{LINE, Line, Stored, with_line};
use crate::isa::Isa;
use crate::memory::{CACHE_LINE, Memory, padded};
use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;
use std::ops::Range;
use vicugna_program::{CacheFormat, CacheShape, Limits, PAGE_TOKENS, PageId, Program, Result};

/// The pages of one pool, as `[page][cache][head]`, so that a short sequence touches little memory.
pub struct Pages {
    pub bytes: Memory<u8>,
    stride: usize,
}

/// One cache's place in its pool.
#[derive(Clone, Copy)]
pub struct Place {
    pub shape: CacheShape,
    pub window: Option<usize>,
    pub keys: Side,
    /// Empty in a latent cache.
    pub values: Side,
    start: usize,
    stride: usize,
}

/// The keys or the values of a head in a page.
#[derive(Clone, Copy)]
pub struct Side {
    pub format: CacheFormat,
    lines: usize,
    /// Where its scales start, which are followed by its lines.
    pub start: usize,
    scale_bytes: usize,
    end: usize,
}

impl Side {
    fn new(format: CacheFormat, lines: usize, start: usize) -> Self {
        let scale_bytes = if format.is_quantized() { lines.div_ceil(LINE) * size_of::<Line<f16>>() } else { 0 };
        let end = start + scale_bytes + (lines * LINE * format.bits() / 8).next_multiple_of(CACHE_LINE);
        Self { format, lines, start, scale_bytes, end }
    }

    /// Its scales and its lines.
    #[inline(always)]
    pub fn read<T: Stored>(self, head: &[u8]) -> (&[Line<f16>], &[T]) {
        let (scales, lines) = head[self.start..].split_at(if T::FORMAT.is_quantized() { self.scale_bytes } else { 0 });
        (cast_slice(scales), cast_slice(&lines[..self.lines * size_of::<T>()]))
    }

    /// Stores a position's `numbers`.
    #[inline(always)]
    fn write<T: Stored>(self, head: &mut [u8], slot: usize, numbers: &[f32], is_keys: bool) {
        let (scales, lines) = head[self.start..].split_at_mut(self.scale_bytes);
        let (scales, lines): (&mut [Line<f16>], &mut [T]) =
            (cast_slice_mut(scales), cast_slice_mut(&mut lines[..self.lines * size_of::<T>()]));
        for (strip, (numbers, lines)) in numbers.chunks(LINE).zip(lines.chunks_mut(LINE)).enumerate() {
            let (numbers, scale) = T::narrow(&padded(numbers));
            if is_keys {
                lines.iter_mut().zip(numbers).for_each(|(line, number)| line.set(slot, number));
            } else {
                numbers.into_iter().enumerate().for_each(|(column, number)| lines[slot].set(column, number));
            }
            if T::FORMAT.is_quantized() {
                scales[strip][slot] = scale;
            }
        }
    }
}

/// Lays out the program's pools and caches.
pub fn allocate(program: &Program, limits: Limits) -> Result<(Vec<Pages>, Vec<Place>)> {
    const STRIP_BYTES: usize = LINE * size_of::<Line<f16>>();
    let (mut used, mut places) = (vec![0; program.pools.len()], Vec::new());
    for &shape in &program.caches {
        let keys = Side::new(limits.cache.keys, shape.key_width, 0);
        let values = Side::new(
            limits.cache.values,
            if shape.is_latent { 0 } else { shape.value_width.next_multiple_of(LINE) },
            keys.end,
        );
        places.push(Place {
            shape,
            window: program.pools[shape.pool],
            keys,
            values,
            start: used[shape.pool],
            stride: 0,
        });
        used[shape.pool] += shape.heads * values.end;
    }
    // With an odd number of strips in a page, a head's pages spread over the sets of the processor's caches.
    used.iter_mut().for_each(|bytes| *bytes = (bytes.div_ceil(STRIP_BYTES) | 1) * STRIP_BYTES);
    places.iter_mut().for_each(|place| place.stride = used[place.shape.pool]);
    let pool = |(stride, &window): (usize, _)| {
        Ok(Pages { bytes: Memory::new(stride.saturating_mul(limits.pages_in(window)), "keys and values")?, stride })
    };
    Ok((used.into_iter().zip(&program.pools).map(pool).collect::<Result<_>>()?, places))
}

impl Pages {
    pub fn copy(&mut self, from: PageId, to: PageId) {
        let from = from as usize * self.stride;
        self.bytes.copy_within(from..from + self.stride, to as usize * self.stride);
    }
}

impl Place {
    #[inline(always)]
    pub fn bytes(&self, page: PageId, head: usize) -> Range<usize> {
        let start = page as usize * self.stride + self.start + head * self.values.end;
        start..start + self.values.end
    }

    /// Stores one position of one head.
    pub fn write<I: Isa>(&self, isa: I, head: &mut [u8], position: usize, key: &[f32], value: &[f32]) {
        let slot = position % PAGE_TOKENS;
        isa.run(
            #[inline(always)]
            || {
                // A hidden position's value is multiplied by zero, so it must be finite: the page may next serve another
                // sequence. The fault moves to the key, which spoils only the queries that see it.
                let is_broken = value.iter().fold(false, |found, x| found | x.is_nan());
                let (key, value) = if is_broken { (&[f32::NAN][..], &[][..]) } else { (key, value) };
                with_line!(self.keys.format, T => self.keys.write::<T>(head, slot, key, true));
                with_line!(self.values.format, T => self.values.write::<T>(head, slot, value, false));
            },
        );
    }
}
