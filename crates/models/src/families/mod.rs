//! The list of families. A new one is a file here and an entry in [`FAMILIES`].

mod bert;
pub mod deepseek2;
pub mod gemma3;
pub mod gemma4;
mod gpt_oss;
mod granite;
mod lfm2;
mod llama;
mod mistral3;
mod nomic_bert;
mod phi3;
mod qwen2;
mod qwen3;
mod qwen35;
mod qwen3_moe;

use vicugna_formats::Checkpoint;
use vicugna_program::Rows;

use crate::import::{Import, Renamed, decoder_name};
use crate::layer::Layer;
use crate::net::Net;
use crate::{Error, Purpose, Result};

const FAMILIES: [&Family; 16] = [
    &bert::FAMILY,
    &deepseek2::FAMILY,
    &gemma3::FAMILY,
    &gemma4::FAMILY,
    &gpt_oss::FAMILY,
    &granite::FAMILY,
    &lfm2::FAMILY,
    &llama::FAMILY,
    &mistral3::FAMILY,
    &nomic_bert::FAMILY,
    &phi3::FAMILY,
    &qwen2::FAMILY,
    &qwen3::FAMILY,
    &qwen3_moe::FAMILY,
    &qwen35::DENSE,
    &qwen35::MIXTURE,
];

pub type LayerBody = for<'a> fn(&Layer<'a>, Rows<'a>) -> Result<Rows<'a>>;

pub struct Family {
    /// `general.architecture` in a GGUF file.
    pub name: &'static str,
    /// `model_type` in a folder's `config.json`.
    pub model_types: &'static [&'static str],
    /// By `model_type`, a JSON object of what transformers assumes when `config.json` is silent.
    pub defaults: &'static [(&'static str, &'static str)],
    /// Usual keys of `config.json`, each with the name that some of its folders have instead.
    pub spellings: &'static [(&'static str, &'static str)],
    /// What its models are for, unless they say otherwise.
    pub purpose: Purpose,
    /// Keys of either kind of file that other families must refuse.
    pub own_keys: &'static [&'static str],
    /// From tokens to the output.
    pub forward: for<'a> fn(&'a Net<'a>) -> Result<Rows<'a>>,
    /// The body of its layer for multi-token prediction.
    pub guessing_layer: Option<LayerBody>,
    /// GGUF's name for a tensor of a folder.
    pub rename: fn(&str) -> Renamed,
    /// Finishes a folder's import, after the settings and the names that all families share.
    pub import: fn(&mut Import) -> Result<()>,
}

impl Family {
    const fn decoder(
        name: &'static str,
        model_types: &'static [&'static str],
        forward: for<'a> fn(&'a Net<'a>) -> Result<Rows<'a>>,
        import: fn(&mut Import) -> Result<()>,
    ) -> Self {
        let (purpose, rename) = (Purpose::Generate, |name: &str| decoder_name(name, &[]));
        Self {
            name,
            model_types,
            defaults: &[],
            spellings: &[],
            guessing_layer: None,
            purpose,
            own_keys: &[],
            forward,
            rename,
            import,
        }
    }

    pub fn of(checkpoint: &Checkpoint) -> Result<&'static Self> {
        Self::find(checkpoint.metadata.get("general.architecture")?, |family| std::slice::from_ref(&family.name))
    }

    pub fn of_model_type(model_type: &str) -> Result<&'static Self> {
        Self::find(model_type, |family| family.model_types)
    }

    fn find(name: &str, names: fn(&'static Self) -> &'static [&'static str]) -> Result<&'static Self> {
        FAMILIES.into_iter().find(|family| names(family).contains(&name)).ok_or_else(|| Error::UnknownFamily {
            name: name.into(),
            known: FAMILIES.into_iter().flat_map(names).copied().collect(),
        })
    }
}
