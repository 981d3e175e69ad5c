//! Attention over pages, with no matrix of scores in memory.
//!
//! Spans are fixed in absolute positions and folded in order. Either one workgroup folds them as it goes, or each has a
//! workgroup of its own and the last to end folds them. Both give the same bits.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;

use vicugna_program::PAGE_TOKENS;

use super::cache::{self, FIRST_SEEN, POSITION, Store, TEXT_END};
use super::memory::{Four, LINE, thread};
use super::{MOST_THREADS, Memory, View};

/// In positions. Two threads share each one's key.
pub const SPAN: usize = MOST_THREADS / 2;
/// Of a head, and of all that share a workgroup.
pub const WIDEST: usize = 1024;
const PAGES: usize = SPAN / PAGE_TOKENS;
/// The threads that share a page's values.
const ABREAST: usize = MOST_THREADS / PAGES;
const QUADS: usize = SPAN / 4;
/// The spans whose partial results are loaded at once.
const FOLDED: usize = 8;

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
        let most = (WIDEST / self.padded_key_width().max(self.value_width)).clamp(1, 8);
        (1..=most).rfind(|count| self.group().is_multiple_of(*count)).unwrap_or(1)
    }

    pub fn group(self) -> usize {
        self.query_heads() / self.keys.shape.heads
    }

    /// The columns of the workgroup's heads, for each thread.
    fn columns(self) -> usize {
        (self.together() * self.value_width).div_ceil(MOST_THREADS)
    }

    /// Each of a key's two threads takes eight numbers at a time.
    fn padded_key_width(self) -> usize {
        self.keys.shape.width.next_multiple_of(16)
    }

    /// Of a loop of `count` turns with so many products for each head, the turns whose loads are under way at once.
    fn unrolled(self, count: usize, products: usize) -> usize {
        (1..=(256 / products / self.together()).clamp(1, 8)).rfind(|&turns| count.is_multiple_of(turns)).unwrap_or(1)
    }
}

/// What the threads pass to each other about a span.
#[derive(CubeType)]
struct Notes {
    queries: Shared<[Four]>,
    /// The two halves of each head's scores, and later each page's sums of values.
    sums: Shared<[f32]>,
    weights: Shared<[Four]>,
    /// By head and four positions: the largest score, and then the sum of weights. Each head's largest score follows.
    summaries: Shared<[f32]>,
}

#[cube]
pub fn attend(memory: &mut Memory, #[comptime] op: Attention) {
    let (together, columns) = comptime![(op.together(), op.columns())];
    let row = CUBE_POS_Y as usize;
    let first_head = CUBE_POS_X as usize * together;
    let rows = memory.index(op.count, 0usize, 0usize);
    if row < rows {
        let mut notes = Notes {
            queries: Shared::<[Four]>::new_slice(comptime![together * op.padded_key_width() / 4]),
            sums: Shared::<[f32]>::new_slice(comptime![together * (PAGES * op.value_width).max(2 * SPAN)]),
            weights: Shared::<[Four]>::new_slice(together * QUADS),
            summaries: Shared::<[f32]>::new_slice(together * (2 * QUADS + 1)),
        };
        let mut folds = Array::<f32>::new(3 * columns);
        #[unroll]
        for index in 0..columns {
            begin(memory, op.sinks, first_head + own_column(op, index) / op.value_width, &mut folds, index);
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
            let position = (span * SPAN + thread() % SPAN).max(start).min(stop - 1);
            let key_page = cache::page_of(memory, op.places, row, position);
            let page_start = span * SPAN + thread() / ABREAST * PAGE_TOKENS;
            let page = cache::page_of(memory, op.places, row, page_start.max(start).min(stop - 1));
            prefetch(memory, op, op.keys, page);
            prefetch(memory, op, op.values, page);
            if span == from {
                memory.wait();
                load_queries(memory, op, &mut notes.queries);
            }
            sync_cube();
            score(memory, op, entry(op, op.keys, key_page, position), &mut notes);
            weigh(op, start - span * SPAN, stop - span * SPAN, &mut notes);
            add_values(memory, op, page, page_start, start, stop, &mut notes);
            #[unroll]
            for index in 0..columns {
                let column = own_column(op, index);
                let head = column / op.value_width;
                let most = notes.summaries[head + 2 * together * QUADS];
                let mut total = 0.0f32;
                let mut sum = 0.0f32;
                for quad in 0..QUADS {
                    total += notes.summaries[(together + head) * QUADS + quad];
                }
                for page in 0..PAGES {
                    sum += notes.sums[page * (together * op.value_width) + column];
                }
                if comptime![op.task == Task::AllSpans] {
                    fold(&mut folds, index, most, total, sum);
                } else if thread() + index * MOST_THREADS == column {
                    let own = CUBE_POS_Z as usize * rows + row;
                    let at = (first_head + head) * (op.value_width + 2);
                    if column.is_multiple_of(op.value_width) {
                        memory.atom(op.partials, own, at).store(u32::reinterpret(most));
                        memory.atom(op.partials, own, at + 1).store(u32::reinterpret(total));
                    }
                    memory.atom(op.partials, own, at + 2 + column % op.value_width).store(u32::reinterpret(sum));
                }
            }
        }

        let mut is_last = comptime![op.task != Task::OneSpan].runtime();
        if let Some(arrivals) = comptime![op.arrivals.filter(|_| op.task == Task::OneSpan)] {
            if from < to {
                is_last = arrive(memory.atom(arrivals, row, first_head), &mut notes.summaries) == spans;
            }
            if is_last && thread() == 0 {
                memory.atom(arrivals, row, first_head).store(0u32);
            }
        }
        if is_last {
            if comptime![op.task != Task::AllSpans] {
                memory.wait();
                fold_partials(memory, op, rows, spans, &mut folds);
            }
            #[unroll]
            for index in 0..columns {
                let column = own_column(op, index);
                if thread() + index * MOST_THREADS == column {
                    memory.set(
                        op.y,
                        row,
                        first_head * op.value_width + column,
                        folds[3 * index + 2] / folds[3 * index + 1],
                    );
                }
            }
        }
    }
}

