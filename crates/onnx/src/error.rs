pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The runtime or the device is not there.
    #[error("{0}")]
    Absent(String),
    #[error("{0}")]
    Runtime(String),
    #[error("cannot write the model's graph: {0}")]
    Write(#[from] std::io::Error),
}
