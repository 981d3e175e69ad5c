//! A model or a page that has been found, and the steps that bring it to this machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::cache::{Cache, create_parent, has_size, publish};
use crate::choice::Choice;
use crate::client::Client;
use crate::download::Download;
use crate::error::at;
use crate::listing::Listing;
use crate::page::{self, Page};
use crate::{Error, ModelName, Result};

/// What a download is doing. A file that is already cached reports nothing.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// Bytes of one file. `done` starts above zero on a resume, and ends at `total`.
    Downloading { file: &'a str, done: u64, total: u64 },
    /// Bytes of one file, into a bundle or out of one.
    Copying { file: &'a str, done: u64, total: u64 },
    /// Another process is making the same file.
    Waiting { file: &'a str },
    /// A try failed, and the next follows after `pause`.
    Retrying { file: &'a str, cause: &'a Error, pause: Duration },
}

/// The files of one model or page at one commit, from [`Hub::find`](crate::Hub::find).
pub struct Found<'hub> {
    pub(crate) client: &'hub Client,
    pub(crate) cache: Cache,
    pub(crate) name: ModelName,
    pub(crate) commit: String,
    pub(crate) choice: Choice,
    /// `None` when the model was found in the cache alone, and so is whole.
    pub(crate) listing: Option<Listing>,
}

impl Found<'_> {
    pub fn commit(&self) -> &str {
        &self.commit
    }

    /// The name's tag, if the repository holds safetensors and so the caller must make that quant.
    ///
    /// Check that it can be made before calling [`Found::quantize_once`], which downloads the weights.
    pub fn quant_to_make(&self) -> Option<&str> {
        self.name.quant().filter(|_| matches!(self.choice, Choice::Safetensors(_)))
    }

    /// Downloads what the cache lacks. Returns the GGUF file (the first shard of a split) or the safetensors folder.
    pub fn download(&self, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf> {
        let snapshot = self.cache.snapshot(&self.commit);
        if let Some(listing) = &self.listing {
            self.record();
            let mut fetch = |files: &[String]| files.iter().try_for_each(|file| self.fetch(file, listing, progress));
            fetch(self.choice.files())?;
            fetch(&self.choice.indexed_files(&self.name, &snapshot, &listing.paths())?)?;
        }
        Ok(match &self.choice {
            Choice::Gguf(shards) => snapshot.join(&shards[0]),
            Choice::Safetensors(_) | Choice::Page(_) => snapshot,
        })
    }

    /// As [`Found::download`], but returns a cached GGUF file where there is a [`Found::quant_to_make`].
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
            self.record();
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

    /// Downloads a page, and unpacks it if it is packed.
    pub fn page(&self, progress: &mut dyn FnMut(Progress)) -> Result<Page> {
        let Choice::Page(files) = &self.choice else { return Err(page::fault(&self.name, "a model was asked for")) };
        let sizes = files.files.iter().filter_map(|file| Some(self.listing.as_ref()?.entry(file)?.size));
        if sizes.fold(0, u64::saturating_add) > page::MOST_BYTES {
            return Err(page::fault(&self.name, format_args!("it has more than {} MiB", page::MOST_BYTES >> 20)));
        }
        let (snapshot, folder) = (self.download(progress)?, self.cache.unpacked_page(&self.commit));
        if let Some(page) = files.plain(&snapshot).or_else(|| page::unpacked(&folder)) {
            return Ok(page);
        }
        let key = format!("{}-page", self.commit);
        let _lock = self.cache.lock(&key, || progress(Progress::Waiting { file: &self.name.to_string() }))?;
        if !folder.exists() {
            let partial = self.cache.derived(&self.commit).join("page.incomplete");
            fs::remove_dir_all(&partial).ok();
            create_parent(&partial)?;
            page::unpack(&self.name, &snapshot, &partial).inspect_err(|_| drop(fs::remove_dir_all(&partial)))?;
            fs::rename(&partial, &folder).map_err(at(&folder))?;
        }
        page::unpacked(&folder).ok_or_else(|| page::fault(&self.name, format_args!("{} is damaged", folder.display())))
    }

    /// A full cache on a read-only disk is good without the records.
    fn record(&self) {
        self.listing.iter().for_each(|listing| drop(self.cache.record(self.name.revision(), &self.commit, listing)));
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
