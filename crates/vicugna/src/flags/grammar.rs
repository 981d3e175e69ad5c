//! The flags that hold a reply to a form.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::Value;
use vicugna_api::Grammar;

use crate::input;

#[derive(Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Form of the answer")]
pub struct GrammarFlags {
    /// A JSON Schema that the answer must fit; {} is any JSON
    #[arg(short, long, value_name = "SCHEMA", value_parser = |text: &str| text.parse::<Value>())]
    json_schema: Option<Value>,
    /// A file that holds such a schema
    #[arg(long, alias = "-jf", value_name = "FILE")]
    json_schema_file: Option<PathBuf>,
    /// A regular expression that the whole answer must match
    #[arg(long)]
    regex: Option<String>,
    /// A grammar in llama.cpp's GBNF
    #[arg(long, value_name = "GBNF")]
    grammar: Option<String>,
    /// A file that holds such a grammar
    #[arg(long, value_name = "FILE")]
    grammar_file: Option<PathBuf>,
}

impl GrammarFlags {
    pub fn read(&self) -> Result<Option<Grammar>> {
        let grammar = if let Some(path) = &self.json_schema_file {
            let schema = input::read_clean(path)?.parse().with_context(|| format!("{} is not JSON", path.display()))?;
            Some(Grammar::JsonSchema(schema))
        } else if let Some(path) = &self.grammar_file {
            Some(Grammar::Gbnf(input::read_clean(path)?))
        } else {
            let gbnf = self.grammar.clone().filter(|source| !source.is_empty()).map(Grammar::Gbnf);
            gbnf.or(self.regex.clone().map(Grammar::Regex)).or(self.json_schema.clone().map(Grammar::JsonSchema))
        };
        grammar.iter().try_for_each(Grammar::check)?;
        Ok(grammar)
    }
}
