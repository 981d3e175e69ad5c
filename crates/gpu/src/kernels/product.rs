//! Products of up to eight rows in one pass over the weights, with the norm before them and the finish after.
//!
//! A workgroup takes a panel. Each thread has one of its rows and a *slice* of the runs, and the slices are added in order.
//! For a single row, the workgroup stages the input for itself, which spares a launch.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;
use vicugna_program::Finish;

use super::inputs::{self, CHUNK, Input, Staging};
use super::matrix::{self, Cell, HALF_RUN, LANES, MOST_RAW_WORDS, Matrix, zero};
use super::memory::{Four, thread};
use super::numbers::activate;
use super::{MOST_THREADS, Memory, View};

const SLICES: usize = MOST_THREADS / LANES;
/// The registers for weights that are on their way.
const RAW_WORDS: usize = 48;
/// In shared memory, for the inputs.
const STAGED_VECTORS: usize = 1536;

#[derive(Clone, Debug)]
pub struct Product {
    /// Of the rows that it takes.
    pub count: View,
    pub input: Input,
    pub parts: Vec<Part>,
    pub finish: Finish,
    pub residual: Option<View>,
    pub experts: Option<Experts>,
    /// Rows for each workgroup.
    pub tile: usize,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub matrix: Matrix,
    pub bias: Option<View>,
    pub y: View,
}

#[derive(Clone, Copy, Debug)]
pub struct Experts {
    pub route: Option<View>,
    pub used: usize,
    pub all: usize,
}

impl Product {
    /// The two parts of a gate share their workgroups.
    pub fn is_gate(&self) -> bool {
        matches!(self.finish, Finish::Gate(..))
    }

    /// Of a part, where each workgroup has this many `outputs`.
    pub fn first_group(&self, part: usize, outputs: usize) -> usize {
        let before = if self.is_gate() { part / 2 } else { part };
        self.parts[..before].iter().map(|part| part.matrix.layout.rows.div_ceil(outputs)).sum()
    }

    pub fn groups(&self) -> usize {
        self.first_group(self.parts.len(), LANES)
    }

    /// Each row then has workgroups of its own.
    pub fn is_routed(&self) -> bool {
        self.experts.is_some_and(|experts| experts.route.is_some())
    }

    /// The experts of a row.
    pub fn used(&self) -> usize {
        self.experts.map_or(1, |experts| experts.used)
    }

    pub fn staging(&self) -> Staging {
        let has = |is_quantized| self.parts.iter().any(|part| part.matrix.layout.format.is_quantized() == is_quantized);
        Staging::new(has(false), has(true))
    }

    fn own_staging(&self) -> Staging {
        if self.tile == 1 { self.staging().in_place() } else { self.staging() }
    }

    /// The runs of each row that are in shared memory at once.
    fn chunk(&self) -> usize {
        (1 << (STAGED_VECTORS / self.tile / self.own_staging().stride).ilog2()).min(CHUNK)
    }

    fn sides(&self) -> usize {
        1 + usize::from(self.is_gate())
    }

    /// The cells of each part that a thread loads at once.
    fn ahead(&self, unrolls: bool) -> usize {
        let words = self.parts.iter().map(|part| part.matrix.layout.raw_words()).max().unwrap_or(1) * self.sides();
        let most = (self.chunk() / SLICES).min(self.input.runs().div_ceil(SLICES).next_power_of_two());
        if unrolls { (1 << (RAW_WORDS / words).max(1).ilog2()).min(most) } else { 1 }
    }
}

/// The input of a member.
#[cube]
pub fn input_of(#[comptime] product: Product, member: usize) -> usize {
    member / comptime![product.used() / product.input.count()]
}

#[cube]
pub fn multiply(memory: &mut Memory, #[comptime] product: Product) {
    let tile = product.tile;
    let first_row = CUBE_POS_Y as usize * tile;
    // The first tile is never empty, and need not wait for the count.
    let mut count = 1usize;
    if first_row > 0 {
        count = memory.index(product.count, 0usize, 0usize);
    }
    if first_row < count {
        let mut expert = CUBE_POS_Z as usize;
        if let Some(route) = comptime![product.experts.and_then(|experts| experts.route)] {
            memory.wait();
            expert = memory.float(route, first_row, expert) as usize;
        }
        // For each row, the product and that of a gate's second part.
        let mut sums = Array::<f32>::new(2 * tile);
        #[unroll]
        for index in 0..2 * tile {
            sums[index] = 0.0;
        }
        let squares = add_products(memory, product.clone(), expert, &mut sums);

        let mut shared = Shared::<[f32]>::new_slice(tile * MOST_THREADS);
        let row = first_row + (thread() / LANES).min(tile - 1);
        let member = row * comptime![product.used()] + CUBE_POS_Z as usize;
        let mut second = addend(memory, product.clone(), LANES, member);
        let factor = if comptime![tile == 1] {
            inputs::factor(product.input, squares, &mut shared)
        } else {
            count = memory.index(product.count, 0usize, 0usize);
            inputs::staged_factor(memory, product.input, input_of(product.clone(), member))
        };
        let first = across_slices(&sums, 0usize, tile, &mut shared) * factor;
        if comptime![product.is_gate()] {
            second = across_slices(&sums, tile, tile, &mut shared) * factor;
        }
        if thread() / LANES < tile && row < count {
            emit(memory, product.clone(), LANES, member, expert, first, second);
        }
    }
}

