//! Attention over pages, with no matrix of scores in memory.
//!
//! Spans are fixed in absolute positions and folded in order. Either one workgroup folds them as it goes, or each has a
//! workgroup of its own and the last to end folds them. Both give the same bits.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;

use super::cache::{self, FIRST_SEEN, POSITION, Store, TEXT_END};
use super::memory::thread;
use super::{Memory, View};

/// Positions in a span, and threads in a workgroup.
pub const SPAN: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub count: View,
    pub places: View,
    pub queries: View,
    pub keys: Store,
    pub values: Store,
    pub value_width: usize,
    pub scale: f32,
    pub sinks: Option<View>,
    pub is_bidirectional: bool,
    /// For each row's first span, then for each one's second, and so on: the largest score and the sum of weights of each
    /// head, and then its sums of values.
    pub partials: View,
    /// Counts the spans that have ended, for each row and head. It is zero between launches. `None` if workgroups cannot
    /// rely on each other's writes, so that a second launch must fold them.
    pub arrivals: Option<View>,
    pub y: View,
    pub task: Task,
    /// Whether it leaves the rows of prompts to [`TiledAttention`](super::tiled_attention::TiledAttention).
    pub leaves_prompts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    AllSpans,
    OneSpan,
    Fold,
}

impl Attention {
    pub fn query_heads(self) -> usize {
        self.y.width / self.value_width
    }

    /// How many query heads share a workgroup, and so one reading of their keys and values.
    pub fn together(self) -> usize {
        let most = (4096 / self.keys.shape.width.max(self.value_width)).clamp(1, 8);
        (1..=most).rfind(|count| self.group().is_multiple_of(*count)).unwrap_or(1)
    }

    pub fn group(self) -> usize {
        self.query_heads() / self.keys.shape.heads
    }

    /// The columns of a head for each thread.
    fn columns(self) -> usize {
        self.value_width.div_ceil(SPAN)
    }

    fn padded_key_width(self) -> usize {
        self.keys.shape.width.next_multiple_of(self.keys.shape.each())
    }
}

#[cube]
pub fn attend(memory: &mut Memory, #[comptime] op: Attention) {
    let (together, columns, width) = comptime![(op.together(), op.columns(), op.padded_key_width())];
    let row = CUBE_POS_Y as usize;
    let first_head = CUBE_POS_X as usize * together;
    let rows = memory.index(op.count, 0usize, 0usize);
    if row < rows {
        let mut queries = Shared::<[f32]>::new_slice(together * width);
        for index in range_stepped(thread(), together * width, SPAN) {
            let mut query = 0.0f32;
            if index % width < op.keys.shape.width {
                query =
                    memory.float(op.queries, row, (first_head + index / width) * op.keys.shape.width + index % width);
            }
            queries[index] = query;
        }
        let mut weights = Shared::<[f32]>::new_slice(together * SPAN);
        let mut folds = Array::<f32>::new(3 * together * columns);
        #[unroll]
        for index in 0..together * columns {
            begin(memory, op.sinks, first_head + index / columns, &mut folds, index);
        }

        let first = memory.index(op.places, row, FIRST_SEEN);
        let end = end_seen(memory, op, row);
        let from = first / SPAN + CUBE_POS_Z as usize;
        let spans = (end - 1) / SPAN + 1 - first / SPAN;
        let to = match op.task {
            Task::AllSpans => from + spans,
            Task::OneSpan => (first / SPAN + spans).min(from + 1),
            Task::Fold => from,
        };
        for span in from..to {
            let start = (span * SPAN).max(first);
            let stop = ((span + 1) * SPAN).min(end);
            let mut most = Array::<f32>::new(together);
            weigh(memory, op, &queries, start, stop, &mut weights, &mut most);
            let mut totals = Array::<f32>::new(together);
            let mut sums = Array::<f32>::new(together * columns);
            add_values(memory, op, &weights, start, stop, &mut totals, &mut sums);
            #[unroll]
            for index in 0..together * columns {
                let (head, column) = comptime![(index / columns, index % columns * SPAN)];
                if comptime![op.task == Task::AllSpans] {
                    fold(&mut folds, index, most[head], totals[head], sums[index]);
                } else {
                    let own = CUBE_POS_Z as usize * rows + row;
                    let at = (first_head + head) * (op.value_width + 2);
                    if thread() + column == 0 {
                        memory.atom(op.partials, own, at).store(u32::reinterpret(most[head]));
                        memory.atom(op.partials, own, at + 1).store(u32::reinterpret(totals[head]));
                    }
                    if thread() + column < op.value_width {
                        memory.atom(op.partials, own, at + 2 + thread() + column).store(u32::reinterpret(sums[index]));
                    }
                }
            }
        }

        let mut is_last = comptime![op.task != Task::OneSpan].runtime();
        if let Some(arrivals) = comptime![op.arrivals.filter(|_| op.task == Task::OneSpan)] {
            if from < to {
                is_last = arrive(memory.atom(arrivals, row, first_head), &mut weights) == spans;
            }
            if is_last && thread() == 0 {
                memory.atom(arrivals, row, first_head).store(0u32);
            }
        }
        if is_last {
            if comptime![op.task != Task::AllSpans] {
                fold_partials(memory, op, rows, spans, &mut folds);
            }
            #[unroll]
            for index in 0..together * columns {
                let column = thread() + index % columns * SPAN;
                if column < op.value_width {
                    let at = (first_head + index / columns) * op.value_width + column;
                    memory.set(op.y, row, at, folds[3 * index + 2] / folds[3 * index + 1]);
                }
            }
        }
    }
}

