//! Finds models on the Hugging Face hub and keeps them in the standard cache, which `huggingface_hub` shares.
//!
//! ```no_run
//! use vicugna_hub::{Hub, Options, Progress};
//!
//! let hub = Hub::new(Options::from_env())?;
//! let model = hub.find(&"HuggingFaceTB/SmolLM2-135M-Instruct".parse()?, None)?;
//! let path = model.download(&mut |progress| {
//!     if let Progress::Downloading { file, done, total } = progress {
//!         eprintln!("{file}: {done} of {total} bytes");
//!     }
//! })?;
//! println!("{}", path.display());
//! # Ok::<(), vicugna_hub::Error>(())
//! ```

mod cache;
mod choice;
mod client;
mod download;
mod error;
mod hub;
mod listing;
mod model;
mod name;
mod options;

pub use choice::starts_a_model;
pub use error::{Error, Result};
pub use hub::Hub;
pub use model::{Model, Progress};
pub use name::ModelName;
pub use options::{Options, Token};
