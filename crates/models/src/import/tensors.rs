//! transformers' tensors under GGUF's names, and in its order of rows.

use vicugna_formats::{Checkpoint, Tensor};

use super::experts::{self, NUMBER_SIGN};
use crate::blocks::{GATES_AND_UPS, ROUTER};
use crate::families::Family;
use crate::net::GUESS_INPUT;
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
        ("mlp.gate", ROUTER),
        ("mlp.experts.gate_proj", "ffn_gate_exps"),
        ("mlp.experts.gate_up_proj", GATES_AND_UPS),
        ("mlp.experts.up_proj", "ffn_up_exps"),
        ("mlp.experts.down_proj", "ffn_down_exps"),
        ("block_sparse_moe.gate", ROUTER),
        ("block_sparse_moe.experts.w1", "ffn_gate_exps"),
        ("block_sparse_moe.experts.w3", "ffn_up_exps"),
        ("block_sparse_moe.experts.w2", "ffn_down_exps"),
        ("eh_proj", GUESS_INPUT),
        ("embed_tokens", "nextn.embed_tokens"),
        ("enorm", "nextn.enorm"),
        ("hnorm", "nextn.hnorm"),
        ("shared_head.norm", "nextn.shared_head_norm"),
        ("shared_head.head", "nextn.shared_head_head"),
    ],
};

/// The parts of a multimodal model that only images and sounds pass through.
const VISION: [&str; 6] =
    ["visual.", "vision_tower.", "multi_modal_projector.", "embed_vision.", "audio_tower.", "embed_audio."];

impl Names {
    /// `own` names come before the tables'.
    pub fn translate(&self, name: &str, own: &[(&'static str, &'static str)]) -> Renamed {
        let find = |table: &[(&'static str, &'static str)], stem: &str| {
            Some(own.iter().chain(table).find(|entry| entry.0 == stem)?.1)
        };
        let parts = name.strip_prefix(self.model).unwrap_or(name).rsplit_once('.');
        let renamed = parts.and_then(|(stem, suffix)| {
            let Some((layer, stem)) = stem.strip_prefix(self.layers).and_then(|rest| rest.split_once('.')) else {
                return Some(format!("{}.{suffix}", find(self.outside_layers, stem)?));
            };
            Some(match stem.split_once("experts.").and_then(|(block, rest)| Some((block, rest.split_once('.')?))) {
                Some((block, (expert, role))) => {
                    let stem = find(self.inside_layers, &format!("{block}experts.{role}"))?;
                    format!("blk.{layer}.{stem}{NUMBER_SIGN}{expert}.{suffix}")
                }
                None => format!("blk.{layer}.{}.{suffix}", find(self.inside_layers, stem)?),
            })
        });
        renamed.map_or(Renamed::Unknown, Renamed::To)
    }
}

/// `own` has a family's names where they are not the usual ones.
pub fn decoder_name(name: &str, own: &[(&'static str, &'static str)]) -> Renamed {
    let is_vision = VISION.iter().any(|part| name.trim_start_matches("model.").starts_with(part));
    // Old folders save this table of frequencies, which transformers too works out anew.
    if is_vision || name.ends_with(".rotary_emb.inv_freq") {
        return Renamed::Dropped;
    }
    // Experts that are stored together have no suffix.
    let suffix = if name.ends_with("_proj") { ".weight" } else { "" };
    DECODER.translate(&(name.replacen("language_model.", "", 1) + suffix), own)
}

/// Renames every tensor, and widens to `F32` those that llama.cpp needs so: vectors, convolutions and routers.
pub fn rename(stored: &Checkpoint, family: &Family) -> Result<Checkpoint> {
    let mut checkpoint = Checkpoint::default();
    for tensor in stored.tensors() {
        let unused = || Error::UnusedTensor { name: tensor.name().into(), family: family.name };
        let renamed = match ((family.rename)(tensor.name()), tensor.shape()) {
            (Renamed::Dropped, _) => continue,
            (Renamed::Unknown, _) => return Err(unused()),
            (Renamed::To(name), shape) if shape.len() == 1 || name.contains(ROUTER) => {
                Tensor::from_f32(&name, shape, &tensor.to_f32())
            }
            (Renamed::To(name), &[width, 1, taps]) => Tensor::from_f32(&name, &[width, taps], &tensor.to_f32()),
            (Renamed::To(name), _) => tensor.clone().renamed(name),
        };
        if checkpoint.insert(renamed).is_some() {
            return Err(unused());
        }
    }
    experts::stack(&checkpoint)
}

pub fn mapped(tensor: &Tensor, change: impl Fn(f32) -> f32) -> Tensor {
    Tensor::from_f32(tensor.name(), tensor.shape(), &Vec::from_iter(tensor.to_f32().into_iter().map(change)))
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
