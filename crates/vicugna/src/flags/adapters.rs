//! The flags that name LoRA adapters.

use std::path::PathBuf;

use clap::Args;
use vicugna_api::Adapter;

#[derive(Args)]
#[command(next_help_heading = "Adapters")]
pub struct AdapterFlags {
    /// A LoRA adapter in GGUF. Give several with commas, or by repeating the flag
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    lora: Vec<PathBuf>,
    /// As --lora, with a strength other than 1. These are numbered after those of --lora
    #[arg(long, value_name = "FILE:SCALE", value_delimiter = ',', value_parser = scaled)]
    lora_scaled: Vec<Adapter>,
    /// Start every adapter at a strength of 0, for requests to choose from
    #[arg(long)]
    lora_init_without_apply: bool,
}

impl AdapterFlags {
    pub fn all(&self) -> Vec<Adapter> {
        let plain = self.lora.iter().map(|path| Adapter { path: path.clone(), strength: 1.0 });
        let start = |adapter| if self.lora_init_without_apply { Adapter { strength: 0.0, ..adapter } } else { adapter };
        plain.chain(self.lora_scaled.iter().cloned()).map(start).collect()
    }
}

fn scaled(word: &str) -> Result<Adapter, &'static str> {
    let parts = word.rsplit_once(':').and_then(|(path, scale)| Some((path, scale.parse().ok()?)));
    parts.map(|(path, strength)| Adapter { path: path.into(), strength }).ok_or("write a file, a colon and a number")
}
