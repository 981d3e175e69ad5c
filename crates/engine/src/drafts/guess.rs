//! Guessed tokens, and how likely they are to be right.

/// Longer matches are no better a sign.
pub const LONGEST_MATCH: usize = 12;
/// A draft model's probabilities are told apart in this many grades.
const GRADES: usize = 10;
/// How many trials the first chances count for, and how quickly old trials fade.
const MEMORY: f32 = 24.0;

#[derive(Debug, Default)]
pub struct Guess {
    pub tokens: Vec<u32>,
    grounds: Vec<Grounds>,
}

/// What speaks for a guessed token.
#[derive(Clone, Copy, Debug)]
pub enum Grounds {
    /// It followed an earlier copy of this many tokens.
    Match(usize),
    /// A draft model gave it this probability.
    Model(f32),
}

impl Guess {
    pub fn push(&mut self, token: u32, grounds: Grounds) {
        self.tokens.push(token);
        self.grounds.push(grounds);
    }
}

impl Grounds {
    fn class(self) -> usize {
        match self {
            Self::Match(length) => length.min(LONGEST_MATCH),
            Self::Model(probability) => LONGEST_MATCH + 1 + ((probability * GRADES as f32) as usize).min(GRADES - 1),
        }
    }
}

/// How often a guessed token has been right in one reply.
pub struct Record {
    by_class: [f32; LONGEST_MATCH + 1 + GRADES],
    /// For the draft model's tokens, whatever their probability.
    pub of_model: f32,
}

impl Default for Record {
    fn default() -> Self {
        let by_class = std::array::from_fn(|class| match class.checked_sub(LONGEST_MATCH + 1) {
            None => 0.95 * (class as f32 - 0.5).max(0.0) / (class as f32 + 1.7),
            Some(grade) => 0.3 + 0.65 * (grade as f32 + 0.5) / GRADES as f32,
        });
        Self { by_class, of_model: 0.7 }
    }
}

impl Record {
    /// For each token of `guess`, the chance that it and all before it are right.
    pub fn chances(&self, guess: &Guess) -> impl Iterator<Item = f32> {
        guess.grounds.iter().scan(1.0, |chance, grounds| {
            *chance *= self.by_class[grounds.class()];
            Some(*chance)
        })
    }

    /// Learns from the tokens that `followed`, whether or not the guess was tried.
    pub fn learn(&mut self, guess: &Guess, followed: &[u32]) {
        for ((guessed, grounds), token) in guess.tokens.iter().zip(&guess.grounds).zip(followed) {
            let of_model = matches!(grounds, Grounds::Model(_)).then_some(&mut self.of_model);
            for chance in of_model.into_iter().chain([&mut self.by_class[grounds.class()]]) {
                *chance += (f32::from(guessed == token) - *chance) / MEMORY;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chances_follow_what_happens() {
        let (guess, mut record) = (Guess::after(&[1, 2, 1], 1), Record::default());
        for (followed, range) in [(2, 0.95..1.0), (3, 0.0..0.05)] {
            (0..100).for_each(|_| record.learn(&guess, &[followed]));
            assert!(range.contains(&record.chances(&guess).next().unwrap()));
        }
    }
}
