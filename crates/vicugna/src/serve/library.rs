//! The models of a server that is given none: those in the cache, in a folder and in a file of presets.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use vicugna_api::hub::{self, Held, Kind, Part, Store, starts_a_model};
use vicugna_api::{Model, Options, available_memory};
use vicugna_server::{Catalog, Served, Shelving};

use super::Serve;
use crate::Command;
use crate::flags::files::{Entries, FlagFile};
use crate::flags::{self, on_or_off, usage};

const PRELOAD: &str = "load-on-startup";
/// Keys of llama.cpp's presets that are no flags.
const NOT_FLAGS: [&str; 3] = [PRELOAD, "stop-timeout", "dedup-cache-models"];

#[derive(Args)]
#[command(next_help_heading = "Several models")]
pub struct LibraryFlags {
    /// A folder of GGUF files, and of folders that each hold one model
    #[arg(long, env = "LLAMA_ARG_MODELS_DIR", value_name = "DIR")]
    models_dir: Option<PathBuf>,
    /// An INI file of flags: under [*] for all models, and under [NAME] for one. The command line comes first
    #[arg(long, env = "LLAMA_ARG_MODELS_PRESET", value_name = "FILE")]
    models_preset: Option<PathBuf>,
    /// The most models that are loaded at once; 0 is no limit
    #[arg(long, env = "LLAMA_ARG_MODELS_MAX", value_name = "N", default_value_t = 4)]
    models_max: usize,
    /// MiB that they may take together, with full caches [default: the memory that is available at launch]
    #[arg(long, env = "LLAMA_ARG_MODELS_MEMORY", value_name = "MIB")]
    models_memory: Option<u32>,
    /// Load a model when a request names it, or only by POST /models/load [default: on]
    #[arg(long, alias = "!--no-models-autoload", env = "LLAMA_ARG_MODELS_AUTOLOAD")]
    models_autoload: Option<bool>,
}

impl LibraryFlags {
    pub fn is_used(&self) -> bool {
        self.models_dir.is_some() || self.models_preset.is_some()
    }
}

pub struct Library {
    folder: Option<PathBuf>,
    /// The flags of a model without a preset, and of those with one.
    usual: Box<Serve>,
    presets: BTreeMap<String, Box<Serve>>,
    memory_bytes: u64,
    /// What one model's cache may grow to, so that it leaves room for the others.
    cache_share: u64,
}

impl Library {
    pub fn new(server: &Serve, words: &[OsString]) -> Result<(Self, Shelving)> {
        let LibraryFlags { models_dir, models_preset, models_max, models_memory, models_autoload } = &server.library;
        if let Some(folder) = models_dir {
            fs::read_dir(folder).with_context(|| format!("cannot read the folder {}", folder.display()))?;
        }
        let file = models_preset.as_deref().map(FlagFile::read).transpose()?;
        let FlagFile { shared, sections } = file.unwrap_or(FlagFile { shared: Vec::new(), sections: Vec::new() });
        let mut entries: BTreeMap<String, Entries> = BTreeMap::new();
        sections.into_iter().for_each(|(name, own)| entries.entry(name).or_insert_with(|| shared.clone()).extend(own));
        let is_preloaded = |entries: &Entries| {
            entries.iter().rfind(|(key, _)| key == PRELOAD).is_some_and(|(_, on)| on_or_off(on) == Ok(true))
        };

        let shelving = Shelving {
            most_models: if *models_max == 0 { usize::MAX } else { *models_max },
            memory_bytes: models_memory.map_or_else(available_memory, |mebibytes| u64::from(mebibytes) << 20),
            autoload: *models_autoload != Some(false),
            preloaded: entries.iter().filter(|(_, own)| is_preloaded(own)).map(|(name, _)| name.clone()).collect(),
        };
        let library = Self {
            folder: models_dir.clone(),
            usual: with_preset(server, words, "*", &shared)?,
            presets: entries
                .iter()
                .map(|(name, own)| Ok((name.clone(), with_preset(server, words, name, own)?)))
                .collect::<Result<_>>()?,
            memory_bytes: shelving.memory_bytes,
            cache_share: shelving.memory_bytes / (2 * shelving.most_models.min(8)) as u64,
        };
        Ok((library, shelving))
    }

