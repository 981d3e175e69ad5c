//! The feed-forward block: one MLP, or a mixture of them.

use vicugna_program::{Activation, Route, Rows};

use crate::Result;
use crate::net::{Layer, MAX_WIDTH};

const MAX_EXPERTS: usize = 4096;
pub const EXPERTS: &str = "expert_count";
pub const ROUTER: &str = "ffn_gate_inp";

/// `down(activation(up(x)))`.
pub fn mlp<'a>(layer: &Layer<'a>, activation: Activation, x: Rows<'a>) -> Result<Rows<'a>> {
    let up = layer.linear("ffn_up", x, hidden_width(layer)?)?;
    layer.linear("ffn_down", up.activate(activation), x.width())
}

/// `down(activation(gate(x)) * up(x))`, which with SiLU is SwiGLU.
pub fn gated_mlp<'a>(layer: &Layer<'a>, activation: Activation, x: Rows<'a>) -> Result<Rows<'a>> {
    let hidden = hidden_width(layer)?;
    let gate = layer.linear("ffn_gate", x, hidden)?;
    let up = layer.linear("ffn_up", x, hidden)?;
    layer.linear("ffn_down", gate.activate(activation) * up, x.width())
}

/// Each token goes through the gated MLPs that the router scores highest, weighted by the softmax of those scores.
pub fn mixture<'a>(layer: &Layer<'a>, activation: Activation, x: Rows<'a>) -> Result<Rows<'a>> {
    let (settings, width) = (layer.net.settings, x.width());
    let experts = settings.count(EXPERTS, MAX_EXPERTS)?;
    let hidden = settings.count_or("expert_feed_forward_length", hidden_width(layer)?, MAX_WIDTH)?;
    let route = Route::new(layer.linear(ROUTER, x, experts)?, settings.count("expert_used_count", experts)?);
    let gate = layer.experts("ffn_gate_exps", [experts, hidden, width])?;
    let up = layer.experts("ffn_up_exps", [experts, hidden, width])?;
    let down = layer.experts("ffn_down_exps", [experts, width, hidden])?;
    Ok(route.combine(route.linear(route.gated(x, activation, gate, up), down)))
}

pub fn hidden_width(layer: &Layer) -> Result<usize> {
    layer.net.settings.count("feed_forward_length", MAX_WIDTH)
}
