//! BERT's WordPiece, which GGUF calls `bert`. There a word's first piece starts with `▁`, and later ones lack `##`.

use regex_automata::meta::Regex;
use unicode_normalization::UnicodeNormalization;
use vicugna_formats::Metadata;

use super::sentencepiece::SPACE;
use super::vocabulary::Vocabulary;
use crate::{Result, keys};

/// A longer word is unknown, as in BERT. That also bounds the search for its pieces.
const MAX_WORD_CHARACTERS: usize = 100;
/// Punctuation and ideographs, each of which is a word.
const SINGLES: &str = concat!(
    r"\p{P}[:punct:]\u{3400}-\u{4DBF}\u{4E00}-\u{9FFF}\u{F900}-\u{FAFF}",
    r"\u{20000}-\u{2A6DF}\u{2A700}-\u{2B81F}\u{2B920}-\u{2CEAF}\u{2F800}-\u{2FA1F}",
);
const INVISIBLE: &str = r"[\p{Cc}\p{Cf}\p{Co}\u{FFFD}--\t\n\r]";

pub struct WordPiece {
    dropped: Regex,
    words: Regex,
    lowercases: bool,
    strips_accents: bool,
    unknown: Option<u32>,
}

impl WordPiece {
    pub fn new(metadata: &Metadata, unknown: Option<u32>) -> Result<Self> {
        let lowercases = metadata.optional(keys::LOWERCASE)?.unwrap_or(true);
        let strips_accents = metadata.optional(keys::STRIP_ACCENTS)?.unwrap_or(lowercases);
        let accents = if strips_accents { r"\p{Mn}" } else { "" };
        let regex = |pattern: String| Regex::new(&pattern).expect("the patterns of WordPiece are valid");
        let dropped = regex(format!("[{INVISIBLE}{accents}]+"));
        let words = regex(format!(r"[{SINGLES}]|[^\s{SINGLES}]+"));
        Ok(Self { dropped, words, lowercases, strips_accents, unknown })
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, ids: &mut Vec<u32>) {
        let text = self.normalize(text);
        for word in self.words.find_iter(&text) {
            match pieces(vocabulary, &text[word.range()]) {
                Some(pieces) => ids.extend(pieces),
                None => ids.extend(self.unknown),
            }
        }
    }

    fn normalize(&self, text: &str) -> String {
        let text = if self.strips_accents { text.nfd().collect() } else { text.to_owned() };
        let kept = self.dropped.split(&text).flat_map(|span| text[span.range()].chars());
        if self.lowercases { kept.flat_map(char::to_lowercase).collect() } else { kept.collect() }
    }
}

/// Takes the longest piece each time. `None` if some part of the word has none.
fn pieces(vocabulary: &Vocabulary, word: &str) -> Option<Vec<u32>> {
    if word.chars().count() > MAX_WORD_CHARACTERS {
        return None;
    }
    let spelled = [SPACE, word].concat();
    let (mut rest, mut ids) = (&spelled[..], Vec::new());
    while !rest.is_empty() {
        let (end, id) = (1..=rest.len()).rev().find_map(|end| Some((end, vocabulary.text_id(rest.get(..end)?)?)))?;
        ids.push(id);
        rest = &rest[end..];
    }
    Some(ids)
}
