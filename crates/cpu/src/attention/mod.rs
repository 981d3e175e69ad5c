//! The paged cache of keys and values, and attention over it.
#![allow(unsafe_code, reason = "tasks write their own parts of shared buffers")]

mod lines;
mod pages;
mod products;
mod span;
mod sums;

use crate::isa::Isa;
use crate::pool::{Disjoint, Pool};
use lines::{LINE, Line};
use pages::{Pages, Place};
use span::{Head, Query, SPAN, conclude, merge, partial_lines};
use std::ops::Range;
use vicugna_program::{Attend, Limits, PAGE_TOKENS, PageId, Program, Result, RowSet, Step, first_visible};

/// The queries that pass over a span together while it is in the processor's caches.
const TASK_QUERIES: usize = 48;

/// All of a program's caches.
pub struct Caches<I> {
    isa: I,
    pools: Vec<Pages>,
    places: Vec<Place>,
    tasks: Vec<Task>,
    /// Each task's results, when spans are shared out.
    partials: Vec<Line<f32>>,
    /// For each thread.
    scratch: Vec<Vec<Line<f32>>>,
}

/// Some of the queries that one sequence has for one head of the cache, counted by row and then by query head.
#[derive(Clone)]
struct Task {
    sequence: usize,
    head: usize,
    first_row: usize,
    first_position: usize,
    queries: Range<usize>,
    spans: Range<usize>,
}

impl<I: Isa> Caches<I> {
    pub fn new(isa: I, program: &Program, limits: Limits, threads: usize) -> Result<Self> {
        let (pools, places) = pages::allocate(program, limits)?;
        Ok(Self { isa, pools, places, tasks: Vec::new(), partials: Vec::new(), scratch: vec![Vec::new(); threads] })
    }

    pub fn copy_page(&mut self, pool: usize, from: PageId, to: PageId) {
        self.pools[pool].copy(from, to);
    }

    pub fn write(&mut self, threads: &mut Pool, step: &Step, cache: usize, keys: &[f32], values: Option<&[f32]>) {
        let (isa, place, shape) = (self.isa, &self.places[cache], self.places[cache].shape);
        let bytes = Disjoint::new(&mut self.pools[shape.pool].bytes);
        threads.run(shape.heads, |head| {
            for (row, (sequence, position)) in step.places(RowSet::All).enumerate() {
                let own = place.bytes(sequence.pages[shape.pool][position / PAGE_TOKENS], head);
                let key = &keys[(row * shape.heads + head) * shape.key_width..][..shape.key_width];
                let value = values.map_or(&[][..], |values| {
                    &values[(row * shape.heads + head) * shape.value_width..][..shape.value_width]
                });
                // SAFETY: the head is this task's.
                place.write(isa, unsafe { bytes.part(own.start, own.len()) }, position, key, value);
            }
        });
    }

    pub fn attend(
        &mut self,
        threads: &mut Pool,
        step: &Step,
        op: &Attend,
        rows: RowSet,
        queries: &[f32],
        y: &mut [f32],
    ) {
        let (isa, place) = (self.isa, &self.places[op.cache]);
        let group = queries.len() / step.row_count(rows) / (place.shape.heads * place.shape.key_width);
        let bytes = &self.pools[place.shape.pool].bytes[..];
        let job = Job { isa, bytes, place, step, op, group, queries, y: Disjoint::new(y) };
        job.plan(rows, &mut self.tasks);

        let (tasks, size) = (&self.tasks, partial_lines(place));
        let most = |count: fn(&Task) -> usize| tasks.iter().map(count).max().unwrap_or(0);
        let (spans, task_lines) = (most(|task| task.spans.len()), most(|task| task.queries.len()) * size);
        if spans == 1 || tasks.len() >= 4 * threads.threads() || threads.threads() == 1 {
            return threads.run_with(&mut self.scratch, tasks.len(), |scratch, index| {
                let task = &tasks[index];
                scratch.resize(scratch.len().max(2 * task_lines), [0.0; LINE]);
                let (partials, next) = scratch.split_at_mut(task_lines);
                job.attend(task, task.spans.start, partials);
                for span in task.spans.clone().skip(1) {
                    job.attend(task, span, next);
                    job.merge(task, partials, next);
                }
                job.conclude(task, partials);
            });
        }

        // Too few tasks to keep the threads level, so each span is one.
        let len = tasks.len() * spans * task_lines;
        self.partials.resize(self.partials.len().max(len), [0.0; LINE]);
        threads.for_each(&mut self.partials[..len], task_lines, |index, partials| {
            let task = &tasks[index / spans];
            if let Some(span) = task.spans.clone().nth(index % spans) {
                job.attend(task, span, partials);
            }
        });
        threads.for_each(&mut self.partials[..len], spans * task_lines, |index, all| {
            let (task, (partials, later)) = (&tasks[index], all.split_at_mut(task_lines));
            later.chunks_exact(task_lines).take(task.spans.len() - 1).for_each(|next| job.merge(task, partials, next));
            job.conclude(task, partials);
        });
    }
}

