//! Model files and the block formats of their weights: GGUF, safetensors, and the way to and from `f32`.
//!
//! ```
//! use vicugna_formats::{Checkpoint, Tensor, gguf};
//!
//! let mut checkpoint = Checkpoint::default();
//! checkpoint.metadata.insert("llama.block_count", 1u32);
//! checkpoint.insert(Tensor::from_f32("output_norm.weight", &[2], &[0.5, 2.0]));
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("model.gguf");
//! gguf::write(&checkpoint, &path)?;
//!
//! let model = gguf::open(&path)?;
//! assert_eq!(model.metadata.get::<usize>("llama.block_count")?, 1);
//! assert_eq!(model.tensor("output_norm.weight")?.to_f32(), [0.5, 2.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod checkpoint;
mod dequantize;
mod error;
mod format;
pub mod gguf;
mod lattice;
mod mapping;
mod metadata;
mod mxfp4;
mod pending;
mod quantize;
mod random;
mod runs;
pub mod safetensors;
mod tensor;
mod value;

pub use checkpoint::Checkpoint;
pub use error::{Error, Fault, Result, Unstorable};
pub use format::{FP4_VALUES, Format, IQ4_VALUES, fp4_factor};
pub use lattice::{Lattice, Points};
pub use metadata::{FromValue, Metadata};
pub use pending::PendingFile;
pub use runs::{Coding, Levels, RUN, Run};
pub use tensor::Tensor;
pub use value::{Array, Strings, Value};
