use crate::Ticket;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The model's weights and settings do not fit together.
    #[error("the model's shapes disagree: {0}")]
    Shape(String),
    /// A step broke the contract. Nothing was run, and the executor is unchanged.
    #[error("invalid step: {0}")]
    Step(String),
    #[error("{0:?} is not in flight")]
    Ticket(Ticket),
    #[error("cannot get {} MiB of memory for {purpose}: {source}", bytes.div_ceil(1 << 20))]
    Memory { bytes: usize, purpose: &'static str, source: std::io::Error },
    /// The back end covers only dense models with caches of floats.
    #[error("{backend} does not run {what}")]
    Uncovered { backend: &'static str, what: &'static str },
    /// The back end cannot start, or has failed.
    #[error("{backend}: {reason}")]
    Backend { backend: &'static str, reason: String },
}
