//! Products of up to eight rows in one pass over the weights, with the norm before them and the finish after.
//!
//! A workgroup takes a panel. Each thread has one of its rows and a *slice* of the runs, and the slices are added in order.
//! The workgroup rounds the inputs for itself, which spares a kernel.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;
use vicugna_formats::RUN;
use vicugna_program::Finish;

use super::matrix::{Cell, LANES, Matrix, float_weight, read_vector, zero};
use super::memory::{Four, thread};
use super::norm::{Norm, inverse_size, scaled};
use super::numbers::{MAGNITUDE, activate, to_code};
use super::{MOST_THREADS, Memory, View};

const SLICES: usize = MOST_THREADS / LANES;
/// A rounded run has two vectors of codes, and one of its scale and the sums of its halves.
const ROUNDED: usize = 3;

#[derive(Clone, Debug)]
pub struct Product {
    /// Of the rows that it takes.
    pub count: View,
    pub x: View,
    /// The argument that has `x` as vectors, if any weights are quantised.
    pub x_vectors: Option<usize>,
    pub columns: usize,
    /// An RMS norm of the whole row.
    pub norm: Option<Norm>,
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

    /// The experts of a row.
    pub fn used(&self) -> usize {
        self.experts.map_or(1, |experts| experts.used)
    }

    /// In a row of `x`: one for all its experts, or one for each.
    pub fn inputs(&self) -> usize {
        self.x.width / self.columns
    }

    /// The columns of `x` between the inputs of one expert and the next.
    fn input_stride(&self) -> usize {
        if self.x.width == self.columns { 0 } else { self.columns }
    }
}

#[cube]
pub fn multiply(memory: &mut Memory, #[comptime] product: Product) {
    let tile = product.tile;
    let first_row = CUBE_POS_Y as usize * tile;
    if first_row < memory.index(product.count, 0usize, 0usize) {
        let mut expert = CUBE_POS_Z as usize;
        if let Some(route) = comptime![product.experts.and_then(|experts| experts.route)] {
            expert = memory.float(route, first_row, expert) as usize;
        }
        let mut shared = Shared::<[f32]>::new_slice(tile * MOST_THREADS);
        let mut factors = Array::<f32>::new(tile);
        // For each row, the product and that of a gate's second part.
        let mut sums = Array::<f32>::new(2 * tile);
        #[unroll]
        for row in 0..tile {
            sums[row] = 0.0;
            sums[tile + row] = 0.0;
            factors[row] = 1.0;
            if let Some(norm) = product.norm {
                factors[row] = inverse_size(memory, product.x, norm, first_row + row, 0usize, 0.0f32, &mut shared);
            }
        }
        add_products(memory, product.clone(), &factors, expert, &mut sums);

        let first = across_slices(&sums, 0usize, tile, &mut shared);
        let mut second = 0.0f32;
        if comptime![product.is_gate()] {
            second = across_slices(&sums, tile, tile, &mut shared);
        }
        let row = first_row + thread() / LANES;
        if thread() / LANES < tile && row < memory.index(product.count, 0usize, 0usize) {
            let member = row * comptime![product.used()] + CUBE_POS_Z as usize;
            emit(memory, product.clone(), LANES, member, expert, first, second);
        }
    }
}

#[cube]
fn add_products(
    memory: &Memory,
    #[comptime] product: Product,
    factors: &Array<f32>,
    expert: usize,
    sums: &mut Array<f32>,
) {
    let runs = comptime![product.columns.div_ceil(RUN)];
    let chunk_runs = MOST_THREADS / product.tile;
    let mut rounded = Shared::<[Four]>::new_slice(ROUNDED * MOST_THREADS);
    for chunk in range_stepped(0usize, runs, chunk_runs) {
        if comptime![product.x_vectors.is_some()] {
            let run = chunk + thread() % chunk_runs;
            if run < runs {
                let mut factor = factors[0];
                #[unroll]
                for row in 1..product.tile {
                    factor = select(thread() / chunk_runs == row, factors[row], factor);
                }
                let row = CUBE_POS_Y as usize * product.tile + thread() / chunk_runs;
                round_run(memory, product.clone(), row, run, factor, &mut rounded);
            }
            sync_cube();
        }
        #[unroll]
        for index in 0..comptime![product.parts.len()] {
            let matrix = comptime![product.parts[index].matrix.clone()];
            let panels = comptime![matrix.layout.panels()];
            let at = comptime![if product.is_gate() { index * product.tile } else { 0 }];
            // It wraps around for earlier parts' workgroups.
            let panel = CUBE_POS_X as usize - comptime![product.first_group(index, LANES)];
            if panel < panels {
                let first = (expert * panels + panel) * runs;
                let end = (chunk + chunk_runs).min(runs);
                if comptime![matrix.layout.format.is_quantized()] {
                    add_cells(memory, matrix, product.tile, first, chunk, end, &rounded, sums, at);
                } else {
                    for run in range_stepped(chunk + thread() / LANES, end, SLICES) {
                        add_floats(memory, product.clone(), matrix.clone(), first, run, factors, sums, at);
                    }
                }
            }
        }
        sync_cube();
    }
}

