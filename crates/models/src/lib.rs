//! The model families: from a file or a folder to a [`Program`](vicugna_program::Program) that any back end can run.
//!
//! [`open`] gives a checkpoint with GGUF's keys and names, whichever kind of file it came from, so that [`build`]
//! needs one description of each family.
//!
//! ```
//! use vicugna_program::{Reference, conformance::run_alone};
//!
//! let checkpoint = vicugna_models::open("tests/fixtures/chat.gguf")?;
//! let model = vicugna_models::build(&checkpoint)?;
//! assert_eq!((model.family, model.layers), ("llama", 2));
//!
//! let logits = run_alone(&Reference, &model.program, &[1, 40, 41])?;
//! assert_eq!(logits.len(), 3 * model.vocabulary_size);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod blocks;
mod error;
mod families;
mod import;
mod layer;
mod lora;
mod matrix;
mod model;
mod net;
mod purpose;
pub mod quantize;
mod settings;

pub use error::{Error, Result};
pub use import::import;
pub use lora::Lora;
pub use model::{Model, Wishes, build, build_drafter, build_for, open};
pub use purpose::{POOLING_KEY, Pooling, Purpose};
