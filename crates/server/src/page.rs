//! The page at `/`: the chat page in the binary, or the operator's own.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use axum::extract::Request;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use tower_http::services::ServeFile;

use crate::error::Failure;

const INDEX: &str = "index.html";
/// Even markup that slipped into a reply could run nothing and reach no other site.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! files {
    ($($name:literal: $kind:expr,)+) => {
        /// Each with its path and its type.
        const FILES: &[(&str, &str, &str)] = &[
            (INDEX, "text/html; charset=utf-8", include_str!("../page/index.html")),
            $((concat!("page/", $name), $kind, include_str!(concat!("../page/", $name))),)+
        ];
    };
}

files! {
    "style.css": "text/css; charset=utf-8",
    "icon.svg": "image/svg+xml",
    "main.js": SCRIPT,
    "api.js": SCRIPT,
    "dom.js": SCRIPT,
    "history.js": SCRIPT,
    "markdown.js": SCRIPT,
    "settings.js": SCRIPT,
    "sidebar.js": SCRIPT,
    "turn.js": SCRIPT,
}

/// Anyone who can reach the server can read all of it, with or without a key.
#[derive(Clone)]
pub enum Page {
    None,
    Embedded,
    /// Made by [`Page::folder`].
    Folder(PathBuf),
    /// Exactly these files, each by its path in the page.
    Files(BTreeMap<String, PathBuf>),
}

pub enum Asset {
    Embedded(&'static str, &'static str),
    File(PathBuf),
}

impl Page {
    /// The files in a folder as they are at each request, less hidden ones and those that a link leads out to.
    pub fn folder(path: &Path) -> io::Result<Self> {
        let folder = path.canonicalize()?;
        folder.read_dir()?;
        let (has_index, page) = (folder.join(INDEX).exists(), Self::Folder(folder));
        if has_index && page.find(&Method::GET, "/").is_none() {
            return Err(io::Error::other("its index.html links to outside it; for a page in the cache, use --ui-from"));
        }
        Ok(page)
    }

    pub(crate) fn find(&self, method: &Method, path: &str) -> Option<Asset> {
        let path = percent_decode_str(path.strip_prefix('/')?).decode_utf8().ok()?;
        let path = if path.is_empty() || path.ends_with('/') { format!("{path}{INDEX}") } else { path.into_owned() };
        match self {
            _ if !matches!(*method, Method::GET | Method::HEAD) => None,
            Self::None => None,
            Self::Embedded => {
                FILES.iter().find(|file| file.0 == path).map(|&(_, kind, content)| Asset::Embedded(kind, content))
            }
            Self::Files(files) => files.get(&path).cloned().map(Asset::File),
            Self::Folder(folder) => {
                let is_plain = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.contains(['\\', ':']);
                let file = path.split('/').all(is_plain).then(|| folder.join(&path))?;
                file.canonicalize()
                    .is_ok_and(|real| real.starts_with(folder) && real.is_file())
                    .then_some(Asset::File(file))
            }
        }
    }
}

impl Asset {
    pub async fn serve(self, request: Request) -> Response {
        let shared =
            [(CACHE_CONTROL, "no-cache"), (REFERRER_POLICY, "same-origin"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
        match self {
            Self::Embedded(kind, content) => {
                (shared, [(CONTENT_TYPE, kind), (CONTENT_SECURITY_POLICY, POLICY)], content).into_response()
            }
            Self::File(path) => match ServeFile::new(path).try_call(request).await {
                Ok(response) => (shared, response).into_response(),
                Err(error) => Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error).into_response(),
            },
        }
    }
}
