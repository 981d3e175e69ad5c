//! Reads a buffer and does nothing else, to measure the memory's speed.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;

use super::memory::thread;
use super::{MOST_THREADS, Memory, View};

const LOADS: usize = 16;
/// For each workgroup.
pub const WORDS: usize = 4 * LOADS * MOST_THREADS;

/// Reads the first argument of vectors. It writes to `y` only if that is not all zeros.
#[cube]
pub fn scan(memory: &mut Memory, #[comptime] y: View) {
    let mut all = Vector::<u32, Const<4>>::new(0u32);
    #[unroll]
    for load in 0..LOADS {
        all |= memory.four(0usize, (CUBE_POS_X as usize * LOADS + load) * MOST_THREADS + thread());
    }
    if (all.extract(0usize) | all.extract(1usize) | all.extract(2usize) | all.extract(3usize)) != 0 {
        memory.set_word(y, 0usize, 0usize, 1u32);
    }
}
