//! What can go wrong with a model's files.

use std::io;
use std::path::{Path, PathBuf};

use crate::Format;

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure whose message names the file, key or tensor at fault, and the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {fault}", path.display())]
    Read { path: PathBuf, fault: Fault },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("the model's metadata has no `{0}`")]
    MissingKey(String),
    #[error("the model's `{key}` should be {expected}, but is {found}")]
    WrongType { key: String, expected: &'static str, found: String },
    #[error("the model has no tensor `{0}`")]
    MissingTensor(String),
    #[error("tensor `{name}` {problem}")]
    BadTensor { name: String, problem: String },
    #[error("unknown weight format `{0}`")]
    UnknownFormat(String),
    #[error("cannot convert tensor `{tensor}`: {cause}")]
    Unstorable { tensor: String, cause: Unstorable },
}

/// Why weights cannot be stored in a format.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unstorable {
    #[error("one of its weights is {0}")]
    NotFinite(f32),
    #[error("its weight {0:e} is too large for {1}")]
    TooLarge(f32, Format),
    #[error("{0} can be read but not written")]
    NoQuantizer(Format),
}

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("it is {0}, not a {1} file")]
    OtherKind(&'static str, &'static str),
    #[error("it is not a GGUF file: it starts with \"{}\"", .0.escape_ascii())]
    NotGguf(Vec<u8>),
    #[error("it is a big-endian GGUF file, and only little-endian ones are supported")]
    BigEndian,
    #[error("it is GGUF version {0}, and only versions 2 and 3 are supported")]
    Version(u32),
    #[error("the file is cut short or damaged: {part} needs {needed} bytes of file, and there are {size}")]
    Truncated { part: String, needed: u128, size: usize },
    #[error("tensor `{tensor}` has type {type_name}, which is not supported")]
    UnsupportedType { tensor: String, type_name: String },
    #[error("this is part {part} of {count} of the model, and it is absent")]
    AbsentPart { part: usize, count: usize },
    #[error("{0}")]
    Invalid(String),
}

impl Fault {
    pub(crate) fn at(self, path: &Path) -> Error {
        Error::Read { path: path.to_owned(), fault: self }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Invalid(error.to_string())
    }
}
