//! Cuts text into words by a rule's patterns, with finite automata, so that no text makes it backtrack.

use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input};

use super::patterns::{DIGITS, THREES};

/// The one look-ahead of most patterns. It ends an alternative for white space, which then spares the last before a word.
const NO_WORD_FOLLOWS: &str = r"(?!\S)";

pub struct Pattern {
    regex: Regex,
    /// By alternative, whether it matches one character too many.
    overshoots: Vec<bool>,
    cuts_threes: bool,
}

impl Pattern {
    pub fn new(pattern: &str) -> Self {
        let (cuts_threes, mut alternatives) = (pattern == THREES, Vec::new());
        for part in if cuts_threes { DIGITS } else { pattern }.split_inclusive(NO_WORD_FOLLOWS) {
            match part.strip_suffix(NO_WORD_FOLLOWS).and_then(|part| part.rsplit_once('|')) {
                Some((before, space)) => alternatives.extend([
                    (before.into(), false),
                    (format!(r"{space}\z"), false),
                    (format!(r"{space}\s"), true),
                ]),
                None => alternatives.push((part.to_owned(), false)),
            }
        }
        let kept = alternatives.iter().filter(|(part, _)| !part.is_empty());
        let (parts, overshoots): (Vec<_>, _) =
            kept.map(|(part, overshoots)| (part.trim_start_matches('|'), *overshoots)).unzip();
        Self {
            regex: Regex::new_many(&parts).expect("the patterns of the split rules are valid"),
            overshoots,
            cuts_threes,
        }
    }

    /// The start and end of the first match.
    fn find(&self, text: &str) -> Option<(usize, usize)> {
        // Most words start where the last one ended, and an anchored search needs no second pass to find the start.
        let input = Input::new(text);
        let found = self.regex.search(&input.clone().anchored(Anchored::Yes)).or_else(|| self.regex.search(&input))?;
        Some((
            found.start(),
            if self.overshoots[found.pattern()] { text.floor_char_boundary(found.end() - 1) } else { found.end() },
        ))
    }
}

/// Hands `word` the matches and the stretches between them, in order, each cut further by the later patterns.
pub fn split<'a>(patterns: &[Pattern], mut text: &'a str, word: &mut impl FnMut(&'a str)) {
    if text.is_empty() {
        return;
    }
    let Some((pattern, later)) = patterns.split_first() else { return word(text) };
    while let Some((mut start, end)) = pattern.find(text) {
        split(later, &text[..start], word);
        if pattern.cuts_threes {
            let (first, count) = (start, text[start..end].chars().count());
            for (at, _) in text[first..end].char_indices().skip(count % 3).step_by(3) {
                split(later, &text[std::mem::replace(&mut start, first + at)..first + at], word);
            }
        }
        split(later, &text[start..end], word);
        text = &text[end..];
    }
    split(later, text, word);
}
