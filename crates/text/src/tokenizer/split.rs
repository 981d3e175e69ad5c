//! Cuts text into words by a rule's patterns, with finite automata, so that no text makes it backtrack.

use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input};

/// The look-ahead that the patterns use: white space, less its last character if a word follows.
const SPACE_BEFORE_SPACE: &str = r"|\s+(?!\S)|";
/// Which of the alternatives in [`Pattern::new`] matches one character too many.
const OVERSHOOTING: usize = 2;

pub struct Pattern(Regex);

impl Pattern {
    pub fn new(pattern: &str) -> Self {
        let regex = match pattern.split_once(SPACE_BEFORE_SPACE) {
            Some((before, after)) => Regex::new_many(&[before, r"\s+\z", r"\s+\s", after]),
            None => Regex::new(pattern),
        };
        Self(regex.expect("the patterns of the split rules are valid"))
    }

    /// The start and end of the first match.
    fn find(&self, text: &str) -> Option<(usize, usize)> {
        // Most words start where the last one ended, and an anchored search needs no second pass to find the start.
        let input = Input::new(text);
        let found = self.0.search(&input.clone().anchored(Anchored::Yes)).or_else(|| self.0.search(&input))?;
        let overshoots = found.pattern().as_usize() == OVERSHOOTING;
        Some((found.start(), if overshoots { text.floor_char_boundary(found.end() - 1) } else { found.end() }))
    }
}

/// Hands `word` the matches and the stretches between them, in order, each cut further by the later patterns.
pub fn split(patterns: &[Pattern], mut text: &str, word: &mut impl FnMut(&str)) {
    if text.is_empty() {
        return;
    }
    let Some((pattern, later)) = patterns.split_first() else { return word(text) };
    while !text.is_empty() {
        let (start, end) = pattern.find(text).unwrap_or((0, text.len()));
        split(later, &text[..start], word);
        split(later, &text[start..end], word);
        text = &text[end..];
    }
}
