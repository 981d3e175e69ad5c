//! A kernel's arguments. Each buffer that it writes is bound once, however many values lie in it.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;

pub type Four = Vector<u32, Const<4>>;

#[derive(CubeType, CubeLaunch)]
pub struct Memory {
    pub words: Sequence<Box<[u32]>>,
    /// For loads of 16 bytes.
    pub vectors: Sequence<Box<[Four]>>,
    /// For what passes between workgroups.
    pub atoms: Sequence<Box<[Atomic<u32>]>>,
}

/// CubeCL passes arguments through `into`, which does not reborrow.
impl<'a> From<&'a mut MemoryExpand> for &'a MemoryExpand {
    fn from(memory: &'a mut MemoryExpand) -> Self {
        memory
    }
}

/// Rows of `width` words in one of the arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct View {
    pub argument: usize,
    pub start: usize,
    pub width: usize,
}

#[cube]
impl Memory {
    pub fn word(&self, #[comptime] view: View, row: usize, column: usize) -> u32 {
        self.words.index(view.argument)[row * view.width + column + view.start]
    }

    pub fn index(&self, #[comptime] view: View, row: usize, column: usize) -> usize {
        self.word(view, row, column) as usize
    }

    pub fn float(&self, #[comptime] view: View, row: usize, column: usize) -> f32 {
        f32::reinterpret(self.word(view, row, column))
    }

    pub fn biased(&self, #[comptime] bias: Option<View>, row: usize, column: usize, x: f32) -> f32 {
        if comptime![bias.is_some()] { x + self.float(comptime![bias.unwrap()], row, column) } else { x }
    }

    pub fn four(&self, #[comptime] argument: usize, at: usize) -> Four {
        self.vectors.index(argument)[at]
    }

    pub fn atom(&self, #[comptime] view: View, row: usize, column: usize) -> &Atomic<u32> {
        &self.atoms.index(view.argument)[row * view.width + column + view.start]
    }

    pub fn set_word(&mut self, #[comptime] view: View, row: usize, column: usize, word: u32) {
        self.words.index_mut(view.argument)[row * view.width + column + view.start] = word;
    }

    pub fn set(&mut self, #[comptime] view: View, row: usize, column: usize, value: f32) {
        self.set_word(view, row, column, u32::reinterpret(value));
    }
}

#[cube]
pub fn thread() -> usize {
    UNIT_POS_X as usize
}
