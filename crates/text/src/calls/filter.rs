//! Finds the calls in a reply's content. The reply's grammar sees to their form, so this need only find its way.

use std::sync::Arc;

use serde_json::Value;

use super::arguments::Reader;
use super::{Syntax, Tool, Tools};
use crate::Part;
use crate::reply::certain_before;

#[derive(Clone, Debug)]
pub struct CallFilter {
    syntax: &'static Syntax,
    tools: Arc<[Tool]>,
    place: Place,
    held: String,
    /// The calls of a prefill, which go out with the first piece.
    owed: Vec<Part>,
}

#[derive(Clone, Debug)]
enum Place {
    /// Calls can start only here.
    Start,
    /// They can start anywhere.
    Content,
    /// They can no longer start.
    Text,
    BeforeName {
        is_first: bool,
    },
    Name,
    /// With the index of their tool.
    Arguments(Reader, Option<usize>),
}

impl CallFilter {
    pub fn new(&Tools { syntax, ref callable, .. }: &Tools, only_at_start: bool) -> Self {
        let only_at_start = only_at_start && syntax.header.is_none() || syntax.opener.is_empty();
        let place = if only_at_start { Place::Start } else { Place::Content };
        Self { syntax, tools: callable.clone(), place, held: String::new(), owed: Vec::new() }
    }

    pub fn prefill(&mut self, text: &str) {
        let mut parts = Vec::new();
        self.push(text, false, &mut parts);
        parts.retain(|part| !matches!(part, Part::Content(_)));
        self.owed = parts;
        if self.held.trim().is_empty() {
            self.held.clear();
        }
    }

    pub fn push(&mut self, text: &str, is_last: bool, parts: &mut Vec<Part>) {
        parts.append(&mut self.owed);
        let (held, mut start) = (std::mem::take(&mut self.held) + text, 0);
        while let Some(used) = self.advance(&held[start..], is_last, parts) {
            start += used;
        }
        self.held = held;
        self.held.drain(..start);
    }

    /// Reads the start of what is `held`, and returns how much it has used, unless it needs more.
    fn advance(&mut self, held: &str, is_last: bool, parts: &mut Vec<Part>) -> Option<usize> {
        let (syntax, trigger) = (self.syntax, self.syntax.trigger());
        let mut content = |end: usize| Part::Content(held[..end].to_owned()).append_to(parts);
        let (used, place) = match &mut self.place {
            _ if held.is_empty() => return None,
            Place::Start if held.trim_start().starts_with(trigger) => (0, Place::BeforeName { is_first: true }),
            Place::Start => (is_last || !trigger.starts_with(held.trim_start())).then_some((0, Place::Text))?,
            Place::Content if let Some(start) = held.find(trigger) => {
                content(held[..start].trim_end().len());
                (start, Place::BeforeName { is_first: true })
            }
            Place::Content if !is_last => {
                let certain = certain_before(held, trigger);
                content(certain);
                return (certain > 0).then_some(certain);
            }
            Place::Content | Place::Text => {
                content(held.len());
                (held.len(), Place::Text)
            }
            Place::BeforeName { is_first } => {
                let marker = syntax.before_name(*is_first);
                (held.find(&marker)? + marker.len(), Place::Name)
            }
            Place::Name => {
                let (name, rest) = held.split_at(held.find(|character| syntax.ends_name(character))?);
                let skipped = if syntax.header.is_some() { "" } else { syntax.name_end };
                rest.starts_with(skipped).then(|| parts.push(Part::Call(name.to_owned())))?;
                (
                    name.len() + skipped.len(),
                    Place::Arguments(Reader::default(), self.tools.iter().position(|tool| tool.name == name)),
                )
            }
            Place::Arguments(reader, tool) => {
                let (schema, mut json) =
                    (tool.map_or(&Value::Null, |tool| &self.tools[tool].parameters), String::new());
                let used = reader.advance(syntax, schema, held, &mut json)?;
                Part::Arguments(json).append_to(parts);
                if !reader.is_done {
                    return Some(used);
                }
                (used, Place::BeforeName { is_first: false })
            }
        };
        self.place = place;
        Some(used)
    }
}
