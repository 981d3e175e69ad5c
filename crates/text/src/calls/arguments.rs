//! Turns a call's arguments into JSON as they stream, whatever their notation.

use serde_json::Value;

use super::kinds::Kinds;
use super::syntax::{Arguments, Notation, Syntax, Tags};

/// What ends a key or a word that has no quotes.
pub const PUNCTUATION: [char; 9] = ['{', '}', '[', ']', '(', ')', ',', ':', '='];

#[derive(Clone, Debug, Default)]
pub struct Reader {
    /// Of brackets, counting the one around all arguments.
    depth: usize,
    /// What will end the string that is open.
    quote: Option<&'static str>,
    /// Between tags: what the value that is being read may be.
    value: Option<Kinds>,
    has_argument: bool,
    pub is_done: bool,
}

impl Reader {
    /// Adds the JSON for the start of `text`, and returns how much of it that was, unless it needs more.
    pub fn advance(&mut self, syntax: &Syntax, schema: &Value, text: &str, json: &mut String) -> Option<usize> {
        match (&syntax.arguments, self.quote) {
            (Arguments::Json, _) if self.depth == 0 => Some(text.find('{')? + self.open(json, 1)),
            _ if self.depth == 0 => Some(self.open(json, 0)),
            (Arguments::Json, _) => self.copy_json(text, json),
            (Arguments::Tagged(_) | Arguments::Literal(Notation { quote: Some(_), .. }), Some(end)) => {
                self.raw_string(end, text, json)
            }
            (Arguments::Literal(_), Some(end)) => self.python_string(end, text, json),
            (Arguments::Literal(notation), None) => self.token(notation, text, json),
            (Arguments::Tagged(tags), None) => self.tagged(tags, syntax.call_end, schema, text, json),
        }
    }

    fn open(&mut self, json: &mut String, used: usize) -> usize {
        json.push('{');
        self.depth = 1;
        used
    }

    fn copy_json(&mut self, text: &str, json: &mut String) -> Option<usize> {
        let mut characters = text.chars();
        match (characters.next()?, self.quote) {
            ('\\', _) => drop(characters.next()?),
            ('"', _) => self.quote = self.quote.xor(Some("\"")),
            ('{', None) => self.depth += 1,
            ('}', None) => self.close(),
            _ => {}
        }
        let used = text.len() - characters.as_str().len();
        json.push_str(&text[..used]);
        Some(used)
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.is_done = self.depth == 0;
    }

    fn tagged(&mut self, tags: &Tags, call_end: &str, schema: &Value, text: &str, json: &mut String) -> Option<usize> {
        if let Some(kinds) = self.value {
            let (written, _) = text.split_once(tags.value_end)?;
            let parsed = serde_json::from_str::<Value>(json_word(written.trim()))
                .ok()
                .filter(|value| !value.is_string() && kinds.has(value));
            json.push_str(
                &parsed.map_or_else(|| Value::from(written).to_string(), |_| json_word(written.trim()).to_owned()),
            );
            self.value = None;
            return Some(written.len() + tags.value_end.len());
        }
        if text.starts_with(call_end) {
            json.push('}');
            self.close();
            return Some(call_end.len());
        }
        let (key, rest) = text.strip_prefix(tags.key_start)?.split_once(tags.key_end)?;
        let comma = if std::mem::replace(&mut self.has_argument, true) { ", " } else { "" };
        json.extend([comma, &Value::from(key).to_string(), ": "]);
        match Kinds::of(&schema["properties"][key], schema) {
            Kinds::STRING => self.open_string(tags.value_end, json),
            kinds => self.value = Some(kinds),
        }
        Some(text.len() - rest.len())
    }

    fn token(&mut self, notation: &Notation, text: &str, json: &mut String) -> Option<usize> {
        let quotes = notation.quote.map_or(["\"", "'"], |quote| [quote; 2]);
        if let Some(quote) = quotes.into_iter().find(|&quote| text.starts_with(quote)) {
            self.open_string(quote, json);
            return Some(quote.len());
        }
        match text.chars().next()? {
            space if space.is_whitespace() => return Some(space.len_utf8()),
            bracket @ ('{' | '[') => {
                json.push(bracket);
                self.depth += 1;
            }
            bracket @ ('}' | ']' | ')') => {
                self.close();
                json.push(if self.is_done { '}' } else { bracket });
            }
            ',' => json.push_str(", "),
            ':' | '=' => json.push_str(": "),
            _ => {
                // The start of a quote has no punctuation, so it waits here for its rest.
                let (word, rest) = text.split_at(text.find(PUNCTUATION)?);
                let is_key = rest.starts_with([':', '=']);
                json.push_str(&if is_key {
                    Value::from(word).to_string()
                } else {
                    json_word(word.trim_end()).to_owned()
                });
                return Some(word.len().max(1));
            }
        }
        Some(1)
    }

    fn open_string(&mut self, end: &'static str, json: &mut String) {
        json.push('"');
        self.quote = Some(end);
    }

    fn raw_string(&mut self, end: &str, text: &str, json: &mut String) -> Option<usize> {
        if text.starts_with(end) {
            json.push('"');
            self.quote = None;
            return Some(end.len());
        }
        let character = text.chars().next().filter(|_| !end.starts_with(text))?;
        push_escaped(character, json);
        Some(character.len_utf8())
    }

    fn python_string(&mut self, end: &str, text: &str, json: &mut String) -> Option<usize> {
        let Some(escape) = text.strip_prefix('\\') else { return self.raw_string(end, text, json) };
        match escape.chars().next()? {
            '\'' => json.push('\''),
            'x' => json.push_str("\\u00"),
            known @ ('"' | '\\' | '/' | 'b' | 'f' | 'n' | 'r' | 't' | 'u') => json.extend(['\\', known]),
            // As in Python, the backslash then stands for itself.
            _ => {
                push_escaped('\\', json);
                return Some(1);
            }
        }
        Some(2)
    }
}

fn push_escaped(character: char, json: &mut String) {
    let quoted = Value::from(character.to_string()).to_string();
    json.push_str(&quoted[1..quoted.len() - 1]);
}

/// Templates write past arguments with Python's words, and models learn them.
fn json_word(word: &str) -> &str {
    match word {
        "True" => "true",
        "False" => "false",
        "None" => "null",
        other => other,
    }
}
