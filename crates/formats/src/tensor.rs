//! A named array of weights, in memory or in a mapped file.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::mapping::Mapping;
use crate::{Error, Format, Result};

/// Rows of weights in one [`Format`]. Clones share the bytes, and keep their file mapped.
#[derive(Clone)]
pub struct Tensor {
    name: Arc<str>,
    format: Format,
    shape: Arc<[usize]>,
    storage: Storage,
    /// Where its rows start, in the order if there is one and else in the storage.
    first_row: usize,
    row_order: Option<Arc<[u32]>>,
}

#[derive(Clone)]
enum Storage {
    Owned(Arc<Vec<u8>>),
    Mapped(Arc<Mapping>, Range<usize>),
    /// Tensors of one shape, one after another.
    Stacked(Arc<[Tensor]>),
}

impl Tensor {
    /// A tensor that owns `bytes`, which must be exactly what `shape` takes in `format`.
    pub fn from_bytes(name: &str, format: Format, shape: &[usize], bytes: Vec<u8>) -> Result<Self> {
        Self::new(name, format, shape, bytes.len(), Storage::Owned(Arc::new(bytes)))
    }

    /// An `F32` tensor.
    ///
    /// # Panics
    /// If `values` does not fill `shape`.
    pub fn from_f32(name: &str, shape: &[usize], values: &[f32]) -> Self {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        Self::from_bytes(name, Format::F32, shape, bytes).expect("the values fill the shape")
    }

    pub(crate) fn mapped(
        name: &str,
        format: Format,
        shape: &[usize],
        mapping: &Arc<Mapping>,
        bytes: Range<usize>,
    ) -> Result<Self> {
        Self::new(name, format, shape, bytes.len(), Storage::Mapped(mapping.clone(), bytes))
    }

    /// Tensors of one shape and format, along a new first dimension. No weight is copied.
    pub fn stack(name: &str, parts: Vec<Self>) -> Result<Self> {
        let first = parts.first().ok_or_else(|| Error::MissingTensor(name.to_owned()))?;
        if let Some(odd) = parts.iter().find(|part| (part.format, &part.shape) != (first.format, &first.shape)) {
            return Err(Error::BadTensor {
                name: name.to_owned(),
                problem: format!("has unlike parts: {first:?} and {odd:?}"),
            });
        }
        let (format, shape, held) =
            (first.format, [&[parts.len()], first.shape()].concat(), parts.len() * first.byte_len());
        Self::new(name, format, &shape, held, Storage::Stacked(parts.into()))
    }

    fn new(name: &str, format: Format, shape: &[usize], held: usize, storage: Storage) -> Result<Self> {
        let needed = stored_size(name, shape, format.block_len(), format.block_bytes())?;
        if held != needed {
            let problem = format!("has {held} bytes, but {shape:?} of {format} takes {needed}");
            return Err(Error::BadTensor { name: name.to_owned(), problem });
        }
        Ok(Self { name: name.into(), format, shape: shape.into(), storage, first_row: 0, row_order: None })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The dimensions, outermost first as in PyTorch. GGUF files list them the other way round.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The product of all dimensions but the last: 1 for a vector.
    pub fn rows(&self) -> usize {
        self.shape.iter().rev().skip(1).product()
    }

    /// The last dimension.
    pub fn columns(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The number of weights.
    pub fn element_count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size of all rows together.
    pub fn byte_len(&self) -> usize {
        self.rows() * self.format.row_bytes(self.columns())
    }

    /// The files that the weights are mapped from.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.mappings().into_iter().map(Mapping::path)
    }

    pub(crate) fn mappings(&self) -> Vec<&Mapping> {
        match &self.storage {
            Storage::Owned(_) => Vec::new(),
            Storage::Mapped(mapping, _) => vec![mapping],
            Storage::Stacked(parts) => parts.iter().flat_map(Self::mappings).collect(),
        }
    }

    /// The blocks of one row, with no promise of alignment.
    pub fn row(&self, index: usize) -> &[u8] {
        let (row, size) = (self.stored_row(index), self.format.row_bytes(self.columns()));
        match &self.storage {
            Storage::Owned(bytes) => &bytes[row * size..][..size],
            Storage::Mapped(mapping, bytes) => &mapping[bytes.clone()][row * size..][..size],
            Storage::Stacked(parts) => parts[row / parts[0].rows()].row(row % parts[0].rows()),
        }
    }

    /// Every weight, row after row.
    pub fn to_f32(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.element_count()];
        for (index, out) in values.chunks_exact_mut(self.columns()).enumerate() {
            self.format.dequantize(self.row(index), out);
        }
        values
    }

    #[must_use]
    pub fn renamed(self, name: impl AsRef<str>) -> Self {
        Self { name: name.as_ref().into(), ..self }
    }

    /// The tensor whose row `i` is this one's row `order[i]`. No weight is copied.
    ///
    /// # Panics
    /// If `order` does not give a row of this tensor for each of its rows.
    #[must_use]
    pub fn with_row_order(self, order: Vec<u32>) -> Self {
        let rows = self.rows();
        assert!(order.len() == rows && order.iter().all(|&row| (row as usize) < rows), "bad order for {self:?}");
        let row_order = Some(order.into_iter().map(|row| self.stored_row(row as usize) as u32).collect());
        Self { first_row: 0, row_order, ..self }
    }

