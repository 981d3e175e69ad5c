//! Reads one file's header and checks it against the file.

use std::path::Path;
use std::sync::Arc;

use super::values::Cursor;
use super::{ALIGNMENT_KEY, DEFAULT_ALIGNMENT, MAGIC, MAX_DIMENSIONS, TensorInfo, TensorType};
use crate::mapping::Mapping;
use crate::tensor::stored_size;
use crate::{Fault, Metadata, Result};

/// One file, whose tensors are known to lie inside it and apart from each other.
pub(super) struct Part {
    pub mapping: Arc<Mapping>,
    pub metadata: Metadata,
    pub tensors: Vec<TensorInfo>,
}

impl Part {
    pub fn read(path: &Path) -> Result<Self> {
        Mapping::open(path, "GGUF").and_then(Self::parse).map_err(|fault| fault.at(path))
    }

    fn parse(mapping: Mapping) -> Result<Self, Fault> {
        let mut cursor = Cursor::new(&mapping);
        check_signature(&mapping, &mut cursor)?;
        let (tensor_count, key_count) = (cursor.u64()?, cursor.u64()?);
        let metadata = read_metadata(&mut cursor, key_count)?;
        let mut tensors = read_tensors(&mut cursor, tensor_count)?;
        place(&mut tensors, &metadata, cursor.position, mapping.len())?;
        // All of the header has been copied out.
        mapping.release(0..cursor.position);
        Ok(Self { mapping: Arc::new(mapping), metadata, tensors })
    }
}

fn check_signature(file: &[u8], cursor: &mut Cursor) -> Result<(), Fault> {
    match cursor.take(4, 1)? {
        magic if magic == MAGIC => {}
        b"lmgg" | b"fmgg" | b"tjgg" => return Err(Fault::OtherKind("in the GGML format that GGUF replaced", "GGUF")),
        _ if file.get(8..10) == Some(b"{\"") => return Err(Fault::OtherKind("a safetensors file", "GGUF")),
        _ => return Err(Fault::NotGguf(file.iter().take(16).copied().collect())),
    }
    match cursor.u32()? {
        2 | 3 => Ok(()),
        version if matches!(version.swap_bytes(), 1..=3) => Err(Fault::BigEndian),
        version => Err(Fault::Version(version)),
    }
}

fn read_metadata(cursor: &mut Cursor, count: u64) -> Result<Metadata, Fault> {
    let mut metadata = Metadata::default();
    cursor.part = format!("a list of {count} keys");
    for number in 1..=cursor.room_for(count, 13)? {
        cursor.part = format!("the name of key {number}");
        let key = cursor.string()?;
        cursor.part = format!("key `{}`", shown(&key));
        if metadata.contains(&key) {
            return Err(cursor.invalid("appears twice"));
        }
        metadata.insert(key, cursor.value()?);
    }
    Ok(metadata)
}

fn read_tensors(cursor: &mut Cursor, count: u64) -> Result<Vec<TensorInfo>, Fault> {
    cursor.part = format!("a list of {count} tensors");
    let count = cursor.room_for(count, 24)?;
    let read = |number| {
        cursor.part = format!("the name of tensor {number}");
        let name = cursor.string()?.into_owned();
        let label = shown(&name);
        cursor.part = format!("tensor `{label}`");
        let dimensions = cursor.u32()? as usize;
        if dimensions > MAX_DIMENSIONS {
            return Err(cursor.invalid(format_args!("has {dimensions} dimensions, and the limit is {MAX_DIMENSIONS}")));
        }
        let mut shape = (0..dimensions).map(|_| cursor.u64().map(saturate)).collect::<Result<Vec<_>, _>>()?;
        shape.reverse();
        let tensor_type = TensorType(cursor.u32()?);
        let block = tensor_type.block();
        let (block_len, block_bytes) = block.unwrap_or((1, 1));
        let size = stored_size(&label, &shape, block_len, block_bytes)?;
        Ok(TensorInfo { name, tensor_type, shape, offset: saturate(cursor.u64()?), byte_len: block.map(|_| size) })
    };
    (1..=count).map(read).collect()
}

/// Turns offsets within the weights into offsets within the file, and checks them.
fn place(tensors: &mut [TensorInfo], metadata: &Metadata, header_len: usize, size: usize) -> Result<(), Fault> {
    let alignment = metadata.optional::<u32>(ALIGNMENT_KEY)?.map_or(DEFAULT_ALIGNMENT, |stated| stated as usize);
    let Some(start) = header_len.checked_next_multiple_of(alignment) else {
        return Err(Fault::Invalid(format!("`{ALIGNMENT_KEY}` is {alignment}")));
    };
    let mut in_file_order: Vec<_> = tensors.iter_mut().collect();
    in_file_order.sort_by_key(|tensor| tensor.offset);
    let mut previous_end = 0;
    for tensor in in_file_order {
        let part = format!("tensor `{}`", shown(&tensor.name));
        let needed = start as u128 + tensor.offset as u128 + tensor.byte_len.unwrap_or(0) as u128;
        if needed > size as u128 {
            return Err(Fault::Truncated { part, needed, size });
        }
        if !tensor.offset.is_multiple_of(alignment) {
            return Err(Fault::Invalid(format!("{part} does not start at a multiple of {alignment} bytes")));
        }
        tensor.offset += start;
        if tensor.offset < previous_end {
            return Err(Fault::Invalid(format!("{part} overlaps the tensor before it")));
        }
        previous_end = needed as usize;
    }
    Ok(())
}

/// A size too large for this machine stays too large for any file.
fn saturate(size: u64) -> usize {
    size.try_into().unwrap_or(usize::MAX)
}

/// A name as errors show it: in a damaged file it can be megabytes of anything.
fn shown(name: &str) -> String {
    name.escape_debug().take(100).collect()
}
