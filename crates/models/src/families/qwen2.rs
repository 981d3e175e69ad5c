//! Qwen1.5, Qwen2 and Qwen2.5: biases on queries, keys and values, and optionally a window in the upper layers.

use vicugna_program::{Pairing, Rows};

use super::{Family, llama};
use crate::Result;
use crate::blocks::{Attention, gated_mlp};
use crate::import::Import;
use crate::net::Net;

pub const FAMILY: Family = Family::decoder("qwen2", &["qwen2"], forward, import);

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let base = Attention::read(net, Pairing::Halves)?;
    llama::decoder(net, base, gated_mlp)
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
