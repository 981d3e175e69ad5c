//! A kernel's arguments. Each buffer that it writes is bound once, however many values lie in it.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;

/// The words that caches move together.
pub const LINE: usize = 32;

pub type Four = Vector<u32, Const<4>>;

#[derive(CubeType, CubeLaunch)]
pub struct Memory {
    pub words: Sequence<Box<[u32]>>,
    /// For loads of 16 bytes.
    pub vectors: Sequence<Box<[Four]>>,
    /// For what passes between workgroups.
    pub atoms: Sequence<Box<[Atomic<u32>]>>,
    #[cube(comptime)]
    pub overlaps: bool,
    #[cube(comptime)]
    pub unrolls: bool,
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

impl View {
    /// The same words, with each row cut into so many.
    pub fn cut(self, shares: usize) -> Self {
        Self { width: self.width / shares, ..self }
    }
}

#[cube]
impl Memory {
    /// The next launch may start once all workgroups of this one have come here.
    pub fn admit_next(&self) {
        if comptime![self.overlaps] {
            gpu_asm!("griddepcontrol.launch_dependents;");
        }
    }

    /// Until this returns, earlier launches may still run. So only weights, constants and feeds may be read before it.
    pub fn wait(&self) {
        if comptime![self.overlaps] {
            gpu_asm!("griddepcontrol.wait;");
        }
    }

    /// A hint to bring the line of 32 words into the device's last cache, which is never stale.
    pub fn prefetch(&self, #[comptime] view: View, column: usize) {
        if comptime![self.overlaps] {
            let words = self.words.index(view.argument);
            let address = words[column + view.start..column + view.start + 1].as_ptr();
            gpu_asm!("prefetch.global.L2 [{}];", mem_in(_) address, options(explicit_mem));
        }
    }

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
