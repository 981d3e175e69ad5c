use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Wanted;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be fetched. No variant holds the token or a signed address.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("`{}` is not of the form owner/repo[@revision][:quant]: {reason}", name.escape_debug())]
    Name { name: String, reason: &'static str },
    #[error("the hub's address (HF_ENDPOINT) must look like https://host[:port][/path]")]
    Endpoint,
    #[error("the Hugging Face token holds a character that no token has; check --hf-token, HF_TOKEN or the token file")]
    Token,
    #[error("there is no home folder for the model cache; set HF_HOME")]
    NoCache,
    #[error("offline mode is on")]
    Offline,
    #[error("{what} is not in the cache at {}, and {cause}. Where the hub can be reached, `vicugna pull {wanted}` gets it", cache.display())]
    NotCached { what: String, wanted: Box<Wanted>, cache: PathBuf, cause: Box<Error> },
    #[error("the cache does not hold {wanted}{}", bullets("; of that repository it has:", others))]
    NotHeld { wanted: Box<Wanted>, others: Vec<String> },
    #[error("{named} and {other} are the same files; name both to remove them")]
    Shared { named: String, other: String },
    #[error("the page of {repository} cannot be used: {cause}")]
    Page { repository: String, cause: String },
    #[error("the bundle cannot be imported, and the cache is unchanged: {0:.400}")]
    Bundle(String),
    #[error("cannot write the bundle: {0}")]
    Export(io::Error),
    #[error("{} does not have the hash that it was downloaded with; remove it and pull it again", path.display())]
    Damaged { path: PathBuf },
    #[error("the connection to {host} failed: {cause}")]
    Connection { host: String, cause: String },
    #[error("{host} answered with status {status}{}", retry_after.map(advice).unwrap_or_default())]
    Status { host: String, status: u16, retry_after: Option<Duration> },
    #[error(
        "the hub refused {what}: it is misspelt, private or gated. For the last two, get access on the repository's \
         page, and {}",
        if *sent_token { "check that your token (HF_TOKEN) may read it" } else { "set HF_TOKEN or run `hf auth login`" }
    )]
    Denied { what: String, sent_token: bool },
    #[error("the hub has no {what}")]
    NotFound { what: String },
    #[error("the hub's reply about {what} is not valid: {cause}")]
    Reply { what: String, cause: String },
    #[error("{repository} has no {wanted}{}", bullets("; its models are:", available))]
    NoMatch { repository: String, wanted: String, available: Vec<String> },
    #[error("{repository} lacks {}, which the model needs", file.escape_debug())]
    Incomplete { repository: String, file: String },
    #[error("{file} arrived with the wrong hash and was discarded")]
    Corrupt { file: String },
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

impl Error {
    /// Whether the same request may succeed a moment later.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Connection { .. } | Self::Status { status: 408 | 429 | 500..=599, .. })
    }
}

/// For `map_err`: names the path that an operation failed on.
pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { path: path.to_owned(), cause }
}

fn advice(pause: Duration) -> String {
    format!("; try again in {} s", pause.as_secs())
}

fn bullets(heading: &str, files: &[String]) -> String {
    if files.is_empty() { String::new() } else { format!("{heading}\n  {}", files.join("\n  ")) }
}
