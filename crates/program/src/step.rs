//! One unit of work: bookkeeping first, then some rows of some sequences.

use crate::{Error, Index, Limits, Op, Program, Result, RowSet};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Positions in a page of keys and values.
pub const PAGE_TOKENS: usize = 32;

pub type PageId = u32;

/// The earliest position that a row at `position` attends to, in a pool with this `window`.
pub fn first_visible(window: Option<usize>, position: usize) -> usize {
    window.map_or(0, |window| (position + 1).saturating_sub(window))
}

/// The most pages that a sequence of any length needs for a step of `rows`, in a pool with this `window`.
pub fn most_pages(window: usize, rows: usize) -> usize {
    window.saturating_add(rows).div_ceil(PAGE_TOKENS) + 1
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    /// Done in order, before any row runs.
    pub chores: Vec<Chore>,
    pub sequences: Vec<Sequence>,
    /// One for each row, sequence after sequence, if the program embeds tokens.
    pub tokens: Vec<u32>,
    /// Ready rows, if the program takes them.
    pub rows: Vec<f32>,
    pub report: Report,
}

/// One sequence's share of a step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sequence {
    /// The position of its first row. Position 0 starts from empty recurrent state.
    pub position: usize,
    pub rows: usize,
    /// How many of its last rows are reported.
    pub wanted: usize,
    /// How many of its last rows are guesses. Recurrent state passes over them only after [`Chore::Accept`]; their
    /// keys and values are stored, and a later step simply writes over those that were wrong.
    pub proposed: usize,
    /// For each pool, the page that holds each run of [`PAGE_TOKENS`] positions, from position 0 on. Entries wholly
    /// behind the pool's window are not read. Pages that this step writes must be the sequence's own.
    pub pages: Vec<Vec<PageId>>,
    /// Its slot of recurrent state.
    pub slot: usize,
    /// In a pair of texts, such as a query and a document, the position where the second starts.
    pub second_text: Option<usize>,
    /// By adapter. Those past its end have their usual strength.
    pub strengths: Vec<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Chore {
    /// Advances a slot over the first `rows` of the rows last proposed in it, and forgets the others.
    Accept {
        slot: usize,
        rows: usize,
    },
    CopyPage {
        pool: usize,
        from: PageId,
        to: PageId,
    },
    /// Saves, restores or forks recurrent state.
    CopyState {
        from: usize,
        to: usize,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// The wanted rows whole: logits, or hidden states.
    #[default]
    Rows,
    /// The [largest entries](crate::top_candidates) of each wanted row, at most this many.
    Top(usize),
}

impl Sequence {
    /// The positions of this sequence's rows in a value.
    pub fn positions(&self, set: RowSet) -> Range<usize> {
        let end = self.position + self.rows;
        match set {
            RowSet::All => self.position..end,
            RowSet::Wanted => end - self.wanted..end,
        }
    }

    /// The entries of its page table that its rows read or write, in a pool with this `window`.
    pub fn used_pages(&self, window: Option<usize>) -> Range<usize> {
        first_visible(window, self.position) / PAGE_TOKENS..(self.position + self.rows).div_ceil(PAGE_TOKENS)
    }
}

impl Step {
    pub fn row_count(&self, set: RowSet) -> usize {
        self.sequences.iter().map(|sequence| sequence.positions(set).len()).sum()
    }

    /// Each sequence, with the rows that it has in a value.
    pub fn segments(&self, set: RowSet) -> impl Iterator<Item = (&Sequence, Range<usize>)> {
        self.sequences.iter().scan(0, move |next, sequence| {
            let start = std::mem::replace(next, *next + sequence.positions(set).len());
            Some((sequence, start..*next))
        })
    }

    /// The sequence and the position of each row of a value.
    pub fn places(&self, set: RowSet) -> impl Iterator<Item = (&Sequence, usize)> {
        self.sequences.iter().flat_map(move |sequence| sequence.positions(set).map(move |at| (sequence, at)))
    }

    /// Each row's entry in a table.
    pub fn entries(&self, index: Index) -> impl Iterator<Item = usize> {
        self.places(RowSet::All).enumerate().map(move |(row, (sequence, position))| match index {
            Index::Token => self.tokens[row] as usize,
            Index::Position => position,
            Index::Text => usize::from(sequence.second_text.is_some_and(|start| position >= start)),
        })
    }

    /// Checks every index, so that a back end can trust them.
    pub fn validate(&self, program: &Program, limits: Limits) -> Result<()> {
        for (index, sequence) in self.sequences.iter().enumerate() {
            let Sequence { position, rows, wanted, proposed, .. } = *sequence;
            ensure(rows <= limits.rows && wanted.max(proposed) <= rows && position <= u32::MAX as usize, || {
                format!("sequence {index} has {rows} rows at {position}, {wanted} wanted and {proposed} proposed")
            })?;
        }
        let rows = self.row_count(RowSet::All);
        ensure(rows <= limits.rows, || format!("{rows} rows, but the limit is {}", limits.rows))?;
        self.validate_inputs(program, rows)?;
        self.validate_pages(program, limits)?;
        self.validate_slots(program, limits)
    }

    fn validate_inputs(&self, program: &Program, rows: usize) -> Result<()> {
        for node in &program.nodes {
            match &node.op {
                Op::Input => {
                    let (given, needed) = (self.rows.len(), rows * program.shape(node.outputs[0]).width);
                    ensure(given == needed, || format!("{given} input values, but its rows need {needed}"))?;
                }
                Op::Embed(table, index) => {
                    ensure(self.tokens.len() == rows, || format!("{} tokens for {rows} rows", self.tokens.len()))?;
                    let (largest, size) = (self.entries(*index).max().unwrap_or(0), table.rows());
                    ensure(largest < size, || format!("{index:?} {largest} is outside a table of {size}"))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn validate_pages(&self, program: &Program, limits: Limits) -> Result<()> {
        let exists = |pool: usize, page: &PageId| (*page as usize) < limits.pages_in(program.pools[pool]);
        let mut written = Vec::new();
        for (pool, window) in program.pools.iter().enumerate() {
            for (index, sequence) in self.sequences.iter().enumerate().filter(|(_, sequence)| sequence.rows > 0) {
                let Range { start, end } = sequence.used_pages(*window);
                let table = sequence.pages.get(pool).map_or(&[][..], Vec::as_slice);
                let used = table.get(start..end);
                ensure(used.is_some_and(|used| used.iter().all(|page| exists(pool, page))), || {
                    format!("sequence {index} lacks a page in pool {pool}")
                })?;
                written.extend(table[sequence.position / PAGE_TOKENS..end].iter().map(|&page| (pool, page)));
            }
        }
        ensure(all_differ(written), || "a page is written twice".into())?;
        self.chores.iter().try_for_each(|chore| match chore {
            Chore::CopyPage { pool, from, to } => {
                ensure(*pool < program.pools.len() && exists(*pool, from) && exists(*pool, to), || {
                    format!("{chore:?} is out of range")
                })
            }
            _ => Ok(()),
        })
    }

    fn validate_slots(&self, program: &Program, limits: Limits) -> Result<()> {
        if !program.is_recurrent() {
            return Ok(());
        }
        let slots: Vec<usize> = self.sequences.iter().map(|sequence| sequence.slot).collect();
        let of_chores = self.chores.iter().filter_map(|chore| match *chore {
            Chore::Accept { slot, .. } => Some(slot),
            Chore::CopyState { from, to } => Some(from.max(to)),
            Chore::CopyPage { .. } => None,
        });
        let largest = of_chores.chain(slots.iter().copied()).max();
        ensure(largest < Some(limits.slots), || format!("there are only {} slots", limits.slots))?;
        ensure(all_differ(slots), || "two sequences share a slot".into())
    }
}

fn all_differ<T: Ord>(mut items: Vec<T>) -> bool {
    items.sort_unstable();
    items.windows(2).all(|pair| pair[0] != pair[1])
}

fn ensure(holds: bool, fault: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Step(fault())) }
}
