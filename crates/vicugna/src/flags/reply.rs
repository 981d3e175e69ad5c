//! The flags of the commands that write replies, and the options and settings that come of them.

use std::sync::OnceLock;

use anyhow::Result;
use clap::Args;
use vicugna_api::{Grammar, Model, Options, Settings};

use super::Count;
use super::grammar::GrammarFlags;
use super::model::{DraftFlags, EngineFlags, ModelFlags};
use super::overrides::OverrideFlags;
use super::sampling::SamplingFlags;
use super::template::TemplateFlags;

#[derive(Args)]
pub struct ReplyFlags {
    /// When the context is full, drop the oldest turns or tokens and go on. The system prompt stays [default: off]
    #[arg(long, alias = "!--no-context-shift", env = "LLAMA_ARG_CONTEXT_SHIFT")]
    context_shift: Option<bool>,
    /// With --context-shift, how many of the first tokens also stay; -1 is as many as can
    #[arg(long, value_name = "N", default_value = "0")]
    keep: Count,
    /// Do what `vicugna list` does, and nothing else
    #[arg(long, alias = "-cl")]
    pub cache_list: bool,
    #[command(flatten)]
    pub model: ModelFlags,
    #[command(flatten)]
    template: TemplateFlags,
    #[command(flatten)]
    grammar: GrammarFlags,
    #[command(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    pub engine: EngineFlags,
    #[command(flatten)]
    drafts: DraftFlags,
    #[command(flatten)]
    overrides: OverrideFlags,
    /// Its file may be a pipe, which can be read only once.
    #[arg(skip)]
    checked_grammar: OnceLock<Option<Grammar>>,
}

impl ReplyFlags {
    /// Finds what is wrong whatever the model.
    pub fn check(&self) -> Result<()> {
        self.grammar()?;
        self.sampling.apply(&mut Settings::default())
    }

    pub fn options(&self, context: Option<Count>) -> Result<Options> {
        Ok(Options {
            chat_template: self.template.source()?,
            overrides: self.overrides.overrides(),
            draft_model: self.drafts.fetch(&self.model)?,
            skips_own_drafter: self.drafts.is_off(),
            ..self.engine.options(context.and_then(Count::positive))?
        })
    }

    /// The model's own settings, with the flags laid over them.
    pub fn settings(&self, model: &Model, max_tokens: Option<Count>) -> Result<Settings> {
        let mut settings = Settings { max_tokens: max_tokens.and_then(|count| count.0), ..model.settings() };
        self.sampling.apply(&mut settings)?;
        self.template.apply(&mut settings);
        self.drafts.apply(&mut settings);
        settings.grammar = self.grammar()?.clone();
        settings.context_shift = (self.context_shift == Some(true)).then(|| self.keep.0.unwrap_or(usize::MAX));
        Ok(settings)
    }

    fn grammar(&self) -> Result<&Option<Grammar>> {
        let read = if self.checked_grammar.get().is_none() { self.grammar.read()? } else { None };
        Ok(self.checked_grammar.get_or_init(|| read))
    }
}
