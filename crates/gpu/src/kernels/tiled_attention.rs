//! The attention of a prompt, on matrix units. A workgroup takes one head of [`ROWS`] rows of a sequence, a page at a time.
//!
//! The units' sums cannot be scaled by row. So a first pass finds each row's largest score, and a second adds up the values.

use cubecl_core as cubecl;
use cubecl_core::cmma::{self, Matrix, MatrixLayout};
use cubecl_core::prelude::*;
use half::f16;
use vicugna_program::{CacheFormat, PAGE_TOKENS};

use super::attention::{Attention, end_seen};
use super::cache::{self, FIRST_SEEN, Store, in_range};
use super::memory::{Four, thread};
use super::units::{self, MatrixUnits, plane_number};
use super::{Memory, View};

pub const ROWS: usize = 64;
/// The most columns of a head in shared memory at once.
const SLAB: usize = 128;
/// Queries stay in registers.
const WIDEST_KEY: usize = 2 * SLAB;
/// Every shape of unit divides it.
const GRAIN: usize = 16;

/// In vectors: the strides of lines of a slab's columns and of a page's positions, which are odd to spread them over the
/// banks, and where the values and the weights follow the keys.
const WIDE: usize = SLAB / 8 + 1;
const NARROW: usize = PAGE_TOKENS / 8 + 1;
const VALUES: usize = PAGE_TOKENS * WIDE;
const WEIGHTS: usize = VALUES + SLAB * NARROW;

#[derive(Clone, Copy, Debug)]
pub struct TiledAttention {
    pub op: Attention,
    /// How many tiles there are, and then each one's first row and last row.
    pub tiles: View,
    pub units: MatrixUnits,
}

impl TiledAttention {
    pub fn suits(op: Attention) -> bool {
        let is_rounded = |store: Store| store.shape.format != CacheFormat::F32;
        let (key_width, slabs) = (op.keys.shape.width, op.value_width.div_ceil(SLAB));
        let is_even = key_width.is_multiple_of(GRAIN) && op.value_width.is_multiple_of(slabs * GRAIN);
        is_rounded(op.keys) && is_rounded(op.values) && key_width <= WIDEST_KEY && is_even
    }

    /// A plane has as many rows as its unit.
    pub fn threads(self) -> usize {
        ROWS / self.units.shape[0] * self.units.plane
    }

    /// Each slab of values has its own workgroups.
    pub fn slabs(self) -> usize {
        self.op.value_width.div_ceil(SLAB)
    }

    fn value_slab(self) -> usize {
        self.op.value_width / self.slabs()
    }

    fn key_slab(self, index: usize) -> usize {
        (self.op.keys.shape.width - index * SLAB).min(SLAB)
    }

    /// The threads that share a row.
    fn team(self) -> usize {
        self.threads() / ROWS
    }
}

#[cube]
pub fn attend(memory: &mut Memory, #[comptime] tiled: TiledAttention) {
    let (op, units) = comptime![(tiled.op, tiled.units)];
    let tile = CUBE_POS_Y as usize + 1;
    if tile <= memory.index(tiled.tiles, 0usize, 0usize) {
        let first_row = memory.index(tiled.tiles, tile, 0usize);
        let last_row = memory.index(tiled.tiles, tile, 1usize);
        let row = (first_row + thread() % ROWS).min(last_row);
        let mut factors = Shared::<[Four]>::new_slice(WEIGHTS + ROWS * NARROW);
        // By position or by column, and then by row.
        let mut results = Shared::<[f32]>::new_slice(PAGE_TOKENS * ROWS);
        let queries = load_queries(memory, tiled, row, &mut factors);
        let sums = units::sums(comptime![Some(units)], comptime![tiled.value_slab() / units.shape[1]]);

        let first = memory.index(op.places, first_row, FIRST_SEEN);
        let end = end_seen(memory, op, last_row);
        let mut most = f32::new(comptime![f32::MIN]);
        let mut total = 0.0f32;
        if let Some(sinks) = op.sinks {
            most = memory.float(sinks, 0usize, CUBE_POS_X as usize);
        }
        for pass in 0..2u32 {
            for start in range_stepped(first / PAGE_TOKENS * PAGE_TOKENS, end, PAGE_TOKENS) {
                let page = cache::page_of(memory, op.places, first_row, start);
                score(memory, tiled, &queries, page, &mut factors, &mut results);
                if pass == 0 {
                    for index in 0..comptime![PAGE_TOKENS / tiled.team()] {
                        let at = index * comptime![tiled.team()] + thread() / ROWS;
                        if is_seen(memory, op, row, start + at) {
                            most = most.max(results[at * ROWS + thread() % ROWS] * op.scale);
                        }
                    }
                } else {
                    total += weigh(memory, tiled, row, start, most, &results, &mut factors);
                    load_values(memory, tiled, page, first.max(start) - start, end - start, &mut factors);
                    sync_cube();
                    add_values(tiled, &factors, &sums);
                }
            }
            share(select(pass == 0, most, total), &mut results);
            total = 0.0;
            for member in 0..comptime![tiled.team()] {
                let other = results[member * ROWS + thread() % ROWS];
                most = select(pass == 0, most.max(other), most);
                total += select(pass == 0, 0.0f32, other);
            }
        }
        if let Some(sinks) = op.sinks {
            total += (memory.float(sinks, 0usize, CUBE_POS_X as usize) - most).exp();
        }

        #[unroll]
        for grain in 0..comptime![tiled.value_slab() / GRAIN] {
            sync_cube();
            show(units, &sums, grain * GRAIN, GRAIN, &mut results);
            let start =
                (CUBE_POS_X as usize * comptime![tiled.slabs()] + CUBE_POS_Z as usize) * comptime![tiled.value_slab()];
            if first_row + thread() % ROWS <= last_row {
                for column in range_stepped(thread() / ROWS, GRAIN, comptime![tiled.team()]) {
                    memory.set(
                        op.y,
                        row,
                        start + grain * GRAIN + column,
                        results[column * ROWS + thread() % ROWS] / total,
                    );
                }
            }
        }
    }
}

