//! Writes models and pages as one tar file.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use super::manifest::{FILE_NAME, Item, Listed, Manifest, Storage};
use super::{Held, Kind, Store};
use crate::cache::linked_blob;
use crate::digest::{CHUNK, Hasher};
use crate::error::at;
use crate::{Error, Progress, Result, sha256};

impl Store {
    /// The same files always make the same bytes. Each is checked against its hash on the way.
    pub fn export(&self, chosen: &[Held], output: impl Write, progress: &mut dyn FnMut(Progress)) -> Result<()> {
        let manifest = Manifest::new(chosen.iter().map(|held| self.describe(held)).collect::<Result<_>>()?);
        let json = serde_json::to_vec_pretty(&manifest).expect("a manifest has only string keys");
        let mut archive = tar::Builder::new(BufWriter::with_capacity(CHUNK, output));
        archive.append_data(&mut header(json.len() as u64), FILE_NAME, &json[..]).map_err(Error::Export)?;
        for (member, file) in manifest.members()? {
            let path = self.root.join(&member);
            let input = File::open(&path).map_err(at(&path))?.take(file.size);
            let mut input = Checked::new(input, file, progress);
            archive
                .append_data(&mut header(file.size), &member, io::BufReader::with_capacity(CHUNK, &mut input))
                .map_err(Error::Export)?;
            if !input.matches() {
                return Err(Error::Damaged { path });
            }
        }
        archive.into_inner().and_then(|mut output| output.flush()).map_err(Error::Export)
    }

    fn describe(&self, held @ Held { wanted, commit, .. }: &Held) -> Result<Item> {
        let (cache, name) = (self.cache(&wanted.name), &wanted.name);
        let (folder, listing) = (
            if held.kind == Kind::Quantized { cache.derived(commit) } else { cache.snapshot(commit) },
            cache.listing(commit),
        );
        let listed = |file: &Path| {
            let path = file.strip_prefix(&folder).expect("it was found there").to_string_lossy().replace('\\', "/");
            let size = file.metadata().map_err(at(file))?.len();
            let blob = linked_blob(file).or_else(|| Some(listing.as_ref()?.entry(&path)?.hash()?.to_owned()));
            let (kind, sha256) = match blob {
                _ if held.kind == Kind::Quantized => (Storage::Quantized, sha256([file])?),
                Some(blob) if blob.len() == 64 => (Storage::Large, blob),
                Some(blob) => {
                    let mut hasher = Hasher::git(size, &blob);
                    hasher.read(file)?;
                    if hasher.finish() != blob {
                        return Err(Error::Damaged { path: file.to_owned() });
                    }
                    (Storage::Git, sha256([file])?)
                }
                None => (Storage::Large, sha256([file])?),
            };
            Ok(Listed { path, size, sha256, kind })
        };
        Ok(Item {
            name: wanted.to_string(),
            repository: name.repository().to_owned(),
            revision: name.revision().to_owned(),
            commit: commit.clone(),
            files: held.files.iter().map(|file| listed(file)).collect::<Result<_>>()?,
        })
    }
}

fn header(size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// Passes a listed file's bytes through, and hashes them.
pub(super) struct Checked<'a, R> {
    input: R,
    file: &'a Listed,
    done: u64,
    hasher: Hasher,
    progress: &'a mut dyn FnMut(Progress),
}

impl<'a, R> Checked<'a, R> {
    pub fn new(input: R, file: &'a Listed, progress: &'a mut dyn FnMut(Progress)) -> Self {
        Self { input, file, done: 0, hasher: Hasher::sha256(), progress }
    }

    pub fn matches(self) -> bool {
        self.done == self.file.size && self.hasher.finish() == self.file.sha256
    }
}

impl<R: Read> Read for Checked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        self.done += count as u64;
        (self.progress)(Progress::Copying { file: &self.file.path, done: self.done, total: self.file.size });
        Ok(count)
    }
}
