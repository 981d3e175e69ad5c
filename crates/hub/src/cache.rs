//! One repository's part of the standard cache. `docs/downloads.md` draws the layout.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::{Path, PathBuf};
use std::{io, iter};

use crate::error::at;
use crate::listing::Listing;
use crate::name::{MAIN, is_hash, stays_inside};
use crate::{ModelName, Result};

/// Beside `snapshots`, where `hf cache verify` would report our files as strays; `hf cache rm` removes both.
pub(crate) const OURS: &str = "vicugna";

#[derive(Clone)]
pub(crate) struct Cache {
    pub folder: PathBuf,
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
        children(&self.derived(commit)).into_iter().filter(|(_, path)| path.is_file()).map(|(name, _)| name).collect()
    }

    /// The folder for what is made here of a commit's files.
    pub fn derived(&self, commit: &str) -> PathBuf {
        self.folder.join(OURS).join(commit)
    }

    pub fn unpacked_page(&self, commit: &str) -> PathBuf {
        self.derived(commit).join("page")
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub fn blob(&self, hash: &str) -> PathBuf {
        self.folder.join("blobs").join(hash)
    }

    pub fn quantized(&self, commit: &str, name: &ModelName, quant: &str) -> PathBuf {
        let repo = name.repository().rsplit('/').next().unwrap_or_default();
        self.derived(commit).join(format!("{repo}-{quant}.gguf"))
    }

    pub fn tree(&self, commit: &str) -> PathBuf {
        self.folder.join("trees").join(format!("{commit}.json"))
    }

    pub fn reference(&self, revision: &str) -> PathBuf {
        self.folder.join("refs").join(revision)
    }

    /// The file that lists the revisions which have stood at a commit. Those of the main branch alone need none.
    pub fn history(&self, commit: &str) -> PathBuf {
        self.folder.join(OURS).join("revisions").join(commit)
    }

    /// The commit that a revision was last known to stand at.
    pub fn head(&self, revision: &str) -> Option<String> {
        if is_hash(revision) {
            return Some(revision.to_owned());
        }
        fs::read_to_string(self.reference(revision)).ok().map(|commit| commit.trim().to_owned())
    }

    /// The revisions that stand at a commit now.
    pub fn references(&self, commit: &str) -> impl Iterator<Item = String> {
        files_under(&self.folder.join("refs"))
            .into_iter()
            .filter(move |revision| self.head(revision).as_deref() == Some(commit))
    }

    /// The revisions that a commit was fetched for. One of which nothing is known is an earlier one of the main branch.
    pub fn revisions(&self, commit: &str) -> BTreeSet<String> {
        let history = fs::read_to_string(self.history(commit)).unwrap_or_default();
        let known = BTreeSet::from_iter(history.lines().map(String::from).chain(self.references(commit)));
        if known.is_empty() { BTreeSet::from([MAIN.to_owned()]) } else { known }
    }

    /// The cached commits, from newest to oldest.
    pub fn commits(&self) -> Vec<String> {
        let folders = ["snapshots", OURS].into_iter().flat_map(|kind| children(&self.folder.join(kind)));
        let mut commits: Vec<_> = folders.filter(|(commit, _)| is_hash(commit)).collect();
        commits.sort_by_cached_key(|(_, folder)| Reverse(folder.metadata().and_then(|about| about.modified()).ok()));
        let mut seen = BTreeSet::new();
        commits.into_iter().map(|(commit, _)| commit).filter(|commit| seen.insert(commit.clone())).collect()
    }

    /// Those that can stand in for a revision: its last known one, and then its earlier ones.
    pub fn commits_of(&self, revision: &str) -> Vec<String> {
        let (head, mut commits) = (self.head(revision), self.commits());
        commits.retain(|commit| head.as_ref() == Some(commit) || self.revisions(commit).contains(revision));
        commits.sort_by_key(|commit| head.as_ref() != Some(commit));
        commits
    }

    /// The files that a snapshot holds, in order.
    pub fn paths(&self, commit: &str) -> Vec<String> {
        files_under(&self.snapshot(commit))
    }

    pub fn listing(&self, commit: &str) -> Option<Listing> {
        serde_json::from_slice(&fs::read(self.tree(commit)).ok()?).ok().filter(Listing::is_reusable)
    }

    /// Notes a commit's listing, and that `revision` stands there. Nothing is written that the cache knows already.
    pub fn record(&self, revision: &str, commit: &str, listing: &Listing) -> Result<()> {
        if listing.is_reusable() && self.listing(commit).is_none() {
            self.write(&self.tree(commit), &serde_json::to_vec(listing).expect("a listing has only string keys"))?;
        }
        self.point(revision, commit)
    }

    pub fn point(&self, revision: &str, commit: &str) -> Result<()> {
        let is_new = !self.snapshot(commit).exists() && !self.derived(commit).exists();
        let mut revisions = if is_new { BTreeSet::new() } else { self.revisions(commit) };
        revisions.insert(revision.to_owned());
        if revisions.iter().any(|revision| revision != MAIN) {
            self.set_history(commit, &revisions)?;
        }
        // `hf cache` calls a reference without its snapshot corrupt.
        let snapshot = self.snapshot(commit);
        fs::create_dir_all(&snapshot).map_err(at(&snapshot))?;
        if self.head(revision).as_deref() != Some(commit) {
            self.write(&self.reference(revision), commit.as_bytes())?;
        }
        Ok(())
    }

    /// From now on, `commit` does not stand in for `revision`.
    pub fn forget(&self, revision: &str, commit: &str) -> Result<()> {
        self.set_history(commit, &self.revisions(commit).into_iter().filter(|known| known != revision).collect())
    }

    fn set_history(&self, commit: &str, revisions: &BTreeSet<String>) -> Result<()> {
        let (path, lines) =
            (self.history(commit), String::from_iter(revisions.iter().map(|revision| format!("{revision}\n"))));
        if fs::read_to_string(&path).is_ok_and(|old| old == lines) {
            Ok(())
        } else {
            self.write(&path, lines.as_bytes())
        }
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
        lock(&self.locks.join(format!("{key}.lock")), waiting)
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

pub(crate) fn lock(path: &Path, waiting: impl FnOnce()) -> Result<File> {
    create_parent(path)?;
    let file = File::options().append(true).read(true).create(true).open(path).map_err(at(path))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            waiting();
            file.lock()
        }
        result => result.map_err(io::Error::from),
    }
    .map_err(at(path))?;
    Ok(file)
}

/// The files at any depth, in order, with `/` between the parts of a path. No link to a folder is followed.
pub(crate) fn files_under(folder: &Path) -> Vec<String> {
    let (mut paths, mut pending) = (Vec::new(), children(folder));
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

/// The name of the blob that a snapshot's file links to.
pub(crate) fn linked_blob(file: &Path) -> Option<String> {
    let target =
        fs::read_link(file).ok().filter(|target| target.parent().is_some_and(|folder| folder.ends_with("blobs")))?;
    Some(target.file_name()?.to_str()?.to_owned()).filter(|name| is_hash(name))
}

/// Removes the folders around a path that are empty, up to and without `top`.
pub(crate) fn prune(path: &Path, top: &Path) {
    path.ancestors().skip(1).take_while(|folder| *folder != top).try_for_each(fs::remove_dir).ok();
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

pub(crate) fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(at(parent)))
}

/// Names and paths. A folder that cannot be read holds nothing of use.
fn children(folder: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path()))).collect()
}
