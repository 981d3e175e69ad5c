//! `vicugna serve`: llama-server's HTTP API.

mod library;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, value_parser};
use vicugna_api::hub::ModelName;
use vicugna_api::{Model, Options, Pooling, Purpose};
use vicugna_server::{Config, Page, Served, Server};

use crate::flags::model::fetch_page;
use crate::flags::reply::ReplyFlags;
use crate::flags::{Count, usage};
use crate::{input, ranks, terminal};
use library::{Library, LibraryFlags};

const DEFAULT_SLOTS: usize = 16;
const MOST_SLOTS: usize = 1024;

/// Serve models over HTTP, with OpenAI's, Anthropic's and llama.cpp's APIs and a chat page
///
/// With no model named, it serves those in the cache and in --models-dir, and loads each when it is first asked for.
#[derive(Args)]
pub struct Serve {
    /// The address to listen on. One that other machines can reach needs --api-key or --no-api-key
    #[arg(long, env = "LLAMA_ARG_HOST", default_value = "127.0.0.1")]
    host: String,
    /// The port; 0 picks a free one, which the log shows
    #[arg(long, env = "LLAMA_ARG_PORT", default_value_t = 8080)]
    port: u16,
    /// Keys, one of which a request must have, separated by commas
    #[arg(long, env = "LLAMA_API_KEY", value_name = "KEYS")]
    api_key: Vec<String>,
    /// A file of such keys, one on each line
    #[arg(long, env = "LLAMA_ARG_API_KEY_FILE", value_name = "FILE")]
    api_key_file: Option<PathBuf>,
    /// Let anyone who can reach the address use the model
    #[arg(long, env = "LLAMA_ARG_NO_API_KEY")]
    no_api_key: bool,
    /// Other sites whose pages may call the server: origins, localhost for any on this machine, or *
    #[arg(long, env = "LLAMA_ARG_CORS_ORIGINS", value_name = "ORIGINS", value_delimiter = ',')]
    cors_origins: Vec<String>,
    /// Seconds that a client may take to send a request, or leave a reply unread
    #[arg(long, alias = "-to", env = "LLAMA_ARG_TIMEOUT", value_name = "SECONDS", default_value_t = 120)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    timeout: u32,
    /// Seconds that replies may go on after SIGTERM
    #[arg(long, env = "LLAMA_ARG_DRAIN_TIMEOUT", value_name = "SECONDS", default_value_t = 600)]
    drain_timeout: u32,
    /// The model's name in the API [default: its repository, or the name of its file]
    #[arg(short, long, env = "LLAMA_ARG_ALIAS", value_name = "NAME")]
    alias: Option<String>,
    /// How many requests are worked on at once. Each may use the whole context [default: 16]
    #[arg(long, alias = "-np", env = "LLAMA_ARG_N_PARALLEL", value_name = "N")]
    parallel: Option<Count>,
    /// Tokens of context for each request [default: the model's, or as many as fit in memory]
    #[arg(short, long, env = "LLAMA_ARG_CTX_SIZE", value_name = "N")]
    ctx_size: Option<Count>,
    /// MiB that the cache may grow to, within half of the spare memory; -1 is no limit. It always holds one context
    #[arg(long, alias = "-cram", env = "LLAMA_ARG_CACHE_RAM", value_name = "MIB", default_value = "8192")]
    cache_ram: Count,
    /// The most tokens in a reply [default: no limit]
    #[arg(short, long, alias = "--predict", env = "LLAMA_ARG_N_PREDICT", value_name = "N")]
    n_predict: Option<Count>,
    /// Where a model's thinking goes: with none it stays in the content, and otherwise it is reasoning_content
    #[arg(long, env = "LLAMA_ARG_THINK", value_name = "FORMAT", default_value = "auto")]
    #[arg(value_parser = ["none", "auto", "deepseek"])]
    reasoning_format: String,
    /// Serve the chat page at / [default: on]
    #[arg(long, aliases = ["--webui", "!--no-ui", "!--no-webui"], env = "LLAMA_ARG_UI")]
    ui: Option<bool>,
    /// Serve the page in this folder instead. Like the usual one, it needs no key
    #[arg(long, env = "LLAMA_ARG_STATIC_PATH", value_name = "DIR", conflicts_with = "ui_from")]
    path: Option<PathBuf>,
    /// Serve the page of this repository instead, which is fetched and cached as a model is
    #[arg(long, env = "LLAMA_ARG_UI_FROM", value_name = "owner/repo[@revision]", conflicts_with = "path")]
    ui_from: Option<ModelName>,
    /// What every route starts with, such as /llm
    #[arg(long, env = "LLAMA_ARG_API_PREFIX", value_name = "PREFIX", default_value = "")]
    api_prefix: String,
    /// Make a language model embed texts instead. A model that was made for that needs no flag
    #[arg(long, alias = "--embedding", env = "LLAMA_ARG_EMBEDDINGS")]
    embeddings: bool,
    /// Make a language model rank documents instead. A model that was made for that needs no flag
    #[arg(long, alias = "--rerank", env = "LLAMA_ARG_RERANKING")]
    reranking: bool,
    /// How a text's tokens become one vector [default: the model's, or else mean for an encoder and last for others]
    #[arg(long, env = "LLAMA_ARG_POOLING", value_name = "none|mean|cls|last|rank", ignore_case = true)]
    pooling: Option<PoolingName>,
    #[command(flatten)]
    pub reply: ReplyFlags,
    #[command(flatten)]
    library: LibraryFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum PoolingName {
    None,
    Mean,
    Cls,
    Last,
    Rank,
}

impl Serve {
    pub fn execute(self, words: &[std::ffi::OsString]) -> Result<()> {
        // What can be wrong without the model is found before the port opens.
        self.check()?;
        let has_ranks = self.reply.engine.devices.has_ranks();
        if has_ranks && self.reply.model.name().is_none() {
            return Err(usage("--split-mode mpi needs one named model"));
        }
        if ranks::join(has_ranks)?.is_some_and(|ranks| !ranks.is_leader()) {
            return ranks::has_followed(&self.reply.model.fetch()?, &self.options()?).map(drop);
        }
        let config = Config {
            host: self.host.clone(),
            port: self.port,
            api_keys: self.keys()?,
            public_without_key: self.no_api_key,
            cors_origins: self.cors_origins.clone(),
            timeout: Duration::from_secs(self.timeout.into()),
            drain: Duration::from_secs(self.drain_timeout.into()),
            prefix: self.api_prefix.clone(),
            page: self.page()?,
        };
        tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false).init();
        let Some(given) = self.reply.model.name().map(PathBuf::from) else {
            let (library, shelving) = Library::new(&self, words)?;
            return Ok(Server::bind(config)?.run_many(library, shelving)?);
        };
        if self.library.is_used() {
            return Err(usage("--models-dir and --models-preset are for a server that is given no model"));
        }
        Server::bind(config)?.run(move || {
            let path = self.reply.model.fetch()?;
            let name = given.file_name().filter(|_| given == path).unwrap_or(given.as_os_str());
            self.load(self.alias.clone().unwrap_or_else(|| name.display().to_string()), &path, &self.options()?)
        })
    }

