//! Attention's two products over a span, for `ROWS` queries and lines of type `T`.

use super::lines::{LINE, Line, Stored, widen_scales};
use super::span::{Head, SPAN_PAGES, partial_lines};
use super::sums::Sums;
use crate::isa::{Floats, Isa};
use std::ops::Range;
use vicugna_program::PAGE_TOKENS;

/// For each query, a score or a weight for each position of the span.
#[repr(align(64))]
pub struct Weights<const ROWS: usize>(pub [[Line<f32>; SPAN_PAGES]; ROWS]);

/// The part of a span that some query sees.
pub struct Seen<'a> {
    pub head: &'a Head<'a>,
    /// The span's first page, from which `pages` and the position `end` count.
    pub first: usize,
    pub pages: Range<usize>,
    pub end: usize,
    /// The last that any query sees, in any span.
    pub last_page: usize,
}

impl Seen<'_> {
    pub fn score<I: Isa, T: Stored, const ROWS: usize>(
        &self,
        isa: I,
        queries: [&[f32]; ROWS],
        scores: &mut Weights<ROWS>,
    ) {
        let place = self.head.place;
        let strip_len = if T::FORMAT.is_quantized() { LINE } else { place.shape.key_width };
        isa.run(
            #[inline(always)]
            || {
                for page in self.pages.clone() {
                    let bytes = self.head.page(self.first + page);
                    let (scales, keys) = place.keys.read::<T>(bytes);
                    let ahead =
                        if place.shape.is_latent { self.page_or_last(page + 1) } else { &bytes[place.values.start..] };
                    for column in (0..LINE).step_by(Sums::<I, ROWS>::WIDTH) {
                        let mut sums = Sums::<I, ROWS>::new(isa, column);
                        for (strip, keys) in keys.chunks(strip_len).enumerate() {
                            let (scales, done) = (widen_scales::<I, T>(isa, scales, strip), strip * LINE);
                            let ahead = &ahead[ahead.len().min(done * size_of::<T>())..];
                            sums.add(
                                queries.map(|query| &query[done..]),
                                keys,
                                ahead,
                                #[inline(always)]
                                |_, column| Floats::load(isa, &scales[column..]),
                            );
                        }
                        sums.store(scores.0.iter_mut().map(|scores| &mut scores[page]));
                    }
                }
            },
        );
    }

    /// Fills the lines of sums in each query's partial result.
    pub fn sum_values<I: Isa, T: Stored, const ROWS: usize>(
        &self,
        isa: I,
        weights: &Weights<ROWS>,
        out: &mut [Line<f32>],
    ) {
        let (place, size) = (self.head.place, partial_lines(self.head.place));
        isa.run(
            #[inline(always)]
            || {
                for strip in 0..size - 1 {
                    for column in (0..LINE).step_by(Sums::<I, ROWS>::WIDTH) {
                        let mut sums = Sums::<I, ROWS>::new(isa, column);
                        for page in self.pages.clone() {
                            let (scales, values) = place.values.read::<T>(self.head.page(self.first + page));
                            let values =
                                &values[strip * PAGE_TOKENS..][..PAGE_TOKENS.min(self.end - page * PAGE_TOKENS)];
                            let scales = widen_scales::<I, T>(isa, scales, strip);
                            // The next span's keys.
                            let ahead = &self.page_or_last(page + SPAN_PAGES)[strip * PAGE_TOKENS * size_of::<T>()..];
                            let weights = weights.0.each_ref().map(|weights| &weights[page][..]);
                            sums.add(
                                weights,
                                values,
                                ahead,
                                #[inline(always)]
                                |position, _| Floats::splat(isa, scales[position]),
                            );
                        }
                        sums.store(out.chunks_exact_mut(size).map(|out| &mut out[1 + strip]));
                    }
                }
            },
        );
    }

    /// As [`Seen::sum_values`], for a latent cache. Its lanes are positions, so each sum ends with a horizontal one.
    pub fn sum_keys<I: Isa, T: Stored, const ROWS: usize>(
        &self,
        isa: I,
        weights: &Weights<ROWS>,
        out: &mut [Line<f32>],
    ) {
        let (place, size) = (self.head.place, partial_lines(self.head.place));
        isa.run(
            #[inline(always)]
            || {
                for strip in 0..size - 1 {
                    let (mut keys, mut scales): ([&[T]; SPAN_PAGES], _) = ([&[]; _], [[0.0; LINE]; SPAN_PAGES]);
                    for page in self.pages.clone() {
                        let (own, lines) = place.keys.read::<T>(self.head.page(self.first + page));
                        (keys[page], scales[page]) = (&lines[strip * LINE..], widen_scales::<I, T>(isa, own, strip));
                    }
                    let count = LINE.min(place.shape.value_width - strip * LINE);
                    for columns in (0..count).step_by(2).map(|first| [first, (first + 1).min(count - 1)]) {
                        let mut sums = [[Floats::splat(isa, 0.0); 2]; ROWS];
                        for page in self.pages.clone() {
                            let lines = [&keys[page][columns[0]], &keys[page][columns[1]]];
                            for position in (0..LINE).step_by(I::LANES) {
                                let pair = [
                                    finite(isa, lines[0], &scales[page], position),
                                    finite(isa, lines[1], &scales[page], position),
                                ];
                                for (sums, weights) in sums.iter_mut().zip(&weights.0) {
                                    let weights = Floats::load(isa, &weights[page][position..]);
                                    *sums = [pair[0].mul_add(weights, sums[0]), pair[1].mul_add(weights, sums[1])];
                                }
                            }
                        }
                        for (row, sums) in sums.into_iter().enumerate() {
                            let line = &mut out[row * size + 1 + strip];
                            (line[columns[0]], line[columns[1]]) = (sums[0].sum(), sums[1].sum());
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn page_or_last(&self, page: usize) -> &[u8] {
        self.head.page(self.last_page.min(self.first + page))
    }
}

/// Another sequence may have left NaN in a hidden position, which must add zero.
#[inline(always)]
fn finite<I: Isa, T: Stored>(isa: I, line: &T, scales: &Line<f32>, position: usize) -> Floats<I> {
    let numbers = line.load(isa, position);
    let numbers = if T::FORMAT.is_quantized() { numbers * Floats::load(isa, &scales[position..]) } else { numbers };
    Floats::splat(isa, f32::MIN).at_least(numbers)
}
