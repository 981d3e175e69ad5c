//! Tells a model's thinking from its answer, in a stream of text.

use crate::reply::certain_before;
use crate::{Part, Thoughts};

/// Whether a reply starts with thinking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Thinking {
    #[default]
    No,
    Maybe,
    /// The prompt has opened it.
    Begun,
}

impl Thinking {
    /// For the reply to a prompt that ends so, from a model that `may_think`.
    pub fn after(prompt_end: &str, thoughts: &Thoughts, may_think: bool) -> Self {
        match prompt_end.trim_end() {
            end if end.ends_with(thoughts.open) => Self::Begun,
            end if may_think && !end.ends_with(thoughts.close) => Self::Maybe,
            _ => Self::No,
        }
    }
}

/// Splits off the thinking that starts a reply, with the white space around it, and drops the headers of messages.
#[derive(Clone, Debug)]
pub struct ReasoningFilter {
    thoughts: &'static Thoughts,
    place: Place,
    /// Whether white space is dropped, as it is after a marker.
    skips_space: bool,
    held: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Start,
    Reasoning,
    /// Content that another header may follow.
    Message,
    Content,
}

impl ReasoningFilter {
    pub fn new(thoughts: &'static Thoughts, thinking: Thinking) -> Self {
        let place = match thinking {
            Thinking::No => Place::Content,
            Thinking::Maybe => Place::Start,
            Thinking::Begun => Place::Reasoning,
        };
        Self { thoughts, place, skips_space: place == Place::Reasoning, held: String::new() }
    }

    pub fn is_thinking(&self) -> bool {
        self.place == Place::Reasoning
    }

    /// Takes the next piece of the reply, and returns the reasoning and the content that are now certain.
    pub fn push(&mut self, text: &str) -> Vec<Part> {
        self.held.push_str(text);
        let (mut parts, close) = (Vec::new(), self.thoughts.close);
        while self.place != Place::Start || self.leave_start().is_some() {
            if self.skips_space {
                self.held.drain(..self.held.len() - self.held.trim_start().len());
                self.skips_space = self.held.is_empty();
            }
            let part = if self.is_thinking() { Part::Reasoning } else { Part::Content };
            let end = self.held.find(close).filter(|_| self.place != Place::Content);
            let Some(end) = end else {
                let certain =
                    if self.place == Place::Content { self.held.len() } else { certain_before(&self.held, close) };
                part(self.held.drain(..certain).collect()).append_to(&mut parts);
                break;
            };
            part(self.held[..end].trim_end().to_owned()).append_to(&mut parts);
            self.pass(end + close.len(), if self.thoughts.headers.is_some() { Place::Start } else { Place::Content });
        }
        parts
    }

    /// Ends the reply, and returns what was held back.
    pub fn finish(&mut self) -> Part {
        let held = std::mem::take(&mut self.held);
        match self.place {
            Place::Reasoning => Part::Reasoning(held.trim_end().to_owned()),
            Place::Start if self.thoughts.headers.is_some() => Part::Content(String::new()),
            Place::Start | Place::Message | Place::Content => Part::Content(held),
        }
    }

    /// Finds what follows, unless it needs more.
    fn leave_start(&mut self) -> Option<()> {
        let (start, open) = (self.held.trim_start(), self.thoughts.open);
        let may_be = |marker: &str| start.starts_with(marker) || marker.starts_with(start);
        match &self.thoughts.headers {
            Some(headers) if may_be("<|") || may_be(headers.recipient.trim_start()) => {
                let end = self.held.find(headers.end)? + headers.end.len();
                match self.held[..end].find(headers.recipient) {
                    // The name is for the parser of calls.
                    Some(call) => {
                        self.pass(call, Place::Content);
                        self.skips_space = false;
                    }
                    None => {
                        self.pass(end, if self.held[..end].ends_with(open) { Place::Reasoning } else { Place::Message })
                    }
                }
            }
            _ if start.starts_with(open) => self.pass(self.held.len() - start.len() + open.len(), Place::Reasoning),
            _ if may_be(open) => return None,
            _ => self.place = Place::Content,
        }
        Some(())
    }

    fn pass(&mut self, marker_end: usize, place: Place) {
        self.held.drain(..marker_end);
        (self.place, self.skips_space) = (place, true);
    }
}
