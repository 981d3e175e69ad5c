//! Fills the cache from a bundle. All of it is unpacked and checked aside, before any file gets its name.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use super::Store;
use super::export::Checked;
use super::manifest::{self, FILE_NAME, Item, Listed, Manifest, Storage};
use crate::cache::{create_parent, has_size, linked_blob, lock, prune};
use crate::digest::{CHUNK, Hasher};
use crate::error::at;
use crate::{Error, Progress, Result, sha256};

/// For the headers between two files, which the tar reader holds in memory.
const HEADER_BYTES: u64 = 1 << 20;

impl Store {
    /// Returns the names of what the bundle held. After an error, the cache is as it was.
    pub fn import(&self, input: impl Read, progress: &mut dyn FnMut(Progress)) -> Result<Vec<String>> {
        // It is on the cache's disk, and other programs do not look there.
        let staging = self.root.join(".locks/vicugna-import");
        let _lock = lock(&staging.with_extension("lock"), || progress(Progress::Waiting { file: "another bundle" }))?;
        // An import that was killed has left its files.
        fs::remove_dir_all(&staging).ok();
        fs::create_dir_all(&staging).map_err(at(&staging))?;
        let mut undo = Undo::default();
        let outcome = unpack(input, &staging, progress).and_then(|(manifest, staged)| {
            self.install(&manifest, &staged, &mut undo).inspect_err(|_| undo.run(&self.root))?;
            Ok(manifest.items.into_iter().map(|item| item.name).collect())
        });
        fs::remove_dir_all(&staging).ok();
        outcome
    }

    fn install(&self, manifest: &Manifest, staged: &BTreeMap<String, PathBuf>, undo: &mut Undo) -> Result<()> {
        for item in &manifest.items {
            let cache = item.cache(&self.root);
            undo.keep(cache.history(&item.commit));
            undo.keep(cache.reference(&item.revision));
            undo.keep_folder(cache.snapshot(&item.commit));
        }
        // A revision is pointed first, or a new commit would pass for the main branch's. Until its files are whole, the
        // revision's earlier commits stand in.
        for item in &manifest.items {
            item.cache(&self.root).point(&item.revision, &item.commit)?;
            item.files.iter().try_for_each(|file| self.add(item, file, &staged[&item.member(file)], undo))?;
        }
        Ok(())
    }

    fn add(&self, item: &Item, file: &Listed, staged: &Path, undo: &mut Undo) -> Result<()> {
        let (cache, place) = (item.cache(&self.root), item.place(&self.root, file));
        if place.exists() {
            let is_same = has_size(&place, file.size)
                && (linked_blob(&place).as_ref() == Some(&file.sha256) || sha256([&place])? == file.sha256);
            // Two machines may quantise a model to slightly different files, and either will do.
            return match is_same || file.kind == Storage::Quantized {
                true => Ok(()),
                false => Err(Error::Bundle(format!("{} is there already, with other content", place.display()))),
            };
        }
        let blob = match file.kind {
            Storage::Quantized => return undo.rename(staged, place),
            Storage::Large => file.sha256.clone(),
            Storage::Git => {
                let mut hasher = Hasher::git(file.size, "");
                hasher.read(staged)?;
                hasher.finish()
            }
        };
        let _lock = cache.lock(&blob, || {})?;
        if !has_size(&cache.blob(&blob), file.size) {
            undo.rename(staged, cache.blob(&blob))?;
        }
        undo.created.push(place);
        cache.link(&item.commit, &file.path, &blob)
    }
}

/// Returns the manifest, and where each member now lies.
fn unpack(
    input: impl Read,
    staging: &Path,
    progress: &mut dyn FnMut(Progress),
) -> Result<(Manifest, BTreeMap<String, PathBuf>)> {
    let unreadable = |cause: io::Error| {
        Error::Bundle(format!("it is cut short, or no tar file: {}", cause.to_string().escape_debug()))
    };
    let allowance = Cell::new(HEADER_BYTES + manifest::MOST_BYTES);
    let mut archive = tar::Archive::new(Rationed(input, &allowance));
    let is_folder =
        |entry: &io::Result<tar::Entry<_>>| entry.as_ref().is_ok_and(|entry| entry.header().entry_type().is_dir());
    let mut entries = archive.entries().map_err(unreadable)?.filter(|entry| !is_folder(entry));

    let first = entries.next().transpose().map_err(unreadable)?;
    let first = first.filter(|entry| name(entry) == FILE_NAME && entry.size() <= manifest::MOST_BYTES);
    let mut json = Vec::new();
    first
        .ok_or_else(|| Error::Bundle(format!("it does not start with a {FILE_NAME}")))?
        .read_to_end(&mut json)
        .map_err(unreadable)?;
    let manifest = Manifest::parse(&json)?;

    let (mut awaited, mut staged) = (manifest.members()?, BTreeMap::new());
    for entry in entries {
        let entry = entry.map_err(unreadable)?;
        let (member, path) = (name(&entry), staging.join(staged.len().to_string()));
        let file =
            awaited.remove(&member).filter(|file| entry.header().entry_type().is_file() && entry.size() == file.size);
        let file = file.ok_or_else(|| Error::Bundle(format!("{member:?} is not as its {FILE_NAME} lists it")))?;
        allowance.set(file.size.saturating_add(HEADER_BYTES));
        let mut input = BufReader::with_capacity(CHUNK, Checked::new(entry, file, progress));
        let mut output = File::create(&path).map_err(at(&path))?;
        while let bytes @ [_, ..] = input.fill_buf().map_err(unreadable)? {
            let count = bytes.len();
            output.write_all(bytes).map_err(at(&path))?;
            input.consume(count);
        }
        if !input.into_inner().matches() {
            return Err(Error::Bundle(format!("{member:?} is cut short, or does not have its hash")));
        }
        output.sync_all().map_err(at(&path))?;
        staged.insert(member, path);
    }
    if let Some(member) = awaited.keys().next() {
        return Err(Error::Bundle(format!("it lacks {member:?}")));
    }
    Ok((manifest, staged))
}

fn name(entry: &tar::Entry<impl Read>) -> String {
    String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned()
}

/// Ends when its allowance does.
struct Rationed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&mut self.0).take(self.1.get()).read(buffer)?;
        self.1.set(self.1.get() - count as u64);
        Ok(count)
    }
}

/// What it takes to put the cache back.
#[derive(Default)]
struct Undo {
    created: Vec<PathBuf>,
    /// Small files, with what they held.
    changed: Vec<(PathBuf, Vec<u8>)>,
}

impl Undo {
    fn keep(&mut self, path: PathBuf) {
        match fs::read(&path) {
            Ok(content) => self.changed.push((path, content)),
            Err(_) => self.created.push(path),
        }
    }

    fn keep_folder(&mut self, path: PathBuf) {
        self.created.extend(Some(path).filter(|path| !path.exists()));
    }

    fn rename(&mut self, staged: &Path, place: PathBuf) -> Result<()> {
        create_parent(&place)?;
        fs::rename(staged, &place).map_err(at(&place))?;
        self.created.push(place);
        Ok(())
    }

    /// It goes as far as it can: the error that led here is the one to report.
    fn run(&self, root: &Path) {
        for path in self.created.iter().rev() {
            fs::remove_file(path).or_else(|_| fs::remove_dir(path)).ok();
            prune(path, root);
        }
        self.changed.iter().for_each(|(path, content)| drop(fs::write(path, content)));
    }
}
