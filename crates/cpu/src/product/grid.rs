//! The arithmetic of one chunk of a few panels with a few rows. Every kernel comes here, so all give the same bits.

use super::activations::{Record, has_multipliers};
use super::head::{MINS, SCALES, has_integer_scales};
use super::layout::{Layout, Pair, zero};
use crate::isa::{Floats, Isa, Words};
use std::marker::PhantomData;

/// Where a chunk's weights come from, one block after another.
pub trait Chunk<I: Isa> {
    /// Whether each two steps' codes come [zipped](Isa::zip_words), for products of small matrices.
    const ZIPPED: bool = false;

    /// Moves to a block, if the chunk has it.
    fn enter(&mut self, block: usize) -> bool;
    fn head(&self, panel: usize) -> &[Pair<I>];
    fn codes(&self, panel: usize, step: usize) -> Pair<I>;
    /// Comes before each step.
    fn look_ahead(&self, _eight: usize, _step: usize) {}
}

/// Repeats the body for each index below a constant of at most 8. LLVM leaves loops this long rolled, and their
/// arrays in memory.
macro_rules! unroll {
    ($index:ident < $end:expr => $body:block) => {
        unroll!($index < $end => $body 0 1 2 3 4 5 6 7)
    };
    ($index:ident < $end:expr => $body:block $($value:literal)+) => {$(
        if const { $value < $end } {
            let $index: usize = $value;
            $body
        }
    )+};
}
pub(super) use unroll;

/// `N` pairs of sums are worked on together. Pair `n` is panel `n / ROWS` with row `n % ROWS`.
pub struct Grid<'a, I, L, const ROWS: usize, const N: usize> {
    isa: I,
    x: &'a [Record; ROWS],
    layout: PhantomData<L>,
}

impl<'a, I: Isa, L: Layout, const ROWS: usize, const N: usize> Grid<'a, I, L, ROWS, N> {
    const MULTIPLIED: bool = has_multipliers::<I, L>();
    const PAIRED: bool = L::FULL_BYTES && I::NARROW;
    const INTEGER_SCALES: bool = has_integer_scales::<I, L>();
    /// The steps that are summed before a scale is applied.
    const SPAN: usize = if I::NARROW && !Self::PAIRED { L::RUN } else { L::GROUP };

    /// Takes its rows from the start of `records`.
    #[inline(always)]
    pub fn new(isa: I, records: &'a [Record]) -> Self {
        Self { isa, x: records.first_chunk().expect("a record for each row"), layout: PhantomData }
    }

    /// Adds the rows' products with `weights` to `y`.
    #[inline(always)]
    pub fn accumulate(&self, weights: &mut impl Chunk<I>, y: &mut [Pair<I>; N]) {
        let isa = self.isa;
        if Self::MULTIPLIED {
            // The activations' scale is the same for all blocks, so it can wait.
            let mut sums = [[isa.splat(0); 2]; N];
            self.add_blocks(weights, &mut sums);
            unroll!(n < N => {
                let scale = Floats::splat(isa, self.x[n % ROWS].scales[0]).1;
                y[n] = [isa.mul_add(sums[n][0], scale, y[n][0]), isa.mul_add(sums[n][1], scale, y[n][1])];
            });
        } else if L::HAS_SCALES {
            self.add_blocks(weights, y);
        } else {
            // A copy can stay in registers from block to block.
            let mut sums = *y;
            self.add_blocks(weights, &mut sums);
            *y = sums;
        }
    }

    #[inline(always)]
    fn add_blocks(&self, weights: &mut impl Chunk<I>, sums: &mut [Pair<I>; N]) {
        for block in 0..L::CHUNK_BLOCKS {
            if !weights.enter(block) {
                break;
            }
            if const { L::FORMAT.is_quantized() } {
                let totals = self.scaled_dots(weights, block * L::BLOCK_STEPS);
                unroll!(n < N => {
                    for side in 0..2 {
                        let (head, x) = (weights.head(n / ROWS), &self.x[n % ROWS]);
                        sums[n][side] = self.add_total(sums[n][side], totals[n][side], (head, side), (x, block));
                    }
                });
                if !L::HAS_SCALES {
                    Self::make_room(sums);
                }
            } else {
                self.add_floats(weights, block, sums);
            }
        }
    }

