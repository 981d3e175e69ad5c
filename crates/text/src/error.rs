//! What can go wrong with a tokenizer or a chat template, and what a user should merely hear of.

use std::path::PathBuf;

use crate::{MAX_TEMPLATE_STEPS, keys, tokenizer::rules};

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure whose message names the key, file or template at fault, and the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Metadata(#[from] vicugna_formats::Error),
    #[error("the model has no tokenizer, so it can be timed but cannot read or write text")]
    NoTokenizer,
    #[error("the model's tokenizer is of the kind `{0}`; the supported kinds are gpt2, llama and bert")]
    UnknownTokenizer(String),
    #[error("the model's pre-tokenizer `{0}` is unknown; the known ones are {known}", known = rules::names())]
    UnknownPreTokenizer(String),
    #[error("the model's `{key}` {problem}")]
    BadVocabulary { key: &'static str, problem: String },
    #[error("cannot import {}: {problem}", path.display())]
    Import { path: PathBuf, problem: String },
    #[error("the chat template is not valid: {0}")]
    TemplateSyntax(String),
    /// The template called `raise_exception`, with this message.
    #[error("the chat template refuses this chat: {0}")]
    ChatRefused(String),
    #[error("the chat template needs more than {MAX_TEMPLATE_STEPS} steps for this chat")]
    TemplateSteps,
    #[error("the chat template fails on this chat: {0}")]
    TemplateFailed(String),
    #[error("the {kind} cannot be used: {problem:.600}")]
    Grammar { kind: &'static str, problem: String },
    #[error("the tools cannot be used: {0:.600}")]
    Tools(String),
    #[error("the model has no tokens for filling in the middle")]
    NoInfill,
    #[error("the model cannot rank: it has no classifier, and no single tokens for \"yes\" and \"no\"")]
    NoVerdict,
}

/// A guess that was made for want of a fact in the model's file. The caller shows it to the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    #[error(
        "the model has no `{}`, so text is split by a default rule and replies may be worse; convert the model again",
        keys::PRE
    )]
    NoPreTokenizer,
    #[error("the model has no chat template, so ChatML is used; a base model does better with raw completion")]
    NoChatTemplate,
}
