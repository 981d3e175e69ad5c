//! The parts of `tokenizer.json` that matter here. The two long lists are read without building a JSON tree.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

#[derive(Deserialize)]
pub struct Description {
    #[serde(default)]
    pub added_tokens: Vec<AddedToken>,
    #[serde(default)]
    pub normalizer: Value,
    #[serde(default)]
    pub pre_tokenizer: Value,
    #[serde(default)]
    pub post_processor: Value,
    pub model: Model,
}

#[derive(Deserialize)]
pub struct AddedToken {
    pub id: u32,
    pub content: String,
    #[serde(default)]
    pub special: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Model {
    /// Absent in the oldest files.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub vocab: Vocab,
    pub merges: Vec<Merge>,
    pub unk_token: Option<String>,
    pub byte_fallback: bool,
    pub ignore_merges: bool,
    pub continuing_subword_prefix: Option<String>,
    pub end_of_word_suffix: Option<String>,
}

/// Names and ids. Empty for Unigram's list, so that such a file is refused for its kind and not for its syntax.
#[derive(Default)]
pub struct Vocab(pub Vec<(String, u32)>);

/// `left right`, which newer files write as a pair.
pub struct Merge(pub String);

/// The steps of a normalizer, pre-tokenizer or post-processor, with sequences flattened.
pub fn steps(stage: &Value) -> Vec<&Value> {
    match ["normalizers", "pretokenizers", "processors"].iter().find_map(|key| stage[key].as_array()) {
        Some(inner) => inner.iter().flat_map(steps).collect(),
        None if stage.is_null() => Vec::new(),
        None => vec![stage],
    }
}

impl<'de> Deserialize<'de> for Vocab {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Vocab {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("tokens with their ids")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| self)
    }
}

impl<'de> Deserialize<'de> for Merge {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(String::new()))
    }
}

impl<'de> Visitor<'de> for Merge {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a pair of tokens")
    }

    fn visit_str<E: Error>(self, pair: &str) -> Result<Self, E> {
        Ok(Self(pair.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut halves: A) -> Result<Self, A::Error> {
        let mut half = |index| halves.next_element::<String>()?.ok_or_else(|| A::Error::invalid_length(index, &self));
        Ok(Self([half(0)?, half(1)?].join(" ")))
    }
}
