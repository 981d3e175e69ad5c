//! transformers' tensors under GGUF's names, and in its order of rows.

use vicugna_formats::{Checkpoint, Tensor};

use crate::families::Family;
use crate::{Error, Result};

pub enum Renamed {
    To(String),
    /// It has no part in the model's answers.
    Dropped,
    Unknown,
}

/// A family's names in transformers, each with GGUF's, less `.weight` and `.bias`.
pub struct Names {
    /// What the names start with when the folder has a head on the model.
    pub model: &'static str,
    /// What comes before a layer's number.
    pub layers: &'static str,
    pub outside_layers: &'static [(&'static str, &'static str)],
    pub inside_layers: &'static [(&'static str, &'static str)],
}

const DECODER: Names = Names {
    model: "model.",
    layers: "layers.",
    outside_layers: &[("embed_tokens", "token_embd"), ("norm", "output_norm"), ("lm_head", "output")],
    inside_layers: &[
        ("input_layernorm", "attn_norm"),
        ("self_attn.q_proj", "attn_q"),
        ("self_attn.k_proj", "attn_k"),
        ("self_attn.v_proj", "attn_v"),
        ("self_attn.q_norm", "attn_q_norm"),
        ("self_attn.k_norm", "attn_k_norm"),
        ("self_attn.o_proj", "attn_output"),
        ("post_attention_layernorm", "ffn_norm"),
        ("mlp.gate_proj", "ffn_gate"),
        ("mlp.up_proj", "ffn_up"),
        ("mlp.down_proj", "ffn_down"),
    ],
};

impl Names {
    pub fn translate(&self, name: &str) -> Renamed {
        let find = |table: &[(&str, &'static str)], stem| Some(table.iter().find(|entry| entry.0 == stem)?.1);
        let parts = name.strip_prefix(self.model).unwrap_or(name).rsplit_once('.');
        let renamed = parts.and_then(|(stem, suffix)| {
            Some(match stem.strip_prefix(self.layers).and_then(|rest| rest.split_once('.')) {
                Some((layer, stem)) => format!("blk.{layer}.{}.{suffix}", find(self.inside_layers, stem)?),
                None => format!("{}.{suffix}", find(self.outside_layers, stem)?),
            })
        });
        renamed.map_or(Renamed::Unknown, Renamed::To)
    }
}

pub fn decoder_name(name: &str) -> Renamed {
    // Old folders save this table of frequencies, which transformers too works out anew.
    if name.ends_with(".rotary_emb.inv_freq") { Renamed::Dropped } else { DECODER.translate(name) }
}

/// Renames every tensor, and widens vectors to `F32`, as llama.cpp needs them.
pub fn rename(stored: &Checkpoint, family: &Family) -> Result<Checkpoint> {
    let mut checkpoint = Checkpoint::default();
    for tensor in stored.tensors() {
        let unused = || Error::UnusedTensor { name: tensor.name().into(), family: family.name };
        let renamed = match ((family.rename)(tensor.name()), tensor.shape()) {
            (Renamed::Dropped, _) => continue,
            (Renamed::Unknown, _) => return Err(unused()),
            (Renamed::To(name), shape @ [_]) => Tensor::from_f32(&name, shape, &tensor.to_f32()),
            (Renamed::To(name), _) => tensor.clone().renamed(name),
        };
        if checkpoint.insert(renamed).is_some() {
            return Err(unused());
        }
    }
    Ok(checkpoint)
}

/// Puts the outputs of each head, `a₀ a₁ … b₀ b₁ …`, in the order `a₀ b₀ a₁ b₁ …`.
///
/// A tensor that does not divide into such heads is left for `build` to refuse.
pub fn interleave_halves(tensor: Tensor, head_width: usize) -> Tensor {
    let source = |output: usize| {
        let within = output % head_width;
        output - within + within / 2 + within % 2 * (head_width / 2)
    };
    match *tensor.shape() {
        [outputs] if outputs.is_multiple_of(head_width) => {
            let bias = tensor.to_f32();
            let reordered: Vec<f32> = (0..outputs).map(|output| bias[source(output)]).collect();
            Tensor::from_f32(tensor.name(), &[outputs], &reordered)
        }
        [outputs, _] if outputs.is_multiple_of(head_width) => {
            tensor.with_row_order((0..outputs).map(|output| source(output) as u32).collect())
        }
        _ => tensor,
    }
}
