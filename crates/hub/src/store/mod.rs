//! The cache as a whole: what it holds, and taking things out of it or to another machine. Nothing here uses a network.

mod export;
mod import;
mod manifest;
mod removal;

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::cache::{Cache, files_under};
use crate::choice::{Choice, last_word, starts_a_model};
use crate::hub::cached_choice;
use crate::{Error, ModelName, Options, Part, Result, Wanted};

const UNFINISHED: &str = ".incomplete";

/// ```no_run
/// let store = vicugna_hub::Store::new(&vicugna_hub::Options::from_env())?;
/// for held in store.list() {
///     println!("{}: {} bytes", held.wanted, held.bytes());
/// }
/// # Ok::<(), vicugna_hub::Error>(())
/// ```
pub struct Store {
    pub(crate) root: PathBuf,
}

/// A model or a page that the cache holds whole.
#[derive(Clone, Debug)]
pub struct Held {
    pub wanted: Wanted,
    pub kind: Kind,
    /// Empty for unfinished downloads.
    pub commit: String,
    /// Whether a newer commit has taken over its name.
    pub is_superseded: bool,
    /// The file or folder to open.
    pub path: PathBuf,
    /// In the order of download.
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Gguf,
    Safetensors,
    /// A GGUF file that was made here from the repository's safetensors.
    Quantized,
    Page,
    /// All that a repository has of downloads that were cut short.
    Unfinished,
}

impl Held {
    pub fn bytes(&self) -> u64 {
        self.files.iter().filter_map(|file| file.metadata().ok()).map(|about| about.len()).sum()
    }
}

impl Store {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { root: options.cache.clone().ok_or(Error::NoCache)? })
    }

    /// In the order of the repositories' names.
    pub fn list(&self) -> Vec<Held> {
        let mut repositories = Cache::repositories(&self.root);
        repositories.sort_by_cached_key(|name| name.repository().to_ascii_lowercase());
        repositories.iter().flat_map(|repository| self.of_repository(repository)).collect()
    }

    /// What an offline start would use.
    pub fn locate(&self, wanted: &Wanted) -> Result<Held> {
        let cache = self.cache(&wanted.name);
        let held =
            cache.commits_of(wanted.name.revision()).iter().find_map(|commit| held_at(&cache, commit, wanted.clone()));
        held.ok_or_else(|| self.not_held(wanted))
    }

    fn cache(&self, name: &ModelName) -> Cache {
        Cache::new(&self.root, name)
    }

    fn not_held(&self, wanted: &Wanted) -> Error {
        let others = BTreeSet::from_iter(self.of_repository(&wanted.name).iter().map(|held| held.wanted.to_string()));
        Error::NotHeld { wanted: Box::new(wanted.clone()), others: Vec::from_iter(others) }
    }

    fn of_repository(&self, repository: &ModelName) -> Vec<Held> {
        let (cache, mut all) = (self.cache(repository), Vec::<Held>::new());
        for revision in BTreeSet::from_iter(cache.commits().iter().flat_map(|commit| cache.revisions(commit))) {
            let Some(name) = repository.with(&revision, None) else { continue };
            for mut held in cache.commits_of(&revision).iter().flat_map(|commit| all_at(&cache, commit, &name)) {
                held.is_superseded = all.iter().any(|newer| newer.wanted == held.wanted);
                all.push(held);
            }
        }
        let blobs = cache.folder.join("blobs");
        let files = Vec::from_iter(
            files_under(&blobs).into_iter().filter(|name| name.ends_with(UNFINISHED)).map(|name| blobs.join(name)),
        );
        if let Some(name) = repository.with(crate::name::MAIN, None).filter(|_| !files.is_empty()) {
            all.push(Held {
                wanted: name.into(),
                kind: Kind::Unfinished,
                commit: String::new(),
                is_superseded: false,
                path: blobs,
                files,
            });
        }
        all
    }
}

/// Everything in one commit, each by the shortest name that picks it. `name` has no tag.
fn all_at(cache: &Cache, commit: &str, name: &ModelName) -> Vec<Held> {
    let at = |name: ModelName, part| held_at(cache, commit, Wanted { name, part });
    let by_tag = |file: &str| at(name.with(name.revision(), Some(last_word(file)?))?, Part::Model);
    let (paths, snapshot) = (cache.paths(commit), cache.snapshot(commit));
    let downloaded = paths.iter().filter(|file| starts_a_model(file)).filter_map(|file| {
        by_tag(file)
            .filter(|held| held.path == snapshot.join(file))
            .or_else(|| at(name.clone(), Part::File(file.clone())))
    });
    let quantized = cache.quantized_files(commit).into_iter().filter_map(|file| by_tag(&file));
    let safetensors = at(name.clone(), Part::Model).filter(|held| held.kind == Kind::Safetensors);
    safetensors.into_iter().chain(quantized).chain(downloaded).chain(at(name.clone(), Part::Page)).collect()
}

fn held_at(cache: &Cache, commit: &str, wanted: Wanted) -> Option<Held> {
    let (choice, snapshot, name) = (cached_choice(cache, commit, &wanted)?, cache.snapshot(commit), &wanted.name);
    let indexed = choice.indexed_files(name, &snapshot, &cache.paths(commit)).ok()?;
    let mut files = Vec::from_iter(choice.files().iter().chain(&indexed).map(|file| snapshot.join(file)));
    let (kind, path) = match (choice, name.quant()) {
        (Choice::Gguf(_), _) => (Kind::Gguf, files[0].clone()),
        (Choice::Page(_), _) => (Kind::Page, snapshot),
        (Choice::Safetensors(_), None) => (Kind::Safetensors, snapshot),
        (Choice::Safetensors(_), Some(quant)) => {
            files = vec![Some(cache.quantized(commit, name, quant)).filter(|path| path.is_file())?];
            (Kind::Quantized, files[0].clone())
        }
    };
    Some(Held { wanted, kind, commit: commit.to_owned(), is_superseded: false, path, files })
}
