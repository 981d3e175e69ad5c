//! The ops that stay within a row. A workgroup takes a row through any number of them, so a run of them is one kernel.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;
use vicugna_program::Expr;

use super::cache::{self, Store};
use super::matrix::{self, Matrix};
use super::memory::thread;
use super::norm::{Norm, normalize};
use super::numbers::activate;
use super::route::{self, Route};
use super::{MOST_THREADS, Memory, View};

#[derive(Clone, Debug)]
pub struct Stages {
    pub count: View,
    pub stages: Vec<Stage>,
    /// Whether the plain barrier covers only shared memory.
    pub needs_fences: bool,
}

/// Where there is only a `y`, it is changed in place.
#[derive(Clone, Debug)]
pub enum Stage {
    Embed {
        table: Matrix,
        entries: View,
        y: View,
    },
    /// An input of one column serves all columns.
    Map {
        expr: Expr,
        inputs: Vec<View>,
        y: View,
    },
    /// `sources` names a row of `x` for each of `y`.
    Gather {
        x: View,
        sources: View,
        y: View,
    },
    /// `moves` has a row of two columns, one of `y` and one of `x`, for each of `count` numbers.
    Pick {
        x: View,
        moves: View,
        count: usize,
        y: View,
    },
    Norm {
        x: View,
        norm: Norm,
        y: View,
    },
    /// `turns` has the cosine and the sine of each pair. Pair `i` starts at column `i * stride`.
    Rope {
        turns: View,
        head_width: usize,
        stride: usize,
        distance: usize,
        y: View,
    },
    Hadamard {
        run: usize,
        y: View,
    },
    Route(Route),
    Combine {
        x: View,
        route: View,
        y: View,
    },
    Store {
        x: View,
        places: View,
        store: Store,
    },
}

#[cube]
pub fn run(memory: &mut Memory, #[comptime] all: Stages) {
    let row = CUBE_POS_X as usize;
    if row < memory.index(all.count, 0usize, 0usize) {
        let mut shared = Shared::<[f32]>::new_slice(MOST_THREADS);
        #[unroll]
        for index in 0..comptime![all.stages.len()] {
            if comptime![index > 0 && all.needs_fences] {
                sync_storage();
            } else if comptime![index > 0] {
                sync_cube();
            }
            run_stage(memory, comptime![all.stages[index].clone()], row, &mut shared);
        }
    }
}

#[cube]
fn run_stage(memory: &mut Memory, #[comptime] stage: Stage, row: usize, shared: &mut Shared<[f32]>) {
    match stage {
        Stage::Embed { table, entries, y } => {
            let entry = memory.index(entries, row, 0usize);
            matrix::copy_row(memory, table, entry, y, row);
        }
        Stage::Map { expr, inputs, y } => map(memory, expr, inputs, y, row),
        Stage::Gather { x, sources, y } => {
            let source = memory.index(sources, row, 0usize);
            for column in range_stepped(thread(), y.width, MOST_THREADS) {
                let word = memory.word(x, source, column);
                memory.set_word(y, row, column, word);
            }
        }
        Stage::Pick { x, moves, count, y } => {
            for index in range_stepped(thread(), count, MOST_THREADS) {
                let word = memory.word(x, row, memory.index(moves, index, 1usize));
                let column = memory.index(moves, index, 0usize);
                memory.set_word(y, row, column, word);
            }
        }
        Stage::Norm { x, norm, y } => normalize(memory, x, norm, y, row, shared),
        Stage::Rope { turns, head_width, stride, distance, y } => {
            let pairs = turns.width / 2;
            for index in range_stepped(thread(), y.width / head_width * pairs, MOST_THREADS) {
                let column = index / pairs * head_width + index % pairs * stride;
                let cos = memory.float(turns, row, index % pairs * 2);
                let sin = memory.float(turns, row, index % pairs * 2 + 1);
                let a = memory.float(y, row, column);
                let b = memory.float(y, row, column + distance);
                memory.set(y, row, column, a * cos - b * sin);
                memory.set(y, row, column + distance, b * cos + a * sin);
            }
        }
        Stage::Hadamard { run, y } => hadamard(memory, run, y, row),
        Stage::Route(own) => route::choose(memory, own, row),
        Stage::Combine { x, route, y } => {
            let used = route.width / 2;
            for column in range_stepped(thread(), y.width, MOST_THREADS) {
                let mut sum = 0.0f32;
                for choice in 0..used {
                    sum = fma(
                        memory.float(route, row, choice + used),
                        memory.float(x, row, choice * y.width + column),
                        sum,
                    );
                }
                memory.set(y, row, column, sum);
            }
        }
        Stage::Store { x, places, store } => cache::write(memory, x, places, store, row),
    }
}

#[cube]
fn map(memory: &mut Memory, #[comptime] expr: Expr, #[comptime] inputs: Vec<View>, #[comptime] y: View, row: usize) {
    for column in range_stepped(thread(), y.width, MOST_THREADS) {
        let value = evaluate(memory, expr.clone(), inputs.clone(), row, column);
        memory.set(y, row, column, value);
    }
}

#[cube]
fn evaluate(memory: &Memory, #[comptime] expr: Expr, #[comptime] inputs: Vec<View>, row: usize, column: usize) -> f32 {
    match expr {
        Expr::Input(index) => {
            let view = comptime![inputs[index]];
            memory.float(view, row, column * comptime![usize::from(view.width > 1)])
        }
        Expr::Constant(value) => f32::new(value),
        Expr::Add(left, right) => {
            evaluate(memory, comptime![*left], inputs.clone(), row, column)
                + evaluate(memory, comptime![*right], inputs.clone(), row, column)
        }
        Expr::Mul(left, right) => {
            evaluate(memory, comptime![*left], inputs.clone(), row, column)
                * evaluate(memory, comptime![*right], inputs.clone(), row, column)
        }
        Expr::Apply(activation, inner) => {
            activate(activation, evaluate(memory, comptime![*inner], inputs.clone(), row, column))
        }
    }
}

#[cube]
fn hadamard(memory: &mut Memory, #[comptime] run: usize, #[comptime] y: View, row: usize) {
    let levels = comptime![run.ilog2() as usize];
    for level in 0..levels {
        let distance = 1usize << level;
        let factor = select(level + 1 == levels, f32::new(comptime![(run as f32).sqrt().recip()]), 1.0f32);
        for pair in range_stepped(thread(), y.width / 2, MOST_THREADS) {
            let column = pair / distance * 2 * distance + pair % distance;
            let a = memory.float(y, row, column);
            let b = memory.float(y, row, column + distance);
            memory.set(y, row, column, (a + b) * factor);
            memory.set(y, row, column + distance, (a - b) * factor);
        }
        sync_storage();
    }
}
