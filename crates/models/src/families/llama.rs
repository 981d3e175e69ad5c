//! Llama 1 to 3, and the models of its shape: SmolLM, Mistral with its sliding window, and Mixtral with its experts.

use vicugna_program::{Activation, Pairing, Rows};

use super::Family;
use crate::Result;
use crate::blocks::{Attention, EXPERTS, attention, gated_mlp, mixture, sliding_window};
use crate::import::Import;
use crate::layer::Layer;
use crate::net::Net;

pub const FAMILY: Family = Family {
    defaults: &[("mixtral", r#"{"rms_norm_eps": 1e-5, "rope_theta": 1e6, "sliding_window": null}"#)],
    own_keys: &[EXPERTS],
    ..Family::decoder("llama", &["llama", "mistral", "mixtral"], forward, import)
};

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let is_mixture = net.settings.optional(EXPERTS)?.unwrap_or(0u32) > 0;
    decoder(net, Attention::read(net, Pairing::Adjacent)?, if is_mixture { mixture } else { gated_mlp })
}

/// Llama's layers, which other families take with their own attention.
pub fn decoder<'a>(
    net: &'a Net<'a>,
    base: Attention,
    feed_forward: fn(&Layer<'a>, Activation, Rows<'a>) -> Result<Rows<'a>>,
) -> Result<Rows<'a>> {
    let mut x = net.embed()?;
    for layer in net.layers() {
        let h = layer.rms_norm("attn_norm", x)?;
        x = x + attention(&layer, Attention { window: sliding_window(&layer)?, ..base.clone() }, h)?;
        let h = layer.rms_norm("ffn_norm", x)?;
        x = layer.output(x + feed_forward(&layer, Activation::Silu, h)?);
    }
    net.unembed(net.rms_norm("output_norm", x)?)
}

fn import(import: &mut Import) -> Result<()> {
    import_shape(import)?;
    match import.config.get::<String>("model_type")?.as_str() {
        "mistral" => import.sliding_window(|_| true),
        "mixtral" => import.sliding_window(|_| true).and_then(|()| import.experts()),
        _ => Ok(()),
    }
}

/// What the families that descend from Llama share.
pub fn import_shape(import: &mut Import) -> Result<()> {
    import.rms_norm_and_rope()?;
    // transformers turns a head's halves against each other, while GGUF keeps Meta's adjacent pairs.
    import.interleave_head_halves(&["attn_q", "attn_k"]);
    import.set("rope.dimension_count", import.head_width);
    Ok(())
}
