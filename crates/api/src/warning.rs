//! What a user should hear of, though the model runs.

use std::fmt;

use crate::text;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Warning {
    /// No context size was given, and the model's own does not fit in memory.
    ContextFitted {
        context: usize,
        trained: usize,
    },
    /// The size that was given is more than the model has learnt to use.
    ContextPastTraining {
        context: usize,
        trained: usize,
    },
    /// A `general.sampling.*` key of the file has a value with no meaning.
    IgnoredDefault {
        key: String,
        problem: String,
    },
    /// Why the weights could not be locked in memory.
    NotLocked(String),
    /// Why the model's own layer for guessing ahead cannot be used.
    NoOwnDrafter(String),
    Text(text::Warning),
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ContextFitted { context, trained } => {
                write!(f, "the context is {context} tokens, not the model's {trained}, so that it fits in memory")
            }
            Self::ContextPastTraining { context, trained } => {
                write!(
                    f,
                    "the context is {context} tokens, but the model was trained on {trained} and does badly past them"
                )
            }
            Self::IgnoredDefault { key, problem } => write!(f, "the model's `{key}` is ignored: {problem}"),
            Self::NotLocked(cause) => {
                write!(f, "cannot lock the weights in memory: {cause}; `ulimit -l` sets the limit")
            }
            Self::NoOwnDrafter(cause) => write!(f, "the model's layer for guessing ahead is left out: {cause}"),
            Self::Text(warning) => warning.fmt(f),
        }
    }
}
