//! Gemma 4: Gemma 3 with wider heads in its full layers. In the small ones, each layer has an embedding of its own, and the
//! upper layers attend to the caches of the lower. The mixture has its experts beside the MLP.

use std::f32::consts::FRAC_1_SQRT_2;

use vicugna_formats::Tensor;
use vicugna_program::{Activation, Cache, Index, Pairing, Rope, Route, Rows};

use super::Family;
use super::gemma3::{self, PERIOD, SOFT_CAP, WINDOW_BASE};
use crate::Result;
use crate::blocks::{self, EXPERTS, KV_HEADS, MAX_HEAD_WIDTH, ROUTER, gated_mlp, periodic_window, rope, routing};
use crate::import::gemma4::{DEFAULTS, import, rename};
use crate::layer::Layer;
use crate::net::{MAX_WIDTH, Net};

pub const SHARING_LAYERS: &str = "attention.shared_kv_layers";
pub const OWN_WIDTH: &str = "embedding_length_per_layer_input";

pub const FAMILY: Family = Family {
    defaults: &[("gemma4_text", DEFAULTS)],
    own_keys: &[
        WINDOW_BASE,
        SOFT_CAP,
        EXPERTS,
        "full_attention",
        "sliding_attention",
        "partial_rotary_factor",
        "use_bidirectional_attention",
    ],
    rename,
    ..Family::decoder("gemma4", &["gemma4_text"], forward, import)
};

/// What the full layers have in common, or the windowed ones.
struct Kind {
    rope: Rope,
    last_cache: Option<Cache>,
}

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let (settings, layers) = (net.settings, net.layers().len());
    let full = rope::read(net, settings.count("attention.key_length", MAX_HEAD_WIDTH)?, Pairing::Halves)?;
    let near =
        rope::unscaled(settings, "_swa", settings.count("attention.key_length_swa", MAX_HEAD_WIDTH)?, Pairing::Halves)?;
    let mut kinds = [full, near].map(|rope| Kind { rope, last_cache: None });
    let own_width = settings.optional(OWN_WIDTH)?.unwrap_or(0);
    settings.require(OWN_WIDTH, own_width, own_width <= MAX_WIDTH / layers, "smaller")?;

    let mut x = net.embed()? * (net.width as f32).sqrt();
    let own_inputs = (own_width > 0).then(|| own_inputs(net, x, own_width)).transpose()?;
    for layer in net.layers() {
        let window = periodic_window(&layer, PERIOD)?;
        let h = attention(&layer, &mut kinds[usize::from(window.is_some())], window, layer.rms_norm("attn_norm", x)?)?;
        x = x + layer.rms_norm("post_attention_norm", h)?;
        let mut h = gated_mlp(&layer, Activation::GeluTanh, layer.rms_norm("ffn_norm", x)?)?;
        if layer.has(ROUTER) {
            h = layer.rms_norm("post_ffw_norm_1", h)? + layer.rms_norm("post_ffw_norm_2", experts(&layer, x)?)?;
        }
        x = x + layer.rms_norm("post_ffw_norm", h)?;
        if let Some(own) = &own_inputs {
            let gated = layer.linear("inp_gate", x, own_width)?.activate(Activation::GeluTanh) * own[layer.index];
            x = x + layer.rms_norm("post_norm", layer.linear("proj", gated, net.width)?)?;
        }
        x = layer.output(layer.numbers("layer_output_scale.weight", 1)?.map_or(x, |scale| x * scale[0]));
    }
    gemma3::capped_output(net, x)
}

/// By layer. Each has its own product, so that those which share caches need only the wanted rows.
fn own_inputs<'a>(net: &'a Net<'a>, x: Rows<'a>, width: usize) -> Result<Vec<Rows<'a>>> {
    let all = net.layers().len() * width;
    let (embedded, matrix) = (
        net.look_up_rows("per_layer_token_embd.weight", Index::Token, all)?,
        net.matrix("per_layer_model_proj", &[all, net.width])?,
    );
    let own = |start: usize| {
        let projected =
            matrix.part(|weight| weight.slice(start..start + width)).apply(x) * (net.width as f32).sqrt().recip();
        Ok((net.rms_norm("per_layer_proj_norm", projected)?
            + embedded.columns(start..start + width) * (width as f32).sqrt())
            * FRAC_1_SQRT_2)
    };
    (0..all).step_by(width).map(own).collect()
}

fn attention<'a>(
    layer: &Layer<'a>,
    Kind { rope, last_cache }: &mut Kind,
    window: Option<usize>,
    x: Rows<'a>,
) -> Result<Rows<'a>> {
    let (net, head, heads) = (layer.net, rope.head_width, blocks::heads(layer.net)?);
    let (kv_heads, sharing) =
        (net.settings.count_at(KV_HEADS, layer.index, heads)?, net.settings.optional::<usize>(SHARING_LAYERS)?);
    let shared = last_cache.filter(|_| net.layers().len() - layer.index <= sharing.unwrap_or(0));
    let joined = layer
        .has("attn_qkv")
        .then(|| layer.linears("attn_qkv", x, [heads, kv_heads, kv_heads].map(|heads| heads * head)))
        .transpose()?;
    let project = |part: usize, name, heads: usize| {
        joined.map_or_else(|| layer.linear(name, x, heads * head), |all| Ok(all[part]))
    };
    let q = layer.rms_norm_heads("attn_q_norm", project(0, "attn_q", heads)?, head)?.rope(rope);
    let cache = if let Some(cache) = shared {
        ["attn_k", "attn_v", "attn_k_norm"].iter().for_each(|name| net.pass_over(&(layer.full(name) + ".weight")));
        cache
    } else {
        let k = project(1, "attn_k", kv_heads)?;
        let v = if joined.is_some() || layer.has("attn_v") { project(2, "attn_v", kv_heads)? } else { k };
        let v = v.rms_norm(&Tensor::from_f32("ones", &[head], &vec![1.0; head]), net.epsilon()?);
        *last_cache.insert(net.builder.cache(
            layer.rms_norm_heads("attn_k_norm", k, head)?.rope(rope),
            v,
            kv_heads,
            window,
        ))
    };
    layer.linear("attn_output", q.attend(cache, 1.0), net.width)
}

fn experts<'a>(layer: &Layer<'a>, x: Rows<'a>) -> Result<Rows<'a>> {
    let (net, mut routing) = (layer.net, routing(layer)?);
    routing.factors = layer.numbers("ffn_down_exps.scale", routing.experts())?.map_or(routing.factors, Into::into);
    let h = x.rms_norm(net.tensor(&layer.full("ffn_gate_inp.scale"), &[net.width])?, net.epsilon()?);
    let route = Route::new(layer.linear(ROUTER, h, routing.experts())? * (net.width as f32).sqrt().recip(), routing);
    blocks::experts(layer, route, (Activation::GeluTanh, None), layer.rms_norm("pre_ffw_norm_2", x)?)
}
