//! How a matrix lies in a device's memory, and how a kernel reads it. All quantised formats share one layout.
//!
//! A *panel* is [`LANES`] rows, and a *cell* is one run of one row. The cells of a panel's run are neighbours, so that a
//! thread for each row reads in step with the others. A code's bits are split into planes of 8, 4, 2 or 1, and a plane of
//! `b` bits takes `b` words of each cell. Planes of whole vectors come first, and each other word is a [`Field`].

use cubecl_core as cubecl;
use cubecl_core::prelude::*;
use half::f16;
use vicugna_formats::{Coding, Format, Levels, RUN, Run, Tensor};

use super::memory::thread;
use super::numbers::{from_half, signed};
use super::{MOST_THREADS, Memory, View};

pub const LANES: usize = 16;
pub const HALF_RUN: usize = RUN / 2;
/// Of a quantised cell, or of half a cell of floats, as it comes from memory.
pub const MOST_RAW_WORDS: usize = HALF_RUN;
/// Where such words have the factors and the scales, after the planes.
const RAW_FACTORS: usize = 8;
const RAW_SCALES: usize = 9;
const EACH_BYTE: u32 = 0x0101_0101;

#[derive(Clone, Debug)]
pub struct Layout {
    pub format: Format,
    /// Of each expert, or of a plain matrix.
    pub rows: usize,
    pub runs: usize,
    /// In a cell.
    pub vectors: usize,
    narrow_codes: Vec<Field>,
    /// By block: `d` and `m`, or an exponent.
    factors: Field,
    /// By cell: the scales and then the mins, a byte each.
    scales: Field,
    /// The levels of each pair of codes.
    pairs: usize,
    pub words: usize,
}

/// A list of numbers of 0, 8, 16 or 32 bits.
#[derive(Clone, Copy, Debug)]
struct Field {
    start: usize,
    bits: usize,
}

#[derive(Clone, Debug)]
pub struct Matrix {
    pub layout: Layout,
    pub words: View,
    /// The argument that has the same buffer as vectors.
    pub vectors: Option<usize>,
}

impl Layout {
    pub fn of(tensor: &Tensor, experts: usize) -> Self {
        let (format, rows, runs) = (tensor.format(), tensor.rows() / experts, tensor.columns().div_ceil(RUN));
        let cells = experts * rows.next_multiple_of(LANES) * runs;
        let (bits, scales, parts) = format.coding().map_or((8 * format.block_bytes(), 0, 0), |coding| {
            (coding.bits, coding.scales, 1 + usize::from(coding.has_mins))
        });
        let mut words = bits / 4 * 4 * cells;
        let mut field = |count: usize, bits: usize| {
            let start = words;
            words += count * bits / 32;
            Field { start, bits }
        };
        let narrow_codes = (0..bits % 4).map(|_| field(cells, 32)).collect();
        let factor_bits = if format == Format::MXFP4 { 8 } else { 16 * parts };
        let factors = field(cells / format.block_len().div_ceil(RUN), factor_bits);
        let (scales, pairs) = (field(cells, 8 * scales * parts), field(256, 32).start);
        Self { format, rows, runs, vectors: bits / 4, narrow_codes, factors, scales, pairs, words }
    }

    pub fn panels(&self) -> usize {
        self.rows.div_ceil(LANES)
    }

    pub fn coding(&self) -> Coding {
        self.format.coding().expect("a quantised format")
    }

    fn block_runs(&self) -> usize {
        self.format.block_len().div_ceil(RUN)
    }

    pub fn pack(&self, tensor: &Tensor) -> Vec<u32> {
        let mut words = vec![0; self.words];
        for index in 0..tensor.rows() {
            let (expert, row, bytes) = (index / self.rows, index % self.rows, tensor.row(index));
            let (first, lane) = ((expert * self.panels() + row / LANES) * self.runs, row % LANES);
            if let Some(coding) = self.format.coding() {
                self.format.runs(bytes, |run, parts| self.pack_run(&coding, parts, first + run, lane, &mut words));
                continue;
            }
            for (at, part) in bytes.chunks(4).enumerate() {
                let word = part.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
                words[((first * self.vectors + at / 4) * LANES + lane) * 4 + at % 4] = word;
            }
        }
        if let Some(Coding { levels: Levels::Table(levels), .. }) = self.format.coding() {
            for (pair, word) in words[self.pairs..].iter_mut().enumerate() {
                *word = u16::from_le_bytes([pair % 16, pair / 16].map(|code| levels[code].cast_unsigned())).into();
            }
        }
        words
    }

