//! Attention of a few queries over one span of positions, and the merging of spans.
//!
//! Spans are fixed in absolute positions and merged in order. A hidden position adds exactly zero, so a query's result
//! does not depend on the queries beside it.

use super::lines::{LINE, Line, with_line};
use super::pages::Place;
use super::products::{Seen, Weights};
use crate::isa::{Floats, Isa};
use std::ops::Range;
use vicugna_program::{PAGE_TOKENS, PageId};

pub const SPAN_PAGES: usize = 8;
pub const SPAN: usize = SPAN_PAGES * PAGE_TOKENS;

/// One head of one sequence's cache.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub bytes: &'a [u8],
    pub place: &'a Place,
    pub pages: &'a [PageId],
    pub head: usize,
    pub scale: f32,
}

#[derive(Clone, Copy, Default)]
pub struct Query<'a> {
    pub values: &'a [f32],
    /// The positions that it sees.
    pub start: usize,
    pub end: usize,
}

/// A query's result over some spans takes a line for its largest score and its sum of weights, and then lines for its
/// weighted sum of values.
pub fn partial_lines(place: &Place) -> usize {
    1 + place.shape.value_width.div_ceil(LINE)
}

fn clear(partial: &mut [Line<f32>]) {
    partial.fill([0.0; LINE]);
    partial[0][0] = f32::MIN;
}

/// Takes the `next` span into `partial`.
pub fn merge<I: Isa>(isa: I, partial: &mut [Line<f32>], next: &[Line<f32>]) {
    let (own, other) = (partial[0][0], next[0][0]);
    let largest = own.max(other);
    isa.run(
        #[inline(always)]
        || {
            let (kept, taken) = (Floats::splat(isa, own - largest).exp(), Floats::splat(isa, other - largest).exp());
            let next = next.as_flattened().chunks_exact(I::LANES);
            for (own, other) in partial.as_flattened_mut().chunks_exact_mut(I::LANES).zip(next) {
                Floats::load(isa, other).mul_add(taken, Floats::load(isa, own) * kept).store(own);
            }
        },
    );
    partial[0][0] = largest;
}

pub fn conclude(partial: &[Line<f32>], sink: Option<f32>, y: &mut [f32]) {
    let factor = 1.0 / (partial[0][1] + sink.map_or(0.0, |sink| (sink - partial[0][0]).exp()));
    y.iter_mut().zip(partial[1..].as_flattened()).for_each(|(y, sum)| *y = sum * factor);
}

impl Head<'_> {
    /// Sets each query's partial result over one span. Queries are in the order of their positions.
    pub fn attend<I: Isa>(&self, isa: I, span: usize, mut queries: &[Query], mut partials: &mut [Line<f32>]) {
        while !queries.is_empty() {
            let done = match queries.len() {
                8.. if const { I::REGISTERS >= 32 } => self.tile::<I, 8>(isa, span, queries, partials),
                6.. => self.tile::<I, 6>(isa, span, queries, partials),
                4.. => self.tile::<I, 4>(isa, span, queries, partials),
                3 => self.tile::<I, 3>(isa, span, queries, partials),
                2 => self.tile::<I, 2>(isa, span, queries, partials),
                _ => self.tile::<I, 1>(isa, span, queries, partials),
            };
            (queries, partials) = (&queries[done..], &mut partials[done * partial_lines(self.place)..]);
        }
    }

    #[inline(always)]
    pub fn page(&self, index: usize) -> &[u8] {
        &self.bytes[self.place.bytes(self.pages[index], self.head)]
    }

    /// Attends with the first `ROWS` queries, and returns that number.
    fn tile<I: Isa, const ROWS: usize>(&self, isa: I, span: usize, queries: &[Query], out: &mut [Line<f32>]) -> usize {
        let (queries, size): (&[Query; ROWS], _) = (queries.first_chunk().expect("enough"), partial_lines(self.place));
        let start = span * SPAN;
        let within = |positions: Range<usize>| {
            positions.start.clamp(start, start + SPAN) - start..positions.end.clamp(start, start + SPAN) - start
        };
        let all = queries[0].start..queries[ROWS - 1].end;
        let (seen, last_page) = (within(all.clone()), (all.end - 1) / PAGE_TOKENS);
        let (first, pages) = (span * SPAN_PAGES, seen.start / PAGE_TOKENS..seen.end.div_ceil(PAGE_TOKENS));
        out.chunks_exact_mut(size).take(ROWS).for_each(clear);
        if seen.is_empty() {
            return ROWS;
        }
        let (skipped, mut weights) = (pages.start * PAGE_TOKENS, Weights([[[0.0; LINE]; SPAN_PAGES]; ROWS]));
        let part = Seen { head: self, first, pages: pages.clone(), end: seen.end, last_page };
        with_line!(self.place.keys.format, T => part.score::<I, T, ROWS>(isa, queries.map(|query| query.values), &mut weights));
        isa.run(
            #[inline(always)]
            || {
                for ((query, weights), out) in queries.iter().zip(&mut weights.0).zip(out.chunks_exact_mut(size)) {
                    let (visible, scores) = (within(query.start..query.end), weights[pages.clone()].as_flattened_mut());
                    [out[0][0], out[0][1]] =
                        softmax(isa, scores, self.scale, visible.start - skipped..visible.end - skipped);
                }
            },
        );
        if self.place.shape.is_latent {
            with_line!(self.place.keys.format, T => part.sum_keys::<I, T, ROWS>(isa, &weights, out));
        } else {
            with_line!(self.place.values.format, T => part.sum_values::<I, T, ROWS>(isa, &weights, out));
        }
        ROWS
    }
}

/// Turns scores into weights, which are zero outside `visible`. Returns the largest scaled score and the weights' sum.
#[inline(always)]
fn softmax<I: Isa>(isa: I, scores: &mut [f32], scale: f32, visible: Range<usize>) -> [f32; 2] {
    scores[visible.clone()].iter_mut().for_each(|score| *score *= scale);
    scores[..visible.start].fill(f32::NEG_INFINITY);
    scores[visible.end..].fill(f32::NEG_INFINITY);
    let mut largest = Floats::splat(isa, f32::MIN);
    for scores in scores.chunks_exact(I::LANES) {
        largest = largest.at_least(Floats::load(isa, scores));
    }
    let (largest, mut sum) = (largest.largest(), Floats::splat(isa, 0.0));
    for scores in scores.chunks_exact_mut(I::LANES) {
        let weights = (Floats::load(isa, scores) - largest).exp();
        weights.store(scores);
        sum = sum + weights;
    }
    [largest, sum.sum()]
}
