//! From the engine's events for one request to pieces of text and a summary.

use std::time::Duration;

use crate::engine::{self, Event, Logprobs};
use crate::lines::LineLimits;
use crate::text::{Detokenizer, StopFilter, Tokenizer};
use crate::{Finish, Prompt, Settings, Summary};

/// A token, and the text that it makes certain. Text that was held back to the end comes with no token.
#[derive(Clone, Debug, Default)]
pub struct Piece {
    pub text: String,
    pub token: Option<u32>,
    /// If [`Settings::logprobs`] asks for them.
    pub logprobs: Option<Logprobs>,
}

pub struct Transcript {
    detokenizer: Detokenizer,
    stops: StopFilter,
    lines: LineLimits,
    pub summary: Summary,
    /// `None` while it runs.
    pub outcome: Option<engine::Result<()>>,
    pub has_started: bool,
    is_past_prompt: bool,
}

impl Transcript {
    pub fn new(prompt: &Prompt, settings: &Settings) -> Self {
        Self {
            detokenizer: Detokenizer::default(),
            stops: StopFilter::new(&settings.stop),
            lines: LineLimits::new(settings),
            summary: Summary {
                prompt_tokens: prompt.tokens.len(),
                dropped_tokens: prompt.dropped_tokens,
                ..Summary::default()
            },
            outcome: None,
            has_started: false,
            is_past_prompt: false,
        }
    }

    /// A step may give several tokens. Those after a stop string are dropped, as if they had never been drawn.
    pub fn take(&mut self, tokenizer: &Tokenizer, event: Event) -> Option<Piece> {
        match event {
            _ if self.outcome.is_some() => {}
            Event::Started { cached } => (self.summary.cached_tokens, self.has_started) = (cached, true),
            Event::Drafted { tried, accepted } => {
                self.summary.drafted_tokens += tried;
                self.summary.accepted_tokens += accepted;
            }
            Event::Token(token, logprobs) => {
                let mut text = self.stops.push(&self.detokenizer.push(tokenizer, token));
                if let Some(end) = self.lines.end_in(&text, self.summary.reply_time) {
                    text.truncate(end);
                    (self.summary.finish, self.outcome) = (Finish::Length, Some(Ok(())));
                } else if let Some(stop) = self.stops.matched() {
                    (self.summary.finish, self.outcome) = (Finish::Stop(stop.to_owned()), Some(Ok(())));
                }
                self.summary.tokens.push(token);
                self.summary.text += &text;
                return Some(Piece { text, token: Some(token), logprobs });
            }
            Event::Done(Ok(engine::Finish::End(token))) => {
                self.summary.tokens.push(token);
                return self.end(Finish::EndOfTurn);
            }
            Event::Done(Ok(engine::Finish::Length)) => return self.end(Finish::Length),
            Event::Done(Ok(engine::Finish::ContextFull)) => return self.end(Finish::ContextFull),
            Event::Done(Err(error)) => self.outcome = Some(Err(error)),
            Event::Shifted { dropped } => self.summary.dropped_tokens += dropped,
            Event::Row { .. } => {}
        }
        None
    }

    pub fn end(&mut self, finish: Finish) -> Option<Piece> {
        let text = self.stops.finish();
        self.summary.text += &text;
        (self.summary.finish, self.outcome) = (finish, Some(Ok(())));
        (!text.is_empty()).then(|| Piece { text, ..Piece::default() })
    }

    /// Counts a step's time, after its events.
    pub fn add_time(&mut self, time: Duration) {
        if self.has_started {
            *if self.is_past_prompt { &mut self.summary.reply_time } else { &mut self.summary.prompt_time } += time;
        }
        self.is_past_prompt = !self.summary.tokens.is_empty();
    }
}
