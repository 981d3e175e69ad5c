//! A transformers folder as the checkpoint that llama.cpp's converter would make of it.

mod config;
pub mod deepseek2;
mod delta_net;
mod experts;
pub mod gemma4;
mod general;
mod pooling;
mod rope;
mod tensors;

use std::path::Path;

use vicugna_formats::{Checkpoint, Value, safetensors};

use crate::blocks::WINDOW_PATTERN;
use crate::families::Family;
use crate::net::{EMBEDDINGS, GUESS_INPUT, GUESSING_LAYERS, OUTPUT};
use crate::{POOLING_KEY, Purpose, Result, build};
use config::Config;
pub use tensors::{Names, Renamed, decoder_name};

/// Keys of `config.json` that change a model's answers unless its family reads them: each with what it asks for, and the
/// values, as they print, at which it asks for nothing.
const UNSUPPORTED: [(&str, &str, &[&str]); 7] = [
    ("quantization_config", "a quantisation other than GGUF's", &[]),
    ("quantization", "a quantisation other than GGUF's", &[]),
    ("hidden_act", "another activation than SiLU", &["silu", "swish"]),
    ("is_causal", "bidirectional attention", &["true"]),
    ("use_bidirectional_attention", "bidirectional attention", &["false"]),
    ("rope_interleaved", "interleaved RoPE", &["false"]),
    ("dual_chunk_attention_config", "dual chunk attention", &[]),
];

// What transformers assumes when `config.json` is silent.
const DEFAULT_EPSILON: f32 = 1e-6;
const DEFAULT_WINDOW: u32 = 4096;

/// Maps a folder of `config.json` and safetensors files, under GGUF's keys and tensor names. No matrix is copied.
///
/// It refuses whatever [`build`] would. The result has no tokenizer: `tokenizer.ggml.model` is `none` until one is added.
pub fn import(folder: impl AsRef<Path>) -> Result<Checkpoint> {
    let folder = folder.as_ref();
    let mut config = Config::read(folder.join("config.json"))?.of_text_model();
    let model_type: String = config.get("model_type")?;
    let family = Family::of_model_type(&model_type)?;
    family.spellings.iter().for_each(|(usual, own)| config.alias(usual, own));
    family.defaults.iter().filter(|(own, _)| *own == model_type).for_each(|(_, json)| config.assume(json));
    let mut foreign = UNSUPPORTED.iter().filter(|(key, ..)| !family.own_keys.contains(key));
    foreign.try_for_each(|(key, feature, neutral)| config.refuse(key, feature, neutral))?;

    let (mut checkpoint, pooling) = (tensors::rename(&safetensors::open(folder)?, family)?, pooling::read(folder)?);
    let needs_logits = family.purpose == Purpose::Generate && pooling.is_none();
    if needs_logits && config.optional("tie_word_embeddings")? == Some(false) && checkpoint.get(OUTPUT).is_none() {
        return Err(config.error("`tie_word_embeddings` is false, but the weights lack `lm_head.weight`"));
    }
    checkpoint.metadata = general::describe(folder, family.name, &checkpoint)?;

    let mut import = Import::new(config, checkpoint, family)?;
    import.set_purpose(pooling.map_or(family.purpose, Purpose::Embed));
    (family.import)(&mut import)?;
    import.checkpoint.metadata.insert("tokenizer.ggml.model", "none");
    build(&import.checkpoint)?;
    Ok(import.checkpoint)
}

/// A folder on its way to being a checkpoint.
pub struct Import {
    pub config: Config,
    pub head_width: u32,
    pub checkpoint: Checkpoint,
    pub layers: usize,
    family: &'static Family,
}

