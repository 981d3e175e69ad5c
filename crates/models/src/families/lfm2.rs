//! LFM2: most layers mix positions by a short, gated convolution, and the rest by attention.

use vicugna_program::{Activation, Pairing, Rows};

use super::Family;
use crate::Result;
use crate::blocks::{Attention, KV_HEADS, attention, gated_mlp, sliding_window};
use crate::import::{Import, decoder_name};
use crate::layer::Layer;
use crate::net::Net;

const TAPS: &str = "shortconv.l_cache";
const MAX_TAPS: usize = 64;
/// GGUF's name for this family's last norm.
const OUTPUT_NORM: &str = "token_embd_norm";

const NAMES: &[(&str, &str)] = &[
    ("embedding_norm", OUTPUT_NORM),
    ("operator_norm", "attn_norm"),
    ("self_attn.q_layernorm", "attn_q_norm"),
    ("self_attn.k_layernorm", "attn_k_norm"),
    ("self_attn.out_proj", "attn_output"),
    ("conv.in_proj", "shortconv.in_proj"),
    ("conv.conv", "shortconv.conv"),
    ("conv.out_proj", "shortconv.out_proj"),
    ("ffn_norm", "ffn_norm"),
    ("feed_forward.w1", "ffn_gate"),
    ("feed_forward.w3", "ffn_up"),
    ("feed_forward.w2", "ffn_down"),
];

pub const FAMILY: Family = Family {
    defaults: &[("lfm2", r#"{"norm_eps": 1e-5, "rope_theta": 1e6, "conv_L_cache": 3}"#)],
    rename: |name| decoder_name(name, NAMES),
    ..Family::decoder("lfm2", &["lfm2"], forward, import)
};

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let kv_heads: Vec<usize> = net.settings.per_layer(KV_HEADS, net.layers().len())?;
    let mut x = net.embed()?;
    for (layer, kv_heads) in net.layers().zip(kv_heads) {
        let h = layer.rms_norm("attn_norm", x)?;
        x = x + if kv_heads == 0 {
            convolution(&layer, h)?
        } else {
            let base = Attention::with_kv_heads(net, Pairing::Halves, Some(kv_heads))?;
            attention(&layer, Attention { qk_norm: true, window: sliding_window(&layer)?, ..base }, h)?
        };
        x = layer.output(x + gated_mlp(&layer, Activation::Silu, layer.rms_norm("ffn_norm", x)?)?);
    }
    net.unembed(net.rms_norm(OUTPUT_NORM, x)?)
}

fn convolution<'a>(layer: &Layer<'a>, x: Rows<'a>) -> Result<Rows<'a>> {
    let [before, after, h] = layer.linears("shortconv.in_proj", x, [x.width(); 3])?;
    let taps = layer.weight("shortconv.conv", &[x.width(), layer.net.settings.count(TAPS, MAX_TAPS)?])?;
    layer.linear("shortconv.out_proj", after * (before * h).causal_conv(taps), x.width())
}

fn import(import: &mut Import) -> Result<()> {
    import.rms_norm_and_rope()?;
    import.set("attention.layer_norm_rms_epsilon", import.config.get::<f32>("norm_eps")?);
    import.set(TAPS, import.config.get::<u32>("conv_L_cache")?);
    // `config.json` has a recipe for these two, and the weights its result.
    import.set("feed_forward_length", import.checkpoint.tensor("blk.0.ffn_up.weight")?.rows() as u32);
    let heads: i32 = import.config.get("num_key_value_heads")?;
    let attends = |layer| import.checkpoint.get(&format!("blk.{layer}.attn_k.weight")).is_some();
    import.set(KV_HEADS, Vec::from_iter((0..import.layers).map(|layer| if attends(layer) { heads } else { 0 })));
    Ok(())
}
