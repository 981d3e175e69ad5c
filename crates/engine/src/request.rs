//! What is asked of the engine, and what it tells back.

use std::sync::Arc;

use crate::{Constraint, Lexicon, Result, Sampling};

/// A prompt to continue.
#[derive(Default)]
pub struct Request {
    pub prompt: Vec<u32>,
    pub sampling: Sampling,
    /// With `Some(0)`, the prompt is only brought into the cache.
    pub max_tokens: Option<usize>,
    /// Tokens that end the reply.
    pub end_tokens: Vec<u32>,
    /// Runs of tokens across which the DRY sampler sees no repetition.
    pub dry_breakers: Vec<Vec<u32>>,
    /// The most tokens that a step may guess ahead. They change the speed, and never the reply.
    pub most_drafted: usize,
    /// Asks for each token's log-probability, and for those of this many of the likeliest.
    pub logprobs: Option<usize>,
    pub reuse: Reuse,
    /// By adapter. Those past its end have their usual strength. Only requests with the same list share prefixes.
    pub strengths: Vec<f32>,
    pub constraint: Option<Box<dyn Constraint>>,
    /// The infill sampler does nothing without it.
    pub lexicon: Option<Arc<dyn Lexicon>>,
    /// When the context is full, the reply goes on with this many first tokens and the later half of the rest.
    pub shift_keeps: Option<usize>,
}

/// A text whose output rows are wanted: logits, or an embedding model's states.
#[derive(Clone, Debug, Default)]
pub struct Scored {
    pub tokens: Vec<u32>,
    /// The first position that is wanted.
    pub from: usize,
    /// In a pair of texts, the position where the second starts.
    pub second_text: Option<usize>,
    pub reuse: Reuse,
    /// See [`Request::strengths`].
    pub strengths: Vec<f32>,
}

/// Whose computed prefixes a request may start from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reuse {
    /// Only those of the same scope, since a hit tells that someone has sent the text before.
    pub scope: u32,
    /// Nobody's. The request still leaves its own to later ones.
    pub cold: bool,
}

/// The model's own odds at one position, before any sampler.
#[derive(Clone, Debug, PartialEq)]
pub struct Logprobs {
    pub chosen: f32,
    /// Tokens with their log-probabilities, likeliest first.
    pub likeliest: Vec<(u32, f32)>,
}

/// Names a request in [`Event`]s. An engine never uses one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub(crate) u64);

/// A [`Request`] that is in the queue.
#[derive(Clone, Copy, Debug)]
pub struct Accepted {
    pub id: JobId,
    /// The request's own seed, or the one drawn for it. Passing it back repeats the reply.
    pub seed: u32,
}

#[derive(Debug)]
pub enum Event<'a> {
    /// The job's first step has run, and this many of its tokens came from the cache.
    Started { cached: usize },
    /// The next token of a reply.
    Token(u32, Option<Logprobs>),
    /// A step tried this many guessed tokens, and the first `accepted` of them were right.
    Drafted { tried: usize, accepted: usize },
    /// The context was full, and this many of its tokens were dropped.
    Shifted { dropped: usize },
    /// The output at a position of a [`Scored`] text.
    Row { position: usize, values: &'a [f32] },
    /// The job's last event.
    Done(Result<Finish>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// The model chose this one of the request's end tokens. It is not sent as an [`Event::Token`].
    End(u32),
    /// The reply has `max_tokens` tokens, or the whole text is scored.
    Length,
    /// The context has no room for another token.
    ContextFull,
}
