//! Which format each tensor gets. The choices are llama-quantize's, so a recipe's name means the same file size.

use vicugna_formats::{Checkpoint, Format, Tensor};

use super::Recipe;

/// Matrices that are small and sensitive, or that llama.cpp can only use as floats.
const NEVER_QUANTIZED: [&str; 9] = [
    "_norm.weight",
    "ffn_gate_inp.weight",
    "position_embd",
    "token_types",
    "ssm_conv1d",
    "shortconv.conv",
    "per_layer_model_proj",
    "altup",
    "laurel",
];

impl Recipe {
    /// The format that each of the model's tensors gets, in their order.
    pub fn formats(self, model: &Checkpoint) -> Vec<Format> {
        let mix = Mix::new(self, model);
        model.tensors().map(|tensor| mix.format(tensor)).collect()
    }
}

struct Mix {
    recipe: Recipe,
    /// The tensor that gives the logits.
    head: &'static str,
    layer_count: usize,
    /// The layers that have attention values, in order. A hybrid model has few.
    value_layers: Vec<usize>,
    /// In 70B models, values are so small a part that more bits for them cost nothing.
    seventy_billion: bool,
    /// As is all of attention in models of eight experts.
    eight_experts: bool,
}

impl Mix {
    fn new(recipe: Recipe, model: &Checkpoint) -> Self {
        let family = model.metadata.get::<&str>("general.architecture").unwrap_or_default();
        let stated = |key| model.metadata.get::<usize>(&format!("{family}.{key}")).ok();
        let layers = model.tensors().filter_map(|tensor| place(tensor.name()));
        let layer_count = layers.clone().map(|(layer, _)| layer + 1).max().unwrap_or(0);
        let mut value_layers: Vec<_> = layers.filter(|(_, role)| holds_values(role)).map(|(layer, _)| layer).collect();
        value_layers.sort_unstable();
        let grouped = stated("attention.head_count_kv").is_some_and(|kv| Some(kv) != stated("attention.head_count"));
        Self {
            recipe,
            head: if model.get("output.weight").is_some() { "output.weight" } else { "token_embd.weight" },
            layer_count,
            value_layers,
            seventy_billion: layer_count == 80 && (family == "qwen2" || family == "llama" && grouped),
            eight_experts: stated("expert_count") == Some(8),
        }
    }

    fn format(&self, tensor: &Tensor) -> Format {
        let name = tensor.name();
        if tensor.rows() == 1 || !name.ends_with("weight") || NEVER_QUANTIZED.iter().any(|part| name.contains(part)) {
            // A safetensors folder keeps norms and biases in 16 bits, and llama.cpp needs them in 32.
            return if tensor.format().is_quantized() { tensor.format() } else { Format::F32 };
        }
        // Models that come in it were trained in it.
        if tensor.format() == Format::MXFP4 {
            return Format::MXFP4;
        }
        fitting(self.wanted(name), tensor.columns())
    }

    fn wanted(&self, name: &str) -> Format {
        let main = self.recipe.main_format();
        if !main.is_quantized() || main == Format::Q8_0 {
            return main;
        }
        let medium = matches!(self.recipe, Recipe::Q4_K_M | Recipe::Q5_K_M);
        match place(name) {
            None if name == self.head => Format::Q6_K,
            Some((_, role)) if self.eight_experts && (holds_values(role) || role == "attn_k.weight") => Format::Q8_0,
            Some((_, "attn_output.weight")) if self.eight_experts && main == Format::Q4_K => Format::Q5_K,
            Some((layer, role)) if medium && holds_values(role) => {
                let rank = self.value_layers.partition_point(|&other| other < layer);
                match is_favoured(rank, self.value_layers.len()) {
                    true => Format::Q6_K,
                    false if self.seventy_billion => Format::Q5_K,
                    false => main,
                }
            }
            Some((layer, role)) if medium && role.starts_with("ffn_down") && is_favoured(layer, self.layer_count) => {
                Format::Q6_K
            }
            _ => main,
        }
    }
}

/// The layer of a tensor named `blk.LAYER.ROLE`, and its role.
fn place(name: &str) -> Option<(usize, &str)> {
    let (layer, role) = name.strip_prefix("blk.")?.split_once('.')?;
    Some((layer.parse::<u16>().ok()?.into(), role))
}

fn holds_values(role: &str) -> bool {
    matches!(role, "attn_v.weight" | "attn_qkv.weight" | "attn_kv_b.weight")
}

/// The first eighth, the last eighth, and every third one between.
fn is_favoured(index: usize, count: usize) -> bool {
    index < count / 8 || index >= 7 * count / 8 || (index - count / 8) % 3 == 2
}

/// `format` if rows of `columns` are whole blocks of it, or else a finer format with shorter blocks.
fn fitting(format: Format, columns: usize) -> Format {
    match format {
        _ if columns.is_multiple_of(format.block_len()) => format,
        Format::Q4_K => fitting(Format::Q5_0, columns),
        Format::Q5_K => fitting(Format::Q5_1, columns),
        Format::Q6_K => fitting(Format::Q8_0, columns),
        _ => Format::F16,
    }
}