#[cube]
fn is_seen(memory: &Memory, #[comptime] op: Attention, row: usize, position: usize) -> bool {
    position >= memory.index(op.places, row, FIRST_SEEN) && position < end_seen(memory, op, row)
}

#[cube]
fn share(own: f32, results: &mut Shared<[f32]>) {
    sync_cube();
    results[thread()] = own;
    sync_cube();
}

/// Writes `count` columns of `sums` to `results`, from column `start` on.
#[cube]
fn show(
    #[comptime] units: MatrixUnits,
    sums: &Sequence<Matrix<f32>>,
    #[comptime] start: usize,
    #[comptime] count: usize,
    results: &mut Shared<[f32]>,
) {
    let (band, width) = comptime![(units.shape[0], units.shape[1])];
    #[unroll]
    for piece in 0..count / width {
        let at = piece * width * ROWS + plane_number(units) * band;
        cmma::store(
            &mut results[at..at + 1],
            sums.index(start / width + piece),
            comptime![ROWS as u32],
            MatrixLayout::ColMajor,
        );
    }
    sync_cube();
}

#[cube]
fn load_queries(
    memory: &Memory,
    #[comptime] tiled: TiledAttention,
    row: usize,
    factors: &mut Shared<[Four]>,
) -> Sequence<Matrix<f16>> {
    let (key_width, band, depth) = comptime![(tiled.op.keys.shape.width, tiled.units.shape[0], tiled.units.shape[2])];
    let mut queries = Sequence::<Matrix<f16>>::new();
    let mut numbers = Array::<f32>::new(8usize);
    #[unroll]
    for slab in 0..comptime![key_width.div_ceil(SLAB)] {
        sync_cube();
        for vector in range_stepped(thread() / ROWS, comptime![tiled.key_slab(slab) / 8], comptime![tiled.team()]) {
            #[unroll]
            for index in 0..8usize {
                let column = CUBE_POS_X as usize * key_width + 8 * vector + (slab * SLAB + index);
                numbers[index] = in_range(memory.float(tiled.op.queries, row, column));
            }
            factors[thread() % ROWS * WIDE + vector] = units::pack(&numbers, 0usize);
        }
        sync_cube();
        #[unroll]
        for step in 0..comptime![tiled.key_slab(slab) / depth] {
            queries.push(units::left(
                tiled.units,
                &*factors,
                plane_number(tiled.units) * band * WIDE + step * depth / 8,
                WIDE,
            ));
        }
    }
    queries
}

#[cube]
fn number(
    memory: &Memory,
    #[comptime] op: Attention,
    #[comptime] store: Store,
    page: usize,
    position: usize,
    column: usize,
) -> f32 {
    let entry = cache::entry(store.shape, page, CUBE_POS_X as usize / comptime![op.group()], position);
    cache::read(memory, store, entry, column / comptime![store.shape.each()], column % comptime![store.shape.each()])
}

