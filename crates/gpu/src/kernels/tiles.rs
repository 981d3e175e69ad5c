//! Products of many rows. A workgroup takes a tile of rows and [`COLUMNS`] columns of the output, one run at a time.
//!
//! It expands the run's weights into shared memory, where all formats look alike. Matrix units take them as `f16` and add in
//! `f32`. Without such units, all is `f32`. A row's bits depend on no other row.

use cubecl_core as cubecl;
use cubecl_core::cmma::{self, MatrixLayout};
use cubecl_core::prelude::*;
use half::f16;
use vicugna_formats::RUN;

use super::matrix::{self, LANES, MOST_RAW_WORDS};
use super::memory::{Four, thread};
use super::norm::inverse_size;
use super::numbers::{MAGNITUDE, to_halves};
use super::product::{Product, emit, normalized};
use super::units::{self, MatrixUnits, plane_number};
use super::{MOST_THREADS, Memory, View};

/// Two threads fetch each column's run, and each row's.
const COLUMNS: usize = MOST_THREADS / 2;
const LEAST_ROWS: usize = 32;
/// The threads that share a row of the tile, where there are no matrix units.
const ABREAST: usize = 16;
/// A row's largest number is scaled to this, so that `f16` holds it and the small ones too.
const LARGEST_INPUT: f32 = 16384.0;

#[derive(Clone, Debug)]
pub struct Tiles {
    /// It takes the rows from its `count` on.
    pub product: Product,
    pub end: View,
    /// A row for each input: its runs as the tiles take them, and a vector that starts with its scale.
    pub inputs: View,
    /// The argument that has them as vectors.
    pub input_vectors: usize,
    /// With a route: how many members each expert has, and then a list of them for each, with room for all rows.
    /// A *member* is a row's number times the experts that it uses, plus one of its choices.
    pub lists: Option<View>,
    pub units: Option<MatrixUnits>,
}

/// The vectors in a run of a row.
pub fn run_vectors(units: Option<MatrixUnits>) -> usize {
    if units.is_some() { RUN / 8 } else { RUN / 4 }
}

impl Tiles {
    /// Sets the tile for about this many rows.
    pub fn fit(&mut self, rows: usize) {
        self.product.tile = match rows {
            ..=LEAST_ROWS => LEAST_ROWS,
            _ if self.units.is_some() => 128,
            _ => 64,
        };
    }

    pub fn groups(&self) -> usize {
        self.product.first_group(self.product.parts.len(), self.outputs())
    }

    /// A gate's two parts each have half of the columns.
    fn outputs(&self) -> usize {
        COLUMNS >> usize::from(self.product.is_gate())
    }

    /// Between rows in shared memory. It is odd, which spreads them over the banks.
    fn stride(&self) -> usize {
        run_vectors(self.units) + 1
    }

    /// The rows in a *band*, and the bands that different threads work on at once.
    fn bands(&self) -> [usize; 2] {
        let Some(MatrixUnits { plane, shape: [rows, ..] }) = self.units else { return [8, 2] };
        [rows, (MOST_THREADS / plane / 4).min(self.product.tile / rows)]
    }

    /// The bands of each thread.
    fn turns(&self) -> usize {
        self.product.tile / self.bands().iter().product::<usize>()
    }

    /// Of each band, the pieces that a thread has: columns, or else matrices.
    fn pieces(&self) -> usize {
        let across = self.units.map_or(ABREAST, |units| units.shape[1] * MOST_THREADS / units.plane / self.bands()[1]);
        COLUMNS / across
    }
}

