//! The stages that look back at the text: the three penalties, and DRY ("don't repeat yourself").

use std::collections::{BTreeMap, HashMap};

use super::{Candidates, Sampling};

pub fn penalize(candidates: &mut Candidates, history: &[u32], settings: &Sampling) {
    let mut seen = last(history, settings.repeat_last_n).to_vec();
    seen.sort_unstable();
    let counts: Vec<(u32, f64)> = seen.chunk_by(u32::eq).map(|run| (run[0], run.len() as f64)).collect();
    let [repeat, frequency, presence] =
        [settings.repeat_penalty, settings.frequency_penalty, settings.presence_penalty].map(f64::from);
    candidates.adjust(&counts, |logit, count| {
        let scaled = if logit > 0.0 { logit / repeat } else { logit * repeat };
        scaled - (count * frequency + presence)
    });
}

/// The tails of the breakers that start with each token.
pub struct Breakers(HashMap<u32, Vec<Vec<u32>>>);

impl Breakers {
    pub fn new(breakers: &[Vec<u32>]) -> Self {
        let mut tails = HashMap::<u32, Vec<Vec<u32>>>::new();
        for (&head, tail) in breakers.iter().filter_map(|breaker| breaker.split_first()) {
            tails.entry(head).or_default().push(tail.to_vec());
        }
        Self(tails)
    }

    /// The length of the longest breaker at the start of `tokens`.
    fn at_start(&self, tokens: &[u32]) -> Option<usize> {
        let (head, rest) = tokens.split_first()?;
        self.0.get(head)?.iter().filter(|tail| rest.starts_with(tail)).map(|tail| 1 + tail.len()).max()
    }

    /// How many tokens follow the last breaker.
    fn unbroken(&self, tokens: &[u32]) -> usize {
        let end = (0..tokens.len()).rev().find_map(|start| Some(start + self.at_start(&tokens[start..])?));
        tokens.len() - end.unwrap_or(0)
    }
}

pub fn dry(candidates: &mut Candidates, history: &[u32], breakers: &Breakers, settings: &Sampling) {
    let recent = last(history, settings.dry_last_n);
    let unbroken = breakers.unbroken(recent);
    // For each token, the longest repeat that it would extend, less the allowance.
    let mut excess = BTreeMap::new();
    for (back, length) in repeat_lengths(recent).into_iter().enumerate().skip(1) {
        let next = recent[recent.len() - back];
        if let Some(over) = length.min(unbroken).checked_sub(settings.dry_allowed_length)
            && breakers.at_start(&[next]).is_none()
        {
            excess.entry(next).and_modify(|most| *most = over.max(*most)).or_insert(over);
        }
    }
    let (multiplier, base) = (f64::from(settings.dry_multiplier), f64::from(settings.dry_base));
    candidates.adjust(&Vec::from_iter(excess), |logit, over| logit - multiplier * base.powf(over as f64));
}

/// For each distance from the end, how long a suffix of `tokens` also ends there: the Z algorithm, run backwards.
fn repeat_lengths(tokens: &[u32]) -> Vec<usize> {
    let from_end = |distance: usize| tokens[tokens.len() - 1 - distance];
    let mut lengths = vec![0; tokens.len()];
    let mut furthest = 0..0;
    for back in 1..tokens.len() {
        let mut length = if back < furthest.end { lengths[back - furthest.start].min(furthest.end - back) } else { 0 };
        while back + length < tokens.len() && from_end(length) == from_end(back + length) {
            length += 1;
        }
        lengths[back] = length;
        if back + length > furthest.end {
            furthest = back..back + length;
        }
    }
    lengths
}

fn last(history: &[u32], count: usize) -> &[u32] {
    &history[history.len().saturating_sub(count)..]
}
