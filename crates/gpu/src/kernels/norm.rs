//! Norms, and sums over the threads of a workgroup.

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

impl Norm {
    /// The threads that take a run together. It decides the order of the sums, so it depends on nothing else.
    fn team(self) -> usize {
        self.weight.width.div_ceil(4).next_power_of_two().min(MOST_THREADS)
    }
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
    let (length, team) = comptime![(norm.weight.width, norm.team())];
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
        let mut squares = 0.0f32;
        for column in range_stepped(start + thread() % team, end, team) {
            let value = memory.float(x, row, column) - mean;
            squares = fma(value, value, squares);
        }
        let factor = inverse_root(team_sum(squares, team, shared), length, norm.epsilon);
        for column in range_stepped(start + thread() % team, end, team) {
            let value = memory.float(x, row, column) - mean;
            let value = value * factor * memory.float(norm.weight, 0usize, column - start);
            let value = memory.biased(norm.bias, 0usize, column - start, value);
            memory.set(y, row, column, value);
        }
    }
}

#[cube]
pub fn inverse_root(squares: f32, #[comptime] count: usize, #[comptime] epsilon: f32) -> f32 {
    1.0 / (squares / comptime![count as f32] + epsilon).sqrt()
}

/// Up to 16 members add up the others' shares, and then everyone adds up theirs.
#[cube]
pub fn team_sum(own: f32, #[comptime] team: usize, shared: &mut Shared<[f32]>) -> f32 {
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
