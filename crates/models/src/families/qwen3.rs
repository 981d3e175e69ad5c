//! Qwen3: Qwen2 with each head's query and key normalised in place of the biases.

use vicugna_program::{Pairing, Rows};

use super::{Family, llama, qwen2};
use crate::Result;
use crate::blocks::{Attention, gated_mlp};
use crate::net::Net;

pub const FAMILY: Family = Family::decoder("qwen3", &["qwen3"], forward, qwen2::import);

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let base = Attention { qk_norm: true, ..Attention::read(net, Pairing::Halves)? };
    llama::decoder(net, base, gated_mlp)
}