    /// Some of its rows, as a matrix. No weight is copied.
    ///
    /// # Panics
    /// If `rows` is empty, or reaches past its own.
    #[must_use]
    pub fn slice(&self, rows: Range<usize>) -> Self {
        assert!(!rows.is_empty() && rows.end <= self.rows(), "{self:?} has no rows {rows:?}");
        Self { first_row: self.first_row + rows.start, shape: [rows.len(), self.columns()].into(), ..self.clone() }
    }

    /// Its even runs of `run` rows, and its odd ones, each as `[runs, run, columns]`. No weight is copied.
    pub fn alternating(&self, run: usize) -> Result<[Self; 2]> {
        if run == 0 || !self.rows().is_multiple_of(2 * run) {
            let problem = format!("has {} rows, which are no pairs of runs of {run}", self.rows());
            return Err(Error::BadTensor { name: self.name.to_string(), problem });
        }
        Ok([0..run, run..2 * run].map(|rows| self.of_each_part(self.rows() / (2 * run), rows)))
    }

    /// A copy with its last two dimensions exchanged. Quantised weights become `F32`.
    #[must_use]
    pub fn transposed(&self) -> Self {
        if self.format.is_quantized() {
            return Self::from_f32(&self.name, &self.shape, &self.to_f32()).transposed();
        }
        let (mut shape, size, mut bytes) = (self.shape.to_vec(), self.format.block_bytes(), vec![0; self.byte_len()]);
        let Some([rows, columns]) = shape.last_chunk_mut() else { return self.clone() };
        for (matrix, bytes) in bytes.chunks_exact_mut(*rows * *columns * size).enumerate() {
            for row in 0..*rows {
                for (column, weight) in self.row(matrix * *rows + row).chunks_exact(size).enumerate() {
                    bytes[(column * *rows + row) * size..][..size].copy_from_slice(weight);
                }
            }
        }
        std::mem::swap(rows, columns);
        self.release_rows(0..self.rows());
        Self::from_bytes(&self.name, self.format, &shape, bytes).expect("as many bytes as before")
    }

    /// The same `rows` of each of its `parts`, as `[parts, rows, columns]`. No weight is copied.
    ///
    /// # Panics
    /// If `rows` is empty, or reaches past a part's.
    #[must_use]
    pub fn of_each_part(&self, parts: usize, rows: Range<usize>) -> Self {
        let starts = (0..parts).map(|part| part * (self.rows() / parts));
        Self::stack(&self.name, starts.map(|start| self.slice(start + rows.start..start + rows.end)).collect())
            .expect("like parts")
    }

    /// Shows `take` each row, and keeps few of them in resident memory.
    pub fn scan(&self, mut take: impl FnMut(&[u8])) {
        let most = (8usize << 20).div_ceil(self.format.row_bytes(self.columns()));
        for rows in (0..self.rows()).step_by(most).map(|first| first..self.rows().min(first + most)) {
            rows.clone().for_each(|row| take(self.row(row)));
            self.release_rows(rows);
        }
    }

    /// Drops the mapped pages under `rows` from resident memory; they are read again when touched.
    /// Does nothing for a tensor that owns its bytes.
    pub fn release_rows(&self, rows: Range<usize>) {
        let stored = rows.map(|row| self.stored_row(row));
        let (Some(first), Some(last)) = (stored.clone().min(), stored.max()) else { return };
        match &self.storage {
            Storage::Owned(_) => {}
            Storage::Mapped(mapping, bytes) => {
                let size = self.format.row_bytes(self.columns());
                mapping.release(bytes.start + first * size..bytes.start + (last + 1) * size);
            }
            Storage::Stacked(parts) => {
                let each = parts[0].rows();
                for index in first / each..=last / each {
                    parts[index].release_rows(first.saturating_sub(index * each)..each.min(last + 1 - index * each));
                }
            }
        }
    }

    fn stored_row(&self, index: usize) -> usize {
        let index = self.first_row + index;
        self.row_order.as_ref().map_or(index, |order| order[index] as usize)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Tensor({} {} {:?})", self.name, self.format, self.shape)
    }
}

/// The bytes that `shape` takes in blocks of the given length and size. Once this has passed, no product of the
/// dimensions overflows.
pub(crate) fn stored_size(name: &str, shape: &[usize], block_len: usize, block_bytes: usize) -> Result<usize> {
    let bad = |problem| Error::BadTensor { name: name.to_owned(), problem };
    let columns = shape.last().copied().unwrap_or(1);
    if !columns.is_multiple_of(block_len) {
        return Err(bad(format!("has rows of {columns} weights, but its type stores blocks of {block_len}")));
    }
    // An empty tensor is refused because nothing would bound its other dimensions.
    let count = shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length)).filter(|&count| count > 0);
    let size = count.and_then(|count| (count / block_len).checked_mul(block_bytes));
    size.ok_or_else(|| bad(format!("has the impossible shape {shape:?}")))
}
