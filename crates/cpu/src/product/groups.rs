//! Which rows meet which weights. Rows are sorted by expert, so that each expert's weights are read once.
//!
//! A *pairing* is a row with one of its experts, numbered as in the output. A plain product has one expert.

use super::kernel::MOST_ROWS;
use std::ops::Range;

#[derive(Default)]
pub struct Groups {
    /// The pairings in the order of their experts.
    pub sorted: Vec<usize>,
    /// Where each pairing is in that order.
    pub places: Vec<usize>,
    /// Each expert with runs of places, none longer than a kernel takes.
    pub runs: Vec<(usize, Range<usize>)>,
    ends: Vec<usize>,
}

impl Groups {
    /// `chosen` has the expert of each pairing. `bands` is the number of tasks that a run makes.
    pub fn plan(&mut self, chosen: impl Iterator<Item = usize> + Clone, experts: usize, bands: usize, threads: usize) {
        let Self { sorted, places, runs, ends } = self;
        ends.clear();
        ends.resize(experts, 0);
        chosen.clone().for_each(|expert| ends[expert] += 1);
        let (busy, mut total) = (ends.iter().filter(|&&count| count > 0).count(), 0);
        runs.clear();
        for (expert, end) in ends.iter_mut().enumerate() {
            let own = total..total + *end;
            if !own.is_empty() {
                let len = run_len(own.len(), busy * bands, threads);
                runs.extend(own.clone().step_by(len).map(|first| (expert, first..own.end.min(first + len))));
            }
            (*end, total) = (own.start, own.end);
        }
        places.clear();
        sorted.resize(total, 0);
        for (pairing, expert) in chosen.enumerate() {
            places.push(ends[expert]);
            sorted[ends[expert]] = pairing;
            ends[expert] += 1;
        }
    }
}

/// Rows are cut up further when there are too few bands to keep the threads level.
fn run_len(rows: usize, bands: usize, threads: usize) -> usize {
    const FEWEST: usize = 48;
    const TASKS_FOR_A_THREAD: usize = 16;
    let pieces = (TASKS_FOR_A_THREAD * threads).div_ceil(bands).min(rows / FEWEST).max(rows.div_ceil(MOST_ROWS));
    rows.div_ceil(pieces).next_multiple_of(12)
}
