//! The rows of one run of a graph, and what the host feeds it for them.

use std::ops::Range;

use vicugna_formats::Tensor;
use vicugna_program::{Rope, RowSet, Sequence, Step, first_visible};

use crate::Array;
use crate::export::Feed;

/// Some rows of one sequence. Padding repeats the last of them.
pub struct Span<'a> {
    pub step: &'a Step,
    pub sequence: &'a Sequence,
    /// The sequence's first row in the step.
    pub first_row: usize,
    pub positions: Range<usize>,
    /// All rows and the wanted ones, with their padding.
    pub padded: [usize; 2],
    /// By pool.
    pub stretches: Vec<Stretch>,
}

/// The positions of a pool that the device holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub positions: Range<usize>,
    pub window: Option<usize>,
}

impl Span<'_> {
    pub fn wanted(&self) -> Range<usize> {
        self.sequence.positions(RowSet::Wanted).start.max(self.positions.start)..self.positions.end
    }

    fn padded_positions(&self, set: RowSet) -> impl ExactSizeIterator<Item = usize> {
        let (start, rows) = match set {
            RowSet::All => (self.positions.start, self.padded[0]),
            RowSet::Wanted => (self.wanted().start, self.padded[1]),
        };
        (start..start + rows).map(|position| position.min(self.positions.end - 1))
    }

    /// `[rows, ..shape]`, filled by position.
    fn rows(&self, set: RowSet, shape: &[usize], fill: impl Fn(usize, &mut [f32])) -> Array {
        let (positions, width) = (self.padded_positions(set), shape.iter().product());
        let (shape, mut values) = ([&[positions.len()], shape].concat(), vec![0.0; positions.len() * width]);
        positions.zip(values.chunks_mut(width)).for_each(|(position, row)| fill(position, row));
        Array::floats(&shape, &values)
    }

    pub fn feed(&self, feed: &Feed, tables: &[Tensor]) -> Array {
        let row_of = |position: usize| self.first_row + position - self.sequence.position;
        match *feed {
            Feed::Rows(width) => self.rows(RowSet::All, &[width], |position, row| {
                row.copy_from_slice(&self.step.rows[row_of(position) * width..][..width]);
            }),
            Feed::Entries(table, index) => {
                let (table, entries) = (&tables[table], Vec::from_iter(self.step.entries(index)));
                self.rows(RowSet::All, &[table.columns()], |position, row| {
                    table.format().dequantize(table.row(entries[row_of(position)]), row);
                })
            }
            Feed::Wanted => {
                let places = self.padded_positions(RowSet::Wanted).map(|at| (at - self.positions.start) as i64);
                Array::integers(&[self.padded[1]], places)
            }
            Feed::Strength(adapter) => Array::floats(&[1], &[adapter.strength(self.sequence)]),
            Feed::Cosines(ref rope, set) => self.turns(rope, set, 1.0, |angle| [angle.cos(); 2]),
            Feed::Sines(ref rope, set) => self.turns(rope, set, 0.0, |angle| [-angle.sin(), angle.sin()]),
            Feed::Places { pool, heads } => {
                let first = self.positions.start - self.stretches[pool].positions.start;
                let places =
                    (first..first + self.padded[0]).flat_map(|at| (0..heads).flat_map(move |head| [head, 0, at]));
                Array::integers(&[self.padded[0], heads, 3], places.map(|place| place as i64))
            }
            Feed::Mask { pool, rows, bidirectional } => {
                let Stretch { positions: held, window } = &self.stretches[pool];
                self.rows(rows, &[held.len()], |position, row| {
                    let end = if bidirectional { self.positions.end } else { position + 1 };
                    row.fill(f32::NEG_INFINITY);
                    row[first_visible(*window, position) - held.start..end - held.start].fill(0.0);
                })
            }
        }
    }

    /// Columns in no pair get the `rest`.
    fn turns(&self, rope: &Rope, set: RowSet, rest: f32, of_pair: fn(f32) -> [f32; 2]) -> Array {
        self.rows(set, &[1, rope.head_width], |position, row| {
            row.fill(rest);
            let gain = rope.gain.at(position);
            for (pair, frequency) in rope.frequencies.iter().enumerate() {
                let (a, b) = rope.columns(pair);
                [row[a], row[b]] = of_pair(position as f32 * frequency).map(|factor| gain * factor);
            }
        })
    }
}
