//! Qwen3: Qwen2 with each head's query and key normalised in place of the biases.

use vicugna_program::{Activation, Pairing, Rows};

use super::{Family, qwen2};
use crate::Result;
use crate::blocks::{Attention, attention, gated_mlp, sliding_window};
use crate::net::Net;

pub const FAMILY: Family = Family::decoder("qwen3", &["qwen3"], forward, qwen2::import);

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let base = Attention { qk_norm: true, ..Attention::read(net, Pairing::Halves)? };
    let mut x = net.embed()?;
    for layer in net.layers() {
        let h = layer.rms_norm("attn_norm", x)?;
        x = x + attention(&layer, Attention { window: sliding_window(&layer)?, ..base.clone() }, h)?;
        let h = layer.rms_norm("ffn_norm", x)?;
        x = layer.output(x + gated_mlp(&layer, Activation::Silu, h)?);
    }
    net.unembed(net.rms_norm("output_norm", x)?)
}
