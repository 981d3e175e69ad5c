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
    row_order: Option<Arc<[u32]>>,
}

#[derive(Clone)]
enum Storage {
    Owned(Arc<Vec<u8>>),
    Mapped(Arc<Mapping>, Range<usize>),
}

impl Storage {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Mapped(mapping, range) => &mapping[range.clone()],
        }
    }
}

impl Tensor {
    /// A tensor that owns `bytes`, which must be exactly what `shape` takes in `format`.
    pub fn from_bytes(name: &str, format: Format, shape: &[usize], bytes: Vec<u8>) -> Result<Self> {
        Self::new(name, format, shape, Storage::Owned(Arc::new(bytes)))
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
        Self::new(name, format, shape, Storage::Mapped(mapping.clone(), bytes))
    }

    fn new(name: &str, format: Format, shape: &[usize], storage: Storage) -> Result<Self> {
        let needed = stored_size(name, shape, format.block_len(), format.block_bytes())?;
        let held = storage.bytes().len();
        if held != needed {
            let problem = format!("has {held} bytes, but {shape:?} of {format} takes {needed}");
            return Err(Error::BadTensor { name: name.to_owned(), problem });
        }
        Ok(Self { name: name.into(), format, shape: shape.into(), storage, row_order: None })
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
        self.storage.bytes().len()
    }

    /// The file that the weights are mapped from, if they are.
    pub fn file(&self) -> Option<&Path> {
        self.mapping().map(Mapping::path)
    }

    pub(crate) fn mapping(&self) -> Option<&Mapping> {
        match &self.storage {
            Storage::Owned(_) => None,
            Storage::Mapped(mapping, _) => Some(mapping),
        }
    }

    /// The blocks of one row, with no promise of alignment.
    pub fn row(&self, index: usize) -> &[u8] {
        let size = self.format.row_bytes(self.columns());
        &self.storage.bytes()[self.stored_row(index) * size..][..size]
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
        Self { row_order, ..self }
    }

    /// Drops the mapped pages under `rows` from resident memory; they are read again when touched.
    /// Does nothing for a tensor that owns its bytes.
    pub fn release_rows(&self, rows: Range<usize>) {
        let stored = rows.map(|row| self.stored_row(row));
        if let (Storage::Mapped(mapping, bytes), Some(first), Some(last)) =
            (&self.storage, stored.clone().min(), stored.max())
        {
            let size = self.format.row_bytes(self.columns());
            mapping.release(bytes.start + first * size..bytes.start + (last + 1) * size);
        }
    }

    fn stored_row(&self, index: usize) -> usize {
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
