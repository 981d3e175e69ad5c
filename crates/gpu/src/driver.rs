//! All that the back end asks of a vendor's API.

use crate::{Code, Result, Target};

/// Buffers and kernels must outlive the recordings that name them.
pub trait Driver: Send + Sync + Sized + 'static {
    /// Full of zeros when new.
    type Buffer: Send + Sync;
    type Kernel: Send + Sync;
    type Recording: Send;

    /// As `--device` spells it.
    fn name(&self) -> &'static str;
    fn target(&self) -> Target;

    /// What it and other programs have left of the device's memory, if the API tells.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// In one buffer.
    fn most_words(&self) -> usize {
        u32::MAX as usize
    }

    /// Does the part of loading whose result can be kept on disk.
    fn compile(&self, code: Code) -> Result<Code> {
        Ok(code)
    }

    fn allocate(&self, words: usize) -> Result<Self::Buffer>;
    fn load(&self, code: &Code) -> Result<Self::Kernel>;
    /// Each dispatch sees what the earlier ones wrote.
    fn record(&self, dispatches: &[Dispatch<Self::Buffer, Self::Kernel>]) -> Result<Self::Recording>;
    /// Does the commands in order, as one submission, and waits for them.
    fn run(&self, commands: &mut [Command<Self::Buffer, Self::Recording>]) -> Result<()>;
}

/// A buffer from its word `start` on.
pub struct Slice<'a, B> {
    pub buffer: &'a B,
    pub start: usize,
}

impl<B> Clone for Slice<'_, B> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

pub struct Dispatch<'a, B, K> {
    pub kernel: &'a K,
    pub arguments: Vec<Slice<'a, B>>,
    /// Workgroups in each dimension.
    pub grid: [u32; 3],
}

/// None is empty. Writes come first, and no two of them overlap.
pub enum Command<'a, B, R> {
    Write(Slice<'a, B>, &'a [u32]),
    Copy { from: Slice<'a, B>, to: Slice<'a, B>, words: usize },
    Replay(&'a R),
    Read(Slice<'a, B>, &'a mut [u32]),
}

#[derive(Clone, Debug)]
pub struct Description {
    pub name: String,
    pub kind: Kind,
    /// The driver's name and version.
    pub driver: String,
    /// `None` if the API does not tell.
    pub memory_bytes: Option<u64>,
    /// What it lacks, if it cannot be used.
    pub lack: Option<&'static str>,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Discrete,
    Integrated,
    Software,
}
