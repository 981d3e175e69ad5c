//! A reply as it is written, and its summary.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use vicugna_engine::{Accepted, Engine, Event, JobId};

use crate::text::{Detokenizer, StopFilter, Tokenizer};
use crate::{Result, Settings, engine};

/// The pieces of a reply's text, none of them empty. The model works only while the next is asked for, and dropping
/// the reply cancels it.
#[must_use = "nothing is generated until the reply is iterated or finished"]
pub struct Reply<'a> {
    engine: &'a mut Engine,
    id: JobId,
    tokenizer: &'a Tokenizer,
    detokenizer: Detokenizer,
    stops: StopFilter,
    interrupt: Arc<AtomicBool>,
    summary: Summary,
    /// `None` while it runs.
    outcome: Option<engine::Result<Finish>>,
}

#[derive(Clone, Debug)]
pub struct Summary {
    /// All the pieces, joined.
    pub text: String,
    /// Every token that was sampled, with those of an end of turn or a stop string.
    pub tokens: Vec<u32>,
    pub finish: Finish,
    /// Pass it in [`Sampling::seed`](crate::Sampling::seed) to repeat the reply.
    pub seed: u32,
    /// With those that came from the cache.
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    /// The model's time up to the first token, and after it. Neither counts the caller's time between pieces.
    pub prompt_time: Duration,
    pub reply_time: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finish {
    /// The model ended its turn or its text.
    EndOfTurn,
    /// This stop string came up.
    Stop(String),
    /// The reply has `max_tokens` tokens.
    Length,
    /// The prompt and the reply fill the context. OpenAI's name for this is also `length`.
    ContextFull,
    Interrupted,
}

impl Summary {
    /// Tokens per second, for those of the prompt that were computed. `None` if it was interrupted.
    pub fn prompt_speed(&self) -> Option<f64> {
        let is_whole = self.finish != Finish::Interrupted || !self.tokens.is_empty();
        speed(self.prompt_tokens - self.cached_tokens, self.prompt_time).filter(|_| is_whole)
    }

    /// Tokens per second after the first, which is the prompt's work.
    pub fn reply_speed(&self) -> Option<f64> {
        speed(self.tokens.len().saturating_sub(1), self.reply_time)
    }
}

fn speed(tokens: usize, time: Duration) -> Option<f64> {
    (tokens > 0 && !time.is_zero()).then(|| tokens as f64 / time.as_secs_f64())
}

impl<'a> Reply<'a> {
    pub(crate) fn start(
        engine: &'a mut Engine,
        tokenizer: &'a Tokenizer,
        prompt: Vec<u32>,
        settings: &Settings,
    ) -> Result<Self> {
        let prompt_tokens = prompt.len();
        let Accepted { id, seed } = engine.generate(settings.request(prompt, tokenizer)?)?;
        let summary = Summary {
            text: String::new(),
            tokens: Vec::new(),
            finish: Finish::Interrupted,
            seed,
            prompt_tokens,
            cached_tokens: 0,
            prompt_time: Duration::ZERO,
            reply_time: Duration::ZERO,
        };
        let (stops, interrupt) = (StopFilter::new(&settings.stop), settings.interrupt.clone());
        Ok(Self {
            engine,
            id,
            tokenizer,
            detokenizer: Detokenizer::default(),
            stops,
            interrupt,
            summary,
            outcome: None,
        })
    }

    /// Generates whatever is left, and sums up the whole reply.
    pub fn finish(mut self) -> Result<Summary> {
        loop {
            match self.outcome.take() {
                Some(outcome) => return Ok(Summary { finish: outcome?, ..self.summary.clone() }),
                None => drop(self.advance()),
            }
        }
    }

    /// Runs a step, and returns the text that it makes certain.
    fn advance(&mut self) -> String {
        let text = if self.interrupt.load(Ordering::Relaxed) {
            self.outcome = Some(Ok(Finish::Interrupted));
            String::new()
        } else {
            self.step()
        };
        let mut piece = self.stops.push(&text);
        if let Some(stop) = self.stops.matched() {
            self.outcome = Some(Ok(Finish::Stop(stop.to_owned())));
        } else if matches!(self.outcome, Some(Ok(_))) {
            piece += &self.stops.finish();
        }
        self.summary.text += &piece;
        piece
    }

    fn step(&mut self) -> String {
        let Summary { tokens, cached_tokens, prompt_time, reply_time, .. } = &mut self.summary;
        let (started, mut text) = (Instant::now(), String::new());
        let time = if tokens.is_empty() { prompt_time } else { reply_time };
        self.engine.step(|_, event| match event {
            Event::Started { cached } => *cached_tokens = cached,
            Event::Token(token) => {
                tokens.push(token);
                text += &self.detokenizer.push(self.tokenizer, token);
            }
            Event::Logits { .. } => {}
            Event::Done(outcome) => {
                self.outcome = Some(outcome.map(|finish| match finish {
                    engine::Finish::End(token) => {
                        tokens.push(token);
                        Finish::EndOfTurn
                    }
                    engine::Finish::Length => Finish::Length,
                    engine::Finish::ContextFull => Finish::ContextFull,
                }));
            }
        });
        *time += started.elapsed();
        text
    }
}

impl Iterator for Reply<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.outcome.is_none() {
            let piece = self.advance();
            if let Some(Err(error)) = &self.outcome {
                return Some(Err(error.clone().into()));
            }
            if !piece.is_empty() {
                return Some(Ok(piece));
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
