//! Nomic BERT (Nussbaum et al., 2024): BERT with rotary positions and SwiGLU.

use vicugna_program::{Activation, Pairing, Rows};

use super::{Family, bert};
use crate::Result;
use crate::blocks::{encoder_attention, gated_mlp, heads, rope};
use crate::import::{Import, Names};
use crate::net::Net;

const NAMES: Names = Names {
    model: "bert.",
    layers: "encoder.layers.",
    outside_layers: &[
        ("embeddings.word_embeddings", "token_embd"),
        ("embeddings.token_type_embeddings", "token_types"),
        ("emb_ln", "token_embd_norm"),
    ],
    inside_layers: &[
        ("attn.Wqkv", "attn_qkv"),
        ("attn.out_proj", "attn_output"),
        ("norm1", "attn_output_norm"),
        ("mlp.fc11", "ffn_up"),
        ("mlp.fc12", "ffn_gate"),
        ("mlp.fc2", "ffn_down"),
        ("norm2", "layer_output_norm"),
    ],
};

pub const FAMILY: Family = Family {
    name: "nomic-bert",
    model_types: &["nomic_bert"],
    defaults: &[("nomic_bert", r#"{"max_position_embeddings": 2048, "rope_theta": 1000}"#)],
    spellings: &[
        ("hidden_size", "n_embd"),
        ("intermediate_size", "n_inner"),
        ("num_hidden_layers", "n_layer"),
        ("num_attention_heads", "n_head"),
        ("max_position_embeddings", "max_trained_positions"),
        ("layer_norm_eps", "layer_norm_epsilon"),
        ("rope_theta", "rotary_emb_base"),
    ],
    own_keys: &[bert::CAUSAL],
    forward,
    rename: |name| NAMES.translate(name, &[]),
    import,
    ..bert::FAMILY
};

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let rope = rope::read(net, (net.width / heads(net)?).max(1), Pairing::Halves)?;
    let mut x = bert::input(net, net.embed()?)?;
    for layer in net.layers() {
        x = layer.layer_norm("attn_output_norm", x + encoder_attention(&layer, Some(&rope), x)?)?;
        x = layer.output(layer.layer_norm("layer_output_norm", x + gated_mlp(&layer, Activation::Silu, x)?)?);
    }
    bert::output(net, x)
}

fn import(import: &mut Import) -> Result<()> {
    let config = &import.config;
    config.refuse("activation_function", "another activation than SwiGLU", &["swiglu"])?;
    config.refuse("prenorm", "norms before its blocks", &["false"])?;
    config.refuse("rotary_emb_fraction", "RoPE on part of a head", &["1", "1.0"])?;
    config.refuse("rotary_emb_interleaved", "interleaved RoPE", &["false"])?;
    // Dynamic scaling changes nothing within the trained context.
    config.refuse(&import.rope_key("rope_type"), "a scaled RoPE", &["default", "dynamic"])?;
    import.set("rope.freq_base", import.config.get::<f32>(&import.rope_key("rope_theta"))?);
    bert::import_shape(import)
}
