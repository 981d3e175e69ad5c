//! Phi-3 to Phi-4: Llama with its projections stored together, and LongRoPE, in some on part of a head.

use vicugna_program::{Activation, Pairing, Rows};

use super::Family;
use crate::Result;
use crate::blocks::{Attention, attention, hidden_width, sliding_window};
use crate::import::{Import, decoder_name};
use crate::net::Net;

pub const FAMILY: Family = Family {
    defaults: &[(
        "phi3",
        r#"{"rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096, "sliding_window": null}"#,
    )],
    own_keys: &["partial_rotary_factor", "long_factor"],
    rename: |name| decoder_name(name, &[("self_attn.qkv_proj", "attn_qkv"), ("mlp.gate_up_proj", "ffn_up")]),
    ..Family::decoder("phi3", &["phi3"], forward, import)
};

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let base = Attention::read(net, Pairing::Halves)?;
    let mut x = net.embed()?;
    for layer in net.layers() {
        let h = layer.rms_norm("attn_norm", x)?;
        x = x + attention(&layer, Attention { window: sliding_window(&layer)?, ..base.clone() }, h)?;
        let [gate, up] = layer.linears("ffn_up", layer.rms_norm("ffn_norm", x)?, [hidden_width(&layer)?; 2])?;
        x = layer.output(x + layer.linear("ffn_down", gate.activate(Activation::Silu) * up, net.width)?);
    }
    net.unembed(net.rms_norm("output_norm", x)?)
}

fn import(import: &mut Import) -> Result<()> {
    import.partial_rope()?;
    import.rms_norm_and_rope()?;
    import.set("attention.sliding_window", 0u32);
    import.sliding_window(|_| true)
}
