//! A program as regions of memory and launches of kernels. Making it needs no device.

mod bucket;
mod lower;
mod products;
mod sequences;

use vicugna_formats::Tensor;
use vicugna_program::{Index, Rope, RowSet};

use crate::kernels::Kernel;
use crate::kernels::matrix::Layout;
pub use bucket::{Bucket, Reach, exact_rows};

pub type RegionId = usize;

#[derive(Default)]
pub struct Plan {
    pub regions: Vec<Region>,
    launches: Vec<Launch>,
    /// With their widths, as [`Program::results`](vicugna_program::Program::results) lists them.
    pub results: Vec<(RegionId, usize)>,
    /// The regions of keys or values, with their pools and the words in a page.
    pub pages: Vec<(RegionId, usize, usize)>,
    /// A state and its stash, with the words that each has for a slot.
    pub states: Vec<[(RegionId, usize); 2]>,
    /// Passes that choose candidates write to these in turn.
    candidates: [RegionId; 2],
}

pub enum Region {
    Matrix(Tensor, Layout),
    Constants(Vec<u32>),
    /// It grows to what steps need, and keeps its contents.
    Scratch(Scratch),
    /// The host writes it before each step.
    Feed(Feed),
}

impl Region {
    /// Whether nothing in it outlasts a step, so that all of a device's programs can share its buffer.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Feed(_) | Self::Scratch(Scratch::Rows(..) | Scratch::Partials(_) | Scratch::Candidates(_)))
    }

    /// Zero if it ever changes.
    pub fn fixed_words(&self) -> usize {
        match self {
            Self::Matrix(_, layout) => layout.words,
            Self::Constants(words) => words.len(),
            Self::Scratch(_) | Self::Feed(_) => 0,
        }
    }
}

/// Each has the words that it needs for one of its units.
#[derive(Clone, Copy)]
pub enum Scratch {
    Rows(RowSet, usize),
    /// A span of a row whose attention is split.
    Partials(usize),
    /// A row whose attention is split.
    Arrivals(usize),
    /// A page of a pool.
    Pages(usize, usize),
    Slots(usize),
    /// A proposed row of every slot.
    Stash(usize),
    /// One of the candidates that each wanted row keeps.
    Candidates(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    /// The rows in each set, the sequences, and the [exact](exact_rows) rows in each set.
    Counts,
    Rows,
    Entries(Index),
    /// By wanted row, its number among all.
    Sources,
    Turns(RowSet, Rope),
    Strengths {
        set: RowSet,
        adapter: usize,
        usual: f32,
    },
    Places {
        set: RowSet,
        pool: usize,
    },
    Sequences,
    /// The tiles of attention over the rows that are not exact.
    Tiles(RowSet),
}

#[derive(Clone)]
pub struct Launch {
    pub kernel: Kernel,
    /// The kernel's arguments: those of words, of vectors and of atoms.
    pub arguments: [Vec<RegionId>; 3],
    set: RowSet,
}
