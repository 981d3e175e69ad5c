//! The model's thread: it takes in orders, runs a step, and tells each request what came of it.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Listener, Update, Usage, lock};
use crate::engine::{Accepted, Engine, Event, JobId, Request};
use crate::transcript::Transcript;
use crate::vectors::Harvest;
use crate::{Batch, Error, Language, Result};

pub enum Order {
    Generate(Box<(Request, Client)>),
    Compute(Batch, BatchListener),
    Stop,
}

type BatchListener = Box<dyn Listener<Result<Vec<Vec<f32>>>>>;

struct BatchClient {
    harvest: Harvest,
    listener: BatchListener,
    tokens: usize,
    has_started: bool,
}

pub struct Client {
    pub transcript: Transcript,
    pub listener: Box<dyn Listener>,
}

pub struct Worker {
    engine: Engine,
    language: Arc<Language>,
    usage: Arc<Mutex<Usage>>,
    clients: BTreeMap<JobId, Client>,
    /// By their first job. A model has these or the others, never both.
    batches: BTreeMap<JobId, BatchClient>,
}

impl Worker {
    pub fn new(engine: Engine, language: Arc<Language>, usage: Arc<Mutex<Usage>>) -> Self {
        Self { engine, language, usage, clients: BTreeMap::new(), batches: BTreeMap::new() }
    }

    pub fn run(mut self, inbox: &Receiver<Order>) {
        loop {
            let is_idle = self.clients.is_empty() && self.batches.is_empty();
            let order = if is_idle { inbox.recv().map_err(Into::into) } else { inbox.try_recv() };
            match order {
                Ok(Order::Generate(order)) => self.admit(order.0, order.1),
                Ok(Order::Compute(batch, listener)) => self.admit_batch(batch, listener),
                Err(TryRecvError::Empty) if self.batches.is_empty() => self.step(),
                Err(TryRecvError::Empty) => self.step_batches(),
                Ok(Order::Stop) | Err(TryRecvError::Disconnected) => break,
            }
        }
        while let Some((_, client)) = self.clients.pop_first() {
            self.dismiss(client, Some(Err(Error::Stopped)));
        }
        while let Some((_, client)) = self.batches.pop_first() {
            self.answer(client.listener, Err(Error::Stopped));
        }
    }

    fn admit(&mut self, request: Request, mut client: Client) {
        match self.engine.generate(request) {
            Ok(Accepted { id, seed }) => {
                client.transcript.summary.seed = seed;
                client.listener.hear(Update::Accepted);
                self.clients.insert(id, client);
            }
            Err(error) => self.dismiss(client, Some(Err(error.into()))),
        }
    }

    fn step(&mut self) {
        self.end_where(|_, client| client.listener.has_left());
        let mut deaf = Vec::new();
        let time = timed_step(&mut self.engine, &self.usage, |id, event| {
            let client = self.clients.get_mut(&id).expect("a job has a client");
            let piece = client.transcript.take(&self.language.tokenizer, event);
            if piece.is_some_and(|piece| deaf.last() != Some(&id) && !client.listener.hear(Update::Piece(piece))) {
                deaf.push(id);
            }
        });
        self.clients.values_mut().for_each(|client| client.transcript.add_time(time));
        self.count_running();
        // A listener that has missed a piece must not hear of a good end.
        for id in deaf {
            self.clients.entry(id).and_modify(|client| client.transcript.outcome = None);
            self.end_where(|other, _| other == id);
        }
        self.end_where(|_, client| client.transcript.outcome.is_some());
    }

    fn admit_batch(&mut self, batch: Batch, listener: BatchListener) {
        let tokens = batch.token_count();
        match batch.start(&mut self.engine) {
            Ok(harvest) => drop(
                self.batches.insert(harvest.jobs[0], BatchClient { harvest, listener, tokens, has_started: false }),
            ),
            Err(error) => self.answer(listener, Err(error)),
        }
    }

    fn step_batches(&mut self) {
        let time = timed_step(&mut self.engine, &self.usage, |id, event| {
            let (_, client) = self.batches.range_mut(..=id).next_back().expect("a job has a batch");
            client.harvest.take(id, event);
            client.has_started = true;
        });
        lock(&self.usage).prompt_time += time;
        self.count_running();
        let ended = self.batches.extract_if(.., |_, client| client.harvest.is_over() || client.listener.has_left());
        for (_, BatchClient { harvest, listener, tokens, .. }) in Vec::from_iter(ended) {
            harvest.cancel(&mut self.engine);
            lock(&self.usage).prompt_tokens += if harvest.is_over() { tokens } else { 0 };
            self.answer(listener, if harvest.is_over() { harvest.finish() } else { Err(Error::Stopped) });
        }
    }

    fn answer(&self, mut listener: BatchListener, results: Result<Vec<Vec<f32>>>) {
        let mut usage = lock(&self.usage);
        self.count_out(&mut usage);
        drop(usage);
        listener.hear(results);
    }

    fn count_out(&self, usage: &mut Usage) {
        (usage.requests, usage.running, usage.cache_use) =
            (usage.requests - 1, self.running(), self.engine.cache_use());
    }

    fn running(&self) -> usize {
        let replies = self.clients.values().map(|client| client.transcript.has_started);
        replies.chain(self.batches.values().map(|client| client.has_started)).filter(|&has_started| has_started).count()
    }

    fn count_running(&self) {
        let mut usage = lock(&self.usage);
        usage.running = self.running();
        usage.busy_slots += usage.running as u64;
    }

    fn end_where(&mut self, ends: impl Fn(JobId, &Client) -> bool) {
        for (id, mut client) in Vec::from_iter(self.clients.extract_if(.., |&id, client| ends(id, client))) {
            self.engine.cancel(id);
            let outcome = client.transcript.outcome.take().map(|outcome| Ok(outcome?));
            self.dismiss(client, outcome);
        }
    }

    /// Counts the request's work before it hears of its end, so that the totals never lag behind a reply.
    fn dismiss(&self, Client { transcript, mut listener }: Client, outcome: Option<Result<()>>) {
        let (summary, mut usage) = (transcript.summary, lock(&self.usage));
        self.count_out(&mut usage);
        if !summary.tokens.is_empty() || matches!(outcome, Some(Ok(()))) {
            usage.prompt_tokens += summary.prompt_tokens - summary.cached_tokens;
            usage.prompt_time += summary.prompt_time;
            usage.reply_tokens += summary.tokens.len();
            usage.reply_time += summary.reply_time;
            usage.drafted_tokens += summary.drafted_tokens;
            usage.accepted_tokens += summary.accepted_tokens;
            usage.longest_sequence = usage.longest_sequence.max(summary.prompt_tokens + summary.tokens.len());
        }
        drop(usage);
        if let Some(outcome) = outcome {
            listener.hear(Update::End(outcome.map(|()| summary)));
        }
    }
}

/// Runs a step where a check of health can see it.
fn timed_step(engine: &mut Engine, usage: &Mutex<Usage>, tell: impl FnMut(JobId, Event)) -> Duration {
    let started = Instant::now();
    lock(usage).step_started = Some(started);
    let has_run = engine.step(tell);
    let mut usage = lock(usage);
    (usage.step_started, usage.steps) = (None, usage.steps + u64::from(has_run));
    (usage.has_failed, usage.cache_use) = (engine.has_failed(), engine.cache_use());
    started.elapsed()
}
