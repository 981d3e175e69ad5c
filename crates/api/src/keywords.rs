//! Options and settings as JSON objects, which is how other languages give them. A `null` is as good as no entry.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Grammar, Options, Placement, Result, Settings};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OptionWords {
    device: Option<String>,
    gpu_layers: Option<usize>,
    exact_prompts: Option<bool>,
    context: Option<usize>,
    threads: Option<usize>,
    slots: Option<usize>,
    chat_template: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SettingWords {
    max_tokens: Option<usize>,
    stop: Option<Vec<String>>,
    ignore_eos: Option<bool>,
    seed: Option<u32>,
    temperature: Option<f32>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    min_p: Option<f32>,
    repeat_penalty: Option<f32>,
    presence_penalty: Option<f32>,
    frequency_penalty: Option<f32>,
    json_schema: Option<Value>,
    regex: Option<String>,
    grammar: Option<String>,
    template_variables: Option<Map<String, Value>>,
}

fn read<T: DeserializeOwned>(json: &str) -> Result<T> {
    let object: Map<_, _> = serde_json::from_str(json).map_err(|error| Error::Keyword(error.to_string()))?;
    serde_path_to_error::deserialize(object).map_err(|error| Error::Keyword(error.to_string()))
}

impl Options {
    /// From any of `device`, `gpu_layers`, `exact_prompts`, `context`, `threads`, `slots` and `chat_template`.
    pub fn from_json(json: &str) -> Result<Self> {
        let OptionWords { device, gpu_layers, exact_prompts, context, threads, slots, chat_template } = read(json)?;
        let devices = device.iter().flat_map(|names| names.split(',')).map(str::parse).collect::<Result<_, _>>();
        let placement = Placement { devices: devices.map_err(Error::Keyword)?, gpu_layers, ..Placement::default() };
        let exact_prompts = exact_prompts.unwrap_or_default();
        Ok(Self { placement, exact_prompts, context, threads, slots, chat_template, ..Self::default() })
    }
}

impl Settings {
    /// Replaces the usual settings, under their fields' names. The grammar is one of `json_schema`, `regex` and `grammar`.
    ///
    /// ```
    /// let settings = vicugna_api::Settings::default().with_json(r#"{"temperature": 0, "stop": ["."]}"#)?;
    /// assert_eq!((settings.sampling.temperature, settings.stop), (0.0, vec![".".into()]));
    /// # Ok::<(), vicugna_api::Error>(())
    /// ```
    pub fn with_json(mut self, json: &str) -> Result<Self> {
        let words: SettingWords = read(json)?;
        macro_rules! replace {
            ($owner:expr, $($field:ident),+) => { $(if let Some(value) = words.$field { $owner.$field = value.into() })+ };
        }
        replace!(self, max_tokens, stop, ignore_eos, template_variables);
        replace!(
            self.sampling,
            seed,
            temperature,
            top_k,
            top_p,
            min_p,
            repeat_penalty,
            presence_penalty,
            frequency_penalty
        );
        let grammars = [
            words.json_schema.map(Grammar::JsonSchema),
            words.regex.map(Grammar::Regex),
            words.grammar.map(Grammar::Gbnf),
        ];
        self.set_grammar(grammars).map_err(|error| Error::Keyword(error.to_string()))?;
        Ok(self)
    }
}
