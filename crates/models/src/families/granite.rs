//! Granite 3: Llama with four constant multipliers (Shen et al., 2024).

use vicugna_program::{Activation, Pairing, Rows};

use super::{Family, llama};
use crate::Result;
use crate::blocks::{Attention, attention, gated_mlp};
use crate::import::Import;
use crate::net::Net;

const KEYS: [&str; 4] = ["embedding_scale", "attention.scale", "residual_scale", "logit_scale"];
const CONFIG_KEYS: [&str; 4] =
    ["embedding_multiplier", "attention_multiplier", "residual_multiplier", "logits_scaling"];
/// llama.cpp's switch for this family's RoPE.
const HAS_ROPE: &str = "rope.scaling.finetuned";

pub const FAMILY: Family = Family { own_keys: &KEYS, ..Family::decoder("granite", &["granite"], forward, import) };

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    if net.settings.optional(HAS_ROPE)? == Some(false) {
        return Err(net.settings.unsupported(HAS_ROPE, "attention without positions"));
    }
    let [embedding, scale, residual, logit] = KEYS.map(|key| net.settings.factor(key));
    let [embedding, residual, logit] = [embedding?, residual?, logit?].map(|factor| factor.unwrap_or(1.0));
    let mut base = Attention::read(net, Pairing::Adjacent)?;
    base.scale = scale?.unwrap_or(base.scale);

    let mut x = net.embed()? * embedding;
    for layer in net.layers() {
        x = x + attention(&layer, base.clone(), layer.rms_norm("attn_norm", x)?)? * residual;
        x = layer.output(x + gated_mlp(&layer, Activation::Silu, layer.rms_norm("ffn_norm", x)?)? * residual);
    }
    Ok(net.on_logits(net.unembed(net.rms_norm("output_norm", x)?)?, |logits| logits * logit.recip()))
}

fn import(import: &mut Import) -> Result<()> {
    for (key, name) in KEYS.into_iter().zip(CONFIG_KEYS) {
        import.set(key, import.config.optional(name)?.unwrap_or(1f32));
    }
    llama::import_shape(import)
}
