//! Norms, alone or at the start of a product. Both give the same bits.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;

use super::memory::thread;
use super::{MOST_THREADS, Memory, View};

#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub weight: View,
    pub bias: Option<View>,
    pub epsilon: f32,
    pub centers: bool,
}

/// The threads that take a run together.
fn team(x: View, norm: Norm) -> usize {
    (MOST_THREADS / (x.width / norm.weight.width).next_power_of_two()).max(1)
}

#[cube]
pub fn normalize(
    memory: &mut Memory,
    #[comptime] x: View,
    #[comptime] norm: Norm,
    #[comptime] y: View,
    row: usize,
    shared: &mut Shared<[f32]>,
) {
    let (length, team) = comptime![(norm.weight.width, team(x, norm))];
    for first in range_stepped(0usize, x.width, MOST_THREADS / team * length) {
        let start = first + thread() / team * length;
        let end = (start + length).min(x.width);
        let mut mean = 0.0f32;
        if norm.centers {
            for column in range_stepped(start + thread() % team, end, team) {
                mean += memory.float(x, row, column);
            }
            mean = team_sum(mean, team, shared) / comptime![length as f32];
        }
        let factor = inverse_size(memory, x, norm, row, start, mean, shared);
        for column in range_stepped(start + thread() % team, end, team) {
            let value = memory.float(x, row, column) - mean;
            let value = scaled(memory, norm, value, factor, column - start);
            let value = memory.biased(norm.bias, 0usize, column - start, value);
            memory.set(y, row, column, value);
        }
    }
}

/// Of the run that starts at column `start`.
#[cube]
pub fn inverse_size(
    memory: &Memory,
    #[comptime] x: View,
    #[comptime] norm: Norm,
    row: usize,
    start: usize,
    mean: f32,
    shared: &mut Shared<[f32]>,
) -> f32 {
    let (length, team) = comptime![(norm.weight.width, team(x, norm))];
    let mut squares = 0.0f32;
    for column in range_stepped(start + thread() % team, (start + length).min(x.width), team) {
        let value = memory.float(x, row, column) - mean;
        squares = fma(value, value, squares);
    }
    1.0 / (team_sum(squares, team, shared) / comptime![length as f32] + norm.epsilon).sqrt()
}

#[cube]
pub fn scaled(memory: &Memory, #[comptime] norm: Norm, x: f32, factor: f32, column: usize) -> f32 {
    x * factor * memory.float(norm.weight, 0usize, column)
}

/// Up to 16 members add up the others' shares, and then everyone adds up theirs.
#[cube]
fn team_sum(own: f32, #[comptime] team: usize, shared: &mut Shared<[f32]>) -> f32 {
    let adders = comptime![team.min(16)];
    shared[thread()] = own;
    sync_cube();
    if thread() % team < adders {
        let mut sum = 0.0f32;
        for share in 0..team / adders {
            sum += shared[thread() + share * adders];
        }
        shared[thread()] = sum;
    }
    sync_cube();
    let mut total = 0.0f32;
    for adder in 0..adders {
        total += shared[thread() / team * team + adder];
    }
    sync_cube();
    total
}
