//! The flags for a chat template and its variables.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::{Map, Value};
use vicugna_api::Settings;

use super::on_or_off;
use crate::input;

#[derive(Args)]
#[command(next_help_heading = "Chat template")]
pub struct TemplateFlags {
    /// A Jinja template to use in place of the model's, or chatml
    #[arg(long, env = "LLAMA_ARG_CHAT_TEMPLATE", value_name = "JINJA", conflicts_with = "chat_template_file")]
    chat_template: Option<String>,
    /// A file that holds such a template
    #[arg(long, env = "LLAMA_ARG_CHAT_TEMPLATE_FILE", value_name = "FILE", conflicts_with = "chat_template")]
    chat_template_file: Option<PathBuf>,
    /// Variables for the template, as a JSON object
    #[arg(long, env = "LLAMA_ARG_CHAT_TEMPLATE_KWARGS", value_name = "JSON")]
    chat_template_kwargs: Option<Map<String, Value>>,
    /// Whether a model that can think does so before it answers: sets the template's enable_thinking
    #[arg(long, alias = "-rea", env = "LLAMA_ARG_REASONING", value_name = "on|off|auto", value_parser = on_off_or_auto)]
    reasoning: Option<Choice>,
}

/// `None` leaves it to the model.
type Choice = Option<bool>;

fn on_off_or_auto(text: &str) -> Result<Choice, &'static str> {
    if text.eq_ignore_ascii_case("auto") { Ok(None) } else { on_or_off(text).map(Some) }
}

impl TemplateFlags {
    pub fn source(&self) -> Result<Option<String>> {
        Ok(self.chat_template_file.as_deref().map(input::read_clean).transpose()?.or(self.chat_template.clone()))
    }

    pub fn apply(&self, settings: &mut Settings) {
        settings.template_variables.extend(self.chat_template_kwargs.clone().unwrap_or_default());
        if let Some(thinks) = self.reasoning.flatten() {
            settings.template_variables.insert("enable_thinking".to_owned(), thinks.into());
        }
    }
}
