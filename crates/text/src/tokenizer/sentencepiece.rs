//! SentencePiece's BPE with byte fallback, which GGUF calls `llama`.

use vicugna_formats::Metadata;

use super::merge::Merger;
use super::vocabulary::{Vocabulary, check_one_each};
use crate::{Error, Result, keys};

/// How the vocabulary spells a space.
pub const SPACE: &str = "▁";

/// Which stretches of text between whole tokens get a space in front.
#[derive(Clone, Copy, PartialEq)]
enum Prefix {
    None,
    Every,
    /// Each that does not start with a space.
    EveryBare,
    /// The first, unless it starts with a space.
    FirstBare,
}

pub struct SentencePiece {
    scores: Vec<f32>,
    /// Each byte's token, or else the unknown token.
    bytes: [Option<u32>; 256],
    prefix: Prefix,
}

impl SentencePiece {
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary, unknown: Option<u32>) -> Result<Self> {
        let scores = metadata.optional(keys::SCORES)?.unwrap_or_else(|| vec![0.0; vocabulary.len()]);
        check_one_each(keys::SCORES, scores.len(), vocabulary.len())?;
        let prefix = match (metadata.optional(keys::ADD_SPACE_PREFIX)?, metadata.optional(keys::PREPEND_SCHEME)?) {
            (Some(false), _) | (_, Some("never")) => Prefix::None,
            (_, None) => Prefix::Every,
            (_, Some("always")) => Prefix::EveryBare,
            (_, Some("first")) => Prefix::FirstBare,
            (_, Some(other)) => {
                let problem = format!("is `{other}`, and should be always, first or never");
                return Err(Error::BadVocabulary { key: keys::PREPEND_SCHEME, problem });
            }
        };
        let bytes = std::array::from_fn(|byte| vocabulary.id(&format!("<0x{byte:02X}>")).or(unknown));
        Ok(Self { scores, bytes, prefix })
    }

    pub fn prefixes_space(&self) -> bool {
        self.prefix != Prefix::None
    }

    /// `ids` is empty if `text` is the first stretch.
    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, ids: &mut Vec<u32>) {
        let mut spelled = text.replace(' ', SPACE);
        let prefixed = match self.prefix {
            Prefix::None => false,
            Prefix::Every => true,
            Prefix::EveryBare => !spelled.starts_with(SPACE),
            Prefix::FirstBare => ids.is_empty() && !spelled.starts_with(SPACE),
        };
        if prefixed {
            spelled.insert_str(0, SPACE);
        }
        let rank = |pair: &str, _| vocabulary.text_id(pair).map(|id| falling_order(self.scores[id as usize]));
        for symbol in Merger::default().merge(&spelled, rank) {
            match vocabulary.text_id(symbol) {
                Some(id) => ids.push(id),
                None => ids.extend(symbol.bytes().filter_map(|byte| self.bytes[usize::from(byte)])),
            }
        }
    }
}

/// An integer that falls as `score` rises.
fn falling_order(score: f32) -> u32 {
    if score < 0.0 { score.to_bits() } else { i32::MAX as u32 - score.abs().to_bits() }
}

/// Appends the bytes that a normal token's name spells.
pub fn unspell(name: &str, bytes: &mut Vec<u8>) {
    bytes.extend_from_slice(name.replace(SPACE, " ").as_bytes());
}