    #[inline(always)]
    fn add_floats(&self, weights: &impl Chunk<I>, block: usize, sums: &mut [Pair<I>; N]) {
        let isa = self.isa;
        // With so little arithmetic, the processor's own prefetching does better than looking ahead.
        unroll!(step < 8 => {
            for (panel, sums) in sums.as_chunks_mut::<ROWS>().0.iter_mut().enumerate() {
                let weights = weights.codes(panel, step);
                for (sums, x) in sums.iter_mut().zip(self.x) {
                    let x = isa.splat(x.steps[8 * block + step]);
                    *sums = [isa.mul_add(weights[0], x, sums[0]), isa.mul_add(weights[1], x, sums[1])];
                }
            }
        });
    }

    /// Applies a block's factor and offset, and the activations' scale.
    #[inline(always)]
    fn add_total(
        &self,
        sum: I::Vector,
        total: I::Vector,
        (head, side): (&[Pair<I>], usize),
        (x, block): (&Record, usize),
    ) -> I::Vector {
        let (isa, [factor, offset]) = (self.isa, [head[0][side], head[1][side]]);
        let total = if L::HAS_SCALES && !Self::INTEGER_SCALES { total } else { isa.to_floats(total) };
        let mut product = if Self::MULTIPLIED { isa.mul_add(total, factor, sum) } else { isa.mul(total, factor) };
        if L::HAS_OFFSET && L::HAS_SCALES {
            let mut mins = Words::splat(isa, 0);
            for pair in 0..32 / L::GROUP {
                mins = mins.plus_dot_halves(Words(isa, head[MINS + pair][side]), Words::splat(isa, x.sums[pair]));
            }
            product = isa.mul_add(mins.to_floats().1, offset, product);
        } else if L::HAS_OFFSET {
            product = isa.mul_add(isa.splat(x.sums[block]), offset, product);
        }
        if Self::MULTIPLIED { product } else { isa.mul_add(product, Floats::splat(isa, x.scales[block]).1, sum) }
    }

    /// A block's `Σ scale * (code - zero) * x`: as floats if its scales are floats, and otherwise as integers.
    #[inline(always)]
    fn scaled_dots<C: Chunk<I>>(&self, weights: &C, first_step: usize) -> [Pair<I>; N] {
        let (isa, mut totals) = (self.isa, [[self.isa.splat(0); 2]; N]);
        for eight in 0..L::BLOCK_STEPS / 8 {
            unroll!(span < 8 / Self::SPAN => {
                let (step, group) = (span * Self::SPAN, (first_step + 8 * eight + span * Self::SPAN) / L::GROUP);
                let mut dots = [[isa.splat(0); 2]; N];
                for (n, dots) in dots.iter_mut().enumerate().filter(|_| zero::<I, L>() != 0) {
                    *dots = [isa.splat(self.x[n % ROWS].starts[group]); 2];
                }
                if Self::PAIRED {
                    self.add_paired_span(weights, first_step, (eight, step), &mut dots);
                } else if C::ZIPPED {
                    self.add_squares(weights, first_step, (eight, step), &mut dots);
                } else {
                    self.add_span(weights, first_step, (eight, step), &mut dots);
                }
                for (panel, totals) in totals.as_chunks_mut::<ROWS>().0.iter_mut().enumerate() {
                    for (row, totals) in totals.iter_mut().enumerate() {
                        for (side, total) in totals.iter_mut().enumerate() {
                            let dot = dots[panel * ROWS + row][side];
                            *total = if Self::INTEGER_SCALES {
                                isa.dot_halves(*total, dot, weights.head(panel)[SCALES + group][side])
                            } else if L::HAS_SCALES {
                                isa.mul_add(isa.to_floats(dot), weights.head(panel)[SCALES + group][side], *total)
                            } else if Self::MULTIPLIED && !Self::PAIRED {
                                isa.dot_halves(*total, dot, isa.splat(self.x[row].multipliers[group]))
                            } else {
                                dot
                            };
                        }
                    }
                }
                if L::HAS_SCALES {
                    Self::make_room(&mut totals);
                }
            });
        }
        totals
    }

