//! How to load a model, and how it was loaded.

use crate::CacheFormat;

/// The default leaves every choice to the library.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The most tokens in a prompt and its reply. `None` or 0 is the model's own, or as much of it as fits in memory.
    pub context: Option<usize>,
    /// `None` is [`default_threads`](crate::default_threads).
    pub threads: Option<usize>,
    /// The most tokens of a prompt in one step, and so between two chances to interrupt it. `None` is 512.
    pub step_rows: Option<usize>,
    /// How many requests a [`Service`](crate::Service) works on at once. `None` is 1.
    pub slots: Option<usize>,
    pub cache: CacheFormat,
    /// How far the cache may grow for several requests and their prefixes, memory permitting. It always holds one
    /// whole context.
    pub cache_bytes: u64,
    /// Whether weights are copied into the kernels' layout, or read from the mapped file. `None` copies if they fit.
    pub repack: Option<bool>,
    /// Jinja source that replaces the model's chat template.
    pub chat_template: Option<String>,
}

/// A loaded model's sizes, and the choices that were made for it.
#[derive(Clone, Debug)]
pub struct Info {
    /// Its name in GGUF files, such as `llama`.
    pub family: String,
    pub parameters: u64,
    pub weight_bytes: u64,
    /// The number of logits.
    pub vocabulary: usize,
    pub context: usize,
    pub trained_context: usize,
    /// The size of the cache when it is full. Memory is taken as it fills.
    pub cache_bytes: u64,
    pub step_rows: usize,
    pub slots: usize,
    pub threads: usize,
    pub instruction_set: &'static str,
    pub repacked: bool,
}
