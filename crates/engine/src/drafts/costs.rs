//! What a step costs, by its rows, and so how many guessed rows are worth adding.
//!
//! The machine's load and the depth of the context move all sizes together. So a size is only ever compared with that
//! of the step just before it.

use std::time::Duration;

/// Larger steps are bound by arithmetic on any machine, so a guess cannot pay.
pub const MOST_ROWS: usize = 64;
/// What a further row is taken to add until it has been timed: little, so that it is tried.
const UNTIMED_ROW: f32 = 0.04;
/// An estimate is the mean of about this many timings.
const MEMORY: f32 = 8.0;
/// How far each step moves a size toward the one below, so that one that was unlucky is tried again.
const FORGETTING: f32 = 0.002;

pub struct Costs {
    /// By rows, in a unit of no meaning. Zero where nothing is known.
    relative: [f32; MOST_ROWS + 1],
    timings: [f32; MOST_ROWS + 1],
    seconds_per_unit: f32,
    /// The rows and the seconds of the last step.
    last: Option<(usize, f32)>,
}

impl Default for Costs {
    fn default() -> Self {
        Self { relative: [0.0; _], timings: [0.0; _], seconds_per_unit: 0.0, last: None }
    }
}

impl Costs {
    /// Takes in the time of a step in which every row was wanted.
    pub fn observe(&mut self, rows: usize, time: Duration) {
        let seconds = time.max(Duration::from_nanos(1)).as_secs_f32();
        let Some(&known) = self.relative.get(rows) else { return };
        match self.last.replace((rows, seconds)) {
            None => (self.relative[rows], self.seconds_per_unit) = (1.0, seconds),
            Some((before, _)) if before == rows => {}
            Some((before, earlier)) => {
                // Anything else is the system's doing: a row costs at least nothing, and at most what the others do.
                let bound = rows as f32 / before as f32;
                let seen = self.relative[before] * (seconds / earlier).clamp(bound.min(1.0), bound.max(1.0));
                self.timings[before] = self.timings[before].max(1.0);
                self.timings[rows] = MEMORY.min(self.timings[rows] + 1.0);
                self.relative[rows] += (seen - known) / self.timings[rows];
            }
        }
        self.seconds_per_unit += (seconds / self.relative[rows] - self.seconds_per_unit) / MEMORY;
        for size in (rows + 1..=MOST_ROWS).rev() {
            let (below, cost) = (self.relative[size - 1], &mut self.relative[size]);
            if below > 0.0 && *cost > below {
                *cost -= (*cost - below) * FORGETTING;
            }
        }
    }

    /// The seconds of a step of `rows` with `guessed` more, once a plain one has been timed.
    pub fn estimate(&self, rows: usize, guessed: usize) -> Option<f32> {
        let (plain, timings) = (self.plain(rows)?, self.relative.get(rows + 1..rows + 1 + guessed)?);
        let cost = timings.iter().fold(plain, |cost, &timed| with_another_row(cost, timed, plain / rows as f32));
        Some(cost * self.seconds_per_unit)
    }

    fn plain(&self, rows: usize) -> Option<f32> {
        self.relative.get(rows).copied().filter(|&plain| plain > 0.0)
    }

    /// How many guesses to add to a step of `rows`, for the most tokens in a second. Their `chances` fall.
    pub fn worthwhile(&self, rows: usize, chances: impl Iterator<Item = f32>) -> usize {
        // A plain step is timed first.
        let Some(plain) = self.plain(rows) else { return 0 };
        let (mut tokens, mut cost, mut best) = (rows as f32, plain, (rows as f32 / plain, 0));
        for ((chance, &timed), count) in chances.zip(&self.relative[rows + 1..]).zip(1..) {
            (tokens, cost) = (tokens + chance, with_another_row(cost, timed, plain / rows as f32));
            if tokens / cost > best.0 {
                best = (tokens / cost, count);
            }
            // One new size at a time, or every size would be tried at a loss.
            if timed == 0.0 {
                break;
            }
        }
        best.1
    }
}

/// A row never makes a step quicker.
fn with_another_row(cost: f32, timed: f32, plain_row: f32) -> f32 {
    timed.max(cost + plain_row * UNTIMED_ROW)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timed(milliseconds: &[u64]) -> Costs {
        let mut costs = Costs::default();
        (1..).zip(milliseconds).for_each(|(rows, &time)| costs.observe(rows, Duration::from_millis(time)));
        costs
    }

    #[test]
    fn guesses_are_added_while_they_bring_more_than_they_cost() {
        let chances = [0.5, 0.3, 0.2, 0.1];
        assert_eq!(timed(&[100, 100, 100, 100, 200]).worthwhile(1, chances.into_iter()), 3);
        assert_eq!(timed(&[100, 120, 170, 220, 270]).worthwhile(1, chances.into_iter()), 1);
        assert_eq!(timed(&[100, 200, 300, 400, 500]).worthwhile(1, chances.into_iter()), 0);
        assert_eq!(timed(&[100, 100]).worthwhile(1, chances.into_iter()), 2);
        assert_eq!(timed(&[]).worthwhile(1, chances.into_iter()), 0);
        assert_eq!(timed(&[100; 64]).worthwhile(64, chances.into_iter()), 0);
    }

    #[test]
    fn a_slow_spell_does_not_make_guesses_look_cheap() {
        let mut costs = timed(&[100, 150]);
        (100..200).for_each(|time| costs.observe(1, Duration::from_millis(time)));
        assert_eq!(costs.worthwhile(1, [0.2].into_iter()), 0);
        assert!(costs.estimate(1, 1) > Some(0.25));
    }

    #[test]
    fn a_size_that_was_slow_once_is_tried_again() {
        let mut costs = timed(&[100, 900]);
        assert_eq!(costs.worthwhile(1, [0.8].into_iter()), 0);
        (0..3000).for_each(|_| costs.observe(1, Duration::from_millis(100)));
        assert_eq!(costs.worthwhile(1, [0.8].into_iter()), 1);
    }
}
