//! A row's choice of experts. Each thread counts how many beat its own, so nothing is sorted.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;
use vicugna_program::Odds;

use super::memory::thread;
use super::numbers::{order_key, sigmoid};
use super::{MOST_THREADS, Memory, View};

/// See [`vicugna_program::Routing`].
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub scores: View,
    /// Room for a merit for each expert, and then for each group.
    pub merits: View,
    pub y: View,
    pub odds: Odds,
    pub bias: Option<View>,
    pub groups: usize,
    pub kept_groups: usize,
    pub normalizes: bool,
    pub factors: View,
}

#[cube]
pub fn choose(memory: &mut Memory, #[comptime] route: Route, row: usize) {
    let (experts, used) = comptime![(route.scores.width, route.y.width / 2)];
    let mut largest = f32::new(comptime![f32::MIN]);
    let mut total = 1.0f32;
    if comptime![route.odds == Odds::Softmax] {
        for expert in 0..experts {
            largest = largest.max(memory.float(route.scores, row, expert));
        }
        // Dividing by the weights' sum makes the softmax's own needless.
        if comptime![!route.normalizes || route.bias.is_some()] {
            total = 0.0;
            for expert in 0..experts {
                total += (memory.float(route.scores, row, expert) - largest).exp();
            }
        }
    }
    for expert in range_stepped(thread(), experts, MOST_THREADS) {
        let mut merit = memory.float(route.scores, row, expert);
        if comptime![route.bias.is_some() || route.groups > 1] {
            merit = memory.biased(route.bias, 0usize, expert, odds(route.odds, merit, largest, total));
        }
        memory.set(route.merits, row, expert, merit);
    }
    sync_storage();
    if comptime![route.groups > 1] {
        drop_worse_groups(memory, route, row);
    }
    for expert in range_stepped(thread(), experts, MOST_THREADS) {
        let place = rank(memory, route.merits, row, 0usize, experts, expert);
        if place < used {
            let weight = odds(route.odds, memory.float(route.scores, row, expert), largest, total);
            memory.set(route.y, row, place, expert as f32);
            memory.set(route.y, row, place + used, weight);
        }
    }
    sync_storage();
    if thread() == 0 {
        let mut sum = 1.0f32;
        if route.normalizes {
            sum = 1e-20;
            for place in 0..used {
                sum += memory.float(route.y, row, place + used);
            }
        }
        for place in 0..used {
            let factor = memory.float(route.factors, 0usize, memory.float(route.y, row, place) as usize);
            let weight = memory.float(route.y, row, place + used) / sum * factor;
            memory.set(route.y, row, place + used, weight);
        }
    }
}

#[cube]
fn odds(#[comptime] odds: Odds, score: f32, largest: f32, total: f32) -> f32 {
    match odds {
        Odds::Softmax => (score - largest).exp() / total,
        Odds::Sigmoid => sigmoid(score),
    }
}

#[cube]
fn drop_worse_groups(memory: &mut Memory, #[comptime] route: Route, row: usize) {
    let (experts, size) = comptime![(route.scores.width, route.scores.width / route.groups)];
    for group in range_stepped(thread(), route.groups, MOST_THREADS) {
        let mut best = f32::new(comptime![f32::MIN]);
        let mut second = f32::new(comptime![f32::MIN]);
        for expert in group * size..(group + 1) * size {
            let merit = memory.float(route.merits, row, expert);
            second = second.max(best.min(merit));
            best = best.max(merit);
        }
        if comptime![route.odds == Odds::Sigmoid && size > 1] {
            best += second;
        }
        memory.set(route.merits, row, group + experts, best);
    }
    sync_storage();
    for expert in range_stepped(thread(), experts, MOST_THREADS) {
        if rank(memory, route.merits, row, experts, route.groups, expert / size) >= route.kept_groups {
            memory.set(route.merits, row, expert, f32::new(comptime![f32::MIN]));
        }
    }
    sync_storage();
}

/// No two of the `count` merits from column `start` on have the same rank, even if they are NaN.
#[cube]
fn rank(memory: &Memory, #[comptime] merits: View, row: usize, start: usize, count: usize, own: usize) -> usize {
    let key = order_key(memory.word(merits, row, start + own));
    let mut better = 0usize;
    for other in 0..count {
        let theirs = order_key(memory.word(merits, row, start + other));
        better += usize::cast_from(theirs > key || (theirs == key && other < own));
    }
    better
}