    /// `run` counts those of all earlier panels too.
    fn pack_run(&self, coding: &Coding, parts: &Run, run: usize, lane: usize, words: &mut [u32]) {
        let mut planes = [0; 8];
        for (first, bits) in plane_sizes(coding.bits) {
            for (quad, codes) in parts.codes.as_chunks().0.iter().enumerate() {
                let own = u32::from_le_bytes(*codes) >> first & (EACH_BYTE * ((1 << bits) - 1));
                planes[first + quad * bits / 8] |= own << (quad * bits % 8);
            }
        }
        let (wide, narrow) = planes.split_at(4 * self.vectors);
        for (vector, four) in wide.chunks(4).enumerate() {
            words[((run * self.vectors + vector) * LANES + lane) * 4..][..4].copy_from_slice(four);
        }
        let cell = run * LANES + lane;
        self.narrow_codes.iter().zip(narrow).for_each(|(field, &word)| field.put(words, cell, word));
        if run.is_multiple_of(self.block_runs()) {
            let half = |x: f32| u32::from(f16::from_f32(x).to_bits());
            let factors =
                if self.factors.bits == 8 { parts.d.to_bits() >> 23 } else { half(parts.d) | half(parts.m) << 16 };
            self.factors.put(words, run / self.block_runs() * LANES + lane, factors);
        }
        let bytes = parts.scales.iter().take(coding.scales).map(|scale| scale.cast_unsigned());
        let bytes = bytes.chain(parts.mins.into_iter().take(coding.scales));
        self.scales.put(words, cell, bytes.rfold(0, |word, byte| word << 8 | u32::from(byte)));
    }
}

impl Field {
    fn put(self, words: &mut [u32], index: usize, value: u32) {
        if self.bits > 0 {
            let bit = index * self.bits;
            words[self.start + bit / 32] |= (value & u32::MAX >> (32 - self.bits)) << (bit % 32);
        }
    }
}

/// Each plane's lowest bit, which is also its first word, and its number of bits.
fn plane_sizes(bits: usize) -> impl Iterator<Item = (usize, usize)> {
    [8, 4, 2, 1].into_iter().filter(move |size| bits & size != 0).map(move |size| (bits & !(2 * size - 1), size))
}

/// A quantised cell: `w = d scale (level - zero) + m min`.
#[derive(CubeType)]
pub struct Cell {
    /// Words of four signed bytes.
    pub levels: Array<u32>,
    pub d: f32,
    pub m: f32,
    scales: u32,
}

#[cube]
impl Cell {
    pub fn read(memory: &Memory, #[comptime] matrix: Matrix, run: usize, lane: usize) -> Cell {
        let mut raw = Array::<u32>::new(RAW_SCALES + 1);
        fetch_half(memory, matrix.clone(), run, lane, 0usize, &mut raw);
        Cell::unpack(memory, matrix, run, lane, &raw)
    }

    fn unpack(memory: &Memory, #[comptime] matrix: Matrix, run: usize, lane: usize, planes: &Array<u32>) -> Cell {
        let layout = comptime![matrix.layout.clone()];
        let coding = comptime![layout.coding()];
        let mut levels = Array::<u32>::new(8usize);
        #[unroll]
        for quad in 0..8usize {
            let mut codes = 0u32;
            for plane in comptime![plane_sizes(coding.bits)] {
                let own = planes[comptime![plane.0 + quad * plane.1 / 8]] >> comptime![(quad * plane.1 % 8) as u32];
                codes |= (own & comptime![EACH_BYTE * ((1u32 << plane.1) - 1)]) << comptime![plane.0 as u32];
            }
            if comptime![matches!(coding.levels, Levels::Table(_))] {
                let pairs = codes | (codes >> 4);
                let low = memory.word(matrix.words, 0usize, (pairs & 255) as usize + layout.pairs);
                codes = low | (memory.word(matrix.words, 0usize, ((pairs >> 16) & 255) as usize + layout.pairs) << 16);
            }
            levels[quad] = codes;
        }

        let factors = in_word(layout.factors, run / comptime![layout.block_runs()] * LANES + lane, planes[RAW_FACTORS]);
        let d = if comptime![layout.factors.bits == 8] {
            f32::reinterpret((factors & 255) << 23)
        } else {
            from_half(factors)
        };
        let scales = in_word(layout.scales, run * LANES + lane, planes[RAW_SCALES]);
        Cell { levels, d: d * coding.unit, m: from_half(factors >> 16), scales }
    }

    /// Of one half of the run, or with a single scale, of all.
    pub fn scale(&self, #[comptime] coding: Coding, half: u32) -> i32 {
        if comptime![coding.scales == 0] { 1i32.runtime() } else { signed(self.scales, 8 * half, 8usize) }
    }

    pub fn min(&self, #[comptime] coding: Coding, half: u32) -> i32 {
        let start = 8 * (half + comptime![coding.scales as u32]);
        if comptime![coding.scales == 0] { 1i32.runtime() } else { ((self.scales >> start) & 255) as i32 }
    }
}

pub fn zero(coding: Coding) -> i32 {
    if let Levels::Around(zero) = coding.levels { zero.into() } else { 0 }
}

/// `vector` counts those of all earlier cells of the lane.
#[cube]
pub fn read_vector(memory: &Memory, #[comptime] matrix: Matrix, vector: usize, lane: usize) -> Vector<u32, Const<4>> {
    let at = vector * LANES + lane;
    if comptime![matrix.vectors.is_some()] {
        memory.four(comptime![matrix.vectors.unwrap()], at)
    } else {
        let mut four = Vector::<u32, Const<4>>::empty();
        #[unroll]
        for word in 0..4usize {
            four.insert(word, memory.word(matrix.words, 0usize, 4 * at + word));
        }
        four
    }
}

