//! The model's thread: it takes in orders, runs a step, and tells each request what came of it.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::{Listener, Update, Usage, lock};
use crate::engine::{Accepted, Engine, JobId, Request};
use crate::transcript::Transcript;
use crate::{Error, Language, Result};

pub enum Order {
    Generate(Box<(Request, Client)>),
    Stop,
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
}

impl Worker {
    pub fn new(engine: Engine, language: Arc<Language>, usage: Arc<Mutex<Usage>>) -> Self {
        Self { engine, language, usage, clients: BTreeMap::new() }
    }

    pub fn run(mut self, inbox: &Receiver<Order>) {
        loop {
            let order = if self.clients.is_empty() { inbox.recv().map_err(Into::into) } else { inbox.try_recv() };
            match order {
                Ok(Order::Generate(order)) => self.admit(order.0, order.1),
                Err(TryRecvError::Empty) => self.step(),
                Ok(Order::Stop) | Err(TryRecvError::Disconnected) => break,
            }
        }
        while let Some((_, client)) = self.clients.pop_first() {
            self.dismiss(client, Some(Err(Error::Stopped)));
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
        let (started, mut deaf) = (Instant::now(), Vec::new());
        lock(&self.usage).step_started = Some(started);
        let has_run = self.engine.step(|id, event| {
            let client = self.clients.get_mut(&id).expect("a job has a client");
            let piece = client.transcript.take(&self.language.tokenizer, event);
            if piece.is_some_and(|piece| deaf.last() != Some(&id) && !client.listener.hear(Update::Piece(piece))) {
                deaf.push(id);
            }
        });
        let time = started.elapsed();
        self.clients.values_mut().for_each(|client| client.transcript.add_time(time));

        let mut usage = lock(&self.usage);
        (usage.step_started, usage.running) = (None, self.running());
        usage.steps += u64::from(has_run);
        usage.busy_slots += usage.running as u64;
        drop(usage);
        // A listener that has missed a piece must not hear of a good end.
        for id in deaf {
            self.clients.entry(id).and_modify(|client| client.transcript.outcome = None);
            self.end_where(|other, _| other == id);
        }
        self.end_where(|_, client| client.transcript.outcome.is_some());
    }

    fn running(&self) -> usize {
        self.clients.values().filter(|client| client.transcript.has_started).count()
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
        (usage.requests, usage.running) = (usage.requests - 1, self.running());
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