/// How many workgroups have come this far, with this one. It then sees what they wrote.
#[cube]
fn arrive(arrivals: &Atomic<u32>, shared: &mut Shared<[f32]>) -> usize {
    sync_storage();
    if thread() == 0 {
        shared[0] = (arrivals.fetch_add(1u32) + 1) as f32;
    }
    sync_storage();
    shared[0] as usize
}

#[cube]
fn fold_partials(memory: &Memory, #[comptime] op: Attention, rows: usize, spans: usize, folds: &mut Array<f32>) {
    let (together, columns) = comptime![(op.together(), op.columns())];
    for span in 0..spans {
        let own = span * rows + CUBE_POS_Y as usize;
        #[unroll]
        for index in 0..together * columns {
            let at = (CUBE_POS_X as usize * together + index / columns) * (op.value_width + 2);
            let column = (thread() + index % columns * SPAN).min(op.value_width - 1);
            let most = f32::reinterpret(memory.atom(op.partials, own, at).load());
            let total = f32::reinterpret(memory.atom(op.partials, own, at + 1).load());
            fold(folds, index, most, total, f32::reinterpret(memory.atom(op.partials, own, at + 2 + column).load()));
        }
    }
}

#[cube]
pub fn end_seen(memory: &Memory, #[comptime] op: Attention, row: usize) -> usize {
    if op.is_bidirectional {
        memory.index(op.places, row, TEXT_END)
    } else {
        memory.index(op.places, row, POSITION) + 1
    }
}

/// With a thread for each position, finds each head's largest score and its weights relative to that.
#[cube]
fn weigh(
    memory: &Memory,
    #[comptime] op: Attention,
    queries: &Shared<[f32]>,
    start: usize,
    stop: usize,
    weights: &mut Shared<[f32]>,
    most: &mut Array<f32>,
) {
    let (together, width, each) = comptime![(op.together(), op.padded_key_width(), op.keys.shape.each())];
    let position = start + thread();
    let mut scores = Array::<f32>::new(together);
    #[unroll]
    for head in 0..together {
        scores[head] = 0.0;
        most[head] = f32::new(comptime![f32::MIN]);
    }
    sync_cube();
    if position < stop {
        let key = entry(memory, op, op.keys, position);
        for word in 0..width / each {
            #[unroll]
            for index in 0..each {
                let number = cache::read(memory, op.keys, key, word, index);
                #[unroll]
                for head in 0..together {
                    scores[head] = fma(queries[word * each + (head * width + index)], number, scores[head]);
                }
            }
        }
    }
    #[unroll]
    for head in 0..together {
        weights[thread() + head * SPAN] = scores[head] * op.scale;
    }
    sync_cube();
    for at in 0..stop - start {
        #[unroll]
        for head in 0..together {
            most[head] = most[head].max(weights[at + head * SPAN]);
        }
    }
    sync_cube();
    #[unroll]
    for head in 0..together {
        let weight = (weights[thread() + head * SPAN] - most[head]).exp();
        weights[thread() + head * SPAN] = weight;
    }
    sync_cube();
}

/// With a thread for each column, adds up the weights and the weighted values.
#[cube]
fn add_values(
    memory: &Memory,
    #[comptime] op: Attention,
    weights: &Shared<[f32]>,
    start: usize,
    stop: usize,
    totals: &mut Array<f32>,
    sums: &mut Array<f32>,
) {
    let (together, columns, each) = comptime![(op.together(), op.columns(), op.values.shape.each())];
    #[unroll]
    for index in 0..together * columns {
        totals[index / columns] = 0.0;
        sums[index] = 0.0;
    }
    if thread() < op.value_width {
        for position in start..stop {
            let value = entry(memory, op, op.values, position);
            #[unroll]
            for own in 0..columns {
                let column = (thread() + own * SPAN).min(op.value_width - 1);
                let number = cache::read(memory, op.values, value, column / each, column % each);
                #[unroll]
                for head in 0..together {
                    let weight = weights[position - start + head * SPAN];
                    sums[head * columns + own] = fma(weight, number, sums[head * columns + own]);
                    if comptime![own == 0] {
                        totals[head] += weight;
                    }
                }
            }
        }
    }
}

#[cube]
fn entry(memory: &Memory, #[comptime] op: Attention, #[comptime] store: Store, position: usize) -> usize {
    let page = cache::page_of(memory, op.places, CUBE_POS_Y as usize, position);
    cache::entry(store.shape, page, CUBE_POS_X as usize / comptime![op.group() / op.together()], position)
}

/// A fold is the largest score so far, and relative to that, the sum of weights and a column's sum.
#[cube]
fn begin(
    memory: &Memory,
    #[comptime] sinks: Option<View>,
    head: usize,
    folds: &mut Array<f32>,
    #[comptime] index: usize,
) {
    folds[3 * index] = f32::new(comptime![f32::MIN]);
    folds[3 * index + 1] = 0.0;
    folds[3 * index + 2] = 0.0;
    if let Some(sinks) = sinks {
        folds[3 * index] = memory.float(sinks, 0usize, head);
        folds[3 * index + 1] = 1.0;
    }
}

#[cube]
fn fold(folds: &mut Array<f32>, #[comptime] index: usize, most: f32, total: f32, sum: f32) {
    let largest = folds[3 * index].max(most);
    let old = (folds[3 * index] - largest).exp();
    let new = (most - largest).exp();
    folds[3 * index] = largest;
    folds[3 * index + 1] = fma(folds[3 * index + 1], old, total * new);
    folds[3 * index + 2] = fma(folds[3 * index + 2], old, sum * new);
}
