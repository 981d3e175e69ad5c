//! Several models behind one port: each is loaded on first use, and the least recently used make room.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::{Notify, Semaphore};

use crate::Served;
use crate::body::off_thread;
use crate::error::Failure;

/// The most requests that may wait for a model to be loaded.
const MOST_WAITING: usize = 256;
const DRAIN_POLL: Duration = Duration::from_millis(10);

/// The models that can be served. Its methods may block, and their errors are the cause in words.
pub trait Catalog: Send + Sync + 'static {
    /// Is asked again and again, so that new models are found.
    fn names(&self) -> Vec<String>;
    /// The most bytes that a model can come to take.
    fn measure(&self, name: &str) -> Result<u64, String>;
    fn load(&self, name: &str) -> Result<Served, String>;
}

#[derive(Clone, Debug)]
pub struct Shelving {
    pub most_models: usize,
    /// What the loaded models may take together. A single one may exceed it.
    pub memory_bytes: u64,
    /// Whether a request loads the model that it names.
    pub autoload: bool,
    /// Those that are loaded at the start.
    pub preloaded: Vec<String>,
}

pub struct Shelf {
    catalog: Box<dyn Catalog>,
    pub rules: Shelving,
    contents: Mutex<Contents>,
    /// Held while a model is loaded or unloaded.
    turn: Arc<tokio::sync::Mutex<()>>,
    has_loaded: Notify,
    waiting: Semaphore,
}

#[derive(Default)]
struct Contents {
    /// The least recently used first.
    loaded: Vec<Arc<Served>>,
    /// It takes no new requests, but its own must end before its memory is free.
    leaving: Option<Arc<Served>>,
    loading: Option<String>,
}

impl Shelf {
    pub fn new(catalog: impl Catalog, rules: Shelving) -> Self {
        let (contents, turn, has_loaded) = Default::default();
        Self { catalog: Box::new(catalog), rules, contents, turn, has_loaded, waiting: Semaphore::new(MOST_WAITING) }
    }

    pub async fn names(self: &Arc<Self>) -> Result<Vec<String>, Failure> {
        let shelf = self.clone();
        off_thread(move || Ok(shelf.catalog.names())).await
    }

    /// With one that is finishing its requests.
    pub fn loaded(&self) -> Vec<Arc<Served>> {
        let contents = self.contents();
        contents.loaded.iter().chain(&contents.leaving).cloned().collect()
    }

    pub fn is_loading(&self, name: &str) -> bool {
        self.contents().loading.as_deref() == Some(name)
    }

    /// A model that is loaded. This does not count as a use.
    pub fn peek(&self, name: &str) -> Result<Arc<Served>, Failure> {
        let found = self.contents().loaded.iter().find(|model| model.name == name).cloned();
        found.ok_or_else(|| Failure::invalid(format_args!("the model `{name:.200}` is not loaded")))
    }

    pub async fn preload(self: &Arc<Self>) {
        for name in &self.rules.preloaded {
            // A failure is in the log, and the other models still work.
            self.get(name, true).await.ok();
        }
    }

    pub async fn get(self: &Arc<Self>, name: &str, may_load: bool) -> Result<Arc<Served>, Failure> {
        if let Some(model) = self.touch(name) {
            return Ok(model);
        }
        if !self.names().await?.iter().any(|known| known == name) {
            return Err(Failure::invalid(format_args!("there is no model `{name:.200}`; /v1/models lists them")));
        }
        if !may_load {
            return self.peek(name);
        }
        let _place = self.waiting.try_acquire().map_err(|_| vicugna_api::Error::Busy(MOST_WAITING))?;
        let mut turn = pin!(self.turn.clone().lock_owned());
        let turn = loop {
            // A request that comes after another's for a different model need not wait for that one to take over.
            let has_loaded = self.has_loaded.notified();
            if let Some(model) = self.touch(name) {
                return Ok(model);
            }
            tokio::select! {
                turn = &mut turn => break turn,
                () = has_loaded => {}
            }
        };
        let (shelf, name) = (self.clone(), name.to_owned());
        // It goes on even if the client leaves.
        off_thread(move || {
            let _turn = turn;
            shelf.touch(&name).map_or_else(|| shelf.load(&name), Ok)
        })
        .await
    }

    /// Returns once the model's requests have ended and its memory is free.
    pub async fn unload(self: &Arc<Self>, name: String) -> Result<(), Failure> {
        let (turn, shelf) = (self.turn.clone().lock_owned().await, self.clone());
        off_thread(move || {
            let _turn = turn;
            shelf.peek(&name).map(drop)?;
            shelf.retire(|loaded| loaded.iter().position(|model| model.name == name));
            Ok(())
        })
        .await
    }

    fn touch(&self, name: &str) -> Option<Arc<Served>> {
        let loaded = &mut self.contents().loaded;
        let model = loaded.remove(loaded.iter().position(|model| model.name == name)?);
        Some(loaded.push_mut(model).clone())
    }

    fn load(&self, name: &str) -> Result<Arc<Served>, Failure> {
        self.contents().loading = Some(name.to_owned());
        let outcome = self.catalog.measure(name).and_then(|bytes| {
            while self.retire(|loaded| self.must_leave(loaded, bytes)) {}
            self.catalog.load(name).map(Arc::new)
        });
        let mut contents = self.contents();
        contents.loading = None;
        contents.loaded.extend(outcome.clone());
        self.has_loaded.notify_waiters();
        outcome.inspect(|own| tracing::info!(model = name, device = %own.service.info().setup(), "loaded")).map_err(
            |error| {
                tracing::error!(model = name, error, "cannot load");
                Failure::new(StatusCode::INTERNAL_SERVER_ERROR, format_args!("cannot load `{name}`: {error}"))
            },
        )
    }

    /// The model to unload for one of `bytes`, if there is no room: an idle one if there is any.
    fn must_leave(&self, loaded: &[Arc<Served>], bytes: u64) -> Option<usize> {
        let taken: u64 = loaded.iter().map(|model| model.service.info().memory_bytes).sum();
        let has_room = loaded.len() < self.rules.most_models && taken.saturating_add(bytes) <= self.rules.memory_bytes;
        let idle = loaded.iter().position(|model| Arc::strong_count(model) == 1);
        (!has_room && !loaded.is_empty()).then_some(idle.unwrap_or(0))
    }

    /// Unloads the model that is chosen, if any. A request holds its model until it has been answered.
    fn retire(&self, choose: impl FnOnce(&[Arc<Served>]) -> Option<usize>) -> bool {
        let mut contents = self.contents();
        let Some(index) = choose(&contents.loaded) else { return false };
        contents.leaving = Some(contents.loaded.remove(index));
        while contents.leaving.as_ref().is_some_and(|model| Arc::strong_count(model) > 1) {
            drop(contents);
            std::thread::sleep(DRAIN_POLL);
            contents = self.contents();
        }
        let Served { service, name, .. } =
            contents.leaving.take().and_then(Arc::into_inner).expect("no other holds it");
        drop(contents);
        service.close();
        tracing::info!(model = name, "unloaded");
        true
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().expect("nothing panics under it")
    }
}
