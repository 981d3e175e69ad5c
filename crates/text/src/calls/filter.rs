//! Finds the calls in a reply's content. The reply's grammar sees to their form, so this need only find its way.

use super::{NAME_START, Syntax};
use crate::Part;
use crate::reply::certain_before;

#[derive(Clone, Debug)]
pub struct CallFilter {
    syntax: &'static Syntax,
    place: Place,
    held: String,
    /// The calls of a prefill, which go out with the first piece.
    owed: Vec<Part>,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    /// Calls can start only here.
    Start,
    /// They can start anywhere.
    Content,
    /// They can no longer start.
    Text,
    BeforeName,
    Name,
    BeforeArguments,
    Arguments(Nesting),
}

/// How deep in a JSON value a character is.
#[derive(Clone, Copy, Debug, Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl CallFilter {
    pub fn new(syntax: &'static Syntax, only_at_start: bool) -> Self {
        let place = if only_at_start || syntax.opener.is_empty() { Place::Start } else { Place::Content };
        Self { syntax, place, held: String::new(), owed: Vec::new() }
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
        self.held.push_str(text);
        while let Some((used, place)) = self.advance(is_last, parts) {
            self.held.drain(..used);
            self.place = place;
        }
    }

    /// Reads the start of what is held. Returns how much it has used and where that leads, unless it needs more.
    fn advance(&self, is_last: bool, parts: &mut Vec<Part>) -> Option<(usize, Place)> {
        let (held, trigger) = (self.held.as_str(), self.syntax.trigger());
        let mut content = |end: usize| Part::Content(held[..end].to_owned()).append_to(parts);
        match self.place {
            _ if held.is_empty() => None,
            Place::Start if held.trim_start().starts_with(trigger) => Some((0, Place::BeforeName)),
            Place::Start => (is_last || !trigger.starts_with(held.trim_start())).then_some((0, Place::Text)),
            Place::Content if let Some(start) = held.find(trigger) => {
                content(held[..start].trim_end().len());
                Some((start, Place::BeforeName))
            }
            Place::Content if !is_last => {
                let certain = certain_before(held, trigger);
                content(certain);
                (certain > 0).then_some((certain, Place::Content))
            }
            Place::Content | Place::Text => {
                content(held.len());
                Some((held.len(), Place::Text))
            }
            Place::BeforeName => Some((held.find(NAME_START)? + NAME_START.len(), Place::Name)),
            Place::Name => {
                let (name, _) = held.split_once('"')?;
                parts.push(Part::Call(name.to_owned()));
                Some((name.len(), Place::BeforeArguments))
            }
            Place::BeforeArguments => Some((held.find('{')?, Place::Arguments(Nesting::default()))),
            Place::Arguments(mut nesting) => {
                let end = held.bytes().position(|byte| nesting.closes(byte)).map(|last| last + 1);
                let used = end.unwrap_or(held.len());
                Part::Arguments(held[..used].to_owned()).append_to(parts);
                Some((used, if end.is_some() { Place::BeforeName } else { Place::Arguments(nesting) }))
            }
        }
    }
}

impl Nesting {
    /// Takes a byte of an object, and returns whether it was the last.
    fn closes(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = true,
            b'"' => self.in_string = !self.in_string,
            b'{' if !self.in_string => self.depth += 1,
            b'}' if !self.in_string => self.depth -= 1,
            _ => {}
        }
        self.depth == 0
    }
}
