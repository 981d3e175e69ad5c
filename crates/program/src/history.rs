use crate::{Chore, Sequence};

/// Recurrent state in host memory that consists of a value's last few rows, for each slot.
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

    /// Takes in a sequence's `new` rows, and returns them with the kept rows in front.
    pub fn extend(&mut self, sequence: &Sequence, new: &[f32]) -> &[f32] {
        let History { rows, start } = &mut self.slots[sequence.slot];
        rows.copy_within(*start..*start + self.kept, 0);
        rows.truncate(self.kept);
        if sequence.position == 0 {
            rows.fill(0.0);
        }
        rows.extend_from_slice(new);
        *start = (sequence.rows - sequence.proposed) * self.width;
        rows
    }
}
