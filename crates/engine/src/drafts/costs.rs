//! What a step costs, by its rows, and so how many guessed rows are worth adding.

use std::time::Duration;

/// Larger steps are bound by arithmetic on any machine, so a guess cannot pay.
pub const MOST_ROWS: usize = 64;
/// What a further row is taken to add until it has been timed: little, so that it is tried.
const UNTIMED_ROW: f32 = 0.04;
/// A slow step may be the system's doing, so it counts for at most this much more than was expected.
const MOST_SURPRISE: f32 = 1.3;
/// How far a timing moves an estimate.
const PACE: f32 = 0.2;
/// How far each step moves the other estimates toward an untimed one, so that a size that was unlucky is tried again.
const FORGETTING: f32 = 0.001;

/// Seconds, by rows. Zero where nothing is known.
pub struct Costs([f32; MOST_ROWS + 1]);

impl Default for Costs {
    fn default() -> Self {
        Self([0.0; _])
    }
}

impl Costs {
    /// Takes in the time of a step in which every row was wanted.
    pub fn observe(&mut self, rows: usize, time: Duration) {
        let Some(&expected) = self.0.get(rows) else { return };
        let seconds = time.as_secs_f32();
        let new = if expected == 0.0 {
            seconds
        } else {
            expected + (seconds.min(expected * MOST_SURPRISE) - expected) * PACE
        };
        for size in (2..=MOST_ROWS).rev() {
            let (below, cost) = (self.0[size - 1], &mut self.0[size]);
            if below > 0.0 && *cost > below {
                *cost -= (*cost - below) * FORGETTING;
            }
        }
        self.0[rows] = new;
    }

    /// The seconds of a step of `rows` with `guessed` more, once a plain one has been timed.
    pub fn estimate(&self, rows: usize, guessed: usize) -> Option<f32> {
        let plain = *self.0.get(rows).filter(|&&plain| plain > 0.0)?;
        let timings = self.0.get(rows + 1..rows + 1 + guessed)?;
        Some(timings.iter().fold(plain, |cost, &timed| with_another_row(cost, timed, plain / rows as f32)))
    }

    /// How many guesses to add to a step of `rows`, for the most tokens in a second. Their `chances` fall.
    pub fn worthwhile(&self, rows: usize, chances: impl Iterator<Item = f32>) -> usize {
        // A plain step is timed first.
        let Some(plain) = self.estimate(rows, 0) else { return 0 };
        let (mut tokens, mut cost, mut best) = (rows as f32, plain, (rows as f32 / plain, 0));
        for ((chance, &timed), count) in chances.zip(&self.0[rows + 1..]).zip(1..) {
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

/// A row never makes a step quicker: such a timing is from a shorter context.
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
    fn a_size_that_was_slow_once_is_tried_again() {
        let mut costs = timed(&[100, 900]);
        assert_eq!(costs.worthwhile(1, [0.8].into_iter()), 0);
        (0..3000).for_each(|_| costs.observe(1, Duration::from_millis(100)));
        assert_eq!(costs.worthwhile(1, [0.8].into_iter()), 1);
    }
}
