//! transformers' tensors under GGUF's names, and in its order of rows.

use vicugna_formats::{Checkpoint, Tensor};

use crate::{Error, Result};

const OUTSIDE_LAYERS: [(&str, &str); 3] =
    [("embed_tokens", "token_embd"), ("norm", "output_norm"), ("lm_head", "output")];

const INSIDE_LAYERS: [(&str, &str); 11] = [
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
];

/// Old folders save this table of frequencies, which transformers too works out anew.
const DERIVED: &str = ".rotary_emb.inv_freq";

/// Renames every tensor, and widens vectors to `F32`, as llama.cpp needs them.
pub fn rename(stored: &Checkpoint, family: &'static str) -> Result<Checkpoint> {
    let mut checkpoint = Checkpoint::default();
    for tensor in stored.tensors().filter(|tensor| !tensor.name().ends_with(DERIVED)) {
        let unused = || Error::UnusedTensor { name: tensor.name().into(), family };
        let name = gguf_name(tensor.name()).ok_or_else(unused)?;
        let renamed = match tensor.shape() {
            shape @ [_] => Tensor::from_f32(&name, shape, &tensor.to_f32()),
            _ => tensor.clone().renamed(name),
        };
        if checkpoint.insert(renamed).is_some() {
            return Err(unused());
        }
    }
    Ok(checkpoint)
}

fn gguf_name(name: &str) -> Option<String> {
    let translate = |table: &[(&str, &'static str)], stem| Some(table.iter().find(|entry| entry.0 == stem)?.1);
    let (stem, suffix) = name.strip_prefix("model.").unwrap_or(name).rsplit_once('.')?;
    Some(match stem.strip_prefix("layers.").and_then(|rest| rest.split_once('.')) {
        Some((layer, stem)) => format!("blk.{layer}.{}.{suffix}", translate(&INSIDE_LAYERS, stem)?),
        None => format!("{}.{suffix}", translate(&OUTSIDE_LAYERS, stem)?),
    })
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
