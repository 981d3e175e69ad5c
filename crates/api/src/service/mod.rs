//! A model on its own thread, shared by many requests.

mod stream;
mod worker;

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::engine::Engine;
use crate::transcript::Transcript;
use crate::{Batch, Error, Info, Language, Piece, Prompt, Purpose, Result, Settings, Summary};
pub use stream::Stream;
use worker::{Client, Order, Worker};

/// The most requests that may wait for a slot.
const MOST_WAITING: usize = 256;
/// A step that takes this long is taken to be stuck.
const LONGEST_STEP: Duration = Duration::from_secs(15 * 60);

/// Requests share steps and cached prefixes, and each gets the reply that it would get alone.
///
/// ```
/// use vicugna_api::{Message, Model, Options, Settings};
///
/// let options = Options { slots: Some(4), ..Options::default() };
/// let service = Model::open("../models/tests/fixtures/chat.gguf", &options)?.serve()?;
/// let settings = Settings { max_tokens: Some(8), ..service.settings() };
///
/// let replies = ["Why is the sky blue?", "Name a crab."].map(|text| service.chat(&[Message::user(text)], &settings));
/// for reply in replies {
///     println!("{}", reply?.collect::<Result<String, _>>()?);
/// }
/// # Ok::<(), vicugna_api::Error>(())
/// ```
pub struct Service {
    language: Arc<Language>,
    info: Info,
    settings: Settings,
    orders: Sender<Order>,
    usage: Arc<Mutex<Usage>>,
    thread: JoinHandle<()>,
}

/// What a request is told, in this order. One that is refused gets only its end.
#[derive(Debug)]
pub enum Update {
    Accepted,
    Piece(Piece),
    End(Result<Summary>),
}

/// Hears of one request, on the model's thread. It must not block.
pub trait Listener<T = Update>: Send + 'static {
    /// Returning false cancels the request.
    fn hear(&mut self, update: T) -> bool;

    /// Is asked before each step. Returning true cancels the request.
    fn has_left(&self) -> bool {
        false
    }
}

impl<T: Send + 'static> Listener<T> for Sender<T> {
    fn hear(&mut self, update: T) -> bool {
        self.send(update).is_ok()
    }
}

/// The load now, and totals over the requests that have ended.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// Requests that have not ended, and those of them that have had a step.
    pub requests: usize,
    pub running: usize,
    /// The share of the cache that they hold, from 0 to 1.
    pub cache_use: f64,
    pub steps: u64,
    /// The sum of `running` over all steps.
    pub busy_slots: u64,
    /// Without those that came from the cache.
    pub prompt_tokens: usize,
    pub prompt_time: Duration,
    pub reply_tokens: usize,
    pub reply_time: Duration,
    pub drafted_tokens: usize,
    pub accepted_tokens: usize,
    pub longest_sequence: usize,
    step_started: Option<Instant>,
    has_failed: bool,
}

impl Service {
    pub(crate) fn start(engine: Engine, language: Arc<Language>, info: Info, settings: Settings) -> Result<Self> {
        let (usage, (orders, inbox)) = (Arc::<Mutex<Usage>>::default(), mpsc::channel());
        let worker = Worker::new(engine, language.clone(), usage.clone());
        let thread = thread::Builder::new().name("vicugna-engine".into()).spawn(move || worker.run(&inbox));
        Ok(Self { language, info, settings, orders, usage, thread: thread.map_err(Error::Thread)? })
    }

    /// Replaces what [`Service::settings`] gives.
    #[must_use]
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    pub fn language(&self) -> &Language {
        &self.language
    }

    pub fn info(&self) -> &Info {
        &self.info
    }

    pub fn usage(&self) -> Usage {
        lock(&self.usage).clone()
    }

    /// False once the model has stopped, while a step is stuck, and from a device's failure until a step works again.
    pub fn is_healthy(&self) -> bool {
        let Usage { step_started, has_failed, .. } = self.usage();
        !self.thread.is_finished() && !has_failed && step_started.is_none_or(|start| start.elapsed() < LONGEST_STEP)
    }

    /// Queues a prompt to be continued. [`Settings::interrupt`] is not heeded: the listener cancels.
    pub fn submit(&self, prompt: Prompt, settings: &Settings, listener: impl Listener) -> Result<()> {
        self.info.expect(Purpose::Generate)?;
        // A prompt that is too long should not wait, nor hold its memory while others do.
        Engine::check_length(prompt.tokens.len(), self.info.context)?;
        let client = Client { transcript: Transcript::new(&prompt, settings), listener: Box::new(listener) };
        self.queue(Order::Generate(Box::new((prompt.request(settings, &self.language)?, client))))
    }

    /// Queues texts to be embedded or ranked, as one request. The listener hears once, of each text's result.
    pub fn submit_batch(&self, batch: Batch, listener: impl Listener<Result<Vec<Vec<f32>>>>) -> Result<()> {
        self.queue(Order::Compute(batch, Box::new(listener)))
    }

    fn queue(&self, order: Order) -> Result<()> {
        let mut usage = lock(&self.usage);
        if usage.requests >= self.info.slots.saturating_add(MOST_WAITING) {
            return Err(Error::Busy(usage.requests));
        }
        self.orders.send(order).map_err(|_| Error::Stopped)?;
        usage.requests += 1;
        Ok(())
    }

    /// Stops, and waits until the model's memory is free.
    pub fn close(self) {
        self.stop();
        self.thread.join().ok();
    }

    /// Ends all requests with [`Error::Stopped`], after the step under way. Dropping the service does the same.
    pub fn stop(&self) {
        self.orders.send(Order::Stop).ok();
    }
}

fn lock(usage: &Mutex<Usage>) -> MutexGuard<'_, Usage> {
    usage.lock().expect("nothing panics under it")
}
