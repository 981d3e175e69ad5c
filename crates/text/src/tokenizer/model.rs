//! The three ways to cut plain text into tokens, and what a file of each kind may leave unsaid.

use vicugna_formats::Metadata;

use super::bpe::Bpe;
use super::pieces::Pieces;
use super::rules;
use super::sentencepiece::{self, SentencePiece};
use super::vocabulary::Vocabulary;
use super::wordpiece::WordPiece;
use crate::{Error, Result, Warning, keys};

pub enum Model {
    Bpe(Box<Bpe>),
    SentencePiece(Box<SentencePiece>),
    WordPiece(WordPiece),
}

/// The tokens around a text, and whether they are added to it.
pub struct Frame {
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    pub adds_bos: bool,
    pub adds_eos: bool,
}

impl Model {
    /// `kind` is the value of `tokenizer.ggml.model`.
    pub fn new(
        kind: &str,
        metadata: &Metadata,
        vocabulary: &Vocabulary,
        warnings: &mut Vec<Warning>,
    ) -> Result<(Self, Frame)> {
        let token = |key, name| Ok::<_, Error>(vocabulary.declared(metadata, key)?.or_else(|| vocabulary.id(name)));
        let flag = |key, default| Ok::<_, Error>(metadata.optional(key)?.unwrap_or(default));
        let frame = |bos, eos, adds_bos, adds_eos| {
            let (adds_bos, adds_eos) = (flag(keys::ADD_BOS, adds_bos)?, flag(keys::ADD_EOS, adds_eos)?);
            Ok::<_, Error>(Frame { bos, eos, adds_bos, adds_eos })
        };
        match kind {
            "gpt2" | "gemma4" | "whitespace" => {
                let stated = if kind == "gpt2" { metadata.optional::<&str>(keys::PRE)? } else { Some(kind) };
                let name = stated.filter(|name| !name.is_empty()).unwrap_or_else(|| {
                    warnings.push(Warning::NoPreTokenizer);
                    "default"
                });
                let rule = rules::named(name).ok_or_else(|| Error::UnknownPreTokenizer(name.to_owned()))?;
                let (bos, eos) = (vocabulary.declared(metadata, keys::BOS)?, vocabulary.declared(metadata, keys::EOS)?);
                let model = Bpe::new(metadata, vocabulary, rule)?;
                Ok((Self::Bpe(model.into()), frame(bos, eos, rule.adds_bos, false)?))
            }
            "llama" => {
                let model = SentencePiece::new(metadata, vocabulary, token(keys::UNKNOWN, "<unk>")?)?;
                let (bos, eos) = (token(keys::BOS, "<s>")?, token(keys::EOS, "</s>")?);
                Ok((Self::SentencePiece(model.into()), frame(bos, eos, true, false)?))
            }
            "bert" => {
                let model = WordPiece::new(metadata, token(keys::UNKNOWN, "[UNK]")?)?;
                let (bos, eos) = (token(keys::BOS, "[CLS]")?, token(keys::SEPARATOR, "[SEP]")?);
                Ok((Self::WordPiece(model), Frame { bos, eos, adds_bos: true, adds_eos: true }))
            }
            other => Err(Error::UnknownTokenizer(other.to_owned())),
        }
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, ids: &mut Vec<u32>) {
        match self {
            Self::Bpe(model) => model.encode(vocabulary, text, ids),
            Self::SentencePiece(model) => model.encode(vocabulary, text, ids),
            Self::WordPiece(model) => model.encode(vocabulary, text, ids),
        }
    }

    pub fn pieces(&self, vocabulary: &Vocabulary) -> Pieces {
        match self {
            Self::Bpe(model) => Pieces::new(vocabulary, |name, bytes| model.unspell(name, bytes)),
            Self::SentencePiece(_) | Self::WordPiece(_) => Pieces::new(vocabulary, sentencepiece::unspell),
        }
    }

    pub fn prefixes_space(&self) -> bool {
        match self {
            Self::Bpe(_) => false,
            Self::SentencePiece(model) => model.prefixes_space(),
            Self::WordPiece(_) => true,
        }
    }
}
