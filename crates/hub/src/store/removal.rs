//! Takes out of the cache what was named, and nothing that anything else still needs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Held, Kind, Store, UNFINISHED};
use crate::cache::{Cache, files_under, linked_blob, prune};
use crate::error::at;
use crate::{Error, Part, Progress, Result, Wanted};

impl Store {
    /// Removes each name's files, with those of its earlier commits. Returns what went, and the bytes that it freed.
    ///
    /// Nothing is removed unless every name is right.
    pub fn remove(&self, names: &[Wanted], progress: &mut dyn FnMut(Progress)) -> Result<(Vec<Held>, u64)> {
        let mut kept = self.list();
        let chosen = names.iter().map(|wanted| self.meant_by(wanted, &kept)).collect::<Result<Vec<_>>>()?.concat();
        let doomed: Vec<Held> = kept
            .extract_if(.., |held| chosen.iter().any(|it| (&it.wanted, &it.path) == (&held.wanted, &held.path)))
            .collect();
        kept.retain(|other| !other.is_superseded || doomed.iter().all(|held| held.files != other.files));
        let sharer = |held: &Held| kept.iter().find(|other| other.files == held.files);
        for held in doomed.iter().filter(|held| !held.is_superseded) {
            if let Some(other) = sharer(held) {
                return Err(Error::Shared { named: held.wanted.to_string(), other: other.wanted.to_string() });
            }
        }
        let needed: BTreeSet<&PathBuf> = kept.iter().flat_map(|held| &held.files).collect();

        let mut freed = 0;
        for held in &doomed {
            let cache = self.cache(&held.wanted.name);
            // An older commit, at which another revision still stands.
            if sharer(held).is_some() {
                cache.forget(held.wanted.name.revision(), &held.commit)?;
                continue;
            }
            // In reverse, so that what an interruption leaves is not taken for whole.
            for file in held.files.iter().rev().filter(|file| !needed.contains(file)) {
                freed += remove_file(&cache, held, file, progress)?;
            }
            if held.kind == Kind::Page {
                let unpacked = cache.unpacked_page(&held.commit);
                freed += files_under(&unpacked).iter().map(|file| size(&unpacked.join(file))).sum::<u64>();
                fs::remove_dir_all(&unpacked).ok();
            }
            tidy(&cache);
        }
        Ok((doomed, freed))
    }

    fn meant_by(&self, wanted @ Wanted { name, part }: &Wanted, all: &[Held]) -> Result<Vec<Held>> {
        let is_at_revision = |held: &&Held| {
            let own = &held.wanted.name;
            own.repository() == name.repository()
                && (own.revision() == name.revision() || held.commit == name.revision())
        };
        let (candidates, snapshot) =
            (all.iter().filter(is_at_revision), |held: &Held| self.cache(name).snapshot(&held.commit));
        let named = candidates.clone().filter(|held| match part {
            Part::File(file) => held.kind == Kind::Gguf && held.files.contains(&snapshot(held).join(file)),
            _ => (&held.wanted.part, held.wanted.name.quant()) == (part, name.quant()),
        });
        let mut meant = Vec::from_iter(named.cloned());
        // A bare name can only mean a repository's one model.
        let models = candidates.filter(|held| held.kind != Kind::Page);
        let count = BTreeSet::from_iter(models.clone().map(|held| held.wanted.to_string())).len();
        if meant.is_empty() && *part == Part::Model && name.quant().is_none() && count == 1 {
            meant.extend(models.cloned());
        }
        if meant.is_empty() { Err(self.not_held(wanted)) } else { Ok(meant) }
    }
}

/// Returns the bytes that it has freed.
fn remove_file(cache: &Cache, held: &Held, file: &Path, progress: &mut dyn FnMut(Progress)) -> Result<u64> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let (linked, listing) = (linked_blob(file), cache.listing(&held.commit));
    // Where there are no symbolic links, the file is a hard link to its blob.
    let listed = || {
        Some(
            listing?
                .entry(&file.strip_prefix(cache.snapshot(&held.commit)).ok()?.to_str()?.replace('\\', "/"))?
                .hash()?
                .to_owned(),
        )
    };
    let blob = linked.clone().or_else(listed);
    let key = blob.as_deref().or_else(|| name.strip_suffix(UNFINISHED).filter(|_| held.kind == Kind::Unfinished));
    let _lock = key.map(|key| cache.lock(key, || progress(Progress::Waiting { file: &name }))).transpose()?;

    let mut freed = size(file);
    if file.symlink_metadata().is_ok() {
        fs::remove_file(file).map_err(at(file))?;
    }
    if let Some(blob) =
        blob.filter(|blob| !is_linked(cache, blob)).map(|blob| cache.blob(&blob)).filter(|blob| blob.exists())
    {
        freed = if linked.is_some() { size(&blob) } else { freed };
        fs::remove_file(&blob).map_err(at(&blob))?;
    }
    if matches!(held.kind, Kind::Gguf | Kind::Safetensors | Kind::Page) {
        prune(file, &cache.snapshot(&held.commit));
    }
    Ok(freed)
}

/// Of a plain file. A link takes no room.
fn size(file: &Path) -> u64 {
    file.symlink_metadata().ok().filter(fs::Metadata::is_file).map_or(0, |about| about.len())
}

fn is_linked(cache: &Cache, blob: &str) -> bool {
    let snapshots = cache.folder.join("snapshots");
    files_under(&snapshots).iter().any(|file| linked_blob(&snapshots.join(file)).as_deref() == Some(blob))
}

/// Forgets the commits of which nothing is left, and then the repository if it is empty.
fn tidy(cache: &Cache) {
    for commit in cache.commits() {
        fs::remove_dir(cache.derived(&commit)).ok();
        if cache.derived(&commit).exists()
            || fs::remove_dir(cache.snapshot(&commit)).is_err() && cache.snapshot(&commit).exists()
        {
            continue;
        }
        let references = Vec::from_iter(cache.references(&commit).map(|revision| cache.reference(&revision)));
        for record in references.into_iter().chain([cache.tree(&commit), cache.history(&commit)]) {
            fs::remove_file(&record).ok();
            prune(&record, &cache.folder);
        }
    }
    if cache.commits().is_empty() && files_under(&cache.folder.join("blobs")).is_empty() {
        fs::remove_dir_all(&cache.folder).ok();
    }
}
