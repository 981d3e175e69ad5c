//! Tells a model's thinking from its answer, in a stream of text.

use crate::reply::certain_before;

pub const OPEN: &str = "<think>";
pub const CLOSE: &str = "</think>";

/// Whether a reply starts with a `<think>` block.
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
    pub fn after(prompt_end: &str, may_think: bool) -> Self {
        match prompt_end.trim_end() {
            end if end.ends_with(OPEN) => Self::Begun,
            end if may_think && !end.ends_with(CLOSE) => Self::Maybe,
            _ => Self::No,
        }
    }
}

#[derive(Default)]
pub struct Parts {
    pub reasoning: String,
    pub content: String,
}

/// Splits off the `<think>` block that starts a reply, with the white space around it.
#[derive(Clone, Debug)]
pub struct ReasoningFilter {
    place: Place,
    /// Whether white space is dropped, as it is after a marker.
    skips_space: bool,
    held: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Start,
    Reasoning,
    Content,
}

impl ReasoningFilter {
    pub fn new(thinking: Thinking) -> Self {
        let place = match thinking {
            Thinking::No => Place::Content,
            Thinking::Maybe => Place::Start,
            Thinking::Begun => Place::Reasoning,
        };
        Self { place, skips_space: place == Place::Reasoning, held: String::new() }
    }

    pub fn is_thinking(&self) -> bool {
        self.place == Place::Reasoning
    }

    /// Takes the next piece of the reply, and returns what is now certain.
    pub fn push(&mut self, text: &str) -> Parts {
        self.held.push_str(text);
        let mut parts = Parts::default();
        if self.place == Place::Start {
            match self.held.trim_start() {
                start if start.starts_with(OPEN) => {
                    self.pass(self.held.len() - start.len() + OPEN.len(), Place::Reasoning)
                }
                start if OPEN.starts_with(start) => return parts,
                _ => self.place = Place::Content,
            }
        }
        self.skip_space();
        if self.place == Place::Reasoning {
            let Some(end) = self.held.find(CLOSE) else {
                let certain = certain_before(&self.held, CLOSE);
                return Parts { reasoning: self.held.drain(..certain).collect(), ..parts };
            };
            parts.reasoning = self.held[..end].trim_end().to_owned();
            self.pass(end + CLOSE.len(), Place::Content);
            self.skip_space();
        }
        Parts { content: std::mem::take(&mut self.held), ..parts }
    }

    /// Ends the reply, and returns what was held back.
    pub fn finish(&mut self) -> Parts {
        let held = std::mem::take(&mut self.held);
        match self.place {
            Place::Reasoning => Parts { reasoning: held.trim_end().to_owned(), ..Parts::default() },
            Place::Start | Place::Content => Parts { content: held, ..Parts::default() },
        }
    }

    fn pass(&mut self, marker_end: usize, place: Place) {
        self.held.drain(..marker_end);
        (self.place, self.skips_space) = (place, true);
    }

    fn skip_space(&mut self) {
        if self.skips_space {
            self.held.drain(..self.held.len() - self.held.trim_start().len());
            self.skips_space = self.held.is_empty();
        }
    }
}
