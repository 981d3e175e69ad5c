//! A model that has been found, and the steps that make it a local path.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::cache::{Cache, has_size, publish};
use crate::choice::Choice;
use crate::client::Client;
use crate::download::Download;
use crate::listing::Listing;
use crate::{Error, ModelName, Result};

/// What a download is doing. A file that is already cached reports nothing.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// Bytes of one file. `done` starts above zero on a resume, and ends at `total`.
    Downloading { file: &'a str, done: u64, total: u64 },
    /// Another process is making the same file.
    Waiting { file: &'a str },
    /// A try failed, and the next follows after `pause`.
    Retrying { file: &'a str, cause: &'a Error, pause: Duration },
}

/// The files of one model at one commit, from [`Hub::find`](crate::Hub::find).
pub struct Model<'hub> {
    pub(crate) client: &'hub Client,
    pub(crate) cache: Cache,
    pub(crate) name: ModelName,
    pub(crate) commit: String,
    pub(crate) choice: Choice,
    /// `None` when the model was found in the cache alone, and so is whole.
    pub(crate) listing: Option<Listing>,
}

impl Model<'_> {
    pub fn commit(&self) -> &str {
        &self.commit
    }

    /// The name's tag, if the repository holds safetensors and so the caller must make that quant.
    ///
    /// Check that it can be made before calling [`Model::quantize_once`], which downloads the weights.
    pub fn quant_to_make(&self) -> Option<&str> {
        self.name.quant().filter(|_| matches!(self.choice, Choice::Safetensors(_)))
    }

    /// Downloads what the cache lacks. Returns the GGUF file (the first shard of a split) or the safetensors folder.
    pub fn download(&self, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf> {
        let snapshot = self.cache.snapshot(&self.commit);
        if let Some(listing) = &self.listing {
            // The records only save later work, and a full cache on a read-only disk is good without them.
            self.cache.record(&self.commit, listing).ok();
            let mut fetch = |files: &[String]| files.iter().try_for_each(|file| self.fetch(file, listing, progress));
            fetch(self.choice.files())?;
            fetch(&self.choice.indexed_files(&self.name, &snapshot, &listing.paths())?)?;
        }
        Ok(match &self.choice {
            Choice::Gguf(shards) => snapshot.join(&shards[0]),
            Choice::Safetensors(_) => snapshot,
        })
    }

    /// As [`Model::download`], but returns a cached GGUF file where there is a [`Model::quant_to_make`].
    ///
    /// If that file is absent, the weights are downloaded and `quantize(folder, output)` writes it, in one process
    /// while any others wait. It gets its name only when `quantize` succeeds.
    pub fn quantize_once<E: From<Error>>(
        &self,
        progress: &mut dyn FnMut(Progress),
        quantize: impl FnOnce(&Path, &Path) -> Result<(), E>,
    ) -> Result<PathBuf, E> {
        let Some(quant) = self.quant_to_make() else { return Ok(self.download(progress)?) };
        let path = self.cache.quantized(&self.commit, &self.name, quant);
        if path.is_file() {
            return Ok(path);
        }
        let key = format!("{}-{quant}", self.commit);
        let _lock = self.cache.lock(&key, || progress(Progress::Waiting { file: &self.name.to_string() }))?;
        if !path.is_file() {
            let folder = self.download(progress)?;
            let partial = self.cache.partial(&key)?;
            quantize(&folder, &partial).inspect_err(|_| drop(fs::remove_file(&partial)))?;
            publish(&partial, &path)?;
        }
        Ok(path)
    }

    fn fetch(&self, file: &str, listing: &Listing, progress: &mut dyn FnMut(Progress)) -> Result<()> {
        let entry = listing.entry(file).expect("files are chosen from the listing");
        let is_cached = || has_size(&self.cache.snapshot(&self.commit).join(file), entry.size);
        if is_cached() {
            return Ok(());
        }
        let repository = self.name.repository();
        let hash = entry.hash().ok_or_else(|| self.client.denied(repository))?;
        let _lock = self.cache.lock(hash, || progress(Progress::Waiting { file }))?;
        if is_cached() {
            return Ok(());
        }
        let blob = self.cache.blob(hash);
        if !has_size(&blob, entry.size) {
            let url = self.client.url(&format!("{repository}/resolve/{}/{file}", self.commit));
            let partial = self.cache.partial(hash)?;
            Download { client: self.client, url: &url, file, entry, hash, partial: &partial }.run(progress)?;
            publish(&partial, &blob)?;
        }
        self.cache.link(&self.commit, file, hash)
    }
}
