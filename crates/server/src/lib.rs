//! llama-server's HTTP API over a [`Service`]. Each dialect is a thin layer over one kind of request.
//!
//! ```no_run
//! use vicugna_api::{Model, Options};
//! use vicugna_server::{Config, Served, Server};
//!
//! let server = Server::bind(Config::default())?;
//! server.run(|| {
//!     let model = Model::open("model.gguf", &Options { slots: Some(8), ..Options::default() })?;
//!     let (name, path) = ("model".into(), "model.gguf".into());
//!     Ok::<_, Box<dyn std::error::Error + Send + Sync>>(Served::new(model.serve()?, name, path))
//! })?;
//! # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
//! ```

mod adapters;
mod body;
mod call;
mod connections;
mod dialects;
mod error;
mod generation;
mod guard;
mod markdown;
mod metrics;
mod openapi;
mod page;
mod parameters;
mod routes;
mod shelf;
mod status;
mod tokens;
mod vectors;

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use vicugna_api::Service;

pub use page::Page;
use shelf::Shelf;
pub use shelf::{Catalog, Shelving};

#[derive(Clone)]
pub struct Config {
    pub host: String,
    pub port: u16,
    /// If there are any, a request needs one. Requests with different keys share no cached prefix.
    pub api_keys: Vec<String>,
    /// Lets a server with no key listen beyond loopback.
    pub public_without_key: bool,
    /// Other sites whose pages may call the server: origins, `localhost` for any on this machine, or `*`.
    pub cors_origins: Vec<String>,
    /// How long a client may take to send a request's headers or its body, or leave a reply unread.
    pub timeout: Duration,
    /// How long replies may go on after SIGTERM.
    pub drain: Duration,
    /// Empty, or what every path starts with, such as `/llm`.
    pub prefix: String,
    pub page: Page,
}

impl Default for Config {
    fn default() -> Self {
        let (host, timeout) = ("127.0.0.1".to_owned(), Duration::from_secs(120));
        Self {
            host,
            port: 8080,
            api_keys: Vec::new(),
            public_without_key: false,
            cors_origins: Vec::new(),
            timeout,
            drain: Duration::from_secs(600),
            prefix: String::new(),
            page: Page::Embedded,
        }
    }
}

/// A model, as clients see it.
pub struct Served {
    /// Its settings are what a request gets where it is silent.
    pub service: Service,
    pub name: String,
    pub path: String,
    /// Of its adapters, for requests that name none.
    strengths: Mutex<Vec<f32>>,
}

impl Served {
    pub fn new(service: Service, name: String, path: String) -> Self {
        let strengths = Mutex::new(service.info().adapters.iter().map(|adapter| adapter.strength).collect());
        Self { service, name, path, strengths }
    }

    fn strengths(&self) -> MutexGuard<'_, Vec<f32>> {
        self.strengths.lock().expect("nothing panics under it")
    }
}

pub struct Server {
    listener: TcpListener,
    config: Config,
    is_loopback: bool,
}

struct State {
    config: Config,
    is_loopback: bool,
    models: Models,
}

enum Models {
    /// Empty while it loads.
    One(OnceLock<Arc<Served>>),
    Many(Arc<Shelf>),
}

impl Models {
    fn loaded(&self) -> Vec<Arc<Served>> {
        match self {
            Self::One(model) => Vec::from_iter(model.get().cloned()),
            Self::Many(shelf) => shelf.loaded(),
        }
    }
}

impl Server {
    /// Opens the port.
    pub fn bind(mut config: Config) -> io::Result<Self> {
        config.prefix = routes::clean_prefix(&config.prefix)?;
        let Config { host, port, .. } = &config;
        let failed =
            |error: io::Error| io::Error::new(error.kind(), format!("cannot listen on {host}:{port}: {error}"));
        let addresses = Vec::from_iter((host.trim_matches(['[', ']']), *port).to_socket_addrs().map_err(failed)?);
        let is_loopback = addresses.iter().all(|address| address.ip().is_loopback());
        if !is_loopback && config.api_keys.is_empty() && !config.public_without_key {
            return Err(failed(io::Error::other(
                "other machines can reach it, so give --api-key, or else --no-api-key",
            )));
        }
        let listener = TcpListener::bind(&addresses[..]).map_err(failed)?;
        Ok(Self { listener, config, is_loopback })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Answers 503 while `load` runs, and then serves until SIGTERM or Ctrl-C.
    pub fn run<E: From<io::Error> + Send + 'static>(
        self,
        load: impl FnOnce() -> Result<Served, E> + Send + 'static,
    ) -> Result<(), E> {
        self.serve(Models::One(OnceLock::new()), async |models| {
            let model = tokio::task::spawn_blocking(load).await.map_err(io::Error::other)??;
            let Models::One(place) = models else { unreachable!("made above") };
            let model = place.get_or_init(|| Arc::new(model));
            tracing::info!(model = model.name, device = %model.service.info().setup(), "ready");
            Ok(())
        })
    }

    /// Serves the models of a catalog, each loaded when a request names it, until SIGTERM or Ctrl-C.
    pub fn run_many(self, catalog: impl Catalog, shelving: Shelving) -> io::Result<()> {
        let shelf = Arc::new(Shelf::new(catalog, shelving));
        self.serve(Models::Many(shelf.clone()), async |_| {
            shelf.preload().await;
            tracing::info!("ready");
            Ok(())
        })
    }

    fn serve<E: From<io::Error>>(
        self,
        models: Models,
        start: impl AsyncFnOnce(&Models) -> Result<(), E>,
    ) -> Result<(), E> {
        // The model needs the cores, and these threads have little to do.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let state = Arc::new(State { config: self.config, is_loopback: self.is_loopback, models });
        let outcome = runtime.block_on(async {
            let starting = async {
                start(&state.models).await?;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                outcome = connections::serve(self.listener, state.clone()) => Ok(outcome?),
                failure = starting => failure,
            }
        });
        // A download may still be under way.
        runtime.shutdown_background();
        outcome
    }
}
