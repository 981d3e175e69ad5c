//! From a chat reply's text to its reasoning, its content and its tool calls.

use crate::calls::CallFilter;
use crate::reasoning::ReasoningFilter;
use crate::{Outline, Thinking};

/// A stretch of a reply. None is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Reasoning(String),
    Content(String),
    /// Starts a call to the tool of this name.
    Call(String),
    /// Some of the latest call's arguments, which add up to a JSON object.
    Arguments(String),
}

/// Parses a reply as it streams. Joined, its parts do not depend on how the text was cut into pieces.
///
/// ```
/// use vicugna_text::{Outline, Part, ReplyParser, Thinking};
///
/// let mut parser = ReplyParser::new(&Outline { thinking: Thinking::Maybe, ..Outline::default() });
/// assert_eq!(parser.push("<think>\nHm.\n</th"), [Part::Reasoning("Hm.".into())]);
/// assert_eq!(parser.push("ink>\n\nYes."), [Part::Content("Yes.".into())]);
/// ```
#[derive(Clone, Debug)]
pub struct ReplyParser {
    reasoning: ReasoningFilter,
    calls: Option<CallFilter>,
}

impl Default for ReplyParser {
    /// Takes everything as content.
    fn default() -> Self {
        Self { reasoning: ReasoningFilter::new(Default::default(), Thinking::No), calls: None }
    }
}

impl ReplyParser {
    pub fn new(outline: &Outline) -> Self {
        // A grammar's own text may hold anything, so only its start can open a call.
        let calls = outline.tools.map(|tools| CallFilter::new(tools, outline.grammar.is_some()));
        let thinking = if outline.keeps_reasoning { Thinking::No } else { outline.thinking };
        let mut parser = Self { reasoning: ReasoningFilter::new(outline.thoughts, thinking), calls };
        // The reply does not repeat its prefill, but a call that starts there must still be named.
        let parts = parser.reasoning.push(outline.prefill);
        let content = String::from_iter(parts.iter().filter(|part| matches!(part, Part::Content(_))).map(Part::text));
        parser.calls.iter_mut().for_each(|calls| calls.prefill(&content));
        parser
    }

    /// Takes the next piece of the reply, and returns what is now certain.
    pub fn push(&mut self, text: &str) -> Vec<Part> {
        let parts = self.reasoning.push(text);
        self.split(parts, false)
    }

    /// Ends the reply, and returns what was held back.
    pub fn finish(&mut self) -> Vec<Part> {
        let rest = self.reasoning.finish();
        self.split(vec![rest, Part::Content(String::new())], true)
    }

    /// The parts of a whole reply, with like neighbours joined.
    pub fn parse(mut self, text: &str) -> Vec<Part> {
        let mut parts = Vec::new();
        self.push(text).into_iter().chain(self.finish()).for_each(|part| part.append_to(&mut parts));
        parts
    }

    fn split(&mut self, stretches: Vec<Part>, is_last: bool) -> Vec<Part> {
        let mut parts = Vec::new();
        for stretch in stretches {
            match (stretch, &mut self.calls) {
                (Part::Content(content), Some(calls)) => calls.push(&content, is_last, &mut parts),
                (stretch, _) => stretch.append_to(&mut parts),
            }
        }
        parts
    }
}

impl Part {
    pub fn text(&self) -> &str {
        let (Self::Reasoning(text) | Self::Content(text) | Self::Call(text) | Self::Arguments(text)) = self;
        text
    }

    /// Joins it to the last of `parts`, if it continues that.
    pub fn append_to(self, parts: &mut Vec<Self>) {
        match (parts.last_mut(), self) {
            (Some(Self::Reasoning(last)), Self::Reasoning(text))
            | (Some(Self::Content(last)), Self::Content(text))
            | (Some(Self::Arguments(last)), Self::Arguments(text)) => last.push_str(&text),
            (_, part) => parts.extend(Some(part).filter(|part| !part.text().is_empty())),
        }
    }
}

/// How much of `text` can be neither the start of `marker` nor the white space before it.
pub fn certain_before(text: &str, marker: &str) -> usize {
    let mut starts = (1..marker.len()).rev().map(|len| &marker[..len]);
    starts.find_map(|start| text.strip_suffix(start)).unwrap_or(text).trim_end().len()
}
