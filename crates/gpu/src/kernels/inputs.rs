//! A product's input: read with the weights of its norm, and put in the form that a kernel multiplies.
//!
//! The norm's factor is left for the end of the product, so a row is read without a sum over it first.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;
use vicugna_formats::RUN;

use super::memory::{Four, thread};
use super::norm::{inverse_root, team_sum};
use super::numbers::{MAGNITUDE, to_code};
use super::tiles::{Tiles, row_vectors};
use super::units;
use super::{MOST_THREADS, Memory, View};

/// The vectors in a run of floats.
pub const FLOATS: usize = RUN / 4;
/// A rounded run has two vectors of codes, and one of the sums of its halves and its scale.
const ROUNDED: usize = 3;
/// The runs that a workgroup stages at once.
pub const CHUNK: usize = 128;
const LOADS: usize = CHUNK * FLOATS / MOST_THREADS;
/// A row's largest number is scaled to this, so that `f16` holds it and the small ones too.
const LARGEST_INPUT: f32 = 16384.0;

#[derive(Clone, Copy, Debug)]
pub struct Input {
    /// Among the arguments of vectors if `columns` is a multiple of 4.
    pub x: View,
    pub columns: usize,
    /// The weights of an RMS norm, among the arguments of vectors, and its epsilon.
    pub norm: Option<(View, f32)>,
    /// A row for each input, where a launch before the product's leaves it. The last vector starts with its scale.
    pub staged: View,
    /// The argument that has those as vectors.
    pub staged_vectors: usize,
}

/// How a run lies in shared memory. Strides are odd, which spreads runs over the banks.
#[derive(Clone, Copy, Debug)]
pub struct Staging {
    pub stride: usize,
    /// Where it is rounded to bytes, if any weights are quantised. Floats come first.
    pub rounded: Option<usize>,
}

/// It names no weights, so products of any formats share its kernel.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub count: View,
    pub input: Input,
    pub staging: Staging,
}

impl Staging {
    pub fn new(has_floats: bool, has_codes: bool) -> Self {
        let first = if has_floats { FLOATS } else { 0 };
        Self { stride: (first + if has_codes { ROUNDED } else { 0 }) | 1, rounded: has_codes.then_some(first) }
    }

    /// With room for the floats that are being rounded.
    pub fn in_place(self) -> Self {
        Self { stride: self.stride.max(FLOATS + 1), ..self }
    }
}

impl Input {
    /// In a row of `x`: one for all its experts, or one for each.
    pub fn count(self) -> usize {
        self.x.width / self.columns
    }

    pub fn runs(self) -> usize {
        self.columns.div_ceil(RUN)
    }
}

/// Four numbers of input `own`, with zeros past the last column.
#[cube]
fn read(memory: &Memory, #[comptime] input: Input, own: usize, vector: usize) -> Four {
    let mut four = Vector::<u32, Const<4>>::new(0u32);
    if comptime![input.columns.is_multiple_of(4)] {
        if vector < input.columns / 4 {
            four = memory.four(input.x.argument, own * (input.columns / 4) + vector);
        }
    } else {
        #[unroll]
        for index in 0..4usize {
            if 4 * vector + index < input.columns {
                four.insert(index, memory.word(input.x, 0usize, own * input.columns + 4 * vector + index));
            }
        }
    }
    four
}

#[cube]
fn norm_weights(memory: &Memory, #[comptime] input: Input, vector: usize) -> Four {
    if comptime![input.norm.is_some()] {
        let weights = comptime![input.norm.unwrap().0];
        memory.four(weights.argument, vector.min(comptime![(input.columns - 1) / 4]) + weights.start / 4)
    } else {
        Vector::<u32, Const<4>>::new(0u32)
    }
}

/// Applies the norm's weights, and adds to the sum of squares.
#[cube]
fn weigh(#[comptime] input: Input, x: Four, weights: Four, squares: &mut f32) -> Four {
    let mut weighed = x;
    if comptime![input.norm.is_some()] {
        #[unroll]
        for index in 0..4usize {
            let value = f32::reinterpret(x.extract(index));
            *squares = fma(value, value, *squares);
            weighed.insert(index, u32::reinterpret(value * f32::reinterpret(weights.extract(index))));
        }
    }
    weighed
}

