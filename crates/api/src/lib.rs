//! Vicugna as a library: load a language model and stream its replies.
//!
//! ```
//! use vicugna_api::{Message, Model, Options};
//!
//! # let path = "../models/tests/fixtures/chat.gguf";
//! let mut model = Model::open(path, &Options::default())?;
//! let settings = model.settings();
//! for piece in model.chat(&[Message::user("Why is the sky blue?")], &settings)? {
//!     print!("{}", piece?);
//! }
//! # Ok::<(), vicugna_api::Error>(())
//! ```
//!
//! With the `hub` feature, which is on by default, `Model::load("owner/repo:Q8_0")` downloads the model first.
//! [`Service`] answers many requests at once. [`Runner`] works on token ids and needs no tokenizer. Nothing here prints: see [`Model::warnings`].

mod device;
mod error;
mod files;
mod keywords;
mod language;
mod lines;
mod memory;
mod model;
mod options;
mod overrides;
mod placement;
mod prompt;
mod reply;
mod runner;
mod service;
mod settings;
#[cfg(feature = "hub")]
mod source;
mod start;
mod summary;
mod transcript;
mod vectors;
mod warning;

pub use device::{Device, GpuApi, GraphApi, Unit};
pub use error::{Error, Result};
pub use files::{open, open_tokenizer};
pub use language::Language;
pub use model::Model;
pub use options::{Adapter, Info, Options};
pub use overrides::{Overrides, RopeScaling};
pub use placement::{Pin, Placement, Setup};
pub use prompt::Prompt;
pub use reply::Reply;
pub use runner::Runner;
pub use service::{Listener, Service, Stream, Update, Usage};
pub use settings::Settings;
#[cfg(feature = "hub")]
pub use source::{Progress, Source};
pub use start::{Found, Kind, Ranks, Speed, Verdict, devices};
pub use summary::{Finish, Summary};
pub use transcript::Piece;
pub use vectors::{Batch, normalize};
pub use vicugna_cpu::{available_memory, default_threads, processor_name};
pub use vicugna_engine::{self as engine, InvalidSetting, Mirostat, Sampling, Stage};
pub use vicugna_formats as formats;
#[cfg(feature = "hub")]
pub use vicugna_hub as hub;
pub use vicugna_models::{self as models, Pooling, Purpose};
pub use vicugna_program::{CacheFormat, CacheFormats};
pub use vicugna_text::{self as text, Grammar, Message};
pub use warning::Warning;
