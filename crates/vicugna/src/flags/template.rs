//! The flags for a chat template and its variables.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::{Map, Value};
use vicugna_api::Settings;

use super::{Count, on_or_off};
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
    /// How hard it thinks: sets the template's reasoning_effort
    #[arg(long, env = "LLAMA_ARG_REASONING_EFFORT", value_name = "LEVEL")]
    reasoning_effort: Option<String>,
    /// The most tokens that it may think for, after which its thinking is closed [default: no limit]
    #[arg(long, env = "LLAMA_ARG_THINK_BUDGET", value_name = "N")]
    reasoning_budget: Option<Count>,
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
        if let Some(effort) = self.reasoning_effort.as_deref().filter(|&effort| effort != "default") {
            settings.template_variables.insert("reasoning_effort".to_owned(), effort.into());
        }
        settings.reasoning_budget = self.reasoning_budget.and_then(|count| count.0);
    }
}
