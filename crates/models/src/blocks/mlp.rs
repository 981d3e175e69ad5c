//! The feed-forward block: one MLP, or a mixture of them.

use vicugna_program::{Activation, Route, Routing, Rows};

use crate::Result;
use crate::layer::Layer;
use crate::net::MAX_WIDTH;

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
    let hidden = match layer.net.settings.optional::<usize>("expert_shared_count")? {
        Some(count @ 1..=MAX_EXPERTS) => count * expert_width(layer)?,
        _ => own_width(layer, "expert_shared_feed_forward_length")?,
    };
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
    let routing = routing(layer)?;
    experts(layer, Route::new(layer.linear(ROUTER, x, routing.experts())?, routing), (activation, None), x)
}

/// The plain choice among as many experts as the settings give.
pub fn routing(layer: &Layer) -> Result<Routing> {
    let experts = layer.net.settings.count(EXPERTS, MAX_EXPERTS)?;
    Ok(Routing::plain(experts, layer.net.settings.count("expert_used_count", experts)?))
}

/// The weighted sum of gated MLPs. `activations` are for the gate, and for what it multiplies.
pub fn experts<'a>(
    layer: &Layer<'a>,
    route: Route<'a>,
    activations: (Activation, Option<Activation>),
    x: Rows<'a>,
) -> Result<Rows<'a>> {
    let (experts, hidden, width) = (route.experts(), expert_width(layer)?, x.width());
    let [gate, up] = if layer.has(GATES_AND_UPS) {
        layer.matrix(GATES_AND_UPS, &[experts, 2 * hidden, width])?.halves(experts, hidden)
    } else {
        [
            layer.matrix("ffn_gate_exps", &[experts, hidden, width])?,
            layer.matrix("ffn_up_exps", &[experts, hidden, width])?,
        ]
    };
    let gated = if gate.changes.is_empty() && up.changes.is_empty() {
        route.gated(x, activations, gate.unadapted(), up.unadapted())
    } else {
        let up = up.routed(route, x);
        gate.routed(route, x).activate(activations.0) * activations.1.map_or(up, |second| up.activate(second))
    };
    Ok(route.combine(layer.matrix("ffn_down_exps", &[experts, width, hidden])?.routed(route, gated)))
}

pub fn hidden_width(layer: &Layer) -> Result<usize> {
    layer.net.settings.count_at("feed_forward_length", layer.index, MAX_WIDTH)
}

fn expert_width(layer: &Layer) -> Result<usize> {
    own_width(layer, "expert_feed_forward_length")
}

fn own_width(layer: &Layer, key: &str) -> Result<usize> {
    match layer.net.settings.optional::<usize>(key)? {
        Some(_) => layer.net.settings.count(key, MAX_WIDTH),
        None => hidden_width(layer),
    }
}
