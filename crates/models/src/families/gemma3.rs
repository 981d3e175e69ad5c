//! Gemma 3: norms before and after each block, and five windowed layers to each full one, with a RoPE of their own.

use vicugna_program::{Activation, Pairing, Rows};

use super::Family;
use crate::Result;
use crate::blocks::{Attention, WINDOW_PATTERN, attention, gated_mlp, periodic_window, rope};
use crate::import::{Import, decoder_name};
use crate::net::Net;

pub const PERIOD: usize = 6;
pub const WINDOW_BASE: &str = "rope.freq_base_swa";
pub const SOFT_CAP: &str = "final_logit_softcapping";
const SCALE: &str = "attention.scale";
/// llama.cpp's converter drops the scale of attention, which only the 27B model does not take from its heads' width.
const LAYERS_OF_27B: usize = 62;

const DEFAULTS: &str = r#"{"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
    "max_position_embeddings": 131072, "rope_theta": 1e6, "rope_local_base_freq": 1e4}"#;
pub const NAMES: &[(&str, &str)] = &[
    ("post_attention_layernorm", "post_attention_norm"),
    ("pre_feedforward_layernorm", "ffn_norm"),
    ("post_feedforward_layernorm", "post_ffw_norm"),
];

pub const FAMILY: Family = Family {
    defaults: &[("gemma3_text", DEFAULTS)],
    // Some folders state a `hidden_act` that transformers does not read.
    own_keys: &[WINDOW_BASE, SOFT_CAP, SCALE, "full_attention", "sliding_attention", "hidden_act"],
    rename: |name| decoder_name(name, NAMES),
    ..Family::decoder("gemma3", &["gemma3_text"], forward, import)
};

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let mut full = Attention { qk_norm: true, ..Attention::read(net, Pairing::Halves)? };
    if net.layers().len() == LAYERS_OF_27B {
        full.scale = (full.heads as f32 / net.width as f32).sqrt();
    }
    full.scale = net.settings.factor(SCALE)?.unwrap_or(full.scale);
    let near =
        Attention { rope: rope::unscaled(net.settings, "_swa", full.head_width, Pairing::Halves)?, ..full.clone() };

    let mut x = net.embed()? * (net.width as f32).sqrt();
    for layer in net.layers() {
        let window = periodic_window(&layer, PERIOD)?;
        let options = Attention { window, ..if window.is_some() { &near } else { &full }.clone() };
        let h = attention(&layer, options, layer.rms_norm("attn_norm", x)?)?;
        x = x + layer.rms_norm("post_attention_norm", h)?;
        let h = gated_mlp(&layer, Activation::GeluTanh, layer.rms_norm("ffn_norm", x)?)?;
        x = layer.output(x + layer.rms_norm("post_ffw_norm", h)?);
    }
    capped_output(net, x)
}

pub fn capped_output<'a>(net: &'a Net<'a>, x: Rows<'a>) -> Result<Rows<'a>> {
    let (output, cap) = (net.unembed(net.rms_norm("output_norm", x)?)?, net.settings.factor(SOFT_CAP)?);
    Ok(net
        .on_logits(output, |logits| cap.map_or(logits, |cap| (logits * cap.recip()).activate(Activation::Tanh) * cap)))
}

fn import(import: &mut Import) -> Result<()> {
    import.set(SCALE, 1.0 / import.config.get::<f32>("query_pre_attn_scalar")?.sqrt());
    import.add_one_to_norms(|_| true);
    import_shape(import)
}

/// What Gemma 4 shares.
pub fn import_shape(import: &mut Import) -> Result<()> {
    let config = &import.config;
    config.refuse("hidden_activation", "another activation than GELU", &["gelu_pytorch_tanh"])?;
    config.refuse("attn_logit_softcapping", "soft capping in attention", &[])?;
    config.refuse("rope_parameters.sliding_attention.rope_type", "a scaled RoPE in its windows", &["default"])?;
    let base: f32 =
        config.get(config.spelling(&["rope_parameters.sliding_attention.rope_theta", "rope_local_base_freq"]))?;
    let (period, cap) = (config.optional("sliding_window_pattern")?.unwrap_or(PERIOD), config.optional(SOFT_CAP)?);
    import.set(WINDOW_BASE, base);
    import.set(SOFT_CAP, cap.unwrap_or(0f32));
    import.rms_norm_and_rope()?;
    // Unless some layer has no window, and `sliding_window` says which.
    import.set(WINDOW_PATTERN, 0u32);
    import.sliding_window(|layer| !(layer + 1).is_multiple_of(period))
}