/// Normalises an input, and stores it as the tiles take it. A NaN shows in the scale.
#[cube]
pub fn prepare(memory: &mut Memory, #[comptime] tiles: Tiles) {
    let product = comptime![tiles.product.clone()];
    let row = memory.index(product.count, 0usize, 0usize) + CUBE_POS_X as usize;
    if row < memory.index(tiles.end, 0usize, 0usize) {
        let mut shared = Shared::<[f32]>::new_slice(MOST_THREADS);
        let mut factor = 1.0f32;
        if let Some(norm) = product.norm {
            factor = inverse_size(memory, product.x, norm, row, 0usize, 0.0f32, &mut shared);
        }
        let own = row * comptime![product.inputs()] + CUBE_POS_Y as usize;
        let words = comptime![tiles.inputs.width - 4];
        let mut scale = 1.0f32;
        if comptime![tiles.units.is_some()] {
            let mut largest = 0u32;
            for column in range_stepped(thread(), product.columns, MOST_THREADS) {
                largest =
                    largest.max(u32::reinterpret(input(memory, product.clone(), row, column, factor)) & MAGNITUDE);
            }
            shared[thread()] = f32::reinterpret(largest);
            sync_cube();
            for other in 0..MOST_THREADS {
                largest = largest.max(u32::reinterpret(shared[other]));
            }
            let size = f32::reinterpret(largest);
            let inverse = select(size > 1e-30, LARGEST_INPUT / size, 0.0f32);
            scale = size / LARGEST_INPUT;
            for word in range_stepped(thread(), words, MOST_THREADS) {
                let low = input(memory, product.clone(), row, 2 * word, factor) * inverse;
                let high = input(memory, product.clone(), row, 2 * word + 1, factor) * inverse;
                memory.set_word(tiles.inputs, own, word, to_halves(low, high));
            }
        } else {
            for column in range_stepped(thread(), words, MOST_THREADS) {
                let value = input(memory, product.clone(), row, column, factor);
                memory.set(tiles.inputs, own, column, value);
            }
        }
        if thread() == 0 {
            memory.set(tiles.inputs, own, words, scale);
        }
    }
}

/// Zero past the last column.
#[cube]
fn input(memory: &Memory, #[comptime] product: Product, row: usize, column: usize, factor: f32) -> f32 {
    let mut value = 0.0f32;
    if column < product.columns {
        let x = memory.float(product.x, row, CUBE_POS_Y as usize * product.columns + column);
        value = normalized(memory, product.norm, x, factor, column);
    }
    value
}

/// Lists the members of one expert.
#[cube]
pub fn group(memory: &mut Memory, #[comptime] tiles: Tiles) {
    let (experts, lists) = comptime![(tiles.product.experts.unwrap(), tiles.lists.unwrap())];
    let route = comptime![experts.route.unwrap()];
    let expert = CUBE_POS_X as usize;
    let end = memory.index(tiles.end, 0usize, 0usize);
    let first = memory.index(tiles.product.count, 0usize, 0usize) + thread();
    let mut counts = Shared::<[u32]>::new_slice(MOST_THREADS);
    let mut at = 0usize;
    // Each thread counts its own, and then writes them after those of the earlier threads.
    #[unroll]
    for pass in 0..2usize {
        for row in range_stepped(first, end, MOST_THREADS) {
            // Broken scores may name an expert twice, and a list has room for a row once.
            let mut member = 0usize;
            for choice in 0..experts.used {
                if memory.float(route, row, choice) as usize == expert {
                    member = row * experts.used + choice + 1;
                }
            }
            if member > 0 {
                if comptime![pass == 1] {
                    memory.set_word(lists, 0usize, experts.all + expert * end + at, (member - 1) as u32);
                }
                at += 1;
            }
        }
        if comptime![pass == 0] {
            counts[thread()] = at as u32;
            sync_cube();
            at = 0;
            for earlier in 0..thread() {
                at += counts[earlier] as usize;
            }
        }
    }
    if thread() == MOST_THREADS - 1 {
        memory.set_word(lists, 0usize, expert, at as u32);
    }
}

#[cube]
fn members(memory: &Memory, #[comptime] tiles: Tiles) -> usize {
    if comptime![tiles.lists.is_some()] {
        memory.index(comptime![tiles.lists.unwrap()], 0usize, CUBE_POS_Z as usize)
    } else {
        memory.index(tiles.end, 0usize, 0usize) - memory.index(tiles.product.count, 0usize, 0usize)
    }
}

#[cube]
fn member(memory: &Memory, #[comptime] tiles: Tiles, index: usize) -> usize {
    let expert = CUBE_POS_Z as usize;
    if comptime![tiles.lists.is_some()] {
        let list = comptime![tiles.product.experts.unwrap().all] + expert * memory.index(tiles.end, 0usize, 0usize);
        memory.index(comptime![tiles.lists.unwrap()], 0usize, list + index)
    } else {
        (memory.index(tiles.product.count, 0usize, 0usize) + index) * comptime![tiles.product.used()] + expert
    }
}

/// Where a member's input starts, in vectors.
#[cube]
fn input_of(#[comptime] tiles: Tiles, member: usize) -> usize {
    member / comptime![tiles.product.used() / tiles.product.inputs()] * comptime![tiles.inputs.width / 4]
}

