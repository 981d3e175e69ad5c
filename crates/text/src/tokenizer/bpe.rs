//! BPE with a list of merges, which GGUF calls `gpt2`. In most vocabularies it works on bytes.

use std::borrow::Cow;
use std::ops::Range;

use hashbrown::HashMap;
use unicode_normalization::{UnicodeNormalization, is_nfc};
use vicugna_formats::Metadata;

use super::index::Index;
use super::merge::Merger;
use super::rules::{Rule, Spelling};
use super::sentencepiece::{self, SPACE};
use super::split::{Pattern, split};
use super::vocabulary::Vocabulary;
use crate::{Result, keys};

const MOST_KNOWN_WORDS: usize = 1 << 16;

/// The character that spells each byte: itself if it is visible in Latin-1, or else the next one from U+0100 on.
const LETTERS: [char; 256] = {
    let (mut letters, mut byte, mut spare) = (['\0'; 256], 0, 0x100);
    while byte < 256 {
        let visible = matches!(byte, 0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF);
        letters[byte] = char::from_u32(if visible { byte as u32 } else { spare }).unwrap();
        spare += !visible as u32;
        byte += 1;
    }
    letters
};

/// The inverse of [`LETTERS`].
const BYTES: [Option<u8>; 0x144] = {
    let (mut bytes, mut byte) = ([None; 0x144], 0);
    while byte < 256 {
        bytes[LETTERS[byte] as usize] = Some(byte as u8);
        byte += 1;
    }
    bytes
};

pub struct Bpe {
    patterns: Vec<Pattern>,
    /// Pairs spelled `left right`. They stay text: turning them into ids would take three look-ups each at every load.
    merges: Index,
    /// `None` for a byte that has no token. The publisher's tokenizer drops it.
    letters: [Option<char>; 256],
    rule: &'static Rule,
    composes: bool,
    unknown: Option<u32>,
}

impl Bpe {
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary, rule: &'static Rule) -> Result<Self> {
        Ok(Self {
            patterns: rule.patterns.iter().copied().map(Pattern::new).collect(),
            merges: Index::new(metadata.get(keys::MERGES)?),
            letters: LETTERS.map(|letter| vocabulary.text_id(letter.encode_utf8(&mut [0; 4])).map(|_| letter)),
            rule,
            unknown: vocabulary.declared(metadata, keys::UNKNOWN)?,
            composes: metadata.optional(keys::NFC)?.unwrap_or(rule.composes),
        })
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, ids: &mut Vec<u32>) {
        let text = if self.composes && !is_nfc(text) { Cow::Owned(text.nfc().collect()) } else { Cow::Borrowed(text) };
        let text = self.rule.prepare.map_or(Cow::Borrowed(&*text), |prepare| prepare(&text).into());
        let (mut merger, mut spelled, mut key) = (Merger::default(), String::new(), String::new());
        let mut encode_word = |word: &str, ids: &mut Vec<u32>| {
            spelled.clear();
            match self.rule.spelling {
                Spelling::Bytes => spelled.extend(word.bytes().filter_map(|byte| self.letters[usize::from(byte)])),
                Spelling::Characters => spelled.push_str(word),
                Spelling::Spaces => spelled.push_str(&word.replace(' ', SPACE)),
                Spelling::Words => spelled.push_str(word.trim()),
            }
            if self.rule.ignores_merges
                && let Some(id) = vocabulary.text_id(&spelled)
            {
                return ids.push(id);
            }
            let rank = |pair: &str, cut: usize| {
                key.clear();
                key.extend([&pair[..cut], " ", &pair[cut..]]);
                self.merges.position(&key)
            };
            for symbol in merger.merge(&spelled, rank) {
                match vocabulary.text_id(symbol) {
                    Some(id) => ids.push(id),
                    None if self.rule.spelling == Spelling::Characters => ids.extend(self.unknown),
                    None if self.rule.spelling != Spelling::Bytes => {
                        ids.extend(symbol.bytes().filter_map(|byte| vocabulary.id(&format!("<0x{byte:02X}>"))));
                    }
                    None => ids.extend(symbol.matches(|_| true).filter_map(|letter| vocabulary.text_id(letter))),
                }
            }
        };
        // Where each word's ids are already. Most words of a long text have come before.
        let mut known = HashMap::<&str, Range<usize>>::new();
        split(&self.patterns, &text, &mut |word| match known.get(word) {
            Some(earlier) => ids.extend_from_within(earlier.clone()),
            None => {
                let start = ids.len();
                encode_word(word, ids);
                known.extend((known.len() < MOST_KNOWN_WORDS).then_some((word, start..ids.len())));
            }
        });
    }

    /// Appends the bytes that a normal token's name spells.
    pub fn unspell(&self, name: &str, bytes: &mut Vec<u8>) {
        if self.rule.spelling == Spelling::Bytes {
            unspell_bytes(name, bytes)
        } else {
            sentencepiece::unspell(name, bytes)
        }
    }
}

fn unspell_bytes(name: &str, bytes: &mut Vec<u8>) {
    for letter in name.chars() {
        match BYTES.get(letter as usize) {
            Some(&Some(byte)) => bytes.push(byte),
            _ => bytes.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
}