/// The norm's factor, from each thread's sum of squares.
#[cube]
pub fn factor(#[comptime] input: Input, squares: f32, shared: &mut Shared<[f32]>) -> f32 {
    if comptime![input.norm.is_some()] {
        inverse_root(team_sum(squares, MOST_THREADS, shared), input.columns, comptime![input.norm.unwrap().1])
    } else {
        1.0f32.runtime()
    }
}

/// What a launch before this one left as the factor of input `own`.
#[cube]
pub fn staged_factor(memory: &Memory, #[comptime] input: Input, own: usize) -> f32 {
    f32::reinterpret(memory.four(input.staged_vectors, (own + 1) * (input.staged.width / 4) - 1).extract(0usize))
}

/// Puts the chunk of input `own` that starts at run `first` in shared memory.
#[cube]
pub fn stage(
    memory: &Memory,
    #[comptime] input: Input,
    #[comptime] staging: Staging,
    own: usize,
    first: usize,
    shared: &mut Shared<[Four]>,
    squares: &mut f32,
) {
    let (runs, loads) = comptime![(input.runs().min(CHUNK), (input.runs() * FLOATS).div_ceil(MOST_THREADS).min(LOADS))];
    let mut weights = Array::<Four>::new(loads);
    let mut x = Array::<Four>::new(loads);
    #[unroll]
    for load in 0..loads {
        weights[load] = norm_weights(memory, input, first * FLOATS + thread() + load * MOST_THREADS);
    }
    memory.wait();
    #[unroll]
    for load in 0..loads {
        x[load] = read(memory, input, own, first * FLOATS + thread() + load * MOST_THREADS);
    }
    #[unroll]
    for load in 0..loads {
        let run = thread() / FLOATS + load * (MOST_THREADS / FLOATS);
        if run < runs {
            shared[run * staging.stride + thread() % FLOATS] = weigh(input, x[load], weights[load], squares);
        }
    }
    sync_cube();
    if let Some(rounded) = staging.rounded {
        if thread() < runs {
            round_run(shared, thread() * staging.stride, rounded);
        }
        sync_cube();
    }
}

/// Scales the floats at `start` to bytes, and writes them `offset` vectors further on. A NaN shows in the scale.
#[cube]
fn round_run(shared: &mut Shared<[Four]>, start: usize, #[comptime] offset: usize) {
    let mut x = Array::<Four>::new(FLOATS);
    let mut largest = 0u32;
    #[unroll]
    for quad in 0..FLOATS {
        x[quad] = shared[start + quad];
        largest = largest.max(largest_size(x[quad]));
    }
    let size = f32::reinterpret(largest);
    let inverse = select(size > 1e-30, 127.0 / size, 0.0f32);
    let mut summary = Vector::<u32, Const<4>>::new(u32::reinterpret(size * comptime![127f32.recip()]));
    #[unroll]
    for half in 0..2usize {
        let mut codes = Vector::<u32, Const<4>>::empty();
        let mut sum = 0i32;
        #[unroll]
        for quad in 0..4usize {
            let mut word = 0u32;
            #[unroll]
            for index in 0..4usize {
                let code = to_code(f32::reinterpret(x[4 * half + quad].extract(index)) * inverse, 8usize);
                word |= code << comptime![8 * index as u32];
            }
            codes.insert(quad, word);
            sum = dp4a(i32::reinterpret(word), 0x0101_0101i32, sum);
        }
        shared[start + (offset + half)] = codes;
        summary.insert(half, u32::reinterpret(sum));
    }
    shared[start + (offset + 2)] = summary;
}

/// As bits, in which NaN is the largest.
#[cube]
fn largest_size(four: Four) -> u32 {
    let sizes = four & Vector::<u32, Const<4>>::new(MAGNITUDE);
    sizes.extract(0usize).max(sizes.extract(1usize)).max(sizes.extract(2usize).max(sizes.extract(3usize)))
}

#[cube]
fn write(memory: &mut Memory, #[comptime] input: Input, own: usize, vector: usize, four: Four) {
    #[unroll]
    for index in 0..4usize {
        memory.set_word(input.staged, own, 4 * vector + index, four.extract(index));
    }
}

