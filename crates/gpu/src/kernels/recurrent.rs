//! The ops with recurrent state, which go row by row with that state in registers.
//!
//! State cannot go back, so proposed rows leave it as it is and wait in a *stash*. A sequence's next step starts with those
//! that were accepted.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;
use vicugna_program::DeltaNet;

use super::memory::thread;
use super::numbers::sigmoid;
use super::{MOST_THREADS, Memory, View};

/// The columns of a row of `sequences`: its first row in the step, the number of rows, and so on.
pub const SEQUENCE_WORDS: usize = 6;

#[derive(Clone, Copy, Debug)]
pub struct Recurrence {
    pub count: View,
    pub sequences: View,
    /// Has a row for each slot.
    pub states: View,
    /// Has a row for each slot's first proposed row, then for each one's second, and so on.
    pub stash: View,
    pub slots: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Conv {
    pub recurrence: Recurrence,
    pub x: View,
    pub weight: View,
    pub y: View,
}

#[derive(Clone, Copy, Debug)]
pub struct Delta {
    pub recurrence: Recurrence,
    pub inputs: [View; 3],
    pub key_heads: usize,
    pub key_width: usize,
    pub value_width: usize,
    pub rates: View,
    pub biases: View,
    pub y: View,
}

/// A sequence's rows, counted from the first accepted one.
#[derive(CubeType)]
struct Course {
    /// Added to such a count, it gives a row of the step.
    shift: usize,
    accepted: usize,
    certain: usize,
    all: usize,
    slot: usize,
    is_fresh: bool,
}

#[cube]
fn course(memory: &Memory, #[comptime] sequences: View) -> Course {
    let own = CUBE_POS_Y as usize;
    let accepted = memory.index(sequences, own, 3usize);
    let all = accepted + memory.index(sequences, own, 1usize);
    Course {
        shift: memory.index(sequences, own, 0usize) - accepted,
        accepted,
        certain: all - memory.index(sequences, own, 2usize),
        all,
        slot: memory.index(sequences, own, 4usize),
        is_fresh: memory.word(sequences, own, 5usize) != 0,
    }
}

/// A thread takes a column.
#[cube]
pub fn convolve(memory: &mut Memory, #[comptime] conv: Conv) {
    let (own, taps) = comptime![(conv.recurrence, conv.weight.width)];
    let column = CUBE_POS_X as usize * MOST_THREADS + thread();
    if CUBE_POS_Y < memory.word(own.count, 0usize, 0usize) && column < conv.x.width {
        let course = course(memory, own.sequences);
        let mut window = Array::<f32>::new(taps);
        #[unroll]
        for tap in 0..taps {
            window[tap] =
                select(course.is_fresh, 0.0f32, memory.float(own.states, course.slot, column + tap * conv.x.width));
        }
        for at in 0..course.all + 1 {
            if at == course.certain {
                #[unroll]
                for tap in 0..taps {
                    memory.set(own.states, course.slot, column + tap * conv.x.width, window[tap]);
                }
            }
            if at < course.all {
                #[unroll]
                for tap in 1..taps {
                    window[tap - 1] = window[tap];
                }
                if at < course.accepted {
                    window[taps - 1] = memory.float(own.stash, at * own.slots + course.slot, column);
                } else {
                    window[taps - 1] = memory.float(conv.x, at + course.shift, column);
                    let mut sum = 0.0f32;
                    #[unroll]
                    for tap in 0..taps {
                        sum = fma(memory.float(conv.weight, column, tap), window[tap], sum);
                    }
                    memory.set(conv.y, at + course.shift, column, sum);
                }
                if at >= course.certain {
                    memory.set(own.stash, (at - course.certain) * own.slots + course.slot, column, window[taps - 1]);
                }
            }
        }
    }
}

/// What a head needs of a row: its query, key, value, `a` and `b`.
pub fn head_words(key_width: usize, value_width: usize) -> usize {
    2 * key_width + value_width + 2
}

/// A workgroup takes a head, and a thread one column of its matrix.
#[cube]
pub fn delta(memory: &mut Memory, #[comptime] net: Delta) {
    let (own, keys, values) = comptime![(net.recurrence, net.key_width, net.value_width)];
    let words = comptime![head_words(keys, values)];
    let head = CUBE_POS_X as usize;
    if CUBE_POS_Y < memory.word(own.count, 0usize, 0usize) {
        let course = course(memory, own.sequences);
        let start = head * (keys * values) + thread();
        let mut row = Shared::<[f32]>::new_slice(words);
        let mut state = Array::<f32>::new(keys);
        #[unroll]
        for key in 0..keys {
            state[key] = select(course.is_fresh, 0.0f32, memory.float(own.states, course.slot, start + key * values));
        }
        for at in 0..course.all + 1 {
            if at == course.certain {
                #[unroll]
                for key in 0..keys {
                    memory.set(own.states, course.slot, start + key * values, state[key]);
                }
            }
            if at < course.all {
                for index in range_stepped(thread(), words, values) {
                    if at < course.accepted {
                        row[index] = memory.float(own.stash, at * own.slots + course.slot, head * words + index);
                    } else {
                        row[index] = head_input(memory, net, at + course.shift, index);
                    }
                    if at >= course.certain {
                        memory.set(
                            own.stash,
                            (at - course.certain) * own.slots + course.slot,
                            head * words + index,
                            row[index],
                        );
                    }
                }
                sync_cube();
                let y = advance(memory, net, &row, &mut state);
                if at >= course.accepted {
                    memory.set(net.y, at + course.shift, head * values + thread(), y);
                }
                sync_cube();
            }
        }
    }
}

#[cube]
fn head_input(memory: &Memory, #[comptime] net: Delta, row: usize, index: usize) -> f32 {
    let (keys, all_keys) = comptime![(net.key_width, net.key_heads * net.key_width)];
    let head = CUBE_POS_X as usize;
    let gates = 2 * keys + net.value_width;
    if index < 2 * keys {
        memory.float(
            comptime![net.inputs[0]],
            row,
            index / keys * all_keys + head % net.key_heads * keys + index % keys,
        )
    } else if index < gates {
        memory.float(comptime![net.inputs[0]], row, head * net.value_width + index + 2 * (all_keys - keys))
    } else {
        select(
            index == gates,
            memory.float(comptime![net.inputs[1]], row, head),
            memory.float(comptime![net.inputs[2]], row, head),
        )
    }
}

#[cube]
fn advance(memory: &Memory, #[comptime] net: Delta, row: &Shared<[f32]>, state: &mut Array<f32>) -> f32 {
    let (keys, gates) = comptime![(net.key_width, 2 * net.key_width + net.value_width)];
    let head = CUBE_POS_X as usize;
    let a = row[gates] + memory.float(net.biases, 0usize, head);
    let decay = (memory.float(net.rates, 0usize, head) * softplus(a)).exp();
    let mut query_squares = 0.0f32;
    let mut key_squares = 0.0f32;
    for key in 0..keys {
        query_squares = fma(row[key], row[key], query_squares);
        key_squares = fma(row[key + keys], row[key + keys], key_squares);
    }
    let key_factor = 1.0 / (key_squares + comptime![DeltaNet::EPSILON]).sqrt();
    let mut recalled = 0.0f32;
    #[unroll]
    for key in 0..keys {
        recalled = fma(row[keys + key], state[key], recalled);
    }
    let change = (row[thread() + 2 * keys] - recalled * decay * key_factor) * sigmoid(row[gates + 1]) * key_factor;
    let mut y = 0.0f32;
    #[unroll]
    for key in 0..keys {
        state[key] = fma(row[keys + key], change, state[key] * decay);
        y = fma(row[key], state[key], y);
    }
    y / ((query_squares + comptime![DeltaNet::EPSILON]) * comptime![keys as f32]).sqrt()
}

/// A device's logarithm is coarse near 1, so a series takes over there.
#[cube]
fn softplus(x: f32) -> f32 {
    let small = (-x.abs()).exp();
    x.max(0.0) + select(small < 0.01, small * (1.0 - small * (0.5 - small / 3.0)), (1.0 + small).ln())
}
