//! How to load a model, and how it was loaded.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use crate::{CacheFormats, Error, Overrides, Placement, Purpose, Ranks, Result, Setup, Warning};

/// The default leaves every choice to the library.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub placement: Placement,
    /// Shares the layers out among these. Only rank 0 opens the model, and the others [follow](Ranks::follow).
    pub ranks: Option<Ranks>,
    /// Gives prompts on a GPU the arithmetic of replies, so that no result depends on the load or the cache. It is much
    /// slower. The CPU always does so.
    pub exact_prompts: bool,
    /// Hears of what happens after the load, such as a lost GPU.
    pub on_warning: Option<fn(&Warning)>,
    /// The most tokens in a prompt and its reply. `None` or 0 is the model's own, or as much of it as fits in memory.
    pub context: Option<usize>,
    /// `None` is [`default_threads`](crate::default_threads).
    pub threads: Option<usize>,
    /// The most tokens of a prompt in one step, and so between two chances to interrupt it. `None` is 512.
    pub step_rows: Option<usize>,
    /// How many requests a [`Service`](crate::Service) works on at once. `None` is 1.
    pub slots: Option<usize>,
    pub cache: CacheFormats,
    /// How far the cache may grow for several requests and their prefixes, memory permitting. It always holds one
    /// whole context.
    pub cache_bytes: u64,
    /// Whether weights are copied into the kernels' layout, or read from the mapped file. `None` copies if they fit.
    pub repack: Option<bool>,
    /// Jinja source that replaces the model's chat template.
    pub chat_template: Option<String>,
    pub overrides: Overrides,
    /// A small model with the same vocabulary, which guesses ahead. It changes the speed, and never a reply.
    pub draft_model: Option<PathBuf>,
    /// Leaves out the model's own layer for guessing ahead, which otherwise serves if there is no `draft_model`.
    pub skips_own_drafter: bool,
    pub adapters: Vec<Adapter>,
    /// Keeps the weights from being swapped out.
    pub lock_weights: bool,
    /// The bytes of the host's memory that the model may plan for. `None` is what is [available](crate::available_memory).
    pub memory: Option<u64>,
}

/// A LoRA adapter in a GGUF file.
#[derive(Clone, Debug, PartialEq)]
pub struct Adapter {
    pub path: PathBuf,
    /// Unless [`Settings::strengths`](crate::Settings::strengths) has another.
    pub strength: f32,
}

/// A loaded model's sizes, and the choices that were made for it.
#[derive(Clone, Debug)]
pub struct Info {
    /// Its name in GGUF files, such as `llama`.
    pub family: String,
    pub parameters: u64,
    pub weight_bytes: u64,
    pub purpose: Purpose,
    /// The number of tokens, with any padding.
    pub vocabulary: usize,
    /// The numbers in a row of the output: an embedding's, for a model that embeds.
    pub output_width: usize,
    pub context: usize,
    pub trained_context: usize,
    /// The size of the cache when it is full. Memory is taken as it fills.
    pub cache_bytes: u64,
    /// The most that the model can come to take of the host's memory, with its cache and its draft model.
    pub memory_bytes: u64,
    pub step_rows: usize,
    pub slots: usize,
    pub(crate) setup: Arc<Mutex<Setup>>,
    pub threads: usize,
    pub instruction_set: &'static str,
    pub repacked: bool,
    pub adapters: Vec<Adapter>,
}

impl Info {
    /// It changes if a GPU is lost.
    pub fn setup(&self) -> Setup {
        self.setup.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Any pooling counts as embedding.
    pub fn expect(&self, wanted: Purpose) -> Result<()> {
        let is_met = std::mem::discriminant(&self.purpose) == std::mem::discriminant(&wanted);
        if is_met { Ok(()) } else { Err(Error::WrongPurpose { wanted: wanted.verb(), loaded: self.purpose }) }
    }
}
