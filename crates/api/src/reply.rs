//! A reply that is written on the caller's thread, as it is read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use vicugna_engine::{Accepted, Engine, JobId};

use crate::text::Tokenizer;
use crate::transcript::Transcript;
use crate::{Finish, Language, Prompt, Result, Settings, Summary};

/// The pieces of a reply's text, none of them empty. The model works only while the next is asked for, and dropping
/// the reply cancels it.
#[must_use = "nothing is generated until the reply is iterated or finished"]
pub struct Reply<'a> {
    engine: &'a mut Engine,
    id: JobId,
    tokenizer: &'a Tokenizer,
    transcript: Transcript,
    interrupt: Arc<AtomicBool>,
}

impl<'a> Reply<'a> {
    pub(crate) fn start(
        engine: &'a mut Engine,
        language: &'a Arc<Language>,
        prompt: Prompt,
        settings: &Settings,
    ) -> Result<Self> {
        let (mut transcript, tokenizer) = (Transcript::new(&prompt, settings), &language.tokenizer);
        let Accepted { id, seed } = engine.generate(prompt.request(settings, language)?)?;
        transcript.summary.seed = seed;
        Ok(Self { engine, id, tokenizer, transcript, interrupt: settings.interrupt.clone() })
    }

    /// Generates whatever is left, and sums up the whole reply.
    pub fn finish(mut self) -> Result<Summary> {
        self.by_ref().for_each(drop);
        self.transcript.outcome.take().transpose()?;
        Ok(std::mem::take(&mut self.transcript.summary))
    }

    fn step(&mut self) {
        if self.interrupt.load(Ordering::Relaxed) {
            return drop(self.transcript.end(Finish::Interrupted));
        }
        let started = Instant::now();
        self.engine.step(|_, event| drop(self.transcript.take(self.tokenizer, event)));
        self.transcript.add_time(started.elapsed());
    }
}

impl Iterator for Reply<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        let given = self.transcript.summary.text.len();
        while self.transcript.outcome.is_none() {
            self.step();
            if let Some(Err(error)) = &self.transcript.outcome {
                return Some(Err(error.clone().into()));
            }
            if self.transcript.summary.text.len() > given {
                return Some(Ok(self.transcript.summary.text[given..].to_owned()));
            }
        }
        None
    }
}

impl Drop for Reply<'_> {
    fn drop(&mut self) {
        self.engine.cancel(self.id);
    }
}