    /// Sums a span in the instruction set's own width.
    #[inline(always)]
    fn add_span(
        &self,
        weights: &impl Chunk<I>,
        first_step: usize,
        (eight, step): (usize, usize),
        dots: &mut [Pair<I>; N],
    ) {
        unroll!(index < Self::SPAN => {
            weights.look_ahead(eight, step + index);
            for (panel, dots) in dots.as_chunks_mut::<ROWS>().0.iter_mut().enumerate() {
                let codes = weights.codes(panel, 8 * eight + step + index);
                for (dots, x) in dots.iter_mut().zip(self.x) {
                    let (isa, first) = (self.isa, first_step + 8 * eight + step);
                    *dots = if I::HAS_LANES {
                        let four = Words::load(isa, &x.steps[first + index / 4 * 4..]).1;
                        [isa.dot_lane(dots[0], codes[0], four, index % 4), isa.dot_lane(dots[1], codes[1], four, index % 4)]
                    } else {
                        isa.dot_both(*dots, codes, isa.splat(x.quad::<I, L>(first, index)))
                    };
                }
            }
        });
    }

    /// Sums a span of one panel, two rows and two steps at a time. An odd row is paired with itself.
    #[inline(always)]
    fn add_squares(
        &self,
        weights: &impl Chunk<I>,
        first_step: usize,
        (eight, step): (usize, usize),
        dots: &mut [Pair<I>; N],
    ) {
        let isa = self.isa;
        // By pair of rows and by side: the sums of two of its lanes, and of the other two. Both start alike.
        let mut squares = [[[isa.splat(0); 2]; 2]; N];
        unroll!(pair < ROWS.div_ceil(2) => {
            squares[pair] = [[isa.zip_halves([dots[2 * pair][0], dots[(2 * pair + 1).min(ROWS - 1)][0]])[0]; 2]; 2];
        });
        unroll!(turn < Self::SPAN / 2 => {
            weights.look_ahead(eight, step + 2 * turn);
            weights.look_ahead(eight, step + 2 * turn + 1);
            let codes = [weights.codes(0, 8 * eight + step + 2 * turn), weights.codes(0, 8 * eight + step + 2 * turn + 1)];
            let at = first_step + 8 * eight + step + turn / 2 * 4;
            unroll!(pair < ROWS.div_ceil(2) => {
                let (upper, lower) = (&self.x[2 * pair], &self.x[(2 * pair + 1).min(ROWS - 1)]);
                let x = isa.zip_halves([Words::load(isa, &upper.steps[at..]).1, Words::load(isa, &lower.steps[at..]).1]);
                for (side, squares) in squares[pair].iter_mut().enumerate() {
                    for (square, codes) in squares.iter_mut().zip(codes) {
                        *square = isa.dot_square(*square, x[turn % 2], codes[side]);
                    }
                }
            });
        });
        unroll!(row < ROWS => {
            dots[row] = [isa.zip_halves(squares[row / 2][0])[row % 2], isa.zip_halves(squares[row / 2][1])[row % 2]];
        });
    }

    /// Sums a span of full bytes in 32 bits, since their narrow sums hold only two steps.
    #[inline(always)]
    fn add_paired_span(
        &self,
        weights: &impl Chunk<I>,
        first_step: usize,
        (eight, first): (usize, usize),
        dots: &mut [Pair<I>; N],
    ) {
        let isa = self.isa;
        unroll!(run < Self::SPAN / 2 => {
            let (step, at) = (8 * eight + first + 2 * run, first_step + 8 * eight + first + 2 * run);
            weights.look_ahead(eight, first + 2 * run);
            weights.look_ahead(eight, first + 2 * run + 1);
            for (panel, dots) in dots.as_chunks_mut::<ROWS>().0.iter_mut().enumerate() {
                let codes = [weights.codes(panel, step), weights.codes(panel, step + 1)];
                for (dots, x) in dots.iter_mut().zip(self.x) {
                    let narrow = isa.dot_both([isa.splat(0); 2], codes[0], isa.splat(x.quad::<I, L>(at, 0)));
                    let [left, right] = isa.dot_both(narrow, codes[1], isa.splat(x.quad::<I, L>(at, 1)));
                    let multipliers = isa.splat(x.multipliers[at / 2]);
                    *dots = [isa.dot_halves(dots[0], left, multipliers), isa.dot_halves(dots[1], right, multipliers)];
                }
            }
        });
    }

    /// Sends outer sums to memory where registers are short. Left to choose, LLVM spills the inner ones.
    #[inline(always)]
    fn make_room(sums: &mut [Pair<I>; N]) {
        if 4 * N + 4 > I::REGISTERS {
            std::hint::black_box(sums);
        }
    }
}
