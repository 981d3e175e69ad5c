//! Recurrent state in host memory, by slot.

use crate::{Chore, Sequence};

/// State that consists of a value's last few rows.
pub struct Histories {
    width: usize,
    kept: usize,
    slots: Vec<History>,
}

/// The kept rows start at `start`. Any rows after them were proposed.
#[derive(Clone)]
struct History {
    rows: Vec<f32>,
    start: usize,
}

impl Histories {
    pub fn new(slots: usize, kept_rows: usize, width: usize) -> Self {
        let kept = kept_rows * width;
        Self { width, kept, slots: vec![History { rows: vec![0.0; kept], start: 0 }; slots] }
    }

    pub fn do_chore(&mut self, chore: Chore) {
        match chore {
            Chore::Accept { slot, rows } => {
                let history = &mut self.slots[slot];
                let accepted = history.start.saturating_add(rows.saturating_mul(self.width));
                history.start = accepted.min(history.rows.len() - self.kept);
                history.rows.truncate(history.start + self.kept);
            }
            Chore::CopyState { from, to } => {
                let History { rows, start } = &self.slots[from];
                self.slots[to] = History { rows: rows[*start..].to_vec(), start: 0 };
            }
            Chore::CopyPage { .. } => {}
        }
    }

    /// Takes in a sequence's `new` rows, and sets `joined` to them with the kept rows in front.
    pub fn extend(&mut self, sequence: &Sequence, new: &[f32], joined: &mut Vec<f32>) {
        let History { rows, start } = &mut self.slots[sequence.slot];
        rows[*start..*start + self.kept].clone_into(joined);
        if sequence.position == 0 {
            joined.fill(0.0);
        }
        joined.extend_from_slice(new);
        joined[(sequence.rows - sequence.proposed) * self.width..].clone_into(rows);
        *start = 0;
    }
}

/// State that each row changes in place. It cannot go back, so proposed rows wait, and are applied once accepted.
pub struct States {
    width: usize,
    size: usize,
    slots: Vec<State>,
}

#[derive(Clone, Default)]
struct State {
    /// Empty until the slot is used.
    numbers: Vec<f32>,
    accepted: Vec<f32>,
    proposed: Vec<f32>,
}

impl States {
    /// A slot holds `size` numbers, and a row `width`.
    pub fn new(slots: usize, size: usize, width: usize) -> Self {
        Self { width, size, slots: vec![State::default(); slots] }
    }

    pub fn do_chore(&mut self, chore: Chore) {
        match chore {
            Chore::Accept { slot, rows } => {
                let State { accepted, proposed, .. } = &mut self.slots[slot];
                accepted.extend(proposed.drain(..).take(rows.saturating_mul(self.width)));
            }
            Chore::CopyState { from, to } => self.slots[to] = self.slots[from].clone(),
            Chore::CopyPage { .. } => {}
        }
    }

    /// Returns a sequence's state, and the accepted rows that must be applied to it before the `new` ones. Of those, the
    /// proposed must leave it as it is.
    pub fn begin(&mut self, sequence: &Sequence, new: &[f32]) -> (&mut [f32], Vec<f32>) {
        let State { numbers, accepted, proposed } = &mut self.slots[sequence.slot];
        if sequence.position == 0 {
            numbers.clear();
            accepted.clear();
        }
        numbers.resize(self.size, 0.0);
        new[(sequence.rows - sequence.proposed) * self.width..].clone_into(proposed);
        (numbers, std::mem::take(accepted))
    }
}
