//! From a name to a commit and its files, by asking the hub or, failing that, the cache.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::cache::Cache;
use crate::choice::{Choice, last_word};
use crate::client::Client;
use crate::listing::{Api, Listing};
use crate::{Error, Model, ModelName, Options, Result};

/// A hub and the cache of its files.
pub struct Hub {
    client: Client,
    cache_root: PathBuf,
    update_timeout: Duration,
}

impl Hub {
    /// Checks the options. Touches neither the network nor the disk.
    pub fn new(options: Options) -> Result<Self> {
        let client = Client::new(&options)?;
        Ok(Self { client, cache_root: options.cache.ok_or(Error::NoCache)?, update_timeout: options.update_timeout })
    }

    /// The models that the cache holds whole, in the order of their names, each with the file or folder to open.
    pub fn cached(&self) -> Vec<(String, PathBuf)> {
        let mut models = BTreeMap::new();
        for repository in Cache::repositories(&self.cache_root) {
            let cache = Cache::new(&self.cache_root, &repository);
            // The newest commit comes last, and so wins.
            for commit in cache.commits().iter().rev() {
                let (files, snapshot) =
                    ([cache.paths(commit), cache.quantized_files(commit)].concat(), cache.snapshot(commit));
                let tagged = files.iter().filter_map(|file| format!("{repository}:{}", last_word(file)?).parse().ok());
                for name in tagged.chain([repository.clone()]) {
                    let path = match (cached_choice(&cache, commit, &name, None), name.quant()) {
                        (Some(Choice::Gguf(shards)), Some(_)) => snapshot.join(&shards[0]),
                        (Some(Choice::Safetensors(_)), Some(quant)) => cache.quantized(commit, &name, quant),
                        (Some(Choice::Safetensors(_)), None) => snapshot.clone(),
                        _ => continue,
                    };
                    models.extend(path.exists().then(|| (name.to_string(), path)));
                }
            }
        }
        Vec::from_iter(models)
    }

    /// Decides which files are the model, without downloading them. An exact GGUF `file` overrides the name's tag.
    ///
    /// A cached model is used when the hub does not answer at once, refuses, or no longer has it.
    pub fn find(&self, name: &ModelName, file: Option<&str>) -> Result<Model<'_>> {
        let cache = Cache::new(&self.cache_root, name);
        let model = |commit, choice, listing| Model {
            client: &self.client,
            cache: cache.clone(),
            name: name.clone(),
            commit,
            choice,
            listing,
        };
        let commits = cache.commits();
        let cached =
            commits.iter().find_map(|commit| Some((commit.clone(), cached_choice(&cache, commit, name, file)?)));
        let deadline = cached.is_some().then(|| Instant::now() + self.update_timeout);
        let current = newest(&Api { client: &self.client, repository: name.repository(), deadline }, &cache)
            .and_then(|(commit, listing)| Ok(model(commit, Choice::new(name, file, &listing.paths())?, Some(listing))));
        match (current, cached) {
            (Ok(model), _) => Ok(model),
            (Err(_), Some((commit, choice))) => Ok(model(commit, choice, None)),
            (Err(cause), None) if matches!(cause, Error::Offline) || cause.is_transient() => {
                let missing = commits.first().and_then(|commit| missing_file(&cache, commit, name, file));
                let what = match missing.as_deref().or(file) {
                    Some(file) => format!("{file} of {}", name.repository()),
                    None => name.to_string(),
                };
                Err(Error::NotCached { what, cache: self.cache_root.clone(), cause: Box::new(cause) })
            }
            (Err(error), None) => Err(error),
        }
    }
}

/// A commit's files never change, so a start with a current cache costs one request.
fn newest(api: &Api, cache: &Cache) -> Result<(String, Listing)> {
    let commit = api.head()?;
    let listing = cache.listing(&commit).map_or_else(|| api.list(&commit), Ok)?;
    Ok((commit, listing))
}

/// The model at `commit`, if the cache holds all of it.
fn cached_choice(cache: &Cache, commit: &str, name: &ModelName, file: Option<&str>) -> Option<Choice> {
    if file.is_none() && name.quant().is_some_and(|quant| cache.quantized(commit, name, quant).is_file()) {
        return Some(Choice::Safetensors(Vec::new()));
    }
    let paths = cache.paths(commit);
    let choice = Choice::new(name, file, &paths).ok()?;
    choice.indexed_files(name, &cache.snapshot(commit), &paths).is_ok().then_some(choice)
}

/// The first file that the model at `commit` lacks, as far as the cache can tell.
fn missing_file(cache: &Cache, commit: &str, name: &ModelName, file: Option<&str>) -> Option<String> {
    let present = cache.paths(commit);
    let known = cache.listing(commit).map_or_else(|| present.clone(), |listing| listing.paths());
    let absent = Choice::new(name, file, &known).and_then(|choice| {
        match choice.files().iter().find(|file| !present.contains(file)) {
            Some(file) => Ok(Some(file.clone())),
            None => choice.indexed_files(name, &cache.snapshot(commit), &present).map(|_| None),
        }
    });
    match absent {
        Err(Error::Incomplete { file, .. }) => Some(file),
        other => other.ok()?,
    }
}
