//! Writes a model as one GGUF file of version 3.

use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::values::{put_size, put_string, put_u32, put_value};
use super::{ALIGNMENT_KEY, DEFAULT_ALIGNMENT, MAGIC, MAX_DIMENSIONS, TensorType, split};
use crate::pending::PendingFile;
use crate::tensor::stored_size;
use crate::{Checkpoint, Error, Format, Metadata, Result, Tensor};

/// Writes `checkpoint` as it is. `path` may be the file that it is mapped from.
pub fn write(checkpoint: &Checkpoint, path: impl AsRef<Path>) -> Result<()> {
    const BATCH_BYTES: usize = 1 << 20;
    let planned = checkpoint.tensors().map(|tensor| Planned::like(tensor, tensor.format()));
    let writer = Writer::create(path, &checkpoint.metadata, planned)?;
    for (index, tensor) in checkpoint.tensors().enumerate() {
        let batch = BATCH_BYTES.div_ceil(tensor.row(0).len());
        for first in (0..tensor.rows()).step_by(batch) {
            let rows = first..tensor.rows().min(first + batch);
            writer.write_rows(index, first, &rows.clone().map(|row| tensor.row(row)).collect::<Vec<_>>().concat())?;
            tensor.release_rows(rows);
        }
    }
    writer.finish()
}

/// A tensor that a [`Writer`] leaves room for.
#[derive(Clone, Copy, Debug)]
pub struct Planned<'a> {
    pub name: &'a str,
    pub format: Format,
    /// Outermost first.
    pub shape: &'a [usize],
}

impl<'a> Planned<'a> {
    /// The name and shape of `tensor`, in `format`.
    pub fn like(tensor: &'a Tensor, format: Format) -> Self {
        Self { name: tensor.name(), format, shape: tensor.shape() }
    }
}

/// Writes a model a few rows at a time, in any order and from any thread.
///
/// The file appears only when [`finish`](Self::finish) succeeds. Until then, one of the same name stays as it was.
pub struct Writer {
    path: PathBuf,
    slots: Vec<Slot>,
    header_len: usize,
    output: Mutex<Output>,
}

struct Slot {
    /// Counted from the end of the header.
    bytes: Range<usize>,
    row_bytes: usize,
}

struct Output {
    pending: PendingFile,
    unwritten: usize,
}

impl Writer {
    /// Writes the header. Keys that describe the layout of some other file (`split.*`, the alignment) are left out.
    pub fn create<'a>(
        path: impl AsRef<Path>,
        metadata: &Metadata,
        tensors: impl IntoIterator<Item = Planned<'a>>,
    ) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let (header, slots) = lay_out(metadata, &tensors.into_iter().collect::<Vec<_>>())?;
        let start = || {
            let mut pending = PendingFile::create(&path)?;
            pending.file.write_all(&header)?;
            pending.file.set_len((header.len() + padded_end(&slots)) as u64)?;
            Ok(pending)
        };
        let pending = start().map_err(failed(&path))?;
        let output = Mutex::new(Output { pending, unwritten: slots.iter().map(|slot| slot.bytes.len()).sum() });
        Ok(Self { path, slots, header_len: header.len(), output })
    }

    /// Writes rows of the tensor that was planned at `index`. Each row must be written once.
    ///
    /// # Panics
    /// If `rows` is not a whole number of rows inside that tensor.
    pub fn write_rows(&self, index: usize, first_row: usize, rows: &[u8]) -> Result<()> {
        let slot = &self.slots[index];
        let start = slot.bytes.start + first_row * slot.row_bytes;
        assert!(rows.len().is_multiple_of(slot.row_bytes) && start + rows.len() <= slot.bytes.end, "misplaced rows");
        let mut output = self.output.lock().expect("no writing thread has panicked");
        let file = &mut output.pending.file;
        let position = SeekFrom::Start((self.header_len + start) as u64);
        file.seek(position).and_then(|_| file.write_all(rows)).map_err(failed(&self.path))?;
        output.unwritten -= rows.len();
        Ok(())
    }

    /// Waits until the rows so far are on the disk. Other threads write on meanwhile, and less is left for the end.
    pub fn sync(&self) -> Result<()> {
        let file = self.output.lock().expect("no writing thread has panicked").pending.file.try_clone();
        file.and_then(|file| file.sync_data()).map_err(failed(&self.path))
    }

    /// Flushes the file to disk and gives it its name.
    ///
    /// # Panics
    /// If some rows were never written.
    pub fn finish(self) -> Result<()> {
        let output = self.output.into_inner().expect("no writing thread has panicked");
        assert_eq!(output.unwritten, 0, "bytes of weights were never written");
        output.pending.commit().map_err(failed(&self.path))
    }
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Write { path: path.to_owned(), cause }
}

fn padded_end(slots: &[Slot]) -> usize {
    slots.last().map_or(0, |last| last.bytes.end.next_multiple_of(DEFAULT_ALIGNMENT))
}

fn lay_out(metadata: &Metadata, tensors: &[Planned]) -> Result<(Vec<u8>, Vec<Slot>)> {
    let keys: Vec<_> = metadata.iter().filter(|(key, _)| *key != ALIGNMENT_KEY && !split::KEYS.contains(key)).collect();
    let mut header = MAGIC.to_vec();
    put_u32(&mut header, 3);
    put_size(&mut header, tensors.len());
    put_size(&mut header, keys.len());
    for (key, value) in keys {
        put_string(&mut header, key);
        put_value(&mut header, value);
    }
    let mut slots = Vec::new();
    for &Planned { name, format, shape } in tensors {
        if shape.len() > MAX_DIMENSIONS {
            let problem = format!("has {} dimensions, and GGUF allows {MAX_DIMENSIONS}", shape.len());
            return Err(Error::BadTensor { name: name.to_owned(), problem });
        }
        let (start, size) = (padded_end(&slots), stored_size(name, shape, format.block_len(), format.block_bytes())?);
        put_string(&mut header, name);
        put_u32(&mut header, shape.len() as u32);
        shape.iter().rev().for_each(|&length| put_size(&mut header, length));
        put_u32(&mut header, TensorType::from(format).0);
        put_size(&mut header, start);
        slots.push(Slot { bytes: start..start + size, row_bytes: format.row_bytes(*shape.last().unwrap_or(&1)) });
    }
    header.resize(header.len().next_multiple_of(DEFAULT_ALIGNMENT), 0);
    Ok((header, slots))
}
