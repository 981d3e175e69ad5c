//! A program as an ONNX graph for some rows of one sequence.
//!
//! Tables and whatever depends on positions come from the host, as [`Feed`]s. The graph is given a stretch of each cache,
//! writes the new rows into it, and attends to all of it through a mask. So its shapes change only if the caller wants it.

mod formulas;
mod graph;
mod lower;
mod matrix;
mod proto;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use prost::Message;
use vicugna_formats::Tensor;
use vicugna_program::{Adapter, Index, Rope, RowSet};
use xxhash_rust::xxh3::Xxh3;

use crate::{Dialect, Element};
pub use lower::lower;
pub use matrix::Matrix;

pub const GRAPH_FILE: &str = "graph.onnx";
const WEIGHTS_FILE: &str = "weights.bin";
/// A protobuf message holds less than 2 GiB.
pub const MOST_INLINE_BYTES: usize = 2_000_000_000;
/// Runtimes map external data, which must start on a page.
const ALIGNMENT: u64 = 1 << 16;

/// Its outputs are the program's results, and then the new rows of all pasts, side by side, if it has any.
pub struct Export {
    /// Without the matrices, which are converted only when it is written.
    model: proto::Model,
    matrices: Vec<Matrix>,
    dialect: Dialect,
    pub feeds: Vec<Feed>,
    pub tables: Vec<Tensor>,
    pub pasts: Vec<Past>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    Rows(usize),
    /// Of the table at this place among the export's.
    Entries(usize, Index),
    /// The places of the wanted rows among all.
    Wanted,
    Strength(Adapter),
    Cosines(Rope, RowSet),
    Sines(Rope, RowSet),
    /// The index of each head of each row in a past.
    Places {
        pool: usize,
        heads: usize,
    },
    Mask {
        pool: usize,
        rows: RowSet,
        bidirectional: bool,
    },
}

/// The keys or the values of a cache, as `[heads, 1, positions, width]`.
#[derive(Clone, Copy)]
pub struct Past {
    pub pool: usize,
    pub heads: usize,
    pub width: usize,
    pub element: Element,
}

impl Export {
    pub fn weight_bytes(&self) -> usize {
        self.matrices.iter().map(Matrix::byte_len).sum()
    }

    /// Of all that [`Export::write`] writes.
    pub fn hash(&self) -> u128 {
        let mut hasher = Xxh3::new();
        hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
        hasher.update(&self.model.encode_to_vec());
        for Matrix { tensor, .. } in &self.matrices {
            hasher.update(format!("{tensor:?}").as_bytes());
            tensor.scan(|row| hasher.update(row));
        }
        hasher.digest128()
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        // The CANN provider hands its compiler the graph alone, without the files beside it.
        let is_inline = self.dialect == Dialect::Plain && self.weight_bytes() <= MOST_INLINE_BYTES;
        let (mut model, mut weights, mut end) = (self.model.clone(), File::create(folder.join(WEIGHTS_FILE))?, 0u64);
        for matrix in &self.matrices {
            for mut tensor in matrix.initializers() {
                if !is_inline {
                    let (bytes, start) = (std::mem::take(&mut tensor.bytes), end.next_multiple_of(ALIGNMENT));
                    weights.write_all(&vec![0; (start - end) as usize])?;
                    weights.write_all(&bytes)?;
                    end = start + bytes.len() as u64;
                    let entries = [
                        ("location", WEIGHTS_FILE.into()),
                        ("offset", start.to_string()),
                        ("length", bytes.len().to_string()),
                    ];
                    tensor.external_data = entries.map(|(key, value)| proto::Entry { key: key.into(), value }).into();
                    tensor.is_external = true;
                }
                model.graph.initializers.push(tensor);
            }
            matrix.tensor.release_rows(0..matrix.tensor.rows());
        }
        std::fs::write(folder.join(GRAPH_FILE), model.encode_to_vec())
    }
}
