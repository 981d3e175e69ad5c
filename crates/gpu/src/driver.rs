//! All that the back end asks of a vendor's API.

use crate::{Code, Language, Result};

/// Buffers and kernels must outlive the recordings that name them.
pub trait Driver: Send + Sync + Sized + 'static {
    /// Full of zeros when new.
    type Buffer: Send + Sync;
    type Kernel: Send + Sync;
    type Recording: Send;

    /// As `--device` spells it.
    fn name(&self) -> &'static str;
    fn language(&self) -> Language;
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

pub struct Dispatch<'a, B, K> {
    pub kernel: &'a K,
    pub arguments: Vec<Slice<'a, B>>,
    /// Workgroups in each dimension.
    pub grid: [u32; 3],
}

/// None is empty, and no two writes overlap.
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
    pub memory_bytes: u64,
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
