//! Guesses that a text goes on as it did after the longest earlier copy of its end.

/// Longer matches are no better a sign.
const LONGEST_MATCH: usize = 12;
/// How many trials the first chances count for, and how quickly old trials fade.
const MEMORY: f32 = 24.0;

#[derive(Debug, Default, PartialEq)]
pub struct Guess {
    pub tokens: Vec<u32>,
    /// The length of the match before the first token.
    matched: usize,
}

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
        Self { tokens: tokens.collect(), matched }
    }

    fn match_before(&self, index: usize) -> usize {
        LONGEST_MATCH.min(self.matched + index)
    }
}

/// How often a guessed token has been right in one reply, by the length of the match before it.
pub struct Record([f32; LONGEST_MATCH + 1]);

impl Default for Record {
    fn default() -> Self {
        Self(std::array::from_fn(|matched| 0.9 * matched as f32 / (matched as f32 + 2.0)))
    }
}

impl Record {
    /// For each token of `guess`, the chance that it and all before it are right.
    pub fn chances(&self, guess: &Guess) -> impl Iterator<Item = f32> {
        (0..guess.tokens.len()).scan(1.0, |chance, index| {
            *chance *= self.0[guess.match_before(index)];
            Some(*chance)
        })
    }

    /// Learns from the tokens that `followed`, whether or not the guess was tried.
    pub fn learn(&mut self, guess: &Guess, followed: &[u32]) {
        for (index, (guessed, token)) in guess.tokens.iter().zip(followed).enumerate() {
            let chance = &mut self.0[guess.match_before(index)];
            *chance += (f32::from(guessed == token) - *chance) / MEMORY;
        }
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

    #[test]
    fn chances_follow_what_happens() {
        let (guess, mut record) = (Guess::after(&[1, 2, 1], 1), Record::default());
        for (followed, range) in [(2, 0.95..1.0), (3, 0.0..0.05)] {
            (0..100).for_each(|_| record.learn(&guess, &[followed]));
            assert!(range.contains(&record.chances(&guess).next().unwrap()));
        }
    }
}