    fn check(&self) -> Result<()> {
        if self.parallel.and_then(Count::positive) > Some(MOST_SLOTS) {
            return Err(usage(format_args!("-np can be at most {MOST_SLOTS}")));
        }
        self.reply.check()
    }

    fn page(&self) -> Result<Page> {
        Ok(match (self.ui, &self.path, &self.ui_from) {
            (Some(false), ..) => Page::None,
            (_, Some(folder), _) => {
                Page::folder(folder).with_context(|| format!("cannot serve the folder {}", folder.display()))?
            }
            (_, _, Some(name)) => Page::Files(fetch_page(name, self.reply.model.hub.options())?),
            _ => Page::Embedded,
        })
    }

    fn options(&self) -> Result<Options> {
        let mut options = Options {
            slots: Some(self.parallel.and_then(Count::positive).unwrap_or(DEFAULT_SLOTS)),
            cache_bytes: self.cache_ram.0.map_or(u64::MAX, |mebibytes| (mebibytes as u64) << 20),
            ..self.reply.options(self.ctx_size)?
        };
        options.overrides.embeds = self.embeddings;
        options.overrides.purpose =
            self.reranking.then_some(PoolingName::Rank).or(self.pooling).map(|name| match name {
                PoolingName::None => Purpose::Embed(Pooling::None),
                PoolingName::Mean => Purpose::Embed(Pooling::Mean),
                PoolingName::Cls => Purpose::Embed(Pooling::First),
                PoolingName::Last => Purpose::Embed(Pooling::Last),
                PoolingName::Rank => Purpose::Rank,
            });
        Ok(options)
    }

    fn keys(&self) -> Result<Vec<String>> {
        let file = self.api_key_file.as_deref().map(input::read_clean).transpose()?;
        let listed = file.iter().flat_map(|file| file.lines()).filter(|line| !line.starts_with('#'));
        let keys = self.api_key.iter().flat_map(|keys| keys.split(',')).chain(listed).map(str::trim);
        let keys: Vec<_> = keys.filter(|key| !key.is_empty()).map(String::from).collect();
        // An unset shell variable or an empty file must not leave the server open.
        if keys.is_empty() && (file.is_some() || !self.api_key.is_empty()) {
            return Err(usage("the API key is empty"));
        }
        Ok(keys)
    }

    fn load(&self, name: String, path: &Path, options: &Options) -> Result<Served> {
        let model = Model::open(path, options)?;
        terminal::warn(model.warnings());
        let mut settings = self.reply.settings(&model, self.n_predict)?;
        settings.keeps_reasoning = self.reasoning_format == "none";
        Ok(Served::new(model.serve()?.with_settings(settings), name, path.display().to_string()))
    }
}