/// Loads all of a quantised cell, or else half of one. Nothing here waits for the loads.
#[cube]
pub fn fetch_half(
    memory: &Memory,
    #[comptime] matrix: Matrix,
    run: usize,
    lane: usize,
    half: usize,
    raw: &mut Array<u32>,
) {
    let layout = comptime![matrix.layout.clone()];
    let (vectors, skipped) = comptime![if layout.format.is_quantized() {
        (layout.vectors, 0)
    } else {
        (layout.vectors / 2, layout.vectors / 2)
    }];
    #[unroll]
    for vector in 0..vectors {
        let four = read_vector(memory, matrix.clone(), run * layout.vectors + half * skipped + vector, lane);
        #[unroll]
        for word in 0..4usize {
            raw[4 * vector + word] = four.extract(word);
        }
    }
    if comptime![layout.format.is_quantized()] {
        let cell = run * LANES + lane;
        #[unroll]
        for word in 0..comptime![layout.narrow_codes.len()] {
            raw[4 * vectors + word] = word_of(memory, matrix.words, comptime![layout.narrow_codes[word]], cell);
        }
        let block = run / comptime![layout.block_runs()] * LANES + lane;
        raw[RAW_FACTORS] = word_of(memory, matrix.words, layout.factors, block);
        raw[RAW_SCALES] = word_of(memory, matrix.words, layout.scales, cell);
    }
}

/// The weights in half of a cell, from what [`fetch_half`] loaded.
#[cube]
pub fn expand_half(
    memory: &Memory,
    #[comptime] matrix: Matrix,
    run: usize,
    lane: usize,
    half: usize,
    raw: &Array<u32>,
) -> Array<f32> {
    let format = matrix.layout.format;
    let mut weights = Array::<f32>::new(HALF_RUN);
    if comptime![format.is_quantized()] {
        let coding = comptime![matrix.layout.coding()];
        let cell = Cell::unpack(memory, matrix, run, lane, raw);
        let group = (half * coding.scales / 2) as u32;
        let scale = cell.d * cell.scale(coding, group) as f32;
        let offset = if coding.has_mins { cell.m * cell.min(coding, group) as f32 } else { 0.0f32.runtime() };
        #[unroll]
        for index in 0..HALF_RUN {
            let levels = select(half == 0, cell.levels[index / 4], cell.levels[4 + index / 4]) ^ (EACH_BYTE << 7);
            // A byte in the last place of 2²³ becomes a float without a conversion, which is slow on many devices.
            let raised = f32::reinterpret(((levels >> comptime![8 * index as u32 % 32]) & 255) | 0x4b00_0000);
            weights[index] = fma(raised - comptime![((1 << 23) + 128 + zero(coding)) as f32], scale, offset);
        }
    } else {
        let each = comptime![4 / format.block_bytes()];
        #[unroll]
        for index in 0..HALF_RUN {
            weights[index] = float_weight(format, raw[index / each], comptime![(index % each) as u32]);
        }
    }
    weights
}

/// The word that has one of a field's numbers.
#[cube]
fn word_of(memory: &Memory, #[comptime] words: View, #[comptime] field: Field, index: usize) -> u32 {
    if comptime![field.bits == 0] {
        0u32.runtime()
    } else {
        memory.word(words, 0usize, index / comptime![32 / field.bits] + field.start)
    }
}

/// That number. Above its own bits, it has those of its neighbours.
#[cube]
fn in_word(#[comptime] field: Field, index: usize, word: u32) -> u32 {
    word >> (index * field.bits % 32) as u32
}

/// One of the weights in a word of a float format.
#[cube]
pub fn float_weight(#[comptime] format: Format, word: u32, index: u32) -> f32 {
    match format {
        Format::F32 => f32::reinterpret(word),
        Format::F16 => from_half(word >> (16 * index)),
        _ => f32::reinterpret((word >> (16 * index)) << 16),
    }
}

/// Writes the weights of one of the matrix's rows to a row of `y`, with the threads of a workgroup.
#[cube]
pub fn copy_row(memory: &mut Memory, #[comptime] matrix: Matrix, entry: usize, #[comptime] y: View, row: usize) {
    let mut raw = Array::<u32>::new(MOST_RAW_WORDS);
    for half in range_stepped(thread(), comptime![y.width.div_ceil(HALF_RUN)], MOST_THREADS) {
        let run = entry / LANES * matrix.layout.runs + half / 2;
        fetch_half(memory, matrix.clone(), run, entry % LANES, half % 2, &mut raw);
        let weights = expand_half(memory, matrix.clone(), run, entry % LANES, half % 2, &raw);
        #[unroll]
        for index in 0..HALF_RUN {
            if half * HALF_RUN + index < y.width {
                memory.set(y, row, half * HALF_RUN + index, weights[index]);
            }
        }
    }
}