/// Among those of the workgroup's heads. Spare threads repeat the last.
#[cube]
fn own_column(#[comptime] op: Attention, #[comptime] index: usize) -> usize {
    (thread() + index * MOST_THREADS).min(comptime![op.together() * op.value_width - 1])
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
    let columns = comptime![op.columns()];
    let batch = comptime![if memory.unrolls { FOLDED.div_ceil(columns.div_ceil(2)) } else { 1 }];
    let mut loaded = Array::<f32>::new(3 * batch * columns);
    for first in range_stepped(0usize, spans, batch) {
        #[unroll]
        for index in 0..batch * columns {
            let own = (first + index / columns).min(spans - 1) * rows + CUBE_POS_Y as usize;
            let column = own_column(op, index % columns);
            let at = (CUBE_POS_X as usize * comptime![op.together()] + column / op.value_width) * (op.value_width + 2);
            loaded[3 * index] = f32::reinterpret(memory.atom(op.partials, own, at).load());
            loaded[3 * index + 1] = f32::reinterpret(memory.atom(op.partials, own, at + 1).load());
            loaded[3 * index + 2] =
                f32::reinterpret(memory.atom(op.partials, own, at + 2 + column % op.value_width).load());
        }
        #[unroll]
        for index in 0..batch * columns {
            if first + index / columns < spans {
                fold(folds, index % columns, loaded[3 * index], loaded[3 * index + 1], loaded[3 * index + 2]);
            }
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

#[cube]
fn prefetch(memory: &Memory, #[comptime] op: Attention, #[comptime] store: Store, page: usize) {
    if comptime![memory.overlaps] {
        for line in
            range_stepped(thread() % ABREAST, comptime![store.shape.entry_words() * PAGE_TOKENS / LINE], ABREAST)
        {
            memory.prefetch(store.pages, entry(op, store, page, 0usize) + line * LINE);
        }
    }
}

#[cube]
fn load_queries(memory: &Memory, #[comptime] op: Attention, queries: &mut Shared<[Four]>) {
    let (together, width, vectors) = comptime![(op.together(), op.keys.shape.width, op.padded_key_width() / 4)];
    if thread() < together * vectors {
        let mut four = Vector::<u32, Const<4>>::new(0u32);
        #[unroll]
        for index in 0..4usize {
            let column = thread() % vectors * 4 + index;
            if column < width {
                let head = CUBE_POS_X as usize * together + thread() / vectors;
                four.insert(index, memory.word(op.queries, CUBE_POS_Y as usize, head * width + column));
            }
        }
        queries[thread()] = four;
    }
}

/// Multiplies half of a key with each head's query.
#[cube]
fn score(memory: &Memory, #[comptime] op: Attention, key: usize, notes: &mut Notes) {
    let (together, octets, each) = comptime![(op.together(), op.padded_key_width() / 16, op.keys.shape.each())];
    let unrolled = comptime![if memory.unrolls { op.unrolled(octets, 8) } else { 1 }];
    let mut scores = Array::<f32>::new(together);
    #[unroll]
    for head in 0..together {
        scores[head] = 0.0;
    }
    for turn in 0..octets / unrolled {
        let first = thread() / SPAN * octets + turn * unrolled;
        let mut numbers = Array::<f32>::new(8 * unrolled);
        #[unroll]
        for own in 0..8 * unrolled / each {
            let mut word = first * (8 / each) + own;
            if comptime![op.padded_key_width() > op.keys.shape.width] {
                word = word.min(comptime![op.keys.shape.number_words() - 1]);
            }
            cache::read_word(memory, op.keys, key, word, &mut numbers, own * each);
        }
        #[unroll]
        for vector in 0..2 * unrolled {
            #[unroll]
            for head in 0..together {
                let query = notes.queries[2 * first + (4 * octets * head + vector)];
                #[unroll]
                for index in 0..4usize {
                    scores[head] =
                        fma(f32::reinterpret(query.extract(index)), numbers[4 * vector + index], scores[head]);
                }
            }
        }
    }
    #[unroll]
    for head in 0..together {
        notes.sums[thread() + head * MOST_THREADS] = scores[head];
    }
    sync_cube();
}

/// With a thread for four positions of a head, finds the weights relative to its largest score. Only `start..stop` of the
/// span is seen.
#[cube]
fn weigh(#[comptime] op: Attention, start: usize, stop: usize, notes: &mut Notes) {
    let threads = comptime![op.together() * QUADS];
    let head = thread() / QUADS;
    let first = thread() % QUADS * 4;
    let mut scores = Array::<f32>::new(4usize);
    if thread() < threads {
        // Unseen positions repeat the key of a seen one.
        #[unroll]
        for index in 0..4usize {
            let at = head * MOST_THREADS + first + index;
            scores[index] = (notes.sums[at] + notes.sums[at + SPAN]) * op.scale;
        }
        notes.summaries[thread()] = scores[0].max(scores[1]).max(scores[2].max(scores[3]));
    }
    sync_cube();
    if thread() < threads {
        let mut most = f32::new(comptime![f32::MIN]);
        for quad in 0..QUADS {
            most = most.max(notes.summaries[head * QUADS + quad]);
        }
        let mut weights = Vector::<u32, Const<4>>::empty();
        let mut total = 0.0f32;
        #[unroll]
        for index in 0..4usize {
            let weight = select(first + index >= start && first + index < stop, (scores[index] - most).exp(), 0.0f32);
            weights.insert(index, u32::reinterpret(weight));
            total += weight;
        }
        notes.weights[thread()] = weights;
        notes.summaries[threads + thread()] = total;
        if first == 0 {
            notes.summaries[2 * threads + head] = most;
        }
    }
    sync_cube();
}

/// With a thread for each word of a page's values, adds up the weighted ones. Unseen positions repeat a seen one.
#[cube]
fn add_values(
    memory: &Memory,
    #[comptime] op: Attention,
    page: usize,
    page_start: usize,
    start: usize,
    stop: usize,
    notes: &mut Notes,
) {
    let (together, each) = comptime![(op.together(), op.values.shape.each())];
    let unrolled = comptime![if memory.unrolls { op.unrolled(PAGE_TOKENS / 4, 4 * each) } else { 1 }];
    for word in range_stepped(thread() % ABREAST, comptime![op.value_width.div_ceil(each)], ABREAST) {
        let mut sums = Array::<f32>::new(together * each);
        #[unroll]
        for index in 0..together * each {
            sums[index] = 0.0;
        }
        for first in range_stepped(page_start, (page_start + PAGE_TOKENS).min(stop), 4 * unrolled) {
            let mut numbers = Array::<f32>::new(4 * unrolled * each);
            #[unroll]
            for own in 0..4 * unrolled {
                let value = entry(op, op.values, page, (first + own).max(start).min(stop - 1));
                cache::read_word(memory, op.values, value, word, &mut numbers, own * each);
            }
            #[unroll]
            for quad in 0..unrolled {
                #[unroll]
                for head in 0..together {
                    let weights = notes.weights[first % SPAN / 4 + (head * QUADS + quad)];
                    #[unroll]
                    for index in 0..4 * each {
                        let weight = f32::reinterpret(weights.extract(index / each));
                        let at = comptime![head * each + index % each];
                        sums[at] = fma(weight, numbers[4 * each * quad + index], sums[at]);
                    }
                }
            }
        }
        #[unroll]
        for index in 0..together * each {
            let column = word * each + index % each;
            if column < op.value_width {
                notes.sums[(thread() / ABREAST * together + index / each) * op.value_width + column] = sums[index];
            }
        }
    }
    sync_cube();
}

#[cube]
fn entry(#[comptime] op: Attention, #[comptime] store: Store, page: usize, position: usize) -> usize {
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
