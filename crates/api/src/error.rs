//! Everything that can go wrong between a model's name and a reply.

use std::path::PathBuf;
use std::sync::Arc;

use crate::memory::Bytes;
use crate::{Device, Purpose, engine, formats, models, text};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure whose message is complete, and fit to show to a user.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("there is no file or folder `{}`{hint}", path.display())]
    NoSuchPath { path: PathBuf, hint: &'static str },
    /// The name could be a path or a repository, and is neither.
    #[cfg(feature = "hub")]
    #[error("there is no file or folder `{name}`, and {cause}")]
    NoSuchModel { name: String, cause: Box<crate::hub::Error> },
    #[cfg(feature = "hub")]
    #[error(transparent)]
    Hub(#[from] crate::hub::Error),
    #[error(
        "a context of {context} tokens needs {} for its cache, but only {} of memory is left for it: \
         at most {most} tokens fit",
        Bytes(*needed),
        Bytes(*room)
    )]
    ContextTooLarge { context: usize, needed: u64, room: u64, most: usize },
    #[error("the model cannot {wanted}: it is loaded to {}", .loaded.verb())]
    WrongPurpose { wanted: &'static str, loaded: Purpose },
    #[error("{device} cannot be used: {reason}")]
    Device { device: Device, reason: String },
    #[error("the ranks cannot share the model: {0}")]
    Ranks(String),
    #[error(transparent)]
    Mpi(#[from] vicugna_mpi::Error),
    /// In the JSON of options or settings.
    #[error("invalid setting: {0}")]
    Keyword(String),
    #[error("the draft model cannot be used: {0}")]
    DraftModel(String),
    #[error("the queue is full, with {0} requests; try again later")]
    Busy(usize),
    #[error("the model has stopped")]
    Stopped,
    #[error("cannot start the model's thread: {0}")]
    Thread(std::io::Error),
    /// The model's own template does not compile. Raw completion still works.
    #[error(transparent)]
    Template(Arc<text::Error>),
    #[error(transparent)]
    File(#[from] formats::Error),
    #[error(transparent)]
    Model(#[from] models::Error),
    #[error(transparent)]
    Quantize(#[from] models::quantize::Error),
    #[error(transparent)]
    Text(#[from] text::Error),
    #[error(transparent)]
    Engine(#[from] engine::Error),
}
