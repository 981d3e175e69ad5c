//! Why a model is refused.

use std::path::PathBuf;

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure whose message names the file, setting or tensor at fault.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Checkpoint(#[from] vicugna_formats::Error),
    #[error(transparent)]
    Program(#[from] vicugna_program::Error),
    /// A JSON file of a safetensors folder is absent or malformed.
    #[error("cannot read {}: {problem}", path.display())]
    Config { path: PathBuf, problem: String },
    #[error("cannot use the adapter {}: {problem}", path.display())]
    Adapter { path: PathBuf, problem: String },
    #[error("the model's family `{name:.60}` is not supported; the known ones are {}", known.join(", "))]
    UnknownFamily { name: String, known: Vec<&'static str> },
    /// No model could have this setting.
    #[error("the model's `{key}` should be {expected}, but is {found:.60}")]
    BadSetting { key: String, expected: String, found: String },
    /// The setting changes the model's answers in a way that is not built.
    #[error("the model needs {feature}, which is not supported (its `{key}` is {found:.60})")]
    Unsupported { feature: &'static str, key: String, found: String },
    #[error("tensor `{name}` has shape {found:?}, but the model's settings call for {expected:?}")]
    WrongShape { name: String, expected: Vec<usize>, found: Vec<usize> },
    #[error("the model cannot rank: it is an encoder without a classifier, made for embeddings")]
    NoClassifier,
    #[error(
        "the file lacks the pooler (`cls.weight`) that its classifier reads, so its scores would be wrong: llama.cpp's \
         converter drops it. Load the model's own repository, or make the file with `vicugna quantize`"
    )]
    NoPooler,
    /// To run without the tensor would give other answers than the model's.
    #[error("tensor `{name:.100}` has no place in a `{family}` model, so this variant is not supported")]
    UnusedTensor { name: String, family: &'static str },
}
