//! Keeps the names of control tokens in a message from becoming those tokens.
//!
//! A template may trim, join or serialise a message, so its place in the prompt cannot be tracked. Instead each name in
//! it is broken by a mark, which travels with the text and is removed once the template's own tokens have been found.

use std::borrow::Cow;

use crate::tokenizer::literals::Literals;

/// Rare, visible and caseless, so that trimming, `repr` and `lower` leave it alone. A message's own are doubled.
pub const MARK: char = '\u{2E0E}';

/// Breaks each of `names` in `text`, and also the start of one at its end, which the next text could complete.
pub fn quote(text: &str, names: &Literals) -> String {
    let trimmed = text.trim_end();
    let mut quoted = String::with_capacity(text.len());
    for (start, character) in trimmed.char_indices() {
        quoted.push(character);
        if character == MARK || names.may_start(&text[start..]) || names.may_start(&trimmed[start..]) {
            quoted.push(MARK);
        }
    }
    quoted + &text[trimmed.len()..]
}

/// Undoes [`quote`], on any text that quoted ones are part of.
pub fn unquote(text: &str) -> Cow<'_, str> {
    if !text.contains(MARK) {
        return text.into();
    }
    let mut odd = false;
    let kept = text.chars().filter(|&character| {
        odd = character == MARK && !odd;
        !odd
    });
    kept.collect()
}
