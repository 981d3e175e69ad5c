pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}; install MPICH, such as Debian's `mpich`, and start with its `mpiexec`")]
    Absent(&'static str),
    #[error("MPI has failed: {0}")]
    Call(String),
    #[error("rank {0} has stopped")]
    Left(usize),
    #[error("rank {0} does not answer")]
    Lost(usize),
    #[error("rank {rank} has failed: {reason}")]
    Failed { rank: usize, reason: String },
    #[error("a message from rank {0} cannot be read")]
    Garbled(usize),
}

impl From<Error> for vicugna_program::Error {
    fn from(error: Error) -> Self {
        Self::Backend { backend: "MPI", reason: error.to_string() }
    }
}
