//! A model's tokenizer and template.

use std::path::Path;
use std::sync::Arc;

use crate::engine::Lexicon;
use crate::files::add_folder_tokenizer;
use crate::formats::Metadata;
use crate::text::{self, ChatTemplate, RankingPrompt, Tokenizer};
use crate::{Error, Overrides, Result, Warning};

/// The part of a model that is built while the back end prepares the weights.
pub struct Language {
    pub tokenizer: Tokenizer,
    template: Result<ChatTemplate, Arc<text::Error>>,
    pub(crate) has_template: bool,
    /// `None` for an encoder.
    pub(crate) ranking: Option<RankingPrompt>,
}

impl Language {
    pub(crate) fn new(
        path: &Path,
        mut metadata: Metadata,
        template: Option<ChatTemplate>,
        overrides: &Overrides,
        is_encoder: bool,
    ) -> Result<Self> {
        add_folder_tokenizer(path, &mut metadata)?;
        overrides.set_keys(&mut metadata);
        Ok(Self {
            ranking: (!is_encoder).then(|| RankingPrompt::from_metadata(&metadata)).transpose()?,
            tokenizer: Tokenizer::from_metadata(&metadata)?,
            has_template: template.is_some() || metadata.contains("tokenizer.chat_template"),
            template: template.map_or_else(|| ChatTemplate::from_metadata(&metadata), Ok).map_err(Arc::new),
        })
    }

    /// An error if the model's own does not compile.
    pub fn template(&self) -> Result<&ChatTemplate> {
        self.template.as_ref().map_err(|error| Error::Template(error.clone()))
    }

    pub(crate) fn warnings(&self, chats: bool) -> impl Iterator<Item = Warning> {
        let of_template = self.template.iter().filter(move |_| chats).flat_map(|template| template.warnings());
        self.tokenizer.warnings().iter().chain(of_template).cloned().map(Warning::Text)
    }
}

impl Lexicon for Language {
    fn spelling(&self, token: u32) -> &[u8] {
        if self.tokenizer.is_control(token) { &[] } else { self.tokenizer.piece(token) }
    }

    fn end_tokens(&self) -> &[u32] {
        self.tokenizer.end_tokens()
    }
}
