//! The flags that change what a model's file says of itself.

use clap::Args;
use vicugna_api::formats::Value;
use vicugna_api::{Overrides, RopeScaling};

use super::on_or_off;

#[derive(Args)]
#[command(next_help_heading = "Changes to the model's own settings")]
pub struct OverrideFlags {
    /// Set GGUF keys, separated by commas. TYPE is int, float, bool or str
    #[arg(long, value_name = "KEY=TYPE:VALUE", value_delimiter = ',', value_parser = key_and_value)]
    override_kv: Vec<(String, Value)>,
    /// How positions are scaled for a longer context [default: the model's, or linear]
    #[arg(long, env = "LLAMA_ARG_ROPE_SCALING_TYPE", value_name = "none|linear|yarn", ignore_case = true)]
    #[arg(value_parser = ["none", "linear", "yarn"])]
    rope_scaling: Option<String>,
    /// How many times longer the context becomes
    #[arg(long, env = "LLAMA_ARG_ROPE_SCALE", value_name = "X", overrides_with = "rope_freq_scale")]
    rope_scale: Option<f32>,
    /// The inverse of that
    #[arg(long, env = "LLAMA_ARG_ROPE_FREQ_SCALE", value_name = "X")]
    rope_freq_scale: Option<f32>,
    /// The base of the frequencies
    #[arg(long, env = "LLAMA_ARG_ROPE_FREQ_BASE", value_name = "X")]
    rope_freq_base: Option<f32>,
    /// The context that YaRN scales from [default: the model's]
    #[arg(long, env = "LLAMA_ARG_YARN_ORIG_CTX", value_name = "N")]
    yarn_orig_ctx: Option<u32>,
    /// YaRN keeps the frequencies that turn this often in that context [default: 32]
    #[arg(long, env = "LLAMA_ARG_YARN_BETA_FAST", value_name = "X")]
    yarn_beta_fast: Option<f32>,
    /// And scales in full those that turn no more often than this [default: 1]
    #[arg(long, env = "LLAMA_ARG_YARN_BETA_SLOW", value_name = "X")]
    yarn_beta_slow: Option<f32>,
}

impl OverrideFlags {
    pub fn overrides(&self) -> Overrides {
        // llama.cpp spells "the model's own" as 0 or -1.
        let given = |number: Option<f32>| number.filter(|&number| number != 0.0 && number != -1.0);
        let rope = RopeScaling {
            rule: self.rope_scaling.as_deref().map(str::to_ascii_lowercase),
            factor: given(self.rope_scale).or(given(self.rope_freq_scale).map(f32::recip)),
            base: given(self.rope_freq_base),
            original_context: self.yarn_orig_ctx.filter(|&tokens| tokens > 0),
            beta_fast: given(self.yarn_beta_fast),
            beta_slow: given(self.yarn_beta_slow),
        };
        Overrides { keys: self.override_kv.clone(), rope, ..Overrides::default() }
    }
}

fn key_and_value(text: &str) -> Result<(String, Value), Box<dyn std::error::Error + Send + Sync>> {
    let parts = text.split_once('=').and_then(|(key, rest)| Some((key, rest.split_once(':')?)));
    let (key, (kind, value)) = parts.ok_or("it must be KEY=TYPE:VALUE, such as llama.context_length=int:4096")?;
    let value = match &*kind.to_ascii_lowercase() {
        "int" => value.parse::<i64>()?.into(),
        "float" => value.parse::<f32>()?.into(),
        "bool" => on_or_off(value)?.into(),
        "str" => value.into(),
        _ => return Err("its type must be int, float, bool or str".into()),
    };
    Ok((key.trim().to_owned(), value))
}
