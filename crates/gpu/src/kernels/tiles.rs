//! Products of many rows. A workgroup takes a tile of rows and [`COLUMNS`] columns of the output, a *step* of runs at a time.
//!
//! It expands the step's weights into shared memory, where all formats look alike. Matrix units take them as `f16` and add in
//! `f32`. Without such units, all is `f32`. A row's bits depend on no other row.

use cubecl_core as cubecl;
use cubecl_core::cmma::{self, MatrixLayout};
use cubecl_core::prelude::*;
use half::f16;
use vicugna_formats::RUN;

use super::inputs::{Input, staged_factor};
use super::matrix::{self, LANES, MOST_RAW_WORDS};
use super::memory::{Four, thread};
use super::product::{Product, addend, emit, input_of};
use super::units::{self, MatrixUnits, SWIZZLE, plane_number};
use super::{MOST_THREADS, Memory, View};

/// Two threads fetch each column's step.
const COLUMNS: usize = MOST_THREADS / 2;
/// Between the rows of results in shared memory, which it spreads over the banks.
const RESULTS: usize = COLUMNS + 8;
const LEAST_ROWS: usize = 32;
/// The threads that share a row of the tile, where there are no matrix units.
const ABREAST: usize = 16;
/// How many steps ahead weights are called into the cache, and how many at once.
const HINTED: usize = 4;

#[derive(Clone, Debug)]
pub struct Tiles {
    /// It takes the rows from its `count` on.
    pub product: Product,
    pub end: View,
    /// With a route: how many members each expert has, and then a list of them for each, with room for all rows.
    /// A *member* is a row's number times the experts that it uses, plus one of its choices.
    pub lists: Option<View>,
    pub units: Option<MatrixUnits>,
    /// They replace `units` if there are enough rows.
    pub async_units: Option<MatrixUnits>,
}

fn run_vectors(units: Option<MatrixUnits>) -> usize {
    if units.is_some() { RUN / 8 } else { RUN / 4 }
}

/// Of a staged input, which has whole steps of either size.
pub fn row_vectors(input: Input, units: Option<MatrixUnits>) -> usize {
    input.runs().next_multiple_of(2) * run_vectors(units)
}

impl Tiles {
    /// Sets the tile for about this many rows.
    pub fn fit(&mut self, rows: usize) {
        self.product.tile = match rows {
            ..=LEAST_ROWS => LEAST_ROWS,
            _ if self.units.is_some() => 128,
            _ => 64,
        };
        if rows > LEAST_ROWS && self.async_units.is_some() {
            self.units = self.async_units;
        }
    }

    pub fn groups(&self) -> usize {
        self.product.first_group(self.product.parts.len(), self.outputs())
    }

    /// A gate's two parts each have half of the columns.
    fn outputs(&self) -> usize {
        COLUMNS >> usize::from(self.product.is_gate())
    }

    fn is_async(&self) -> bool {
        self.units.is_some() && self.units == self.async_units
    }

    fn step_runs(&self) -> usize {
        if self.is_async() { 2 } else { 1 }
    }

    /// The vectors of a *line*: one step of a column's weights, or of an input.
    fn line(&self) -> usize {
        self.step_runs() * run_vectors(self.units)
    }

    /// Between lines in shared memory. It is odd, which spreads them over the banks, unless they are swizzled.
    fn stride(&self) -> usize {
        self.line() + usize::from(!self.is_async())
    }

    /// The steps that shared memory has room for. Asynchronous units read the last ones while the next is written.
    fn buffers(&self) -> usize {
        if self.is_async() { 2 } else { 1 }
    }

