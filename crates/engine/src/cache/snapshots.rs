//! Saved recurrent state. It cannot be cut back as pages can, so a sequence resumes only where a copy was made.

use std::collections::VecDeque;
use std::ops::Range;

use vicugna_program::{Chore, PAGE_TOKENS, Program};

const MOST_BYTES: usize = 1 << 30;
/// A template may end a chat's prompt in a way that its next turn does not repeat, as with `<think>`.
pub const UNSURE_TOKENS: usize = 8;

/// The slots that an engine keeps for snapshots, besides those of its jobs.
pub fn snapshot_slots(program: &Program) -> usize {
    let weights: usize = program.matrices().map(|matrix| matrix.byte_len()).sum();
    MOST_BYTES.min(weights / 4).checked_div(program.state_bytes()).map_or(0, |count| count.clamp(4, 64))
}

pub struct Snapshots {
    /// The least recently used first.
    saved: VecDeque<Snapshot>,
    unused: Range<usize>,
    slots: Range<usize>,
}

struct Snapshot {
    scope: Vec<u32>,
    tokens: Vec<u32>,
    slot: usize,
}

impl Snapshots {
    pub fn new(slots: Range<usize>) -> Self {
        Self { saved: VecDeque::new(), unused: slots.clone(), slots }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.slots.clone());
    }

    /// Where it pays to stop and save, in a prompt of `length` that resumes at `start`: near its end, and where it parts
    /// from the `known` tokens of earlier ones.
    pub fn stops(&self, start: usize, known: usize, length: usize) -> Vec<usize> {
        let (last, mut stops) = (length.saturating_sub(UNSURE_TOKENS), Vec::new());
        for stop in [known.min(last), last].into_iter().filter(|_| !self.slots.is_empty()) {
            if stop >= stops.last().unwrap_or(&start) + PAGE_TOKENS {
                stops.push(stop);
            }
        }
        stops
    }

    /// The lengths at which `prefix` has a snapshot.
    pub fn lengths(&self, scope: &[u32], prefix: &[u32]) -> impl Iterator<Item = usize> {
        self.saved
            .iter()
            .filter(move |it| it.scope == scope && prefix.starts_with(&it.tokens))
            .map(|it| it.tokens.len())
    }

    /// Gives slot `to` the state after `tokens`, if that was saved.
    pub fn restore(&mut self, scope: &[u32], tokens: &[u32], to: usize) -> Option<Chore> {
        self.touch(scope, tokens).map(|from| Chore::CopyState { from, to })
    }

    /// Slot `from` must hold the state after `tokens`.
    pub fn save(&mut self, scope: &[u32], tokens: &[u32], from: usize) -> Option<Chore> {
        if tokens.is_empty() || self.touch(scope, tokens).is_some() {
            return None;
        }
        let slot = self.unused.next().or_else(|| Some(self.saved.pop_front()?.slot))?;
        self.saved.push_back(Snapshot { scope: scope.to_vec(), tokens: tokens.to_vec(), slot });
        Some(Chore::CopyState { from, to: slot })
    }

    fn touch(&mut self, scope: &[u32], tokens: &[u32]) -> Option<usize> {
        let snapshot = self.saved.remove(self.saved.iter().position(|it| it.scope == scope && it.tokens == tokens)?)?;
        self.saved.push_back(snapshot);
        self.saved.back().map(|it| it.slot)
    }
}
