//! DeepSeek-V2 and V3, and GLM-4.7-Flash: latent attention, and after a few plain layers, routed and shared experts.

use vicugna_program::{Activation, Odds, Route, Routing, Rows};

use super::Family;
use crate::Result;
use crate::blocks::rope::LOG_MULTIPLIER;
use crate::blocks::{EXPERTS, ROUTER, experts, gated_mlp, latent_attention, routing, shared_expert};
use crate::import::deepseek2::{DEFAULTS, import, rename};
use crate::layer::Layer;
use crate::net::{GUESSING_LAYERS, Net};

pub const ODDS: &str = "expert_gating_func";

pub const FAMILY: Family = Family {
    defaults: DEFAULTS,
    own_keys: &[EXPERTS, ODDS, GUESSING_LAYERS, LOG_MULTIPLIER, "mscale", "mscale_all_dim"],
    guessing_layer: Some(body),
    rename,
    ..Family::decoder("deepseek2", &["deepseek_v2", "deepseek_v3", "glm4_moe_lite"], forward, import)
};

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let x = net.layers().try_fold(net.embed()?, |x, layer| body(&layer, x))?;
    net.unembed(net.rms_norm("output_norm", x)?)
}

fn body<'a>(layer: &Layer<'a>, x: Rows<'a>) -> Result<Rows<'a>> {
    let x = x + latent_attention(layer, layer.rms_norm("attn_norm", x)?)?;
    let h = layer.rms_norm("ffn_norm", x)?;
    if !layer.has(ROUTER) {
        return Ok(layer.output(x + gated_mlp(layer, Activation::Silu, h)?));
    }
    let routing = biased_routing(layer)?;
    let route = Route::new(layer.linear(ROUTER, h, routing.experts())?, routing);
    Ok(layer
        .output(x + experts(layer, route, (Activation::Silu, None), h)? + shared_expert(layer, Activation::Silu, h)?))
}

fn biased_routing(layer: &Layer) -> Result<Routing> {
    let (settings, plain) = (layer.net.settings, routing(layer)?);
    let bias = layer.numbers("exp_probs_b.bias", plain.experts())?;
    // GLM's files do not say, and only sigmoids come with a bias.
    let odds = match settings.optional(ODDS)?.unwrap_or(0u32) {
        0 if bias.is_some() => Odds::Sigmoid,
        0 | 1 => Odds::Softmax,
        2 => Odds::Sigmoid,
        _ => return Err(settings.unsupported(ODDS, "another choice of experts than by softmax or sigmoid")),
    };
    let groups = |key| settings.optional::<usize>(key).map(|count| count.unwrap_or(1).max(1));
    Ok(Routing {
        odds,
        bias: bias.map(Into::into),
        groups: groups("expert_group_count")?,
        kept_groups: groups("expert_group_used_count")?,
        normalizes: settings.optional("expert_weights_norm")?.unwrap_or(false),
        factors: vec![settings.factor("expert_weights_scale")?.unwrap_or(1.0); plain.experts()].into(),
        ..plain
    })
}