    /// The rows in a *band*, and the bands that different threads work on at once.
    fn bands(&self) -> [usize; 2] {
        let Some(MatrixUnits { plane, shape: [rows, columns, _] }) = self.units else { return [8, 2] };
        [rows, (MOST_THREADS / plane / (COLUMNS / columns).min(4)).min(self.product.tile / rows)]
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

/// The members of the workgroup's expert.
#[derive(CubeType)]
struct Members {
    /// Of their list, or else their first row.
    start: usize,
    count: usize,
}

#[cube]
impl Members {
    fn new(memory: &Memory, #[comptime] tiles: Tiles) -> Members {
        let end = memory.index(tiles.end, 0usize, 0usize);
        let mut start = memory.index(tiles.product.count, 0usize, 0usize);
        let mut count = end - start;
        if let Some(lists) = tiles.lists {
            start = comptime![tiles.product.experts.unwrap().all] + CUBE_POS_Z as usize * end;
            count = memory.index(lists, 0usize, CUBE_POS_Z as usize);
        }
        Members { start, count }
    }

    /// The last stands in for those past it.
    fn get(&self, memory: &Memory, #[comptime] tiles: Tiles, index: usize) -> usize {
        let at = self.start + index.min(self.count - 1);
        if comptime![tiles.lists.is_some()] {
            memory.index(comptime![tiles.lists.unwrap()], 0usize, at)
        } else {
            at * comptime![tiles.product.used()] + CUBE_POS_Z as usize
        }
    }
}

/// A thread's share of the tile's results: in `plain`, or else in `matrices`.
#[derive(CubeType)]
struct Sums {
    plain: Array<f32>,
    matrices: Sequence<cmma::Matrix<f32>>,
}

#[cube]
pub fn multiply(memory: &mut Memory, #[comptime] tiles: Tiles) {
    let (tile, input, line) = comptime![(tiles.product.tile, tiles.product.input, tiles.line())];
    let (steps, loads) = comptime![(input.runs().div_ceil(tiles.step_runs()), (tile * line).div_ceil(MOST_THREADS))];
    let (buffers, size) = comptime![(tiles.buffers(), (COLUMNS + tile) * tiles.stride())];
    let first = CUBE_POS_Y as usize * tile;
    let members = Members::new(memory, tiles.clone());
    if first < members.count {
        // Each buffer has the weights' lines, and then the inputs'.
        let alignment = comptime![if tiles.is_async() { SWIZZLE * SWIZZLE * 16 } else { 16 }];
        let mut shared = Shared::<[Four]>::new_aligned_slice(buffers * size, alignment);
        let mut sums = Sums::new(tiles.clone());
        let mut sources = Array::<usize>::new(loads);
        #[unroll]
        for load in 0..loads {
            let member = members.get(memory, tiles.clone(), first + thread() / line + load * (MOST_THREADS / line));
            sources[load] =
                input_of(comptime![tiles.product.clone()], member) * (input.staged.width / 4) + thread() % line;
        }
        let mut raws = Sequence::<Array<u32>>::new();
        #[unroll]
        for _ in 0..4usize {
            raws.push(Array::<u32>::new(MOST_RAW_WORDS));
        }
        let mut x = Array::<Four>::new(loads);
        // A step's weights are fetched in one turn, expanded in the next and multiplied in a third.
        each_weight(memory, tiles.clone(), 0usize, &mut raws, &mut shared, 0usize, false);
        for step in 0..steps + 1 {
            let own = step.min(steps - 1);
            #[unroll]
            for index in 0..2 * MOST_RAW_WORDS {
                let word = raws.index(index / MOST_RAW_WORDS)[index % MOST_RAW_WORDS];
                raws.index_mut(2 + index / MOST_RAW_WORDS)[index % MOST_RAW_WORDS] = word;
            }
            #[unroll]
            for load in 0..loads {
                x[load] = memory.four(input.staged_vectors, sources[load] + own * line);
            }
            each_weight(memory, tiles.clone(), (step + 1).min(steps - 1), &mut raws, &mut shared, 0usize, false);
            if step > 0 {
                sums.add(tiles.clone(), &shared, (step - 1) % buffers * size);
            }
            if comptime![buffers == 1] {
                sync_cube();
            }
            let buffer = step % buffers * size;
            each_weight(memory, tiles.clone(), own, &mut raws, &mut shared, buffer, true);
            #[unroll]
            for load in 0..loads {
                let row = thread() / line + load * (MOST_THREADS / line);
                if comptime![tile * line >= MOST_THREADS].runtime() || row < tile {
                    shared[buffer + place(tiles.clone(), COLUMNS + row, thread() % line)] = x[load];
                }
            }
            if comptime![tiles.is_async()] {
                units::publish();
                units::wait(comptime![buffers - 2]);
            }
            sync_cube();
        }
        if comptime![tiles.is_async()] {
            units::wait(0usize);
            sync_cube();
        }
        finish(memory, tiles, &sums, first, &members);
    }
}

/// Where a line's vector lies in a buffer.
#[cube]
fn place(#[comptime] tiles: Tiles, line: usize, vector: usize) -> usize {
    line * comptime![tiles.stride()] + if comptime![tiles.is_async()] { vector ^ (line % SWIZZLE) } else { vector }
}

/// Fetches the thread's half of a line into the first two of `raws`, or else expands the other two into a buffer.
#[cube]
fn each_weight(
    memory: &Memory,
    #[comptime] tiles: Tiles,
    step: usize,
    raws: &mut Sequence<Array<u32>>,
    shared: &mut Shared<[Four]>,
    buffer: usize,
    #[comptime] expands: bool,
) {
    let (outputs, halves, vectors) = comptime![(tiles.outputs(), tiles.step_runs(), run_vectors(tiles.units) / 2)];
    let line = thread() % COLUMNS;
    #[unroll]
    for index in 0..comptime![tiles.product.parts.len()] {
        let matrix = comptime![tiles.product.parts[index].matrix.clone()];
        let (runs, fetches) = comptime![(matrix.layout.runs, matrix.layout.fetches())];
        let group = CUBE_POS_X as usize - comptime![tiles.product.first_group(index, outputs)];
        let is_own = if comptime![tiles.product.is_gate()] {
            line / outputs == index
        } else {
            comptime![tiles.product.parts.len() == 1].runtime()
                || group < comptime![matrix.layout.rows.div_ceil(outputs)]
        };
        if is_own {
            let row = (group * outputs + line % outputs).min(matrix.layout.rows - 1);
            let panel = (CUBE_POS_Z as usize * comptime![matrix.layout.panels()] + row / LANES) * runs;
            // The inputs past the last run are zeros.
            let run = (step * halves + thread() / COLUMNS * halves / 2).min(runs - 1);
            #[unroll]
            for own in 0..halves {
                let half = if comptime![halves == 2] { own.runtime() } else { thread() / COLUMNS };
                if comptime![expands] {
                    let raw = raws.index(2 + own % fetches);
                    let weights = matrix::expand_half(memory, matrix.clone(), panel + run, row % LANES, half, raw);
                    #[unroll]
                    for vector in 0..vectors {
                        let at =
                            place(tiles.clone(), line, thread() / COLUMNS * halves * vectors + own * vectors + vector);
                        shared[buffer + at] = vector_of(tiles.units, &weights, vector);
                    }
                } else if comptime![own < fetches] {
                    matrix::fetch_half(memory, matrix.clone(), panel + run, row % LANES, half, raws.index_mut(own));
                }
            }
            if comptime![!expands && memory.overlaps].runtime() && step.is_multiple_of(HINTED) {
                let (next, own) = (panel + (step + HINTED) * halves, thread() / COLUMNS * LANES + line % LANES);
                matrix::prefetch(memory, matrix, next, HINTED * halves, panel + runs, own, 2 * LANES);
            }
        }
    }
}

#[cube]
fn vector_of(#[comptime] units: Option<MatrixUnits>, weights: &Array<f32>, #[comptime] vector: usize) -> Four {
    if comptime![units.is_some()] {
        units::pack(weights, 8 * vector, 1usize)
    } else {
        let mut four = Vector::<u32, Const<4>>::empty();
        #[unroll]
        for word in 0..4usize {
            four.insert(word, u32::reinterpret(weights[4 * vector + word]));
        }
        four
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

    fn add(&mut self, #[comptime] tiles: Tiles, shared: &Shared<[Four]>, buffer: usize) {
        let (stride, turns, pieces) = comptime![(tiles.stride(), tiles.turns(), tiles.pieces())];
        let (band, down) = comptime![(tiles.bands()[0], tiles.bands()[1])];
        if comptime![tiles.units.is_some()] {
            let units = comptime![tiles.units.unwrap()];
            let (width, depth) = comptime![(units.shape[1], units.shape[2])];
            let plane = plane_number(units);
            if comptime![tiles.is_async()] {
                units::begin();
            }
            #[unroll]
            for step in 0..comptime![tiles.step_runs() * RUN / depth] {
                let mut weights = Sequence::<cmma::Matrix<f16>>::new();
                #[unroll]
                for piece in 0..pieces {
                    let at = (plane / down * pieces + piece) * width * stride + step * depth / 8;
                    weights.push(units::right(units, shared, buffer + at, stride));
                }
                #[unroll]
                for turn in 0..turns {
                    let at = (COLUMNS + (turn * down + plane % down) * band) * stride + step * depth / 8;
                    let x = units::left(units, shared, buffer + at, stride);
                    #[unroll]
                    for piece in 0..pieces {
                        let sum = self.matrices.index(turn * pieces + piece);
                        cmma::execute(&x, weights.index(piece), sum, sum);
                    }
                }
            }
            if comptime![tiles.is_async()] {
                units::commit();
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
                    cmma::store(&mut results[at..at + 1], sum, comptime![RESULTS as u32], MatrixLayout::RowMajor);
                }
            } else if thread() / ABREAST / band == own {
                results[thread() / ABREAST % band * RESULTS + piece * ABREAST + thread() % ABREAST] =
                    self.plain[turn * pieces + piece];
            }
        }
    }
}

/// Bands pass through shared memory in turn, which brings a gate's two parts together.
#[cube]
fn finish(memory: &mut Memory, #[comptime] tiles: Tiles, sums: &Sums, first: usize, members: &Members) {
    let (outputs, band, down) = comptime![(tiles.outputs(), tiles.bands()[0], tiles.bands()[1])];
    let (product, apart) = comptime![(tiles.product.clone(), MOST_THREADS / outputs)];
    // All of a batch's loads come before its stores, and so are under way at once.
    let batch = comptime![if memory.unrolls { (band / apart).min(16) } else { 1 }];
    let mut results = Shared::<[f32]>::new_aligned_slice(band * RESULTS, 32usize);
    let mut own_members = Array::<usize>::new(batch);
    let mut loaded = Array::<f32>::new(2 * batch);
    #[unroll]
    for turn in 0..comptime![tiles.turns()] {
        for own in 0..down {
            sums.show(tiles.clone(), turn, own, &mut results);
            sync_cube();
            let start = first + (turn * down + own) * band;
            for row in range_stepped(thread() / outputs, band, batch * apart) {
                #[unroll]
                for index in 0..batch {
                    let member = members.get(memory, tiles.clone(), start + row + index * apart);
                    own_members[index] = member;
                    loaded[2 * index] = staged_factor(memory, product.input, input_of(product.clone(), member));
                    loaded[2 * index + 1] = addend(memory, product.clone(), outputs, member);
                }
                #[unroll]
                for index in 0..batch {
                    let at = (row + index * apart) * RESULTS + thread() % outputs;
                    let mut second = loaded[2 * index + 1];
                    if comptime![product.is_gate()] {
                        second = results[at + outputs] * loaded[2 * index];
                    }
                    if start + row + index * apart < members.count {
                        let value = results[at] * loaded[2 * index];
                        emit(memory, product.clone(), outputs, own_members[index], CUBE_POS_Z as usize, value, second);
                    }
                }
            }
            sync_cube();
        }
    }
}
