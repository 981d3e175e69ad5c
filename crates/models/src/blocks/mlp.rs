//! The feed-forward block.

use vicugna_program::{Activation, Rows};

use crate::Result;
use crate::net::{Layer, MAX_WIDTH};

/// `down(activation(gate(x)) * up(x))`, which with SiLU is SwiGLU.
pub fn gated_mlp<'a>(layer: &Layer<'a>, activation: Activation, x: Rows<'a>) -> Result<Rows<'a>> {
    let hidden = layer.net.settings.count("feed_forward_length", MAX_WIDTH)?;
    let gate = layer.linear("ffn_gate", x, hidden)?;
    let up = layer.linear("ffn_up", x, hidden)?;
    layer.linear("ffn_down", gate.activate(activation) * up, x.width())
}
