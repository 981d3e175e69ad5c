//! Text to token ids, by the vocabulary in a model's metadata.
//!
//! Tokens that are matched whole are found first. The model of the vocabulary's kind cuts the text between them.

mod bpe;
pub(crate) mod ends;
mod index;
pub(crate) mod literals;
mod merge;
mod model;
pub(crate) mod patterns;
mod pieces;
pub(crate) mod rules;
pub(crate) mod sentencepiece;
mod split;
pub(crate) mod vocabulary;
mod wordpiece;

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use vicugna_formats::Metadata;

use self::literals::{Literals, Part};
use self::model::{Frame, Model};
use self::pieces::Pieces;
use self::vocabulary::{Kind, Vocabulary};
use crate::infill::InfillTokens;
use crate::{Detokenizer, Error, Result, Warning, keys};

/// What [`Tokenizer::encode`] does about special tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    /// Adds BOS and EOS if the model wants them and the text does not have them already.
    pub add_special: bool,
    /// Reads the name of a control token as that token, not as text.
    pub parse_special: bool,
}

impl Encoding {
    /// Nothing but the text.
    pub const PLAIN: Self = Self { add_special: false, parse_special: false };
    /// A whole text, which has no say in control tokens.
    pub const TEXT: Self = Self { add_special: true, parse_special: false };
    /// A whole prompt, whose author may write control tokens.
    pub const PROMPT: Self = Self { add_special: true, parse_special: true };
}

/// A model's tokenizer: byte-level BPE, SentencePiece or WordPiece.
pub struct Tokenizer {
    vocabulary: Vocabulary,
    model: Model,
    pieces: Pieces,
    frame: Frame,
    ends: Vec<u32>,
    pub(crate) control: Literals,
    pub(crate) markers: Literals,
    pub(crate) control_and_markers: Literals,
    added: Literals,
    pub(crate) infill: Option<InfillTokens>,
    /// Built for the first grammar.
    pub(crate) grammars: OnceLock<llguidance::ParserFactory>,
    warnings: Vec<Warning>,
}

impl Tokenizer {
    /// Reads the `tokenizer.ggml.*` keys.
    pub fn from_metadata(metadata: &Metadata) -> Result<Self> {
        let kind = metadata.optional::<&str>(keys::MODEL)?.filter(|&kind| kind != "none" && kind != "no_vocab");
        let kind = kind.ok_or(Error::NoTokenizer)?;
        let mut vocabulary = Vocabulary::from_metadata(metadata)?;
        let mut warnings = Vec::new();
        let (model, frame) = Model::new(kind, metadata, &vocabulary, &mut warnings)?;
        frame.bos.iter().chain(&frame.eos).for_each(|&id| vocabulary.make_control(id));
        let ends = ends::find(metadata, &vocabulary)?;
        ends.iter().for_each(|&id| vocabulary.make_control(id));
        Ok(Self {
            pieces: model.pieces(&vocabulary),
            control: Literals::new(&vocabulary, &[Kind::Control, Kind::Shown]),
            markers: Literals::new(&vocabulary, &[Kind::Marker]),
            control_and_markers: Literals::new(&vocabulary, &[Kind::Control, Kind::Shown, Kind::Marker]),
            added: Literals::new(&vocabulary, &[Kind::Added]),
            infill: InfillTokens::find(metadata, &vocabulary)?,
            grammars: OnceLock::new(),
            vocabulary,
            model,
            frame,
            ends,
            warnings,
        })
    }

    /// What the user should be told about this tokenizer.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The ids of `text`, in `O(n log n)` time. Markers such as `<think>` are always read as their tokens.
    pub fn encode(&self, text: &str, encoding: Encoding) -> Vec<u32> {
        let structure = if encoding.parse_special { &self.control_and_markers } else { &self.markers };
        let mut ids = self.encode_parts(structure.split(text), Cow::Borrowed);
        if encoding.add_special {
            self.add_bos(&mut ids);
            let eos = self.frame.eos.filter(|eos| self.frame.adds_eos && ids.last() != Some(eos));
            ids.extend(eos);
        }
        ids
    }

    /// The text of a whole sequence, without its control tokens. For a stream, see [`Detokenizer`].
    pub fn decode(&self, ids: &[u32]) -> String {
        let mut detokenizer = Detokenizer::default().starting_text();
        ids.iter().map(|&id| detokenizer.push(self, id)).collect()
    }

    /// The text of `ids`, with the names of control tokens.
    pub fn spell(&self, ids: &[u32]) -> String {
        let mut detokenizer = Detokenizer::default().showing_control(true);
        ids.iter().map(|&id| detokenizer.push(self, id)).collect()
    }

    /// The number of tokens.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.vocabulary.len()
    }

    /// The bytes of a token, which may be part of a character. A control token gives its name; an unused token, or an
    /// id past the end, gives nothing.
    pub fn piece(&self, id: u32) -> &[u8] {
        self.pieces.get(id)
    }

    /// The token that the vocabulary spells `name`, such as `<|fim_prefix|>`.
    pub fn id(&self, name: &str) -> Option<u32> {
        self.vocabulary.id(name)
    }

    /// Whether the token is structure that a reader should not see.
    pub fn is_control(&self, id: u32) -> bool {
        self.vocabulary.kind(id) == Kind::Control
    }

    /// The tokens that end a reply, in rising order: EOS, and the ends of turns and of tool calls.
    pub fn end_tokens(&self) -> &[u32] {
        &self.ends
    }

    pub fn bos(&self) -> Option<u32> {
        self.frame.bos
    }

    pub fn eos(&self) -> Option<u32> {
        self.frame.eos
    }

    /// Whether the model wants BOS before each text.
    pub fn adds_bos(&self) -> bool {
        self.frame.adds_bos && self.frame.bos.is_some()
    }

    /// The ids of a text in which not even a marker is a token.
    pub(crate) fn encode_verbatim(&self, text: &str) -> Vec<u32> {
        self.encode_parts([Part::Text(text)].into_iter().filter(|_| !text.is_empty()), Cow::Borrowed)
    }

    /// Tokens that spell exactly `text`, with no space before it. They need not be the usual ones.
    pub(crate) fn encode_continuation(&self, text: &str, parse_special: bool) -> Vec<u32> {
        match self.prefixes_space() {
            true => crate::grammar::factory_for(self).tok_env().tokenize(text),
            false => self.encode(text, Encoding { add_special: false, parse_special }),
        }
    }

    pub(crate) fn prefixes_space(&self) -> bool {
        self.model.prefixes_space()
    }

    pub(crate) fn add_bos(&self, ids: &mut Vec<u32>) {
        if let Some(bos) = self.frame.bos.filter(|bos| self.frame.adds_bos && ids.first() != Some(bos)) {
            ids.insert(0, bos);
        }
    }

    /// No stretch of text becomes a control token or a marker, whatever `prepare` makes of it.
    pub(crate) fn encode_parts<'a>(
        &self,
        parts: impl Iterator<Item = Part<'a>>,
        prepare: impl Fn(&'a str) -> Cow<'a, str>,
    ) -> Vec<u32> {
        let mut ids = Vec::new();
        for part in parts {
            match part {
                Part::Token(id) => ids.push(id),
                Part::Text(text) => self.added.split(&prepare(text)).for_each(|part| match part {
                    Part::Token(id) => ids.push(id),
                    Part::Text(text) => self.model.encode(&self.vocabulary, text, &mut ids),
                }),
            }
        }
        ids
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tokenizer").field("len", &self.len()).finish_non_exhaustive()
    }
}
