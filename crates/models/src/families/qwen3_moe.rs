//! Qwen3 MoE: Qwen3 with many small experts in every layer.

use vicugna_program::{Pairing, Rows};

use super::{Family, llama};
use crate::Result;
use crate::blocks::{Attention, EXPERTS, mixture};
use crate::import::Import;
use crate::net::Net;

pub const FAMILY: Family = Family {
    defaults: &[("qwen3_moe", r#"{"norm_topk_prob": false}"#)],
    own_keys: &[EXPERTS],
    ..Family::decoder("qwen3moe", &["qwen3_moe"], forward, import)
};

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let base = Attention { qk_norm: true, ..Attention::read(net, Pairing::Halves)? };
    llama::decoder(net, base, mixture)
}

fn import(import: &mut Import) -> Result<()> {
    import.config.refuse("norm_topk_prob", "weights of experts that do not add up to one", &["true"])?;
    import.rms_norm_and_rope()?;
    if import.config.optional("use_sliding_window")? == Some(true) {
        import.sliding_window(|_| true)?;
    }
    import.experts()
}
