//! The flags of the commands that write replies, and the options and settings that come of them.

use anyhow::Result;
use clap::Args;
use vicugna_api::{Model, Options, Settings};

use super::Count;
use super::model::{DraftFlags, EngineFlags, ModelFlags};
use super::sampling::SamplingFlags;
use super::template::TemplateFlags;

#[derive(Args)]
pub struct ReplyFlags {
    #[command(flatten)]
    pub model: ModelFlags,
    #[command(flatten)]
    template: TemplateFlags,
    #[command(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    drafts: DraftFlags,
}

impl ReplyFlags {
    /// Finds what is wrong whatever the model.
    pub fn check(&self) -> Result<()> {
        self.sampling.apply(&mut Settings::default())
    }

    pub fn options(&self, context: Option<Count>) -> Result<Options> {
        Ok(Options { chat_template: self.template.source()?, ..self.engine.options(context.and_then(Count::positive)) })
    }

    /// The model's own settings, with the flags laid over them.
    pub fn settings(&self, model: &Model, max_tokens: Option<Count>) -> Result<Settings> {
        let mut settings = Settings { max_tokens: max_tokens.and_then(|count| count.0), ..model.settings() };
        self.sampling.apply(&mut settings)?;
        self.template.apply(&mut settings);
        self.drafts.apply(&mut settings);
        Ok(settings)
    }
}