/// Returns the thread's share of a single row's squares.
#[cube]
fn add_products(memory: &Memory, #[comptime] product: Product, expert: usize, sums: &mut Array<f32>) -> f32 {
    let (input, staging, chunk) = comptime![(product.input, product.own_staging(), product.chunk())];
    let (runs, batch) = comptime![(input.runs(), product.ahead(memory.unrolls) * SLICES)];
    let row_vectors = comptime![chunk.min(runs) * staging.stride];
    let mut staged = Shared::<[Four]>::new_slice(product.tile * row_vectors);
    let mut raws = Sequence::<Array<u32>>::new();
    #[unroll]
    for _ in 0..comptime![2 * product.sides() * product.ahead(memory.unrolls)] {
        raws.push(Array::<u32>::new(MOST_RAW_WORDS));
    }
    let mut squares = 0.0f32;
    let first_member = CUBE_POS_Y as usize * comptime![product.tile * product.used()] + CUBE_POS_Z as usize;
    for start in range_stepped(0usize, runs, batch) {
        // The weights are on their way while the input is staged, or is still being computed.
        each_cell(memory, product.clone(), expert, start, &mut raws, &staged, sums, false);
        if start % chunk == 0 {
            if start > 0 {
                sync_cube();
            }
            if comptime![product.tile == 1] {
                inputs::stage(
                    memory,
                    input,
                    staging,
                    input_of(product.clone(), first_member),
                    start,
                    &mut staged,
                    &mut squares,
                );
            } else {
                memory.wait();
                for at in range_stepped(thread(), (runs - start).min(chunk) * staging.stride, MOST_THREADS) {
                    #[unroll]
                    for row in 0..product.tile {
                        let own = input_of(product.clone(), first_member + row * comptime![product.used()]);
                        staged[at + row * row_vectors] = memory
                            .four(input.staged_vectors, own * (input.staged.width / 4) + start * staging.stride + at);
                    }
                }
                sync_cube();
            }
        }
        each_cell(memory, product.clone(), expert, start, &mut raws, &staged, sums, true);
    }
    squares
}

/// Fetches the thread's cells among the runs from `start` on, or else adds their products.
#[cube]
#[expect(clippy::too_many_arguments)]
fn each_cell(
    memory: &Memory,
    #[comptime] product: Product,
    expert: usize,
    start: usize,
    raws: &mut Sequence<Array<u32>>,
    staged: &Shared<[Four]>,
    sums: &mut Array<f32>,
    #[comptime] adds: bool,
) {
    let (runs, ahead, staging) =
        comptime![(product.input.runs(), product.ahead(memory.unrolls), product.own_staging())];
    let (tile, chunk) = comptime![(product.tile, product.chunk())];
    let lane = thread() % LANES;
    #[unroll]
    for index in 0..comptime![product.parts.len()] {
        let matrix = comptime![product.parts[index].matrix.clone()];
        let (panels, side) = comptime![(matrix.layout.panels(), if product.is_gate() { index } else { 0 })];
        // It wraps around for earlier parts' workgroups.
        let panel = CUBE_POS_X as usize - comptime![product.first_group(index, LANES)];
        if comptime![product.parts.len() == product.sides()].runtime() || panel < panels {
            let first = (expert * panels + panel) * runs;
            #[unroll]
            for cell in 0..ahead {
                let run = start + thread() / LANES + cell * SLICES;
                if comptime![runs.is_multiple_of(ahead * SLICES)].runtime() || run < runs {
                    let at = (start % chunk + thread() / LANES + cell * SLICES) * staging.stride;
                    let (apart, sum) = comptime![(chunk.min(runs) * staging.stride, side * tile)];
                    #[unroll]
                    for half in 0..comptime![matrix.layout.fetches()] {
                        let raw = raws.index_mut(2 * (side * ahead + cell) + half);
                        if comptime![!adds] {
                            matrix::fetch_half(memory, matrix.clone(), first + run, lane, half, raw);
                        } else if comptime![matrix.layout.format.is_quantized()] {
                            let own = Cell::unpack(memory, matrix.clone(), first + run, lane, &*raw);
                            #[unroll]
                            for row in 0..tile {
                                let rounded = at + comptime![row * apart + staging.rounded.unwrap()];
                                sums[sum + row] = add_cell(&own, matrix.clone(), staged, rounded, sums[sum + row]);
                            }
                        } else {
                            let weights = matrix::expand_half(memory, matrix.clone(), first + run, lane, half, &*raw);
                            #[unroll]
                            for row in 0..tile {
                                let floats = at + comptime![row * apart + half * HALF_RUN / 4];
                                sums[sum + row] = add_floats(&weights, staged, floats, sums[sum + row]);
                            }
                        }
                    }
                }
            }
            if comptime![!adds && runs > ahead * SLICES] {
                let batch = ahead * SLICES;
                matrix::prefetch(
                    memory,
                    matrix.clone(),
                    first + start + batch,
                    batch,
                    first + runs,
                    thread(),
                    MOST_THREADS,
                );
            }
        }
    }
}

