//! The flags that several commands share: which model, and how to run it.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use vicugna_api::hub::{Hub, ModelName, Part, Wanted};
use vicugna_api::{CacheFormat, CacheFormats, Options, Settings, Source, hub};

use super::adapters::AdapterFlags;
use super::placement::PlacementFlags;
use super::{Count, usage};
use crate::progress::Bar;

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub struct ModelFlags {
    /// A GGUF file, a safetensors folder, or owner/repo[@revision][:quant] on the Hugging Face hub
    #[arg(value_name = "MODEL")]
    name: Option<OsString>,
    /// The same as MODEL
    #[arg(short, long, env = "LLAMA_ARG_MODEL", conflicts_with_all = ["name", "hf_repo"])]
    model: Option<OsString>,
    /// The same as MODEL
    #[arg(long, aliases = ["-hf", "-hfr"], env = "LLAMA_ARG_HF_REPO", value_name = "MODEL")]
    #[arg(conflicts_with_all = ["name", "model"])]
    hf_repo: Option<OsString>,
    /// The exact GGUF file in the repository
    #[arg(long, alias = "-hff", env = "LLAMA_ARG_HF_FILE", value_name = "FILE")]
    hf_file: Option<String>,
    #[command(flatten)]
    pub hub: HubFlags,
}

impl ModelFlags {
    /// The model's file or folder, downloaded if need be.
    pub fn fetch(&self) -> Result<PathBuf> {
        self.fetch_named(self.name().ok_or_else(|| usage("name a model: a file, a folder or owner/repo[:quant]"))?)
    }

    pub fn name(&self) -> Option<&OsStr> {
        self.name.as_deref().or(self.model.as_deref()).or(self.hf_repo.as_deref())
    }

    pub fn fetch_named(&self, name: &OsStr) -> Result<PathBuf> {
        self.hub.fetch(name, self.hf_file.as_deref())
    }
}

#[derive(Args)]
pub struct HubFlags {
    /// The token for private and gated repositories. HF_TOKEN and `hf auth login` work too, and keep it out of the
    /// list of processes
    #[arg(long, alias = "-hft", value_name = "TOKEN")]
    hf_token: Option<String>,
    /// Use the cache only, and open no connection
    #[arg(long, env = "LLAMA_ARG_OFFLINE")]
    offline: bool,
}

impl HubFlags {
    pub fn fetch(&self, name: &OsStr, file: Option<&str>) -> Result<PathBuf> {
        let source = match (Source::guess(name)?, file) {
            (Source::Repository(wanted), Some(file)) => {
                Source::Repository(Wanted { part: Part::File(file.into()), ..wanted })
            }
            (_, Some(_)) => return Err(usage("--hf-file needs a repository, and the model is a local path")),
            (source, None) => source,
        };
        fetch(&source, self.options())
    }

    pub fn options(&self) -> hub::Options {
        let mut options = hub::Options::from_env();
        options.offline |= self.offline;
        if let Some(token) = &self.hf_token {
            options.token = hub::Token::new(token);
        }
        options
    }
}

pub fn fetch(source: &Source, options: hub::Options) -> Result<PathBuf> {
    let mut bar = Bar::default();
    Ok(source.fetch(options, &mut |progress| bar.show(progress))?)
}

pub fn fetch_page(name: &ModelName, options: hub::Options) -> Result<hub::Page> {
    if name.quant().is_some() {
        return Err(usage("a page is named owner/repo[@revision], with no tag"));
    }
    let (mut bar, wanted) = (Bar::default(), Wanted { name: name.clone(), part: Part::Page });
    let mut report = |progress: hub::Progress| bar.show_hub(progress);
    Ok(Hub::new(options)?.find(&wanted, &mut report)?.page(&mut report)?)
}

