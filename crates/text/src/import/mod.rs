//! The tokenizer files of a transformers folder, turned into the GGUF keys that llama.cpp's converter writes.

mod description;
mod scheme;
mod special;
mod tokens;

use std::io::ErrorKind;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;
use vicugna_formats::{Metadata, Strings};

pub use self::tokens::MAX_TOKENS;
use crate::{Error, Result, keys};

const DESCRIPTION: &str = "tokenizer.json";
/// Tokenizers in the forms that came before `tokenizer.json`, or beside it.
const OTHER_FORMS: [&str; 4] = ["tokenizer.model", "vocab.json", "vocab.txt", "tekken.json"];

/// Adds the `tokenizer.*` keys for the tokenizer and chat template in `folder`.
///
/// The vocabulary is padded to the model's `vocab_size`. A folder with no tokenizer at all gets the kind `none`.
pub fn add_tokenizer(folder: &Path, metadata: &mut Metadata) -> Result<()> {
    let Some(description) = read_json(folder, DESCRIPTION)? else {
        if let Some(file) = OTHER_FORMS.iter().find(|file| folder.join(file).exists()) {
            let advice = "load the tokenizer with transformers and call `save_pretrained` to write one";
            return Err(problem(folder, file, format!("only {DESCRIPTION} is read, and there is none; {advice}")));
        }
        metadata.insert(keys::MODEL, "none");
        return Ok(());
    };
    let settings = Settings::read(folder)?;
    let size = settings.model("vocab_size").as_u64().map_or(0, |size| size as usize);
    scheme::recognize(&description, metadata)
        .and_then(|scheme| tokens::write(&description, scheme, size, metadata))
        .map_err(|cause| problem(folder, DESCRIPTION, cause))?;
    special::write(&description, &settings, metadata)?;
    add_templates(folder, &settings, metadata)
}

/// The small JSON files around the tokenizer. An absent one is null.
struct Settings {
    tokenizer: Value,
    special_tokens: Value,
    model: Value,
    generation: Value,
}

impl Settings {
    fn read(folder: &Path) -> Result<Self> {
        let read = |file| read_json(folder, file).map(Option::unwrap_or_default);
        Ok(Self {
            tokenizer: read("tokenizer_config.json")?,
            special_tokens: read("special_tokens_map.json")?,
            model: read("config.json")?,
            generation: read("generation_config.json")?,
        })
    }

    /// A setting of the model, which a multimodal one keeps a level down.
    fn model(&self, key: &str) -> &Value {
        self.model.get(key).filter(|value| !value.is_null()).unwrap_or(&self.model["text_config"][key])
    }
}

/// Each source overrides those before it, as in transformers.
fn add_templates(folder: &Path, settings: &Settings, metadata: &mut Metadata) -> Result<()> {
    let processor: Value = read_json(folder, "chat_template.json")?.unwrap_or_default();
    let mut templates = Vec::new();
    for entry in [&processor["chat_template"], &settings.tokenizer["chat_template"]] {
        let listed = entry.as_array().into_iter().flatten();
        let listed = listed.filter_map(|item| Some((item["name"].as_str()?, item["template"].as_str()?)));
        let found = listed.chain(entry.as_str().map(|source| ("default", source)));
        templates.extend(found.map(|(name, source)| (name, source.to_owned())));
    }
    for (name, file) in [("default", "chat_template.jinja"), ("tool_use", "additional_chat_templates/tool_use.jinja")] {
        templates.extend(read_text(folder, file)?.map(|source| (name, source.replace("\r\n", "\n"))));
    }

    let mut names = Vec::new();
    for (name, source) in templates {
        if name == "default" {
            metadata.insert(keys::CHAT_TEMPLATE, source);
        } else {
            metadata.insert(format!("{}.{name}", keys::CHAT_TEMPLATE), source);
            names.push(name);
        }
    }
    if !names.is_empty() {
        names.sort_unstable();
        names.dedup();
        metadata.insert(keys::CHAT_TEMPLATE_NAMES, Strings::from_iter(names));
    }
    Ok(())
}

fn read_json<T: DeserializeOwned>(folder: &Path, file: &str) -> Result<Option<T>> {
    let parse = |text: String| serde_json::from_str(&text).map_err(|cause| problem(folder, file, cause));
    read_text(folder, file)?.map(parse).transpose()
}

/// The text without its byte order mark, or `None` if the file is absent.
fn read_text(folder: &Path, file: &str) -> Result<Option<String>> {
    match std::fs::read_to_string(folder.join(file)) {
        Ok(text) => Ok(Some(text.strip_prefix('\u{FEFF}').map(str::to_owned).unwrap_or(text))),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(problem(folder, file, cause)),
    }
}

fn problem(folder: &Path, file: &str, cause: impl ToString) -> Error {
    Error::Import { path: folder.join(file), problem: cause.to_string() }
}
