//! A model's tokenizer and template.

use std::path::Path;
use std::sync::Arc;

use crate::files::add_folder_tokenizer;
use crate::formats::Metadata;
use crate::text::{self, ChatTemplate, Tokenizer};
use crate::{Error, Result, Warning};

/// The part of a model that is built while the back end prepares the weights.
pub struct Language {
    pub tokenizer: Tokenizer,
    template: Result<ChatTemplate, Arc<text::Error>>,
    pub(crate) has_template: bool,
}

impl Language {
    pub(crate) fn new(path: &Path, mut metadata: Metadata, template: Option<ChatTemplate>) -> Result<Self> {
        add_folder_tokenizer(path, &mut metadata)?;
        Ok(Self {
            tokenizer: Tokenizer::from_metadata(&metadata)?,
            has_template: template.is_some() || metadata.contains("tokenizer.chat_template"),
            template: template.map_or_else(|| ChatTemplate::from_metadata(&metadata), Ok).map_err(Arc::new),
        })
    }

    /// An error if the model's own does not compile.
    pub fn template(&self) -> Result<&ChatTemplate> {
        self.template.as_ref().map_err(|error| Error::Template(error.clone()))
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = Warning> {
        let of_template = self.template.iter().flat_map(|template| template.warnings());
        self.tokenizer.warnings().iter().chain(of_template).cloned().map(Warning::Text)
    }
}
