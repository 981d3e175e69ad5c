//! From a stream of token ids to a stream of text.

use crate::Tokenizer;

/// Turns tokens into text as they come. The bytes of a character are held back until it is whole, so a stream that
/// ends within a character ends before it. Bytes that cannot be UTF-8 become U+FFFD.
///
/// By default it continues a text, and control tokens give nothing.
#[derive(Clone, Debug, Default)]
pub struct Detokenizer {
    unfinished: Vec<u8>,
    shows_control: bool,
    at_start: bool,
}

impl Detokenizer {
    /// Whether control tokens give their names, such as `<|im_end|>`.
    pub fn showing_control(self, shows_control: bool) -> Self {
        Self { shows_control, ..self }
    }

    /// The stream starts a text, so the space that SentencePiece and WordPiece put before the first word is dropped.
    pub fn starting_text(self) -> Self {
        Self { at_start: true, ..self }
    }

    /// Whether it holds the start of a character.
    pub fn is_mid_character(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// Takes the next token and returns the characters that it completes.
    pub fn push(&mut self, tokenizer: &Tokenizer, id: u32) -> String {
        let mut piece = tokenizer.piece(id);
        if tokenizer.is_control(id) {
            piece = if self.shows_control { piece } else { &[] };
        } else if std::mem::take(&mut self.at_start) && tokenizer.prefixes_space() {
            piece = piece.strip_prefix(b" ").unwrap_or(piece);
        }
        self.unfinished.extend_from_slice(piece);

        let tail = self.unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_continue = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let ready = self.unfinished.len() - if may_continue { tail.len() } else { 0 };
        String::from_utf8_lossy(self.unfinished.drain(..ready).as_slice()).into_owned()
    }
}
