//! The feed-forward block.

use vicugna_program::{Activation, Rows};

use crate::Result;
use crate::net::{Layer, MAX_WIDTH};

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

fn hidden_width(layer: &Layer) -> Result<usize> {
    layer.net.settings.count("feed_forward_length", MAX_WIDTH)
}
