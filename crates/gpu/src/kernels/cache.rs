//! How keys and values lie in pages, and how a row finds its pages.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;
use vicugna_program::{CACHE_BLOCK, CacheFormat, PAGE_TOKENS};

use super::memory::thread;
use super::numbers::{MAGNITUDE, from_half, signed, to_code, to_half, within};
use super::{MOST_THREADS, Memory, View};

/// The columns of a row's *place*. Page tables follow the last place, and `TABLE` is where position 0 would be in the
/// row's own.
pub const FIRST_SEEN: usize = 0;
pub const POSITION: usize = 1;
pub const TEXT_END: usize = 2;
pub const TABLE: usize = 3;
pub const PLACE_WORDS: usize = 4;

/// One layer's keys, or its values. A head's *entry* at a position is its numbers, and then a word for each scale.
#[derive(Clone, Copy, Debug)]
pub struct Store {
    /// Has a row for each page.
    pub pages: View,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub format: CacheFormat,
    pub heads: usize,
    pub width: usize,
    /// Whether a page has each word of all its entries together, which suits a thread for each position.
    pub is_transposed: bool,
}

impl Shape {
    /// The numbers in a word.
    pub fn each(self) -> usize {
        32 / self.format.bits()
    }

    pub fn number_words(self) -> usize {
        self.width.div_ceil(self.each())
    }

    fn entry_words(self) -> usize {
        self.number_words() + if self.format.is_quantized() { self.width.div_ceil(CACHE_BLOCK) } else { 0 }
    }

    pub fn page_words(self) -> usize {
        self.heads * PAGE_TOKENS * self.entry_words()
    }

    fn word_stride(self) -> usize {
        if self.is_transposed { PAGE_TOKENS } else { 1 }
    }
}

#[cube]
pub fn page_of(memory: &Memory, #[comptime] places: View, row: usize, position: usize) -> usize {
    memory.index(places, 0usize, memory.index(places, row, TABLE) + position / PAGE_TOKENS)
}

/// Where an entry starts in its store.
#[cube]
pub fn entry(#[comptime] shape: Shape, page: usize, head: usize, position: usize) -> usize {
    let words = comptime![shape.entry_words()];
    let stride = comptime![if shape.is_transposed { 1 } else { words }];
    (page * shape.heads + head) * (PAGE_TOKENS * words) + position % PAGE_TOKENS * stride
}

/// Number `index` in an entry's word `word`.
#[cube]
pub fn read(memory: &Memory, #[comptime] store: Store, entry: usize, word: usize, index: usize) -> f32 {
    let (shape, stride) = comptime![(store.shape, store.shape.word_stride())];
    let bits = comptime![shape.format.bits()];
    let packed = memory.word(store.pages, 0usize, entry + word * stride);
    match shape.format {
        CacheFormat::F32 => f32::reinterpret(packed),
        CacheFormat::F16 => from_half(packed >> (index * bits) as u32),
        _ => {
            let scale = word / comptime![CACHE_BLOCK / shape.each()] + comptime![shape.number_words()];
            memory.float(store.pages, 0usize, entry + scale * stride)
                * signed(packed, (index * bits) as u32, bits) as f32
        }
    }
}

/// Stores a row of `x`, with a thread for each word.
#[cube]
pub fn write(memory: &mut Memory, #[comptime] x: View, #[comptime] places: View, #[comptime] store: Store, row: usize) {
    let (shape, stride) = comptime![(store.shape, store.shape.word_stride())];
    let (each, words, bits) = comptime![(shape.each(), shape.number_words(), shape.format.bits())];
    let position = memory.index(places, row, POSITION);
    let page = page_of(memory, places, row, position);
    for task in range_stepped(thread(), shape.heads * words, MOST_THREADS) {
        let word = task % words;
        let start = task / words * shape.width;
        let own = entry(shape, page, task / words, position);
        let mut inverse = 0.0f32;
        if comptime![shape.format.is_quantized()] {
            let block = word * each / CACHE_BLOCK;
            let end = ((block + 1) * CACHE_BLOCK).min(shape.width);
            let scale = block_scale(memory, x, shape.format, row, start + block * CACHE_BLOCK, start + end);
            if word * each == block * CACHE_BLOCK {
                memory.set(store.pages, 0usize, own + (block + words) * stride, scale);
            }
            inverse = select(scale == 0.0, 0.0f32, 1.0 / scale);
        }
        let mut packed = 0u32;
        for column in word * each..((word + 1) * each).min(shape.width) {
            let value = memory.float(x, row, start + column);
            let code = match shape.format {
                CacheFormat::F32 => u32::reinterpret(value),
                CacheFormat::F16 => to_half(value),
                CacheFormat::Q8_0 => to_code(within(in_range(value) * inverse, -127.0f32, 127.0f32), bits),
                CacheFormat::Q4_0 => to_code(within(in_range(value) * inverse, -8.0f32, 7.0f32), bits),
            };
            packed |= code << (column % each * bits) as u32;
        }
        memory.set_word(store.pages, 0usize, own + word * stride, packed);
    }
}

/// As [`CacheFormat::round`] chooses it.
#[cube]
#[allow(clippy::manual_rotate, reason = "CubeCL has no rotation")]
fn block_scale(
    memory: &Memory,
    #[comptime] x: View,
    #[comptime] format: CacheFormat,
    row: usize,
    start: usize,
    end: usize,
) -> f32 {
    // With the sign last, numbers order by size, and NaN comes out on top.
    let mut most = 0u32;
    for column in start..end {
        let bits = u32::reinterpret(in_range(memory.float(x, row, column)));
        most = most.max((bits << 1) | (bits >> 31));
    }
    let extreme = (most >> 1) | (most << 31);
    let scale = if comptime![format == CacheFormat::Q8_0] {
        f32::reinterpret(extreme & MAGNITUDE) / 127.0
    } else {
        f32::reinterpret(extreme) * -0.125f32
    };
    from_half(to_half(scale))
}

#[cube]
pub fn in_range(x: f32) -> f32 {
    within(x, -65504.0f32, 65504.0f32)
}
