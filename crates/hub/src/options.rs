//! Settings, and the environment variables that they come from.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt, fs};

use ureq::http::HeaderValue;

use crate::{Error, Result};

const OFFLINE: [&str; 3] = ["LLAMA_ARG_OFFLINE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"];

/// An access token. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Token(String);

impl Token {
    /// Trims the text as it was pasted or saved. A blank one is no token.
    pub fn new(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        (!text.is_empty()).then(|| Self(text.to_owned()))
    }

    /// The value of `Authorization`.
    pub(crate) fn header(&self) -> Result<HeaderValue> {
        let is_plain = self.0.bytes().all(|byte| byte.is_ascii_graphic());
        let header = HeaderValue::try_from(format!("Bearer {}", self.0));
        let mut header = header.ok().filter(|_| is_plain).ok_or(Error::Token)?;
        header.set_sensitive(true);
        Ok(header)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(hidden)")
    }
}

/// How to reach the hub and where to keep its files. Start from [`Options::from_env`] and set what flags override.
#[derive(Clone, Debug)]
pub struct Options {
    pub endpoint: String,
    /// The folder that holds `models--owner--repo`; `None` when the environment names none.
    pub cache: Option<PathBuf>,
    pub token: Option<Token>,
    /// Open no connection.
    pub offline: bool,
    /// Obey `HTTPS_PROXY`, `NO_PROXY` and their kin.
    pub use_proxy: bool,
    /// How long a connection may stay silent before it counts as dropped.
    pub stall_timeout: Duration,
    /// How long the hub has to say whether a cached model is out of date. With `None` it must answer, unless offline.
    pub update_timeout: Option<Duration>,
    /// The pause before the first retry. Each later one is twice as long.
    pub retry_delay: Duration,
}

impl Options {
    /// The settings that llama.cpp and `huggingface_hub` would take from this process's environment.
    pub fn from_env() -> Self {
        Self::from_variables(|name| env::var_os(name), env::home_dir())
    }

    /// As [`Options::from_env`], for any set of variables and any home folder.
    pub fn from_variables(variable: impl Fn(&str) -> Option<OsString>, home: Option<PathBuf>) -> Self {
        let first = |names: &[&str]| names.iter().filter_map(|name| variable(name)).find(|value| !value.is_empty());
        let text = |names: &[&str]| first(names).map(|value| value.to_string_lossy().trim().to_owned());
        // `.env` and compose files leave `~` to the program, and `huggingface_hub` expands it.
        let path = |names: &[&str]| {
            first(names).map(PathBuf::from).map(|path| match (path.strip_prefix("~"), &home) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => path,
            })
        };
        let hf_home = path(&["HF_HOME"]).or_else(|| {
            let caches = path(&["XDG_CACHE_HOME"]).or_else(|| Some(home.as_ref()?.join(".cache")))?;
            Some(caches.join("huggingface"))
        });
        let in_hf_home = |name| Some(hf_home.as_ref()?.join(name));
        let saved_token = || fs::read_to_string(path(&["HF_TOKEN_PATH"]).or_else(|| in_hf_home("token"))?).ok();
        let token = text(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(saved_token);
        let is_on =
            |value: String| ["1", "on", "yes", "true", "enabled"].iter().any(|on| value.eq_ignore_ascii_case(on));
        let stall_seconds = text(&["HF_HUB_DOWNLOAD_TIMEOUT"]).and_then(|seconds| seconds.parse::<u32>().ok());
        Self {
            endpoint: text(&["MODEL_ENDPOINT", "HF_ENDPOINT"]).unwrap_or_else(|| "https://huggingface.co".to_owned()),
            cache: path(&["LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).or_else(|| in_hf_home("hub")),
            token: token.as_deref().and_then(Token::new),
            offline: OFFLINE.iter().any(|name| text(&[name]).is_some_and(is_on)),
            use_proxy: true,
            stall_timeout: Duration::from_secs(stall_seconds.filter(|&seconds| seconds > 0).unwrap_or(20).into()),
            update_timeout: Some(Duration::from_secs(1)),
            retry_delay: Duration::from_millis(500),
        }
    }
}
