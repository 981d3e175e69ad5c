//! The tokens as the file spells them, and the kind of each.

use vicugna_formats::{Metadata, Strings};

use super::index::Index;
use crate::{Error, Result, keys};

/// Gemma has tokens for these tags. They are a user's ordinary text, unlike `<think>` or `<tool_call>`.
const HTML_TAGS: &str = "a b bbox blockquote body caption code div em footer h1 h2 h3 h4 h5 h6 html i iframe img li s \
                         span strong sub sup table tbody td tfoot th thead tr u ul";

/// Some files call these control tokens, but a reply cannot be parsed without them.
const REPLY_MARKERS: &str = r#"<think> </think> [THINK] [/THINK] <|channel> <channel|> <tool_call> </tool_call> [TOOL_CALLS]
    [ARGS] <arg_key> </arg_key> <arg_value> </arg_value> <|tool_call> <tool_call|> <|"|> <|tool_call_start|> <|tool_call_end|>"#;
/// The same holds for these, but they also make up a chat's turns.
const HEADER_MARKERS: [&str; 5] = ["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"];

/// The values of `tokenizer.ggml.token_type`.
pub mod token_type {
    pub const NORMAL: i32 = 1;
    pub const UNKNOWN: i32 = 2;
    pub const CONTROL: i32 = 3;
    pub const USER_DEFINED: i32 = 4;
    pub const UNUSED: i32 = 5;
    pub const BYTE: i32 = 6;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Normal,
    /// One byte, spelled like `<0x0A>`.
    Byte,
    /// Ordinary text that is matched whole before the rest is split, such as a run of spaces.
    Added,
    /// Structure that shows in a reply, such as `<think>`.
    Marker,
    /// Structure that shows in a reply, and that no message may hold.
    Shown,
    /// Structure that a reader never sees, such as `<|im_end|>`.
    Control,
    Unused,
}

pub struct Vocabulary {
    tokens: Index,
    kinds: Vec<Kind>,
}

impl Vocabulary {
    pub fn from_metadata(metadata: &Metadata) -> Result<Self> {
        let tokens: &Strings = metadata.get(keys::TOKENS)?;
        let types = metadata.optional(keys::TOKEN_TYPES)?.unwrap_or_else(|| vec![token_type::NORMAL; tokens.len()]);
        check_one_each(keys::TOKEN_TYPES, types.len(), tokens.len())?;
        let kinds = tokens.iter().zip(types).map(|(name, token_type)| Kind::of(name, token_type)).collect();
        Ok(Self { tokens: Index::new(tokens), kinds })
    }

    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    /// Each token's name and kind, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Kind)> {
        self.tokens.strings().iter().zip(self.kinds.iter().copied())
    }

    /// Ids past the end are unused: a model may have more outputs than its tokenizer has tokens.
    pub fn kind(&self, id: u32) -> Kind {
        self.kinds.get(id as usize).copied().unwrap_or(Kind::Unused)
    }

    pub fn name(&self, id: u32) -> &str {
        &self.tokens.strings()[id as usize]
    }

    pub fn id(&self, name: &str) -> Option<u32> {
        self.tokens.position(name)
    }

    /// Like [`Self::id`], for the tokens that plain text may turn into.
    pub fn text_id(&self, name: &str) -> Option<u32> {
        self.id(name).filter(|&id| matches!(self.kind(id), Kind::Normal | Kind::Added))
    }

    /// The token that `key` names, if it names one. Some converters write -1 or an id past the end for "none".
    pub fn declared(&self, metadata: &Metadata, key: &str) -> Result<Option<u32>> {
        let id = metadata.optional::<i64>(key)?.and_then(|id| u32::try_from(id).ok());
        Ok(id.filter(|&id| (id as usize) < self.len()))
    }

    /// Corrects files that label their control tokens as text.
    pub fn make_control(&mut self, id: u32) {
        if is_bracketed(self.name(id)) {
            self.kinds[id as usize] = Kind::Control;
        }
    }
}

impl Kind {
    fn of(name: &str, token_type: i32) -> Self {
        match token_type {
            token_type::NORMAL => Self::Normal,
            token_type::BYTE => Self::Byte,
            token_type::CONTROL | token_type::USER_DEFINED if HEADER_MARKERS.contains(&name) => Self::Shown,
            token_type::CONTROL if REPLY_MARKERS.split_ascii_whitespace().any(|marker| marker == name) => Self::Marker,
            token_type::UNKNOWN | token_type::CONTROL => Self::Control,
            token_type::USER_DEFINED if is_bracketed(name) && !is_html(name) => Self::Marker,
            token_type::USER_DEFINED => Self::Added,
            _ => Self::Unused,
        }
    }
}

/// Checks that the array under `key` has an item for each token.
pub fn check_one_each(key: &'static str, items: usize, tokens: usize) -> Result<()> {
    if items < tokens {
        return Err(Error::BadVocabulary { key, problem: format!("has {items} items for {tokens} tokens") });
    }
    Ok(())
}

/// The byte that a name like `<0x0A>` stands for.
pub fn named_byte(name: &str) -> Option<u8> {
    let digits = name.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}

fn is_bracketed(name: &str) -> bool {
    name.len() > 2 && name.starts_with(['<', '[']) && name.ends_with(['>', ']'])
}

fn is_html(name: &str) -> bool {
    let tag = name.trim_start_matches(['<', '/']).trim_end_matches('>');
    HTML_TAGS.split(' ').any(|known| known == tag)
}
