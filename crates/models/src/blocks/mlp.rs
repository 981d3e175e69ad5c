//! The feed-forward block: one MLP, or a mixture of them.

use vicugna_program::{Activation, Projection, Route, Rows};

use crate::Result;
use crate::net::{Layer, MAX_WIDTH};

const MAX_EXPERTS: usize = 4096;
pub const EXPERTS: &str = "expert_count";
pub const GATES_AND_UPS: &str = "ffn_gate_up_exps";
pub const ROUTER: &str = "ffn_gate_inp";

/// `down(activation(up(x)))`.
pub fn mlp<'a>(layer: &Layer<'a>, activation: Activation, x: Rows<'a>) -> Result<Rows<'a>> {
    let up = layer.linear("ffn_up", x, hidden_width(layer)?)?;
    layer.linear("ffn_down", up.activate(activation), x.width())
}

/// `down(activation(gate(x)) * up(x))`, which with SiLU is SwiGLU.
pub fn gated_mlp<'a>(layer: &Layer<'a>, activation: Activation, x: Rows<'a>) -> Result<Rows<'a>> {
    named_gated_mlp(layer, ["ffn_gate", "ffn_up", "ffn_down"], hidden_width(layer)?, activation, x)
}

/// The expert that every token of a mixture goes through.
pub fn shared_expert<'a>(layer: &Layer<'a>, activation: Activation, x: Rows<'a>) -> Result<Rows<'a>> {
    let hidden = own_width(layer, "expert_shared_feed_forward_length")?;
    named_gated_mlp(layer, ["ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"], hidden, activation, x)
}

fn named_gated_mlp<'a>(
    layer: &Layer<'a>,
    [gate, up, down]: [&str; 3],
    hidden: usize,
    activation: Activation,
    x: Rows<'a>,
) -> Result<Rows<'a>> {
    let (gate, up) = (layer.linear(gate, x, hidden)?, layer.linear(up, x, hidden)?);
    layer.linear(down, gate.activate(activation) * up, x.width())
}

/// Each token goes through the gated MLPs that the router scores highest, weighted by the softmax of those scores.
pub fn mixture<'a>(layer: &Layer<'a>, activation: Activation, x: Rows<'a>) -> Result<Rows<'a>> {
    let (settings, width) = (layer.net.settings, x.width());
    let experts = settings.count(EXPERTS, MAX_EXPERTS)?;
    let hidden = own_width(layer, "expert_feed_forward_length")?;
    let route = Route::new(layer.linear(ROUTER, x, experts)?, settings.count("expert_used_count", experts)?);
    let [gate, up] = if layer.has(GATES_AND_UPS) {
        layer
            .weight(GATES_AND_UPS, &[experts, 2 * hidden, width])?
            .alternating(hidden)?
            .map(|weight| Projection::new(&weight, None))
    } else {
        [
            layer.experts("ffn_gate_exps", [experts, hidden, width])?,
            layer.experts("ffn_up_exps", [experts, hidden, width])?,
        ]
    };
    let down = layer.experts("ffn_down_exps", [experts, width, hidden])?;
    Ok(route.combine(route.linear(route.gated(x, activation, gate, up), down)))
}

pub fn hidden_width(layer: &Layer) -> Result<usize> {
    layer.net.settings.count("feed_forward_length", MAX_WIDTH)
}

fn own_width(layer: &Layer, key: &str) -> Result<usize> {
    match layer.net.settings.optional::<usize>(key)? {
        Some(_) => layer.net.settings.count(key, MAX_WIDTH),
        None => hidden_width(layer),
    }
}
