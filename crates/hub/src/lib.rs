//! Finds models and web pages on the Hugging Face hub and keeps them in the standard cache, which `huggingface_hub`
//! shares. [`Store`] lists that cache, removes from it, and carries it to machines without a network.
//!
//! ```no_run
//! use vicugna_hub::{Hub, ModelName, Options, Progress};
//!
//! let mut report = |progress: Progress| eprintln!("{progress:?}");
//! let name: ModelName = "HuggingFaceTB/SmolLM2-135M-Instruct".parse()?;
//! let path = Hub::new(Options::from_env())?.find(&name.into(), &mut report)?.download(&mut report)?;
//! println!("{}", path.display());
//! # Ok::<(), vicugna_hub::Error>(())
//! ```

mod cache;
mod choice;
mod client;
mod digest;
mod download;
mod error;
mod found;
mod hub;
mod listing;
mod name;
mod options;
mod page;
mod store;
mod wanted;

pub use choice::starts_a_model;
pub use digest::sha256;
pub use error::{Error, Result};
pub use found::{Found, Progress};
pub use hub::Hub;
pub use name::ModelName;
pub use options::{Options, Token};
pub use page::Page;
pub use store::{Held, Kind, Store};
pub use wanted::{Part, Wanted};
