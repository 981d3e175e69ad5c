//! From a name to a commit and its files, by asking the hub or, failing that, the cache.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::cache::Cache;
use crate::choice::Choice;
use crate::client::Client;
use crate::listing::{Api, Listing};
use crate::name::is_hash;
use crate::{Error, Found, Options, Part, Progress, Result, Store, Wanted};

/// A hub and the cache of its files.
pub struct Hub {
    client: Client,
    cache_root: PathBuf,
    update_timeout: Option<Duration>,
}

impl Hub {
    /// Checks the options. Touches neither the network nor the disk.
    pub fn new(options: Options) -> Result<Self> {
        let client = Client::new(&options)?;
        Ok(Self { client, cache_root: Store::new(&options)?.root, update_timeout: options.update_timeout })
    }

    /// Decides which files are wanted, without downloading them.
    ///
    /// With an [`Options::update_timeout`], what is cached is used when the hub does not answer at once, refuses, or no
    /// longer has it.
    pub fn find(&self, wanted: &Wanted, progress: &mut dyn FnMut(Progress)) -> Result<Found<'_>> {
        let (name, cache) = (&wanted.name, Cache::new(&self.cache_root, &wanted.name));
        let found = |commit, choice, listing| Found {
            client: &self.client,
            cache: cache.clone(),
            name: name.clone(),
            commit,
            choice,
            listing,
        };
        let commits = cache.commits_of(name.revision());
        let cached =
            commits.iter().find_map(|commit| Some(found(commit.clone(), cached_choice(&cache, commit, wanted)?, None)));
        // A commit never changes.
        let cached = match cached {
            Some(cached) if is_hash(name.revision()) => return Ok(cached),
            cached => cached,
        };

        let deadline = self.update_timeout.filter(|_| cached.is_some()).map(|timeout| Instant::now() + timeout);
        let current = newest(&mut Api { client: &self.client, name, deadline, progress }, &cache)
            .and_then(|(commit, listing)| Ok(found(commit, Choice::new(wanted, &listing.paths())?, Some(listing))));
        match (current, cached) {
            (Ok(current), _) => Ok(current),
            (Err(cause), Some(cached)) if deadline.is_some() || matches!(cause, Error::Offline) => Ok(cached),
            (Err(cause), None) if matches!(cause, Error::Offline) || cause.is_transient() => {
                let what = match (commits.first().and_then(|commit| missing_file(&cache, commit, wanted)), &wanted.part)
                {
                    (Some(file), _) => format!("{file} of {}", name.repository()),
                    (None, Part::File(file)) => format!("{file} of {}", name.repository()),
                    (None, Part::Page) => format!("the page of {name}"),
                    (None, Part::Model) => name.to_string(),
                };
                let (wanted, cause) = (Box::new(wanted.clone()), Box::new(cause));
                Err(Error::NotCached { what, wanted, cache: self.cache_root.clone(), cause })
            }
            (Err(error), _) => Err(error),
        }
    }
}

/// A commit's files never change, so a start with a current cache costs one request.
fn newest(api: &mut Api, cache: &Cache) -> Result<(String, Listing)> {
    let commit = api.head()?;
    let listing = cache.listing(&commit).map_or_else(|| api.list(&commit), Ok)?;
    Ok((commit, listing))
}

/// What is wanted at `commit`, if the cache holds all of it.
pub(crate) fn cached_choice(cache: &Cache, commit: &str, wanted @ Wanted { name, part }: &Wanted) -> Option<Choice> {
    if *part == Part::Model && name.quant().is_some_and(|quant| cache.quantized(commit, name, quant).is_file()) {
        return Some(Choice::Safetensors(Vec::new()));
    }
    let paths = cache.paths(commit);
    let choice = Choice::new(wanted, &paths).ok()?;
    // Another program may have fetched only some of a page, and only the listing can tell.
    let is_whole = *part != Part::Page || missing_file(cache, commit, wanted).is_none();
    (is_whole && choice.indexed_files(name, &cache.snapshot(commit), &paths).is_ok()).then_some(choice)
}

/// The first file that `commit` lacks of what is wanted, as far as the cache can tell.
fn missing_file(cache: &Cache, commit: &str, wanted: &Wanted) -> Option<String> {
    let present = cache.paths(commit);
    let known = cache.listing(commit).map_or_else(|| present.clone(), |listing| listing.paths());
    let absent = Choice::new(wanted, &known).and_then(|choice| {
        match choice.files().iter().find(|file| present.binary_search(file).is_err()) {
            Some(file) => Ok(Some(file.clone())),
            None => choice.indexed_files(&wanted.name, &cache.snapshot(commit), &present).map(|_| None),
        }
    });
    match absent {
        Err(Error::Incomplete { file, .. }) => Some(file),
        other => other.ok()?,
    }
}
