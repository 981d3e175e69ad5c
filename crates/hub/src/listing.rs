//! The files of a repository at one commit, asked for as `huggingface_hub` asks.

use std::collections::BTreeMap;
use std::thread;
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::http::header::LINK;

use crate::client::{Client, Request};
use crate::name::{is_hash, stays_inside};
use crate::{Error, ModelName, Progress, Result};

const LARGEST_REPLY: u64 = 32 << 20;
/// The hub puts up to 1,000 entries on a page, and advises against more than 100,000 files.
const MOST_PAGES: usize = 200;
/// Fewer than for a download, since a hub that is down shows here first.
const MOST_RETRIES: u32 = 2;

/// Has the shape of `trees/COMMIT.json` in `huggingface_hub`'s cache.
#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    format_version: u32,
    files: BTreeMap<String, Entry>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub size: u64,
    blob_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    lfs_sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lfs_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    xet_hash: Option<String>,
}

impl Entry {
    /// The hash that names the file's blob. A gated repository masks it from those who lack access.
    pub fn hash(&self) -> Option<&str> {
        Some(self.lfs_sha256.as_deref().unwrap_or(&self.blob_id)).filter(|hash| is_hash(hash))
    }

    /// Whether the hash is of the content alone, rather than of the git object.
    pub fn is_large_file(&self) -> bool {
        self.lfs_sha256.is_some()
    }
}

impl Listing {
    /// The paths that are safe to use, in order.
    pub fn paths(&self) -> Vec<String> {
        self.files.keys().filter(|path| stays_inside(path)).cloned().collect()
    }

    pub fn entry(&self, path: &str) -> Option<&Entry> {
        self.files.get(path)
    }

    /// Whether it can stand in for asking the hub again.
    pub fn is_reusable(&self) -> bool {
        self.format_version == 1 && self.files.values().all(|entry| entry.hash().is_some())
    }
}

/// Questions about one repository. With a deadline each is asked once; without, it is retried.
pub(crate) struct Api<'a> {
    pub client: &'a Client,
    pub name: &'a ModelName,
    pub deadline: Option<Instant>,
    pub progress: &'a mut dyn FnMut(Progress),
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Node {
    File {
        path: String,
        size: u64,
        oid: String,
        lfs: Option<LargeFile>,
        #[serde(rename = "xetHash")]
        xet_hash: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
    size: u64,
}

impl Api<'_> {
    /// The commit that the name's revision stands at.
    pub fn head(&mut self) -> Result<String> {
        let url = self.client.url_of(&format!("api/models/{}/revision", self.name.repository()), self.name.revision());
        let (Revision { sha }, _) = self.page(&url)?;
        if is_hash(&sha) { Ok(sha) } else { Err(self.invalid("its commit is no hash")) }
    }

    pub fn list(&mut self, commit: &str) -> Result<Listing> {
        let tree = self.client.url(&format!("api/models/{}/tree/{commit}", self.name.repository()));
        let mut url = format!("{tree}?recursive=true&expand=false");
        let mut files = BTreeMap::new();
        for _ in 0..MOST_PAGES {
            let (nodes, next) = self.page::<Vec<Node>>(&url)?;
            for node in nodes {
                if let Node::File { path, size, oid, lfs, xet_hash } = node {
                    let (lfs_sha256, lfs_size) = lfs.map(|lfs| (lfs.oid, lfs.size)).unzip();
                    files.insert(path, Entry { size, blob_id: oid, lfs_sha256, lfs_size, xet_hash });
                }
            }
            match next {
                Some(next) => url = next,
                None => return Ok(Listing { format_version: 1, files }),
            }
        }
        Err(self.invalid(format_args!("its list of files has more than {MOST_PAGES} pages")))
    }

    /// A reply, and the address of the page after it.
    fn page<T: DeserializeOwned>(&mut self, url: &str) -> Result<(T, Option<String>)> {
        let mut retries = 0;
        loop {
            match self.page_once(url) {
                Err(error) if self.deadline.is_none() && retries < MOST_RETRIES => {
                    let Some(pause) = self.client.pause(&error, retries) else { return Err(error) };
                    (self.progress)(Progress::Retrying { file: self.name.repository(), cause: &error, pause });
                    thread::sleep(pause);
                }
                result => return result,
            }
            retries += 1;
        }
    }

    fn page_once<T: DeserializeOwned>(&self, url: &str) -> Result<(T, Option<String>)> {
        let what = &self.name.with(self.name.revision(), None).unwrap_or_else(|| self.name.clone()).to_string();
        let mut response = self.client.get(&Request { url, what, first_byte: 0, deadline: self.deadline })?;
        let next = response.headers().get_all(LINK).iter().find_map(|links| next_page(links.to_str().ok()?));
        let body =
            response.body_mut().with_config().limit(LARGEST_REPLY).read_to_vec().map_err(|cause| match cause {
                ureq::Error::BodyExceedsLimit(_) => self.invalid(cause),
                _ => self.client.dropped(what, cause),
            })?;
        Ok((serde_json::from_slice(&body).map_err(|cause| self.invalid(cause))?, next))
    }

    fn invalid(&self, cause: impl ToString) -> Error {
        Error::Reply { what: self.name.repository().to_owned(), cause: cause.to_string() }
    }
}

/// The address in `<address>; rel="next"`.
fn next_page(links: &str) -> Option<String> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.replace('"', "").contains("rel=next")).map(|(url, _)| url.to_owned())
}
