//! Why a request is refused, or fails.

use std::sync::Arc;

use crate::JobId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Setting(#[from] InvalidSetting),
    #[error("the prompt has no tokens")]
    EmptyPrompt,
    // Clients of llama.cpp's server recognise an overflow by the words from "exceeds" to "size".
    #[error("the prompt of {tokens} tokens exceeds the available context size of {context}")]
    PromptTooLong { tokens: usize, context: usize },
    #[error("token {token} is outside the model's vocabulary of {vocabulary}")]
    UnknownToken { token: u32, vocabulary: usize },
    #[error("{0:?} is not an open sequence")]
    NotOpen(JobId),
    #[error("the model gave NaN or infinite logits at position {position}; its weights may be damaged")]
    BrokenLogits { position: usize },
    #[error("every token is banned at position {position}")]
    NoCandidate { position: usize },
    #[error("the reply cannot be held to its grammar: {0}")]
    Constraint(String),
    /// Shared, since it ends every request of the step.
    #[error(transparent)]
    Backend(Arc<vicugna_program::Error>),
}

impl From<vicugna_program::Error> for Error {
    fn from(error: vicugna_program::Error) -> Self {
        Self::Backend(Arc::new(error))
    }
}

/// A setting outside the values that have a meaning.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} must be {expected}, but is {found}")]
pub struct InvalidSetting {
    pub name: &'static str,
    pub expected: &'static str,
    pub found: String,
}

impl InvalidSetting {
    pub fn new(name: &'static str, expected: &'static str, found: impl ToString) -> Self {
        Self { name, expected, found: found.to_string() }
    }
}