/// One `Attend` of one step.
struct Job<'a, I> {
    isa: I,
    bytes: &'a [u8],
    place: &'a Place,
    step: &'a Step,
    op: &'a Attend,
    /// Query heads for each head of the cache.
    group: usize,
    queries: &'a [f32],
    y: Disjoint<'a, f32>,
}

impl<I: Isa> Job<'_, I> {
    fn plan(&self, set: RowSet, tasks: &mut Vec<Task>) {
        tasks.clear();
        for (index, (sequence, rows)) in self.step.segments(set).enumerate() {
            let (first_position, count) = (sequence.positions(set).start, rows.len() * self.group);
            for head in 0..self.place.shape.heads {
                for queries in (0..count).step_by(TASK_QUERIES).map(|first| first..count.min(first + TASK_QUERIES)) {
                    let [first, last] = [queries.start, queries.end - 1].map(|at| first_position + at / self.group);
                    let spans =
                        first_visible(self.place.window, first) / SPAN..self.op.end(sequence, last).div_ceil(SPAN);
                    tasks.push(Task { sequence: index, head, first_row: rows.start, first_position, queries, spans });
                }
            }
        }
    }

    /// Where a query lies in the input and the output, in heads.
    fn index(&self, task: &Task, query: usize) -> usize {
        ((task.first_row + query / self.group) * self.place.shape.heads + task.head) * self.group + query % self.group
    }

    fn attend(&self, task: &Task, span: usize, partials: &mut [Line<f32>]) {
        let (mut queries, width) = ([Query::default(); TASK_QUERIES], self.place.shape.key_width);
        let sequence = &self.step.sequences[task.sequence];
        for (query, index) in queries.iter_mut().zip(task.queries.clone()) {
            let values = &self.queries[self.index(task, index) * width..][..width];
            let position = task.first_position + index / self.group;
            let (start, end) = (first_visible(self.place.window, position), self.op.end(sequence, position));
            *query = Query { values, start, end };
        }
        let pages = &sequence.pages[self.place.shape.pool];
        let head = Head { bytes: self.bytes, place: self.place, pages, head: task.head, scale: self.op.scale };
        head.attend(self.isa, span, &queries[..task.queries.len()], partials);
    }

    fn merge(&self, task: &Task, partials: &mut [Line<f32>], next: &[Line<f32>]) {
        let size = partial_lines(self.place);
        let pairs = partials.chunks_exact_mut(size).zip(next.chunks_exact(size));
        pairs.take(task.queries.len()).for_each(|(partial, next)| merge(self.isa, partial, next));
    }

    fn conclude(&self, task: &Task, partials: &[Line<f32>]) {
        let width = self.place.shape.value_width;
        for (query, partial) in task.queries.clone().zip(partials.chunks_exact(partial_lines(self.place))) {
            let sink = self.op.sinks.as_ref().map(|sinks| sinks[task.head * self.group + query % self.group]);
            // SAFETY: a query belongs to one task.
            conclude(partial, sink, unsafe { self.y.part(self.index(task, query) * width, width) });
        }
    }
}
