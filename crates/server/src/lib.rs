//! llama-server's HTTP API over a [`Service`]. Each dialect is a thin layer over one kind of request.
//!
//! ```no_run
//! use vicugna_api::{Model, Options};
//! use vicugna_server::{Config, Served, Server};
//!
//! let server = Server::bind(Config::default())?;
//! server.run(|| {
//!     let model = Model::open("model.gguf", &Options { slots: Some(8), ..Options::default() })?;
//!     let (settings, name, path) = (model.settings(), "model".into(), "model.gguf".into());
//!     Ok::<_, Box<dyn std::error::Error + Send + Sync>>(Served { service: model.serve()?, settings, name, path, splits_reasoning: true })
//! })?;
//! # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
//! ```

mod body;
mod connections;
mod dialects;
mod error;
mod generation;
mod guard;
mod metrics;
mod parameters;
mod routes;
mod status;
mod tokens;

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use vicugna_api::{Service, Settings};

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
}

impl Default for Config {
    fn default() -> Self {
        let (host, timeout) = ("127.0.0.1".to_owned(), Duration::from_secs(120));
        Self { host, port: 8080, api_keys: Vec::new(), public_without_key: false, cors_origins: Vec::new(), timeout }
    }
}

/// A model, as clients see it.
pub struct Served {
    pub service: Service,
    /// What a request gets where it is silent.
    pub settings: Settings,
    pub name: String,
    pub path: String,
    /// Whether a chat's thinking goes to `reasoning_content`, or stays in the content.
    pub splits_reasoning: bool,
}

pub struct Server {
    listener: TcpListener,
    state: Arc<State>,
}

struct State {
    config: Config,
    is_loopback: bool,
    /// Empty while the model loads.
    model: OnceLock<Arc<Served>>,
}

impl Server {
    /// Opens the port.
    pub fn bind(config: Config) -> io::Result<Self> {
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
        Ok(Self { listener, state: Arc::new(State { config, is_loopback, model: OnceLock::new() }) })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Answers 503 while `load` runs, and then serves until SIGTERM or Ctrl-C.
    pub fn run<E: From<io::Error> + Send + 'static>(
        self,
        load: impl FnOnce() -> Result<Served, E> + Send + 'static,
    ) -> Result<(), E> {
        // The model needs the cores, and these threads have little to do.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let state = self.state.clone();
        let outcome = runtime.block_on(async {
            let loading = async {
                let model = tokio::task::spawn_blocking(load).await.map_err(io::Error::other)??;
                tracing::info!(model = state.model.get_or_init(|| Arc::new(model)).name, "ready");
                std::future::pending().await
            };
            tokio::select! {
                failure = loading => failure,
                outcome = connections::serve(self.listener, self.state) => Ok(outcome?),
            }
        });
        // A download may still be under way.
        runtime.shutdown_background();
        outcome
    }
}