    /// The models on this machine. The folder's come before the cache's of the same name.
    fn local(&self) -> BTreeMap<String, PathBuf> {
        let cached = Store::new(&hub::Options::from_env()).map(|store| store.list()).unwrap_or_default();
        let is_model = |held: &Held| match held.kind {
            Kind::Gguf | Kind::Quantized => held.wanted.part == Part::Model,
            // Other programs keep speech and image models in the same cache.
            Kind::Safetensors => vicugna_api::models::open(&held.path).is_ok(),
            Kind::Page | Kind::Unfinished => false,
        };
        let listed = self.folder.iter().flat_map(|folder| sorted(folder)).filter_map(|path| {
            let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
            Some((name?.to_str()?.to_owned(), model_at(&path)?))
        });
        let cached = cached.into_iter().filter(|held| !held.is_superseded && is_model(held));
        cached.map(|held| (held.wanted.name.to_string(), held.path)).chain(listed).collect()
    }

    fn find(&self, name: &str) -> Result<(&Serve, PathBuf, Options)> {
        let flags = self.presets.get(name).unwrap_or(&self.usual);
        let path = match (flags.reply.model.name(), self.local().remove(name)) {
            (Some(_), _) => flags.reply.model.fetch()?,
            (None, Some(path)) => path,
            (None, None) if self.presets.contains_key(name) => flags.reply.model.fetch_named(name.as_ref())?,
            (None, None) => bail!("it is no longer there"),
        };
        let options = flags.options()?;
        Ok((
            flags,
            path,
            Options {
                memory: Some(self.memory_bytes),
                cache_bytes: options.cache_bytes.min(self.cache_share),
                ..options
            },
        ))
    }
}

impl Catalog for Library {
    fn names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.local().into_keys().chain(self.presets.keys().cloned()));
        names.sort();
        names.dedup();
        names
    }

    fn measure(&self, name: &str) -> Result<u64, String> {
        let info = self.find(name).and_then(|(_, path, options)| Ok(Model::measure(path, &options)?));
        info.map(|info| info.memory_bytes).map_err(|error| format!("{error:#}"))
    }

    fn load(&self, name: &str) -> Result<Served, String> {
        let served = self.find(name).and_then(|(flags, path, options)| flags.load(name.to_owned(), &path, &options));
        served.map_err(|error| format!("{error:#}"))
    }
}

/// The command line, read again over a preset's entries.
fn with_preset(server: &Serve, words: &[OsString], name: &str, entries: &Entries) -> Result<Box<Serve>> {
    let entries = Vec::from_iter(entries.iter().filter(|(key, _)| !NOT_FLAGS.contains(&key.as_str())).cloned());
    let read = || {
        let Command::Serve(flags) = flags::parse(words.iter().cloned(), &entries)? else {
            unreachable!("the same command")
        };
        if (&flags.api_key, &flags.api_key_file) != (&server.api_key, &server.api_key_file) {
            bail!("API keys are the whole server's, so give them on the command line");
        }
        flags.check().map(|()| flags)
    };
    read().map_err(|error| usage(format_args!("in the preset [{name}]: {}", flags::first_line(&format!("{error:#}")))))
}

/// What to open for an entry of the folder: a GGUF file, or a folder with the shards of one or with safetensors.
fn model_at(path: &Path) -> Option<PathBuf> {
    let is_model = |path: &Path| path.file_name().and_then(|name| name.to_str()).is_some_and(starts_a_model);
    match path.is_dir() {
        true => sorted(path)
            .find(|path| is_model(path))
            .or_else(|| path.join("config.json").exists().then(|| path.to_owned())),
        false => is_model(path).then(|| path.to_owned()),
    }
}

fn sorted(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    BTreeSet::from_iter(paths).into_iter()
}