/// A thread's share of the tile's results: in `plain`, or else in `matrices`.
#[derive(CubeType)]
struct Sums {
    plain: Array<f32>,
    matrices: Sequence<cmma::Matrix<f32>>,
}

#[cube]
pub fn multiply(memory: &mut Memory, #[comptime] tiles: Tiles) {
    let (tile, runs) = comptime![(tiles.product.tile, tiles.product.columns.div_ceil(RUN))];
    let (stride, vectors) = comptime![(tiles.stride(), run_vectors(tiles.units) / 2)];
    let first = CUBE_POS_Y as usize * tile;
    let count = members(memory, tiles.clone());
    if first < count {
        // The weights' rows, and then the inputs'.
        let mut shared = Shared::<[Four]>::new_slice((COLUMNS + tile) * stride);
        let mut sums = Sums::new(tiles.clone());
        let line = thread() % COLUMNS;
        let half = thread() / COLUMNS;
        let source = input_of(tiles.clone(), member(memory, tiles.clone(), (first + line).min(count - 1)));
        let mut raw = Array::<u32>::new(MOST_RAW_WORDS);
        let mut x = Array::<Four>::new(vectors);
        // A run is on its way from memory while the one before it is multiplied.
        for run in 0..runs + 1 {
            if run < runs {
                each_weight(memory, tiles.clone(), run, &mut raw, &mut shared, false);
                #[unroll]
                for vector in 0..vectors {
                    x[vector] = memory.four(tiles.input_vectors, source + (2 * run + half) * vectors + vector);
                }
            }
            if run > 0 {
                sums.add(tiles.clone(), &shared);
            }
            sync_cube();
            if run < runs {
                each_weight(memory, tiles.clone(), run, &mut raw, &mut shared, true);
                if line < tile {
                    #[unroll]
                    for vector in 0..vectors {
                        shared[(COLUMNS + line) * stride + half * vectors + vector] = x[vector];
                    }
                }
            }
            sync_cube();
        }
        finish(memory, tiles, &sums, first, count);
    }
}

/// Fetches the thread's half of a cell, or else expands what was fetched.
#[cube]
fn each_weight(
    memory: &Memory,
    #[comptime] tiles: Tiles,
    run: usize,
    raw: &mut Array<u32>,
    shared: &mut Shared<[Four]>,
    #[comptime] expands: bool,
) {
    let (outputs, vectors) = comptime![(tiles.outputs(), run_vectors(tiles.units) / 2)];
    let line = thread() % COLUMNS;
    let half = thread() / COLUMNS;
    #[unroll]
    for index in 0..comptime![tiles.product.parts.len()] {
        let matrix = comptime![tiles.product.parts[index].matrix.clone()];
        let group = CUBE_POS_X as usize - comptime![tiles.product.first_group(index, outputs)];
        let side = comptime![if tiles.product.is_gate() { index } else { 0 }];
        if group < comptime![matrix.layout.rows.div_ceil(outputs)] && line / outputs == side {
            let row = (group * outputs + line % outputs).min(matrix.layout.rows - 1);
            let cell =
                (CUBE_POS_Z as usize * comptime![matrix.layout.panels()] + row / LANES) * matrix.layout.runs + run;
            if comptime![!expands] {
                matrix::fetch_half(memory, matrix, cell, row % LANES, half, raw);
            } else {
                let weights = matrix::expand_half(memory, matrix, cell, row % LANES, half, &*raw);
                #[unroll]
                for vector in 0..vectors {
                    let mut four = Vector::<u32, Const<4>>::empty();
                    if comptime![tiles.units.is_some()] {
                        four = units::pack(&weights, 8 * vector);
                    } else {
                        #[unroll]
                        for word in 0..4usize {
                            four.insert(word, u32::reinterpret(weights[4 * vector + word]));
                        }
                    }
                    shared[line * comptime![tiles.stride()] + half * vectors + vector] = four;
                }
            }
        }
    }
}

#[cube]
impl Sums {
    fn new(#[comptime] tiles: Tiles) -> Sums {
        let count = comptime![tiles.turns() * tiles.pieces()];
        let mut plain = Array::<f32>::new(count);
        #[unroll]
        for index in 0..count {
            plain[index] = 0.0;
        }
        let matrices = units::sums(tiles.units, count);
        Sums { plain, matrices }
    }

