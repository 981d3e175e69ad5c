pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The driver or the device is not there, or lacks something.
    #[error("{0}")]
    Absent(String),
    #[error("the model has {0}")]
    Unsupported(String),
    #[error("a kernel does not compile: {0}")]
    Compile(String),
    #[error("it fails its check: {0}")]
    Check(String),
    #[error("the device is out of memory")]
    Memory,
    #[error("the device was lost: {0}")]
    Lost(String),
}
