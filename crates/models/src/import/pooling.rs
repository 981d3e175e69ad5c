//! What sentence-transformers puts after the model.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::config::{Config, read_json};
use crate::{Error, Pooling, Result};

const MODULES: &str = "modules.json";
const POOLING: &str = "1_Pooling/config.json";

#[derive(Deserialize)]
struct Module {
    #[serde(rename = "type")]
    class: String,
}

/// `None` for a folder that is not sentence-transformers'.
pub fn read(folder: &Path) -> Result<Option<Pooling>> {
    let modules: Vec<Module> =
        if folder.join(MODULES).exists() { read_json(&folder.join(MODULES))? } else { Vec::new() };
    let mut has_pooling = false;
    for Module { class } in modules {
        match class.rsplit('.').next() {
            Some("Transformer" | "Normalize") => {}
            Some("Pooling") => has_pooling = true,
            _ => {
                return Err(Error::Unsupported {
                    feature: "a module after pooling",
                    key: MODULES.into(),
                    found: class,
                });
            }
        }
    }
    has_pooling.then(|| mode(&Config::read(folder.join(POOLING))?)).transpose()
}

/// Newer folders name the mode, and older ones have a switch for each.
fn mode(config: &Config) -> Result<Pooling> {
    let switches = config.fields().filter(|(_, on)| **on == Value::Bool(true));
    let switched = switches.filter_map(|(key, _)| key.strip_prefix("pooling_mode_")).collect::<Vec<_>>().join("+");
    match config.optional("pooling_mode")?.unwrap_or(switched).as_str() {
        "mean" | "mean_tokens" => Ok(Pooling::Mean),
        "cls" | "cls_token" => Ok(Pooling::First),
        "lasttoken" => Ok(Pooling::Last),
        other => Err(config.error(format_args!("its pooling `{other:.60}` is none of mean, cls and lasttoken"))),
    }
}