#[derive(Args)]
#[command(next_help_heading = "Speed and memory")]
pub struct EngineFlags {
    /// Threads [default: the cores that this process may use]
    #[arg(short, long, env = "LLAMA_ARG_THREADS", value_name = "N")]
    threads: Option<Count>,
    /// The most tokens in a step [default: 512]
    #[arg(long, alias = "-ub", env = "LLAMA_ARG_UBATCH", value_name = "N")]
    ubatch_size: Option<Count>,
    /// A second limit on the tokens in a step
    #[arg(short, long, env = "LLAMA_ARG_BATCH", value_name = "N")]
    batch_size: Option<Count>,
    /// The format of cached keys
    #[arg(long, alias = "-ctk", env = "LLAMA_ARG_CACHE_TYPE_K", value_name = "TYPE")]
    #[arg(default_value = "f16", ignore_case = true)]
    cache_type_k: CacheType,
    /// The format of cached values
    #[arg(long, alias = "-ctv", env = "LLAMA_ARG_CACHE_TYPE_V", value_name = "TYPE")]
    #[arg(default_value = "f16", ignore_case = true)]
    cache_type_v: CacheType,
    /// Lay the weights out in memory for speed, or read them from the file [default: repack if they fit]
    #[arg(long, aliases = ["!-nr", "!--no-repack"], env = "LLAMA_ARG_REPACK")]
    repack: Option<bool>,
    /// Keep the weights from being swapped out
    #[arg(long, env = "LLAMA_ARG_MLOCK")]
    mlock: bool,
    /// mlock is the same as --mlock, and llama.cpp's other modes change nothing
    #[arg(long, alias = "-lm", env = "LLAMA_ARG_LOAD_MODE", value_name = "MODE")]
    load_mode: Option<String>,
    /// On a GPU, give prompts the arithmetic of replies, so that no result depends on the load or the cache. It is much
    /// slower. The CPU always does so
    #[arg(long, env = "LLAMA_ARG_EXACT_PROMPTS")]
    exact_prompts: bool,
    #[command(flatten)]
    adapters: AdapterFlags,
    #[command(flatten)]
    pub devices: PlacementFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Drafts (they change the speed, and never the text)")]
pub struct DraftFlags {
    /// none turns drafts off. With any other of llama.cpp's kinds, they come from the text, and from -md or the
    /// model's own layer for them [default: on]
    #[arg(long, env = "LLAMA_ARG_SPEC_TYPE", value_name = "KIND")]
    spec_type: Option<String>,
    /// The most tokens to guess in a step; fewer are tried where they would not pay [default: 15]
    #[arg(long, aliases = ["--draft", "--draft-n", "--draft-max"], env = "LLAMA_ARG_SPEC_DRAFT_N_MAX", value_name = "N")]
    spec_draft_n_max: Option<usize>,
    /// A small model with the same vocabulary, which guesses where the text so far does not
    #[arg(long, aliases = ["-md", "--model-draft", "-hfd", "--hf-repo-draft"], env = "LLAMA_ARG_SPEC_DRAFT_MODEL")]
    #[arg(value_name = "MODEL")]
    spec_draft_model: Option<OsString>,
}

impl DraftFlags {
    pub fn apply(&self, settings: &mut Settings) {
        settings.most_drafted = if self.is_off() { 0 } else { self.spec_draft_n_max.unwrap_or(settings.most_drafted) };
    }

    /// The draft model's file or folder, downloaded if need be.
    pub fn fetch(&self, main: &ModelFlags) -> Result<Option<PathBuf>> {
        self.spec_draft_model.as_deref().filter(|_| !self.is_off()).map(|name| main.hub.fetch(name, None)).transpose()
    }

    pub fn is_off(&self) -> bool {
        self.spec_draft_n_max == Some(0)
            || self.spec_type.as_deref().is_some_and(|kind| kind.trim().eq_ignore_ascii_case("none"))
    }
}

/// llama.cpp's default for `-ub`.
pub const STEP_ROWS: usize = 512;

impl EngineFlags {
    pub fn options(&self, context: Option<usize>) -> Result<Options> {
        let positive = |count: Option<Count>| count.and_then(Count::positive);
        let rows = positive(self.ubatch_size);
        Ok(Options {
            placement: self.devices.placement(),
            ranks: crate::ranks::join(self.devices.has_ranks())?,
            exact_prompts: self.exact_prompts,
            on_warning: Some(|warning| crate::terminal::warn(&[warning])),
            context,
            threads: positive(self.threads),
            step_rows: positive(self.batch_size).map(|batch| batch.min(rows.unwrap_or(STEP_ROWS))).or(rows),
            cache: CacheFormats { keys: self.cache_type_k.into(), values: self.cache_type_v.into() },
            adapters: self.adapters.all(),
            repack: self.repack,
            lock_weights: self.mlock
                || self.load_mode.as_ref().is_some_and(|mode| mode.to_ascii_lowercase().contains("mlock")),
            ..Options::default()
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum CacheType {
    F16,
    F32,
    #[value(name = "q8_0")]
    Q8_0,
    #[value(name = "q4_0")]
    Q4_0,
}

impl From<CacheType> for CacheFormat {
    fn from(cache: CacheType) -> Self {
        match cache {
            CacheType::F16 => Self::F16,
            CacheType::F32 => Self::F32,
            CacheType::Q8_0 => Self::Q8_0,
            CacheType::Q4_0 => Self::Q4_0,
        }
    }
}
