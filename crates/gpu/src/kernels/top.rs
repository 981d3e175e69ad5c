//! The largest entries of a row. A pass sorts segments of it and keeps the start of each, until one is left.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;

use super::memory::thread;
use super::numbers::order_key;
use super::{MOST_THREADS, Memory, View};

pub use super::numbers::from_order_key;

pub const SEGMENT: usize = 2048;
/// With more, passes would shrink a row too slowly.
pub const MOST_KEPT: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Top {
    pub count: View,
    /// Logits in the first pass, and like `y` in later ones.
    pub x: View,
    pub is_first: bool,
    pub kept: usize,
    /// A key and a token for each entry that is kept.
    pub y: View,
}

#[cube]
pub fn select_best(memory: &mut Memory, #[comptime] top: Top) {
    let row = CUBE_POS_Y as usize;
    if row < memory.index(top.count, 0usize, 0usize) {
        let mut keys = Shared::<[u32]>::new_slice(SEGMENT);
        let mut tokens = Shared::<[u32]>::new_slice(SEGMENT);
        for own in range_stepped(thread(), SEGMENT, MOST_THREADS) {
            let at = CUBE_POS_X as usize * SEGMENT + own;
            keys[own] = 0;
            tokens[own] = at as u32;
            if top.is_first {
                if at < top.x.width {
                    keys[own] = order_key(memory.word(top.x, row, at));
                }
            } else if 2 * at < top.x.width {
                keys[own] = memory.word(top.x, row, 2 * at);
                tokens[own] = memory.word(top.x, row, 2 * at + 1);
            }
        }
        sync_cube();
        sort(&mut keys, &mut tokens);
        if thread() < top.kept {
            let at = 2 * (CUBE_POS_X as usize * top.kept + thread());
            memory.set_word(top.y, row, at, keys[thread()]);
            memory.set_word(top.y, row, at + 1, tokens[thread()]);
        }
    }
}

/// Batcher's bitonic sort: the largest key first, and ties by token.
#[cube]
fn sort(keys: &mut Shared<[u32]>, tokens: &mut Shared<[u32]>) {
    for level in 0..comptime![SEGMENT.ilog2() as usize] {
        for pass in 0..level + 1 {
            let shift = level - pass;
            for pair in range_stepped(thread(), SEGMENT / 2, MOST_THREADS) {
                let left = pair + ((pair >> shift) << shift);
                let right = left + (1usize << shift);
                let (key, token) = (keys[left], tokens[left]);
                let is_better = key > keys[right] || (key == keys[right] && token < tokens[right]);
                if usize::cast_from(is_better) == (left >> (level + 1)) & 1 {
                    let (other_key, other_token) = (keys[right], tokens[right]);
                    keys[left] = other_key;
                    tokens[left] = other_token;
                    keys[right] = key;
                    tokens[right] = token;
                }
            }
            sync_cube();
        }
    }
}
