//! One repository's part of the standard cache. `docs/downloads.md` draws the layout.

use std::cmp::Reverse;
use std::fs::{self, File, TryLockError};
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::{Path, PathBuf};
use std::{io, iter};

use crate::error::at;
use crate::listing::Listing;
use crate::name::{is_hash, stays_inside};
use crate::{ModelName, Result};

/// Beside `snapshots`, where `hf cache verify` would report our files as strays; `hf cache rm` removes both.
const QUANTIZED: &str = "vicugna";

#[derive(Clone)]
pub(crate) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

impl Cache {
    pub fn new(root: &Path, name: &ModelName) -> Self {
        let folder = format!("models--{}", name.repository().replace('/', "--"));
        Self { folder: root.join(&folder), locks: root.join(".locks").join(folder) }
    }

    /// The repositories that have a folder under `root`.
    pub fn repositories(root: &Path) -> Vec<ModelName> {
        let name = |(folder, _): (String, _)| folder.strip_prefix("models--")?.replacen("--", "/", 1).parse().ok();
        children(root).into_iter().filter_map(name).collect()
    }

    /// The names of the files that were quantised from a commit.
    pub fn quantized_files(&self, commit: &str) -> Vec<String> {
        children(&self.folder.join(QUANTIZED).join(commit)).into_iter().map(|(name, _)| name).collect()
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub fn blob(&self, hash: &str) -> PathBuf {
        self.folder.join("blobs").join(hash)
    }

    pub fn quantized(&self, commit: &str, name: &ModelName, quant: &str) -> PathBuf {
        let repo = name.repository().rsplit('/').next().unwrap_or_default();
        self.folder.join(QUANTIZED).join(commit).join(format!("{repo}-{quant}.gguf"))
    }

    fn tree(&self, commit: &str) -> PathBuf {
        self.folder.join("trees").join(format!("{commit}.json"))
    }

    fn head_file(&self) -> PathBuf {
        self.folder.join("refs").join("main")
    }

    fn head(&self) -> Option<String> {
        fs::read_to_string(self.head_file()).ok().map(|commit| commit.trim().to_owned())
    }

    /// The cached commits: the main branch's last known one, then the rest from newest to oldest.
    pub fn commits(&self) -> Vec<String> {
        let head = self.head();
        let folders = ["snapshots", QUANTIZED].into_iter().flat_map(|kind| children(&self.folder.join(kind)));
        let mut commits: Vec<_> = folders.filter(|(commit, _)| is_hash(commit)).collect();
        commits.sort_by_cached_key(|(commit, folder)| {
            Reverse((head.as_ref() == Some(commit), folder.metadata().and_then(|about| about.modified()).ok()))
        });
        commits.into_iter().map(|(commit, _)| commit).collect()
    }

    /// The files that a snapshot holds, in order.
    pub fn paths(&self, commit: &str) -> Vec<String> {
        let mut paths = Vec::new();
        let mut pending = children(&self.snapshot(commit));
        while let Some((name, path)) = pending.pop() {
            if path.is_file() && stays_inside(&name) {
                paths.push(name);
            } else if !path.is_symlink() {
                pending.extend(children(&path).into_iter().map(|(child, path)| (format!("{name}/{child}"), path)));
            }
        }
        paths.sort();
        paths
    }

    pub fn listing(&self, commit: &str) -> Option<Listing> {
        serde_json::from_slice(&fs::read(self.tree(commit)).ok()?).ok().filter(Listing::is_reusable)
    }

    /// Notes that the main branch is at `commit`. Nothing is written when the cache knows it already.
    pub fn record(&self, commit: &str, listing: &Listing) -> Result<()> {
        // `hf cache` calls a reference without its snapshot corrupt.
        let snapshot = self.snapshot(commit);
        fs::create_dir_all(&snapshot).map_err(at(&snapshot))?;
        if listing.is_reusable() && self.listing(commit).is_none() {
            self.write(&self.tree(commit), &serde_json::to_vec(listing).expect("a listing has only string keys"))?;
        }
        if self.head().as_deref() != Some(commit) {
            self.write(&self.head_file(), commit.as_bytes())?;
        }
        Ok(())
    }

    /// Replaces a small file in one step.
    fn write(&self, path: &Path, content: &[u8]) -> Result<()> {
        let _lock = self.lock("records", || {})?;
        let partial = self.partial("records")?;
        fs::write(&partial, content).map_err(at(&partial))?;
        publish(&partial, path)
    }

    /// Where the holder of the lock `key` writes. `hf cache prune` removes what is abandoned there.
    pub fn partial(&self, key: &str) -> Result<PathBuf> {
        let path = self.blob(&format!("{key}.incomplete"));
        create_parent(&path)?;
        Ok(path)
    }

    /// Excludes other processes until the file is dropped, or this process dies. Calls `waiting` if it must wait.
    pub fn lock(&self, key: &str, waiting: impl FnOnce()) -> Result<File> {
        let path = self.locks.join(format!("{key}.lock"));
        create_parent(&path)?;
        let file = File::options().append(true).read(true).create(true).open(&path).map_err(at(&path))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                waiting();
                file.lock()
            }
            result => result.map_err(io::Error::from),
        }
        .map_err(at(&path))?;
        Ok(file)
    }

    /// Gives a blob its name in a snapshot.
    pub fn link(&self, commit: &str, path: &str, hash: &str) -> Result<()> {
        let (blob, named) = (self.blob(hash), self.snapshot(commit).join(path));
        create_parent(&named)?;
        if named.symlink_metadata().is_ok() {
            fs::remove_file(&named).map_err(at(&named))?;
        }
        let target: PathBuf = iter::repeat_n("..", path.split('/').count() + 1).chain(["blobs", hash]).collect();
        // Windows grants symbolic links only by privilege, and exFAT has no links at all.
        symlink(target, &named)
            .or_else(|_| fs::hard_link(&blob, &named))
            .or_else(|_| fs::rename(&blob, &named))
            .map_err(at(&named))
    }
}

/// Gives a finished file its final name, once its bytes would survive a power cut.
pub(crate) fn publish(partial: &Path, path: &Path) -> Result<()> {
    File::options().write(true).open(partial).and_then(|file| file.sync_all()).map_err(at(partial))?;
    create_parent(path)?;
    fs::rename(partial, path).map_err(at(path))
}

pub(crate) fn has_size(path: &Path, size: u64) -> bool {
    path.metadata().is_ok_and(|about| about.len() == size)
}

fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(at(parent)))
}

/// Names and paths. A folder that cannot be read holds nothing of use.
fn children(folder: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path()))).collect()
}
