//! Guesses that a text goes on as it did after the longest earlier copy of its end.

use super::guess::{Grounds, Guess, LONGEST_MATCH};

impl Guess {
    /// Of equal matches, it follows the latest. A scan of the text takes far less time than a step over it.
    pub fn after(text: &[u32], most: usize) -> Self {
        let (mut matched, mut source) = (0, 0);
        for end in (1..text.len()).rev().filter(|&end| text.last() == Some(&text[end - 1])) {
            let pairs = text[..end].iter().rev().zip(text.iter().rev()).take(LONGEST_MATCH);
            let length = pairs.take_while(|(earlier, last)| earlier == last).count();
            if length > matched {
                (matched, source) = (length, end);
            }
            if matched == LONGEST_MATCH {
                break;
            }
        }
        // A copy that runs into the end of the text repeats.
        let tokens = text[source..].iter().copied().cycle().take(if matched > 0 { most } else { 0 });
        let mut guess = Self::default();
        tokens.zip(matched..).for_each(|(token, length)| guess.push(token, Grounds::Match(length)));
        guess
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_match_wins_and_then_the_latest() {
        assert_eq!(Guess::after(&[1, 2, 3, 4, 9, 2, 5, 6, 1, 2], 2).tokens, [3, 4]);
        assert_eq!(Guess::after(&[2, 3, 2, 4, 5, 2], 2).tokens, [4, 5]);
        assert_eq!(Guess::after(&[7, 8, 7], 5).tokens, [8, 7, 8, 7, 8]);
        assert!(Guess::after(&[1, 2, 3], 5).tokens.is_empty());
    }
}
