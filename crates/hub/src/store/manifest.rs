//! The first file of a bundle. `docs/offline.md` describes the format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::name::{is_hash, stays_inside};
use crate::{Error, ModelName, Result};

pub const FILE_NAME: &str = "manifest.json";
pub const MOST_BYTES: u64 = 16 << 20;
const FORMAT: &str = "vicugna-bundle";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: String,
    version: u64,
    pub items: Vec<Item>,
}

/// A model or a page.
#[derive(Serialize, Deserialize)]
pub struct Item {
    /// As it was asked for, for people to read.
    pub name: String,
    pub repository: String,
    pub revision: String,
    pub commit: String,
    /// In the order in which they must get their names.
    pub files: Vec<Listed>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    /// Within the repository, or the name of a quantised file.
    pub path: String,
    pub size: u64,
    pub sha256: String,
    pub kind: Storage,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Storage {
    /// Its blob is named by its SHA-256.
    Large,
    /// Its blob is named by git's SHA-1.
    Git,
    Quantized,
}

impl Manifest {
    pub fn new(items: Vec<Item>) -> Self {
        Self { format: FORMAT.to_owned(), version: VERSION, items }
    }

    /// Checks every name that becomes part of a path.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let invalid = |cause: &dyn std::fmt::Display| Error::Bundle(format!("its {FILE_NAME} is not valid: {cause}"));
        let json: serde_json::Value = serde_json::from_slice(bytes).map_err(|cause| invalid(&cause))?;
        match (json["format"].as_str(), json["version"].as_u64()) {
            (Some(FORMAT), Some(VERSION)) => {}
            (Some(FORMAT), Some(version)) => {
                return Err(Error::Bundle(format!(
                    "it has version {version}, and this Vicugna reads version {VERSION}"
                )));
            }
            _ => return Err(invalid(&"it is not that of a bundle")),
        }
        let manifest = Self::deserialize(json).map_err(|cause| invalid(&cause))?;
        for item in &manifest.items {
            let is_safe = |file: &&Listed| {
                stays_inside(&file.path)
                    && (file.kind != Storage::Quantized || file.path.ends_with(".gguf") && !file.path.contains('/'))
            };
            if let Some(file) = item.files.iter().find(|file| !is_safe(file)) {
                return Err(invalid(&format_args!("the path {:?} is not allowed", file.path)));
            }
            if item.model_name().is_none() || !is_hash(&item.commit) || item.files.is_empty() {
                return Err(invalid(&format_args!(
                    "{:?} has a wrong repository, revision or commit, or no files",
                    item.name
                )));
            }
        }
        Ok(manifest)
    }

    /// Each file once, by its name in the archive.
    pub fn members(&self) -> Result<BTreeMap<String, &Listed>> {
        let mut members = BTreeMap::new();
        for (item, file) in self.items.iter().flat_map(|item| item.files.iter().map(move |file| (item, file))) {
            if members.insert(item.member(file), file).is_some_and(|other| other != file) {
                return Err(Error::Bundle(format!("its {FILE_NAME} lists {:?} twice", file.path)));
            }
        }
        Ok(members)
    }
}

impl Item {
    fn model_name(&self) -> Option<ModelName> {
        self.repository
            .parse()
            .ok()
            .filter(|name: &ModelName| name.repository() == self.repository)?
            .with(&self.revision, None)
    }

    pub fn cache(&self, root: &Path) -> Cache {
        Cache::new(root, &self.model_name().expect("checked when it was read"))
    }

    /// A file's name in the archive, which is also its path under the cache's root.
    pub fn member(&self, file: &Listed) -> String {
        let folder = self.cache("".as_ref()).folder;
        let within = if file.kind == Storage::Quantized { crate::cache::OURS } else { "snapshots" };
        format!("{}/{within}/{}/{}", folder.display(), self.commit, file.path)
    }

    pub fn place(&self, root: &Path, file: &Listed) -> PathBuf {
        root.join(self.member(file))
    }
}
