//! Llama 1 to 3, and the models of its shape: SmolLM, and Mistral with its sliding window.

use vicugna_program::{Activation, Pairing, Rows};

use super::Family;
use crate::Result;
use crate::blocks::{Attention, attention, gated_mlp, sliding_window};
use crate::import::Import;
use crate::net::Net;

pub const FAMILY: Family = Family::decoder("llama", &["llama", "mistral"], forward, import);

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let base = Attention::read(net, Pairing::Adjacent)?;
    let mut x = net.embed()?;
    for layer in net.layers() {
        let h = layer.rms_norm("attn_norm", x)?;
        x = x + attention(&layer, Attention { window: sliding_window(&layer)?, ..base.clone() }, h)?;
        let h = layer.rms_norm("ffn_norm", x)?;
        x = layer.output(x + gated_mlp(&layer, Activation::Silu, h)?);
    }
    net.unembed(net.rms_norm("output_norm", x)?)
}

fn import(import: &mut Import) -> Result<()> {
    import.rms_norm_and_rope()?;
    // transformers turns a head's halves against each other, while GGUF keeps Meta's adjacent pairs.
    import.interleave_head_halves(&["attn_q", "attn_k"]);
    import.set("rope.dimension_count", import.head_width);
    if import.config.get::<String>("model_type")? == "mistral" {
        import.sliding_window(0)?;
    }
    Ok(())
}
