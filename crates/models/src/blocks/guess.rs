//! Multi-token prediction (DeepSeek-AI, 2024): one more layer, which looks a token further than the model.

use vicugna_program::{Index, Rows};

use crate::Result;
use crate::families::LayerBody;
use crate::layer::Layer;
use crate::net::GUESS_INPUT;

const EMBEDDINGS: &str = "nextn.embed_tokens";
const NORM: &str = "nextn.shared_head_norm";

/// Files that have a head for this layer hold a copy of the model's, which serves instead.
pub fn guess<'a>(layer: &Layer<'a>, body: LayerBody) -> Result<Rows<'a>> {
    let net = layer.net;
    let token = if layer.has(EMBEDDINGS) {
        net.look_up(&(layer.full(EMBEDDINGS) + ".weight"), Index::Token)
    } else {
        net.embed()
    }?;
    let (token, state) =
        (layer.rms_norm("nextn.enorm", token)?, layer.rms_norm("nextn.hnorm", net.builder.input(net.width))?);
    let x = body(layer, layer.linear(GUESS_INPUT, token.join(state, 1), net.width)?)?;
    net.unembed(if layer.has(NORM) { layer.rms_norm(NORM, x) } else { net.rms_norm("output_norm", x) }?)
}