impl Import {
    /// Starts with the shapes that all families state alike.
    fn new(config: Config, checkpoint: Checkpoint, family: &'static Family) -> Result<Self> {
        // As `u16`, these bound what the import allocates. `build` applies the real limits.
        let layers: u16 = config.get("num_hidden_layers")?;
        let heads: std::num::NonZeroU16 = config.get("num_attention_heads")?;
        let (heads, width) = (u32::from(heads.get()), config.get::<u32>("hidden_size")?);
        let head_width = config.optional::<u16>("head_dim")?.map_or((width / heads).min(u16::MAX.into()), u32::from);

        let counts = [
            ("block_count", layers.into()),
            ("context_length", config.get(config.spelling(&["max_position_embeddings", "max_sequence_length"]))?),
            ("embedding_length", width),
            ("attention.head_count", heads),
            ("attention.head_count_kv", config.optional("num_key_value_heads")?.unwrap_or(heads)),
            ("attention.key_length", head_width),
            ("attention.value_length", head_width),
            ("vocab_size", checkpoint.tensor(EMBEDDINGS)?.rows() as u32),
        ];
        let mut import = Self { config, head_width, checkpoint, family, layers: layers.into() };
        counts.into_iter().for_each(|(key, count)| import.set(key, count));
        import.copy("intermediate_size", "feed_forward_length")?;
        Ok(import)
    }

    /// Sets a count from `config.json`, if it is there.
    pub fn copy(&mut self, from: &str, key: &str) -> Result<()> {
        self.config.optional::<u32>(from)?.into_iter().for_each(|count| self.set(key, count));
        Ok(())
    }

    /// Counts the layer for multi-token prediction, if there is one. It follows the others, or has `mtp` for its number.
    pub fn guessing_layer(&mut self) {
        let own = format!("blk.{}.", self.layers);
        let tensors =
            self.checkpoint.tensors().map(|tensor| tensor.clone().renamed(tensor.name().replace("blk.mtp.", &own)));
        self.checkpoint = Checkpoint::new(self.checkpoint.metadata.clone(), tensors);
        if self.checkpoint.get(&format!("{own}{GUESS_INPUT}.weight")).is_some() {
            self.layers += 1;
            self.set("block_count", self.layers as u32);
            self.set(GUESSING_LAYERS, 1u32);
        }
    }

    /// For the `chosen` norms, whose weights transformers keeps less one.
    pub fn add_one_to_norms(&mut self, chosen: impl Fn(&str) -> bool) {
        let norms =
            self.checkpoint.tensors().filter(|tensor| tensor.name().ends_with("norm.weight") && chosen(tensor.name()));
        for norm in Vec::from_iter(norms.map(|norm| tensors::mapped(norm, |weight| weight + 1.0))) {
            self.checkpoint.insert(norm);
        }
    }

    /// The settings that the decoders state alike.
    pub fn rms_norm_and_rope(&mut self) -> Result<()> {
        self.set("attention.layer_norm_rms_epsilon", self.config.optional("rms_norm_eps")?.unwrap_or(DEFAULT_EPSILON));
        rope::import(self)
    }

    pub fn set_purpose(&mut self, purpose: Purpose) {
        if let Some(number) = purpose.number() {
            self.set(POOLING_KEY, number);
        }
    }

    /// Sets one of the family's own keys.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.checkpoint.metadata.insert(format!("{}.{key}", self.family.name), value);
    }

    /// Gives a window to the layers that `layer_types` lists, or in folders without that key, to the `usual` ones.
    pub fn sliding_window(&mut self, usual: impl Fn(usize) -> bool) -> Result<()> {
        let Some(window) = self.config.nullable_or("sliding_window", DEFAULT_WINDOW)? else { return Ok(()) };
        let slides = |name: &String| match name.as_str() {
            "full_attention" => Ok(false),
            "sliding_attention" => Ok(true),
            _ => Err(self.config.unsupported("layer_types", "another kind of layer than full or sliding attention")),
        };
        let pattern: Vec<bool> = match self.config.optional::<Vec<String>>("layer_types")? {
            Some(types) => types.iter().map(slides).collect::<Result<_>>()?,
            None => (0..self.layers).map(usual).collect(),
        };
        self.set("attention.sliding_window", window);
        if pattern.contains(&false) {
            self.set(WINDOW_PATTERN, pattern);
        }
        Ok(())
    }

    /// Reorders the outputs of these projections in every layer, so that RoPE's pairs lie side by side.
    pub fn interleave_head_halves(&mut self, projections: &[&str]) {
        let chosen = |name: &str| name.rsplit('.').nth(1).is_some_and(|stem| projections.contains(&stem));
        let originals: Vec<_> = self.checkpoint.tensors().filter(|tensor| chosen(tensor.name())).cloned().collect();
        for tensor in originals {
            self.checkpoint.insert(tensors::interleave_halves(tensor, self.head_width as usize));
        }
    }
}
