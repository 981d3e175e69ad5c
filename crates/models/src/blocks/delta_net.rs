//! Gated DeltaNet (Yang et al., 2024): a short convolution, then a memory of fixed size in place of attention.

use vicugna_program::{Activation, DeltaNet, Rows};

use crate::Result;
use crate::layer::Layer;
use crate::net::MAX_WIDTH;

/// Of heads, of a head's width, and of a convolution's taps.
const MOST: usize = 1024;

pub fn gated_delta_net<'a>(layer: &Layer<'a>, x: Rows<'a>) -> Result<Rows<'a>> {
    let settings = layer.net.settings;
    let (heads, inner) = (settings.count("ssm.time_step_rank", MOST)?, settings.count("ssm.inner_size", MAX_WIDTH)?);
    let per_head = |name| layer.net.tensor(&layer.full(name), &[heads]).map(|tensor| tensor.to_f32().into());
    let rule = DeltaNet {
        key_heads: settings.count("ssm.group_count", heads)?,
        key_width: settings.count("ssm.state_size", MOST)?,
        value_width: inner / heads,
        rates: per_head("ssm_a")?,
        biases: per_head("ssm_dt.bias")?,
    };
    let (width, value_width) = (rule.input_width(), rule.value_width);
    let [mixed, gate] = layer.joined_or_apart("attn_qkv_gate", [("attn_qkv", width), ("attn_gate", inner)], x)?;
    let [b, a] = layer.joined_or_apart("ssm_beta_alpha", [("ssm_beta", heads), ("ssm_alpha", heads)], x)?;
    let taps = layer.weight("ssm_conv1d", &[width, settings.count("ssm.conv_kernel", MOST)?])?;

    let y = mixed.causal_conv(taps).activate(Activation::Silu).delta_net(rule, a, b);
    layer.linear(
        "ssm_out",
        layer.rms_norm_heads("ssm_norm", y, value_width)? * gate.activate(Activation::Silu),
        x.width(),
    )
}
