//! Qwen1.5, Qwen2 and Qwen2.5: biases on queries, keys and values, and optionally a window in the upper layers.

use vicugna_program::{Activation, Pairing, Rows};

use super::Family;
use crate::Result;
use crate::blocks::{Attention, attention, gated_mlp, sliding_window};
use crate::import::Import;
use crate::net::Net;

pub const FAMILY: Family = Family::decoder("qwen2", &["qwen2"], forward, import);

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let base = Attention::read(net, Pairing::Halves)?;
    let mut x = net.embed()?;
    for layer in net.layers() {
        let h = layer.rms_norm("attn_norm", x)?;
        x = x + attention(&layer, Attention { window: sliding_window(&layer)?, ..base.clone() }, h)?;
        let h = layer.rms_norm("ffn_norm", x)?;
        x = layer.output(x + gated_mlp(&layer, Activation::Silu, h)?);
    }
    net.unembed(net.rms_norm("output_norm", x)?)
}

pub fn import(import: &mut Import) -> Result<()> {
    import.rms_norm_and_rope()?;
    // Most published models state a window, and leave it switched off.
    if import.config.optional("use_sliding_window")? == Some(true) {
        let first = import.config.optional("max_window_layers")?.unwrap_or(28);
        import.sliding_window(|layer| layer >= first)?;
    }
    Ok(())
}