#[cube]
fn add_cell(cell: &Cell, #[comptime] matrix: Matrix, rounded: &Shared<[Four]>, at: usize, sum: f32) -> f32 {
    let coding = comptime![matrix.layout.coding()];
    let summary = rounded[at + 2];
    let mut products = 0i32;
    let mut offsets = 0i32;
    let mut dot = 0i32;
    let mut total = 0i32;
    #[unroll]
    for half in 0..2usize {
        let codes = rounded[at + half];
        #[unroll]
        for quad in 0..4usize {
            dot = dp4a(i32::reinterpret(cell.levels[4 * half + quad]), i32::reinterpret(codes.extract(quad)), dot);
        }
        total += i32::reinterpret(summary.extract(half));
        if comptime![half == 1 || coding.scales == 2] {
            let group = comptime![u32::from(half == 1 && coding.scales == 2)];
            products += cell.scale(coding, group) * (dot - total * comptime![zero(coding)]);
            offsets += cell.min(coding, group) * total;
            dot = 0;
            total = 0;
        }
    }
    let mut value = cell.d * products as f32;
    if coding.has_mins {
        value = fma(cell.m, offsets as f32, value);
    }
    fma(value, f32::reinterpret(summary.extract(2usize)), sum)
}

#[cube]
fn add_floats(weights: &Array<f32>, staged: &Shared<[Four]>, at: usize, start: f32) -> f32 {
    let mut sum = start;
    #[unroll]
    for quad in 0..HALF_RUN / 4 {
        let x = staged[at + quad];
        #[unroll]
        for index in 0..4usize {
            sum = fma(weights[4 * quad + index], f32::reinterpret(x.extract(index)), sum);
        }
    }
    sum
}

/// The threads of slice `n` get their lanes' totals of `sums[at + n]`.
#[cube]
fn across_slices(sums: &Array<f32>, #[comptime] at: usize, #[comptime] tile: usize, shared: &mut Shared<[f32]>) -> f32 {
    #[unroll]
    for row in 0..tile {
        shared[thread() + row * MOST_THREADS] = sums[at + row];
    }
    sync_cube();
    let mut total = 0.0f32;
    if thread() / LANES < tile {
        for slice in 0..SLICES {
            total += shared[thread() / LANES * MOST_THREADS + slice * LANES + thread() % LANES];
        }
    }
    sync_cube();
    total
}

/// The thread's column of the residual, or else zero. It is read early, so that nothing waits for it.
#[cube]
pub fn addend(memory: &Memory, #[comptime] product: Product, #[comptime] outputs: usize, member: usize) -> f32 {
    if comptime![product.residual.is_some()] {
        let residual = comptime![product.residual.unwrap()];
        memory.float(residual, member, (CUBE_POS_X as usize * outputs + thread() % outputs).min(residual.width - 1))
    } else {
        0.0f32.runtime()
    }
}

/// Finishes and writes the thread's column of a workgroup's `outputs`. `member` is a row's number times the experts that it
/// uses, plus one of its choices. `second` is the product of a gate's second part, or the [`addend`].
#[cube]
pub fn emit(
    memory: &mut Memory,
    #[comptime] product: Product,
    #[comptime] outputs: usize,
    member: usize,
    expert: usize,
    first: f32,
    second: f32,
) {
    #[unroll]
    for index in 0..comptime![if product.is_gate() { 1 } else { product.parts.len() }] {
        let part = comptime![product.parts[index].clone()];
        let group = CUBE_POS_X as usize - comptime![product.first_group(index, outputs)];
        let column = group * outputs + thread() % outputs;
        if group < comptime![part.matrix.layout.rows.div_ceil(outputs)] && column < part.matrix.layout.rows {
            let own = memory.biased(part.bias, expert, column, first);
            let y = match product.finish {
                Finish::Separate => own,
                Finish::Residual => own + second,
                Finish::Activate(activation) => activate(activation, own),
                Finish::Gate(activation, other) => {
                    let mut up = memory.biased(comptime![product.parts[1].bias], expert, column, second);
                    if let Some(other) = other {
                        up = activate(other, up);
                    }
                    activate(activation, own) * up
                }
            };
            memory.set(part.y, 0usize, member * part.matrix.layout.rows + column, y);
        }
    }
}