/// Takes the thread's slice of the runs from `chunk` to `end`, in a panel that starts at run `first`.
#[cube]
#[expect(clippy::too_many_arguments)]
fn add_cells(
    memory: &Memory,
    #[comptime] matrix: Matrix,
    #[comptime] tile: usize,
    first: usize,
    chunk: usize,
    end: usize,
    rounded: &Shared<[Four]>,
    sums: &mut Array<f32>,
    #[comptime] at: usize,
) {
    // A single row has too little arithmetic to hide a load behind, so several are under way at once.
    let ahead = comptime![if tile == 1 { matrix.layout.runs.div_ceil(SLICES).min(4) } else { 1 }];
    for start in range_stepped(chunk + thread() / LANES, end, ahead * SLICES) {
        let mut cells = Sequence::<Cell>::new();
        #[unroll]
        for index in 0..ahead {
            cells.push(Cell::read(
                memory,
                matrix.clone(),
                first + (start + index * SLICES).min(end - 1),
                thread() % LANES,
            ));
        }
        #[unroll]
        for index in 0..ahead {
            let run = start + index * SLICES;
            #[unroll]
            for row in 0..tile {
                let own = run.min(end - 1) - chunk + row * (MOST_THREADS / tile);
                sums[at + row] = select(
                    run < end,
                    add_cell(cells.index(index), matrix.clone(), rounded, own, sums[at + row]),
                    sums[at + row],
                );
            }
        }
    }
}

/// Scales a run of an input row to bytes. A NaN shows in the scale.
#[cube]
fn round_run(
    memory: &Memory,
    #[comptime] product: Product,
    row: usize,
    run: usize,
    factor: f32,
    rounded: &mut Shared<[Four]>,
) {
    let start = row * product.x.width + CUBE_POS_Z as usize * comptime![product.input_stride()] + run * RUN;
    let mut x = Array::<f32>::new(RUN);
    let mut largest = 0u32;
    #[unroll]
    for quad in 0..8usize {
        let four = memory.four(comptime![product.x_vectors.unwrap()], start / 4 + quad);
        #[unroll]
        for index in 0..4usize {
            let value = normalized(
                memory,
                product.norm,
                f32::reinterpret(four.extract(index)),
                factor,
                run * RUN + 4 * quad + index,
            );
            largest = largest.max(u32::reinterpret(value) & MAGNITUDE);
            x[4 * quad + index] = value;
        }
    }
    let size = f32::reinterpret(largest);
    let inverse = select(size > 1e-30, 127.0 / size, 0.0f32);
    let mut summary = Vector::<u32, Const<4>>::new(u32::reinterpret(size / 127.0));
    #[unroll]
    for half in 0..2usize {
        let mut codes = Vector::<u32, Const<4>>::empty();
        let mut sum = 0i32;
        #[unroll]
        for quad in 0..4usize {
            let mut word = 0u32;
            #[unroll]
            for index in 0..4usize {
                word |= to_code(x[16 * half + 4 * quad + index] * inverse, 8usize) << comptime![8 * index as u32];
            }
            codes.insert(quad, word);
            sum = dp4a(i32::reinterpret(word), 0x0101_0101i32, sum);
        }
        rounded[ROUNDED * thread() + half] = codes;
        summary.insert(half, u32::reinterpret(sum));
    }
    rounded[ROUNDED * thread() + 2] = summary;
}

#[cube]
pub fn normalized(memory: &Memory, #[comptime] norm: Option<Norm>, x: f32, factor: f32, column: usize) -> f32 {
    if comptime![norm.is_some()] { scaled(memory, comptime![norm.unwrap()], x, factor, column) } else { x }
}

#[cube]
fn add_cell(cell: &Cell, #[comptime] matrix: Matrix, rounded: &Shared<[Four]>, run: usize, sum: f32) -> f32 {
    let coding = comptime![matrix.layout.coding()];
    let summary = rounded[ROUNDED * run + 2];
    let mut products = 0i32;
    let mut offsets = 0i32;
    let mut dot = 0i32;
    let mut total = 0i32;
    #[unroll]
    for half in 0..2usize {
        let codes = rounded[ROUNDED * run + half];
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
#[expect(clippy::too_many_arguments)]
fn add_floats(
    memory: &Memory,
    #[comptime] product: Product,
    #[comptime] matrix: Matrix,
    first_run: usize,
    run: usize,
    factors: &Array<f32>,
    sums: &mut Array<f32>,
    #[comptime] at: usize,
) {
    let (vectors, each) = comptime![(matrix.layout.vectors, 4 / matrix.layout.format.block_bytes())];
    let start = CUBE_POS_Z as usize * comptime![product.input_stride()];
    for vector in run * vectors..((run + 1) * vectors).min(comptime![product.columns.div_ceil(4 * each)]) {
        let four = read_vector(memory, matrix.clone(), first_run * vectors + vector, thread() % LANES);
        #[unroll]
        for index in 0..4 * each {
            // Weights past the last column are zero.
            let column = (vector * 4 * each + index).min(product.columns - 1);
            let weight =
                float_weight(matrix.layout.format, four.extract(index / each), comptime![(index % each) as u32]);
            #[unroll]
            for row in 0..product.tile {
                let x = memory.float(product.x, CUBE_POS_Y as usize * product.tile + row, start + column);
                sums[at + row] = fma(weight, normalized(memory, product.norm, x, factors[row], column), sums[at + row]);
            }
        }
    }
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

/// Finishes and writes the thread's column of a workgroup's `outputs`. `member` is a row's number times the experts that it
/// uses, plus one of its choices.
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
                Finish::Residual => own + memory.float(comptime![product.residual.unwrap()], member, column),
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