    fn add(&mut self, #[comptime] tiles: Tiles, shared: &Shared<[Four]>) {
        let (stride, turns, pieces) = comptime![(tiles.stride(), tiles.turns(), tiles.pieces())];
        let (band, down) = comptime![(tiles.bands()[0], tiles.bands()[1])];
        if comptime![tiles.units.is_some()] {
            let units = comptime![tiles.units.unwrap()];
            let (width, depth) = comptime![(units.shape[1], units.shape[2])];
            let plane = plane_number(units);
            #[unroll]
            for step in 0..RUN / depth {
                let mut weights = Sequence::<cmma::Matrix<f16>>::new();
                #[unroll]
                for piece in 0..pieces {
                    let at = (plane / down * pieces + piece) * width * stride + step * depth / 8;
                    weights.push(units::right(units, shared, at, stride));
                }
                #[unroll]
                for turn in 0..turns {
                    let at = (COLUMNS + (turn * down + plane % down) * band) * stride + step * depth / 8;
                    let x = units::left(units, shared, at, stride);
                    #[unroll]
                    for piece in 0..pieces {
                        let sum = self.matrices.index(turn * pieces + piece);
                        cmma::execute(&x, weights.index(piece), sum, sum);
                    }
                }
            }
        } else {
            for vector in 0..RUN / 4 {
                #[unroll]
                for piece in 0..pieces {
                    let weights = shared[(piece * ABREAST + thread() % ABREAST) * stride + vector];
                    #[unroll]
                    for turn in 0..turns {
                        let x = shared[(COLUMNS + turn * down * band + thread() / ABREAST) * stride + vector];
                        #[unroll]
                        for word in 0..4usize {
                            self.plain[turn * pieces + piece] = fma(
                                f32::reinterpret(weights.extract(word)),
                                f32::reinterpret(x.extract(word)),
                                self.plain[turn * pieces + piece],
                            );
                        }
                    }
                }
            }
        }
    }

    /// The threads that have band `own` of this turn write it to `results`.
    fn show(&self, #[comptime] tiles: Tiles, #[comptime] turn: usize, own: usize, results: &mut Shared<[f32]>) {
        let (pieces, band, down) = comptime![(tiles.pieces(), tiles.bands()[0], tiles.bands()[1])];
        #[unroll]
        for piece in 0..pieces {
            if comptime![tiles.units.is_some()] {
                let units = comptime![tiles.units.unwrap()];
                let at = (plane_number(units) / down * pieces + piece) * comptime![units.shape[1]];
                if plane_number(units) % down == own {
                    let sum = self.matrices.index(turn * pieces + piece);
                    cmma::store(&mut results[at..at + 1], sum, comptime![COLUMNS as u32], MatrixLayout::RowMajor);
                }
            } else if thread() / ABREAST / band == own {
                results[thread() / ABREAST % band * COLUMNS + piece * ABREAST + thread() % ABREAST] =
                    self.plain[turn * pieces + piece];
            }
        }
    }
}

/// Bands pass through shared memory in turn, which brings a gate's two parts together.
#[cube]
fn finish(memory: &mut Memory, #[comptime] tiles: Tiles, sums: &Sums, first: usize, count: usize) {
    let (outputs, band, down) = comptime![(tiles.outputs(), tiles.bands()[0], tiles.bands()[1])];
    let mut results = Shared::<[f32]>::new_slice(band * COLUMNS);
    #[unroll]
    for turn in 0..comptime![tiles.turns()] {
        for own in 0..down {
            sums.show(tiles.clone(), turn, own, &mut results);
            sync_cube();
            let start = first + (turn * down + own) * band;
            for index in range_stepped(start + thread() / outputs, (start + band).min(count), MOST_THREADS / outputs) {
                let member = member(memory, tiles.clone(), index);
                let last = input_of(tiles.clone(), member) + comptime![tiles.inputs.width / 4 - 1];
                let scale = f32::reinterpret(memory.four(tiles.input_vectors, last).extract(0usize));
                let at = (index - start) * COLUMNS + thread() % outputs;
                let gate = results[at] * scale;
                let up = results[at + (COLUMNS - outputs)] * scale;
                emit(memory, comptime![tiles.product.clone()], outputs, member, CUBE_POS_Z as usize, gate, up);
            }
            sync_cube();
        }
    }
}