/// Stages an input once, for all the workgroups of a product of several rows.
#[cube]
pub fn round_rows(memory: &mut Memory, #[comptime] round: Round) {
    let (input, staging) = comptime![(round.input, round.staging)];
    let (runs, roomy) = comptime![(input.runs(), staging.in_place())];
    if (CUBE_POS_X as usize) < memory.index(round.count, 0usize, 0usize) {
        let own = CUBE_POS_X as usize * comptime![input.count()] + CUBE_POS_Y as usize;
        let mut shared = Shared::<[Four]>::new_slice(comptime![runs.min(CHUNK) * roomy.stride]);
        let mut squares = 0.0f32;
        for first in range_stepped(0usize, runs, CHUNK) {
            stage(memory, input, roomy, own, first, &mut shared, &mut squares);
            for at in range_stepped(thread(), (runs - first).min(CHUNK) * staging.stride, MOST_THREADS) {
                let four = shared[at / staging.stride * roomy.stride + at % staging.stride];
                write(memory, input, own, first * staging.stride + at, four);
            }
            sync_cube();
        }
        let scale = factor(input, squares, &mut Shared::<[f32]>::new_slice(MOST_THREADS));
        if thread() == 0 {
            memory.set(input.staged, own, input.staged.width - 4, scale);
        }
    }
}

/// Stages an input as the tiles take it. A NaN shows in the scale.
#[cube]
pub fn prepare(memory: &mut Memory, #[comptime] tiles: Tiles) {
    let (input, vectors) = comptime![(tiles.product.input, row_vectors(tiles.product.input, tiles.units))];
    let row = memory.index(tiles.product.count, 0usize, 0usize) + CUBE_POS_X as usize;
    if row < memory.index(tiles.end, 0usize, 0usize) {
        let own = row * comptime![input.count()] + CUBE_POS_Y as usize;
        let mut shared = Shared::<[f32]>::new_slice(MOST_THREADS);
        let mut squares = 0.0f32;
        let mut scale = 1.0f32;
        if comptime![tiles.units.is_some()] {
            let mut numbers = Array::<f32>::new(8usize);
            let mut largest = 0u32;
            for vector in range_stepped(thread(), 2 * vectors, MOST_THREADS) {
                largest = largest.max(largest_size(read_weighed(memory, input, own, vector, &mut squares)));
            }
            let size = f32::reinterpret(largest_of_all(largest, &mut shared));
            let inverse = select(size > 1e-30, LARGEST_INPUT / size, 0.0f32);
            scale = size / LARGEST_INPUT;
            for vector in range_stepped(thread(), vectors, MOST_THREADS) {
                let mut again = 0.0f32;
                #[unroll]
                for half in 0..2usize {
                    let four = read_weighed(memory, input, own, 2 * vector + half, &mut again);
                    #[unroll]
                    for index in 0..4usize {
                        numbers[4 * half + index] = f32::reinterpret(four.extract(index)) * inverse;
                    }
                }
                write(memory, input, own, vector, units::pack(&numbers, 0usize, 1usize));
            }
        } else {
            for vector in range_stepped(thread(), vectors, MOST_THREADS) {
                let four = read_weighed(memory, input, own, vector, &mut squares);
                write(memory, input, own, vector, four);
            }
        }
        scale *= factor(input, squares, &mut shared);
        if thread() == 0 {
            memory.set(input.staged, own, input.staged.width - 4, scale);
        }
    }
}

#[cube]
fn read_weighed(memory: &Memory, #[comptime] input: Input, own: usize, vector: usize, squares: &mut f32) -> Four {
    weigh(input, read(memory, input, own, vector), norm_weights(memory, input, vector), squares)
}

#[cube]
fn largest_of_all(own: u32, shared: &mut Shared<[f32]>) -> u32 {
    let mut largest = own;
    #[unroll]
    for level in 0..2usize {
        let stride = comptime![16usize.pow(level as u32)];
        shared[thread()] = f32::reinterpret(largest);
        sync_cube();
        for other in 1..16usize {
            largest = largest.max(u32::reinterpret(shared[thread() ^ (other * stride)]));
        }
        sync_cube();
    }
    largest
}
