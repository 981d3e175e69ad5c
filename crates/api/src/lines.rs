//! Ends an editor's completion with its block, or with its line once time is up.

use std::time::Duration;

use crate::Settings;

pub struct LineLimits {
    min_indent: usize,
    deadline: Option<Duration>,
    /// The indentation so far, while a line after the first has nothing else.
    indent: Option<usize>,
}

impl LineLimits {
    pub fn new(settings: &Settings) -> Self {
        Self { min_indent: settings.min_indent, deadline: settings.line_deadline, indent: None }
    }

    /// Where the reply ends in its next piece, if it does.
    pub fn end_in(&mut self, text: &str, spent: Duration) -> Option<usize> {
        for (at, character) in text.char_indices() {
            match (character, &mut self.indent) {
                (' ' | '\t', Some(indent)) => *indent += 1,
                (_, Some(indent)) if *indent < self.min_indent => return Some(at),
                ('\n', _) if self.deadline.is_some_and(|deadline| spent > deadline) => return Some(at + 1),
                _ => self.indent = (character == '\n').then_some(0),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_ends_with_its_block_or_its_time() {
        let second = Duration::from_secs(1);
        let mut limits =
            LineLimits::new(&Settings { min_indent: 2, line_deadline: Some(second), ..Settings::default() });
        assert_eq!(["a\n ", " b\n\t\tc\n", " d"].map(|text| limits.end_in(text, second)), [None, None, Some(1)]);
        let mut limits = LineLimits::new(&Settings { line_deadline: Some(second), ..Settings::default() });
        assert_eq!(["a", "b\nc"].map(|text| limits.end_in(text, 2 * second)), [None, Some(2)]);
    }
}
