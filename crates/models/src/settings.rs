//! A family's own keys in the metadata, read with their limits.

use std::fmt::Display;

use vicugna_formats::{FromValue, Metadata};

use crate::families::Family;
use crate::{Error, Result};

/// Keys that change a model's answers unless its family reads them: each with what it asks for, and the values, as they
/// print, at which it asks for nothing.
const UNSUPPORTED: [(&str, &str, &[&str]); 19] = [
    ("expert_count", "a mixture of experts", &["0"]),
    ("nextn_predict_layers", "multi-token prediction", &["0"]),
    ("hidden_activation", "another activation than SiLU", &["silu"]),
    ("embedding_scale", "scaling of the embeddings", &["0", "1"]),
    ("residual_scale", "scaling of the residuals", &["0", "1"]),
    ("logit_scale", "scaling of the logits", &["0", "1"]),
    ("attn_logit_softcapping", "soft capping", &["0"]),
    ("final_logit_softcapping", "soft capping", &["0"]),
    ("attention.causal", "bidirectional attention", &["true"]),
    ("attention.scale", "its own scale of attention", &["0"]),
    ("attention.clamp_kqv", "clamping in attention", &["0"]),
    ("attention.max_alibi_bias", "ALiBi", &["0"]),
    ("attention.rope_pattern", "a choice of layers for RoPE", &[]),
    ("rope.dimension_sections", "multimodal RoPE", &[]),
    ("rope.freq_base_swa", "a second RoPE base", &[]),
    ("attention.temperature_scale", "attention that sharpens with depth", &["0"]),
    ("rope.scaling.yarn_ext_factor", "a variant of YaRN", &["1"]),
    ("rope.scaling.yarn_log_multiplier", "a variant of YaRN", &["0"]),
    ("expert_gating_func", "another choice of experts than by softmax", &["0", "1"]),
];

/// Present when the weights are stored rotated, under their usual names.
const HADAMARD_KEY: &str = "prism.hadamard.version";

/// The keys that start with the family's name, which is left out here: `block_count` is `llama.block_count`.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    metadata: &'a Metadata,
    pub family: &'static str,
}

impl<'a> Settings<'a> {
    pub fn new(metadata: &'a Metadata, family: &Family) -> Result<Self> {
        let settings = Self { metadata, family: family.name };
        for (key, feature, neutral) in UNSUPPORTED.into_iter().filter(|(key, ..)| !family.own_keys.contains(key)) {
            if settings.printed(key).is_some_and(|value| !neutral.contains(&value.as_str())) {
                return Err(settings.unsupported(key, feature));
            }
        }
        match metadata.value(HADAMARD_KEY).map(ToString::to_string) {
            Some(found) => Err(Error::Unsupported { feature: "a Hadamard rotation", key: HADAMARD_KEY.into(), found }),
            None => Ok(settings),
        }
    }

    pub fn optional<T: FromValue<'a>>(self, key: &str) -> Result<Option<T>> {
        Ok(self.metadata.optional(&self.full(key))?)
    }

    /// A number from 1 to `most`, which must be there.
    pub fn count(self, key: &str, most: usize) -> Result<usize> {
        self.check_count(key, self.metadata.get(&self.full(key))?, most)
    }

    /// A number from 1 to `most`. The default is checked too, since it derives from other settings.
    pub fn count_or(self, key: &str, default: usize, most: usize) -> Result<usize> {
        self.check_count(key, self.optional(key)?.unwrap_or(default), most)
    }

    /// As [`Settings::count`], for a key that may instead have an entry for each layer.
    pub fn count_at(self, key: &str, layer: usize, most: usize) -> Result<usize> {
        match self.metadata.get::<Vec<usize>>(&self.full(key)) {
            Ok(list) => self.check_count(key, list.get(layer).copied().unwrap_or(0), most),
            Err(_) => self.count(key, most),
        }
    }

    /// A finite number above zero, which must be there.
    pub fn positive(self, key: &str) -> Result<f32> {
        let number: f32 = self.metadata.get(&self.full(key))?;
        self.require(key, number, number > 0.0 && number.is_normal(), "a finite number above zero")
    }

    pub fn positive_or(self, key: &str, default: f32) -> Result<f32> {
        if self.metadata.contains(&self.full(key)) { self.positive(key) } else { Ok(default) }
    }

    /// A finite number above zero, for a key at which zero means none.
    pub fn factor(self, key: &str) -> Result<Option<f32>> {
        self.optional::<f32>(key)?.filter(|&factor| factor != 0.0).map(|_| self.positive(key)).transpose()
    }

    /// A list with an entry for each layer, which must be there.
    pub fn per_layer<T>(self, key: &str, layers: usize) -> Result<Vec<T>>
    where
        Vec<T>: FromValue<'a>,
    {
        let list: Vec<T> = self.metadata.get(&self.full(key))?;
        self.require(key, list.len(), list.len() == layers, format_args!("of length {layers}"))?;
        Ok(list)
    }

    /// Gives `value` back if it is `valid`.
    pub fn require<T: Display>(self, key: &str, value: T, valid: bool, expected: impl Display) -> Result<T> {
        if valid {
            return Ok(value);
        }
        Err(Error::BadSetting { key: self.full(key), expected: expected.to_string(), found: value.to_string() })
    }

    pub fn unsupported(self, key: &str, feature: &'static str) -> Error {
        Error::Unsupported { feature, key: self.full(key), found: self.printed(key).unwrap_or_default() }
    }

    fn check_count(self, key: &str, count: usize, most: usize) -> Result<usize> {
        self.require(key, count, (1..=most).contains(&count), format_args!("from 1 to {most}"))
    }

    fn printed(self, key: &str) -> Option<String> {
        self.metadata.value(&self.full(key)).map(ToString::to_string)
    }

    fn full(self, key: &str) -> String {
        format!("{}.{key}", self.family)
    }
}