/// Leaves the products of the queries with a page's keys in `results`.
#[cube]
fn score(
    memory: &Memory,
    #[comptime] tiled: TiledAttention,
    queries: &Sequence<Matrix<f16>>,
    page: usize,
    factors: &mut Shared<[Four]>,
    results: &mut Shared<[f32]>,
) {
    let (op, width, depth) = comptime![(tiled.op, tiled.units.shape[1], tiled.units.shape[2])];
    let scores = units::sums(comptime![Some(tiled.units)], PAGE_TOKENS / width);
    let mut numbers = Array::<f32>::new(8usize);
    #[unroll]
    for slab in 0..comptime![op.keys.shape.width.div_ceil(SLAB)] {
        let position = thread() % PAGE_TOKENS;
        sync_cube();
        for vector in range_stepped(
            thread() / PAGE_TOKENS,
            comptime![tiled.key_slab(slab) / 8],
            comptime![tiled.threads() / PAGE_TOKENS],
        ) {
            #[unroll]
            for index in 0..8usize {
                numbers[index] = number(memory, op, op.keys, page, position, 8 * vector + (slab * SLAB + index));
            }
            factors[position * WIDE + vector] = units::pack(&numbers, 0usize);
        }
        sync_cube();
        #[unroll]
        for step in 0..comptime![tiled.key_slab(slab) / depth] {
            #[unroll]
            for piece in 0..PAGE_TOKENS / width {
                let keys = units::right(
                    tiled.units,
                    &*factors,
                    comptime![piece * width * WIDE + step * depth / 8].runtime(),
                    WIDE,
                );
                cmma::execute(
                    queries.index(slab * SLAB / depth + step),
                    &keys,
                    scores.index(piece),
                    scores.index(piece),
                );
            }
        }
    }
    show(tiled.units, &scores, 0usize, PAGE_TOKENS, results);
}

/// Turns the thread's scores into weights, and returns their sum.
#[cube]
fn weigh(
    memory: &Memory,
    #[comptime] tiled: TiledAttention,
    row: usize,
    start: usize,
    most: f32,
    results: &Shared<[f32]>,
    factors: &mut Shared<[Four]>,
) -> f32 {
    let mut numbers = Array::<f32>::new(8usize);
    let mut total = 0.0f32;
    for vector in range_stepped(thread() / ROWS, PAGE_TOKENS / 8, comptime![tiled.team()]) {
        #[unroll]
        for index in 0..8usize {
            let weight = (results[(8 * vector + index) * ROWS + thread() % ROWS] * tiled.op.scale - most).exp();
            numbers[index] = select(is_seen(memory, tiled.op, row, start + 8 * vector + index), weight, 0.0f32);
            total += numbers[index];
        }
        factors[WEIGHTS + thread() % ROWS * NARROW + vector] = units::pack(&numbers, 0usize);
    }
    total
}

/// Those outside `from..to` of the page are zero, since they may be anything.
#[cube]
fn load_values(
    memory: &Memory,
    #[comptime] tiled: TiledAttention,
    page: usize,
    from: usize,
    to: usize,
    factors: &mut Shared<[Four]>,
) {
    let (op, slab) = comptime![(tiled.op, tiled.value_slab())];
    let mut numbers = Array::<f32>::new(8usize);
    for task in range_stepped(thread(), slab * PAGE_TOKENS / 8, comptime![tiled.threads()]) {
        #[unroll]
        for index in 0..8usize {
            let position = task / slab * 8 + index;
            let value = number(memory, op, op.values, page, position, CUBE_POS_Z as usize * slab + task % slab);
            numbers[index] = select(position >= from && position < to, value, 0.0f32);
        }
        factors[VALUES + task % slab * NARROW + task / slab] = units::pack(&numbers, 0usize);
    }
}

#[cube]
fn add_values(#[comptime] tiled: TiledAttention, factors: &Shared<[Four]>, sums: &Sequence<Matrix<f32>>) {
    let (band, width, depth) = comptime![(tiled.units.shape[0], tiled.units.shape[1], tiled.units.shape[2])];
    for step in 0..PAGE_TOKENS / depth {
        let weights = units::left(
            tiled.units,
            factors,
            WEIGHTS + plane_number(tiled.units) * band * NARROW + step * depth / 8,
            NARROW,
        );
        #[unroll]
        for piece in 0..comptime![tiled.value_slab() / width] {
            let values =
                units::right(tiled.units, factors, step * depth / 8 + (VALUES + piece * width * NARROW), NARROW);
            cmma::execute(&weights, &values, sums.index(piece), sums.index(piece));
        }
    }
}
