//! GGUF files: little-endian, versions 2 and 3, whole or split.
//!
//! Weights stay in the mapped file. Each size in a header is checked against the file before anything is allocated
//! for it, and a header past [`MAX_HEADER_BYTES`], [`MAX_NESTING`] or [`MAX_DIMENSIONS`] is refused.
//! Bytes of a string that are not UTF-8 are read as U+FFFD.

mod file_type;
mod header;
mod split;
mod tensor_type;
mod values;
mod writer;

use std::path::{Path, PathBuf};

pub use file_type::{file_type_name, file_type_name_of};
pub use tensor_type::TensorType;
pub use writer::{Planned, Writer, write};

use crate::{Checkpoint, Fault, Metadata, Result, Tensor};

/// The most that metadata and the list of tensors may take together. The largest vocabularies take about 15 MiB.
pub const MAX_HEADER_BYTES: usize = 256 << 20;
/// How deep arrays may lie within arrays.
pub const MAX_NESTING: usize = 8;
/// The most dimensions that a tensor may have, as in ggml.
pub const MAX_DIMENSIONS: usize = 4;

const MAGIC: &[u8; 4] = b"GGUF";
const ALIGNMENT_KEY: &str = "general.alignment";
const DEFAULT_ALIGNMENT: usize = 32;

/// What a model's headers say, whether or not its tensors' types are supported.
#[derive(Clone, Debug)]
pub struct Description {
    /// The parts of a split model in order, or the one file.
    pub files: Vec<PathBuf>,
    pub metadata: Metadata,
    pub tensors: Vec<TensorInfo>,
}

/// One entry in a header's list of tensors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorInfo {
    pub name: String,
    pub tensor_type: TensorType,
    /// Outermost first, as in [`Tensor::shape`].
    pub shape: Vec<usize>,
    /// Where the weights start in their file.
    pub offset: usize,
    /// `None` if the type is one that we have never heard of.
    pub byte_len: Option<usize>,
}

impl TensorInfo {
    /// The number of weights.
    pub fn element_count(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Maps a model. For a split one, `path` may be any of its parts.
pub fn open(path: impl AsRef<Path>) -> Result<Checkpoint> {
    let mut parts = split::read_parts(path.as_ref())?;
    let mut checkpoint = Checkpoint::new(std::mem::take(&mut parts[0].metadata), []);
    checkpoint.metadata_file = Some(parts[0].mapping.path().to_owned());
    for part in parts {
        for info in part.tensors {
            let (Some(format), Some(size)) = (info.tensor_type.format(), info.byte_len) else {
                let fault = Fault::UnsupportedType { tensor: info.name, type_name: info.tensor_type.to_string() };
                return Err(fault.at(part.mapping.path()));
            };
            let bytes = info.offset..info.offset + size;
            checkpoint.insert(Tensor::mapped(&info.name, format, &info.shape, &part.mapping, bytes)?);
        }
    }
    Ok(checkpoint)
}

/// Reads a model's metadata and list of tensors, with all the checks of [`open`] but that of the tensors' types.
pub fn describe(path: impl AsRef<Path>) -> Result<Description> {
    let mut parts = split::read_parts(path.as_ref())?;
    Ok(Description {
        files: parts.iter().map(|part| part.mapping.path().to_owned()).collect(),
        metadata: std::mem::take(&mut parts[0].metadata),
        tensors: parts.into_iter().flat_map(|part| part.tensors).collect(),
    })
}
