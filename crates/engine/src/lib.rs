//! Turns requests into steps for a back end, and its logits into tokens. It knows no text and names no back end.
//!
//! Requests share steps and a paged cache, yet a seeded request gives the same tokens cold, cached and among others.
//!
//! ```
//! use vicugna_engine::{Config, Engine, Event, Request};
//! use vicugna_program::{Reference, conformance::{Precision, hybrid_model}};
//!
//! let mut engine = Engine::new(&Reference, &hybrid_model(Precision::Float), Config::default())?;
//! engine.generate(Request { prompt: vec![1, 2, 3], max_tokens: Some(4), ..Request::default() })?;
//!
//! let mut reply = Vec::new();
//! while engine.step(|_job, event| {
//!     if let Event::Token(token, _) = event {
//!         reply.push(token);
//!     }
//! }) {}
//! assert_eq!(reply.len(), 4);
//! # Ok::<(), vicugna_engine::Error>(())
//! ```

mod cache;
mod constraint;
mod drafts;
mod engine;
mod error;
mod job;
mod reply;
mod request;
mod sampling;
mod scheduler;

pub use cache::snapshot_slots;
pub use constraint::Constraint;
pub use drafts::STATE_ROWS;
pub use engine::{Config, Engine};
pub use error::{Error, InvalidSetting, Result};
pub use job::SCORED_ROWS;
pub use request::{Accepted, Event, Finish, JobId, Logprobs, Request, Reuse, Scored};
pub use sampling::{Lexicon, Mirostat, Sampling, Stage};
