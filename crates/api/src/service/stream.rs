//! Requests to a [`Service`] for callers that wait, with no listener of their own.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Listener, Service, Update};
use crate::text::{Chat, Encoding};
use crate::{Batch, Error, Message, Prompt, Result, Settings, Summary, vectors};

/// The pieces of a reply's text, none of them empty. The model does not wait for them to be read, and dropping the stream
/// cancels it.
#[must_use = "dropping it cancels the reply"]
pub struct Stream {
    updates: Receiver<Update>,
    /// One that has come, and has not been read.
    next: Option<Result<String>>,
    summary: Option<Summary>,
    has_ended: bool,
    _reader: Arc<()>,
}

struct Writer {
    updates: Sender<Update>,
    reader: Weak<()>,
}

impl Listener for Writer {
    fn hear(&mut self, update: Update) -> bool {
        self.updates.send(update).is_ok()
    }

    fn has_left(&self) -> bool {
        self.reader.strong_count() == 0
    }
}

impl Stream {
    /// Waits for at most this long. True means that `next` will not wait.
    pub fn wait(&mut self, patience: Duration) -> bool {
        if self.next.is_none() && !self.has_ended {
            match self.updates.recv_timeout(patience) {
                Ok(Update::Piece(piece)) if !piece.text.is_empty() => self.next = Some(Ok(piece.text)),
                Ok(Update::Accepted | Update::Piece(_)) | Err(RecvTimeoutError::Timeout) => {}
                Ok(Update::End(Ok(summary))) => (self.summary, self.has_ended) = (Some(summary), true),
                Ok(Update::End(Err(error))) => (self.next, self.has_ended) = (Some(Err(error)), true),
                Err(RecvTimeoutError::Disconnected) => (self.next, self.has_ended) = (Some(Err(Error::Stopped)), true),
            }
        }
        self.next.is_some() || self.has_ended
    }

    /// `None` until it has been read to an end that is no error.
    pub fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }
}

impl Iterator for Stream {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.wait(Duration::MAX) {}
        self.next.take()
    }
}

/// These are [`Model`](crate::Model)'s methods, for any number of threads at once.
impl Service {
    pub fn settings(&self) -> Settings {
        self.settings.clone()
    }

    pub fn chat(&self, messages: &[Message], settings: &Settings) -> Result<Stream> {
        self.stream(self.language.chat_prompt(Chat::new(messages.to_vec()), settings, self.info.context)?, settings)
    }

    pub fn complete(&self, prompt: &str, settings: &Settings) -> Result<Stream> {
        let tokens = self.language.tokenizer.encode(prompt, Encoding::PROMPT);
        self.stream(self.language.raw_prompt(tokens, settings)?, settings)
    }

    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<f32>>> {
        vectors::embed(&self.info, &self.language, texts, |batch| self.compute(batch))
    }

    pub fn rank(&self, query: &str, documents: &[impl AsRef<str>]) -> Result<Vec<f32>> {
        Ok(self.compute(Batch::to_rank(&self.info, &self.language, query, documents)?)?.concat())
    }

    fn stream(&self, prompt: Prompt, settings: &Settings) -> Result<Stream> {
        let ((sender, updates), reader) = (mpsc::channel(), Arc::new(()));
        self.submit(prompt, settings, Writer { updates: sender, reader: Arc::downgrade(&reader) })?;
        Ok(Stream { updates, next: None, summary: None, has_ended: false, _reader: reader })
    }

    fn compute(&self, batch: Batch) -> Result<Vec<Vec<f32>>> {
        let (sender, result) = mpsc::channel();
        self.submit_batch(batch, sender)?;
        result.recv().map_err(|_| Error::Stopped)?
    }
}
