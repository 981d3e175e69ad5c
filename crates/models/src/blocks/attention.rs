//! Self-attention: a decoder's, with grouped queries and rotary positions, and an encoder's.

use vicugna_program::{Activation, Gain, Pairing, Rope, Rows};

use super::rope;
use crate::Result;
use crate::layer::Layer;
use crate::net::Net;

const MAX_HEADS: usize = 1024;
pub const MAX_HEAD_WIDTH: usize = 1024;
pub const KV_HEADS: &str = "attention.head_count_kv";
pub const WINDOW_PATTERN: &str = "attention.sliding_window_pattern";

#[derive(Clone)]
pub struct Attention {
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    pub rope: Rope,
    /// Stands in for the rotation's gain, for the queries.
    pub query_gain: Option<Gain>,
    /// Multiplies the scores before the softmax.
    pub scale: f32,
    /// Whether each head's query and key are normalised before they are turned.
    pub qk_norm: bool,
    /// Whether each head's query comes with a gate for its result.
    pub is_gated: bool,
    /// How many positions a token sees, its own included.
    pub window: Option<usize>,
}

impl Attention {
    /// The heads and positions that the settings describe, with no norms and no window.
    pub fn read(net: &Net, pairing: Pairing) -> Result<Self> {
        Self::with_kv_heads(net, pairing, net.settings.optional(KV_HEADS)?)
    }

    pub fn with_kv_heads(net: &Net, pairing: Pairing, kv_heads: Option<usize>) -> Result<Self> {
        const KEY_WIDTH: &str = "attention.key_length";
        const VALUE_WIDTH: &str = "attention.value_length";

        let settings = net.settings;
        let heads = heads(net)?;
        let kv_heads = kv_heads.unwrap_or(heads);
        settings.require(
            KV_HEADS,
            kv_heads,
            heads.is_multiple_of(kv_heads),
            format_args!("a divisor of its {heads} heads"),
        )?;
        let head_width = settings.count_or(KEY_WIDTH, net.width / heads, MAX_HEAD_WIDTH)?;
        settings.require(KEY_WIDTH, head_width, head_width % 2 == 0, "even")?;
        if settings.count_or(VALUE_WIDTH, head_width, MAX_HEAD_WIDTH)? != head_width {
            return Err(settings.unsupported(VALUE_WIDTH, "a value width unlike its key width"));
        }

        let (rope, scale) = (rope::read(net, head_width, pairing)?, 1.0 / (head_width as f32).sqrt());
        Ok(Self {
            heads,
            kv_heads,
            head_width,
            rope,
            query_gain: None,
            scale,
            qk_norm: false,
            is_gated: false,
            window: None,
        })
    }
}

pub fn heads(net: &Net) -> Result<usize> {
    net.settings.count("attention.head_count", MAX_HEADS)
}

/// The layer's window, if the model has one and its pattern does not leave this layer out.
pub fn sliding_window(layer: &Layer) -> Result<Option<usize>> {
    periodic_window(layer, 0)
}

/// As [`sliding_window`], for a family in which the last layer of each `period` sees all, unless the file says otherwise.
pub fn periodic_window(layer: &Layer, period: usize) -> Result<Option<usize>> {
    let (settings, layers) = (layer.net.settings, layer.net.layers().len());
    let window = settings.optional::<u32>("attention.sliding_window")?.filter(|&window| window > 0);
    let slides = match settings.optional::<usize>(WINDOW_PATTERN) {
        Ok(stated) => !(layer.index + 1).is_multiple_of(stated.unwrap_or(period)),
        Err(_) => settings.per_layer(WINDOW_PATTERN, layers)?[layer.index],
    };
    Ok(window.filter(|_| slides).map(|window| window as usize))
}

pub fn attention<'a>(layer: &Layer<'a>, options: Attention, x: Rows<'a>) -> Result<Rows<'a>> {
    let Attention { heads, kv_heads, head_width, rope, query_gain, scale, qk_norm, is_gated, window } = options;
    let widths = [heads, kv_heads, kv_heads].map(|heads| heads * head_width);
    let ([mut q, mut k, v], gate) = if is_gated {
        let [q, gate] =
            layer.matrix("attn_q", &[2 * widths[0], x.width()])?.halves(heads, head_width).map(|part| part.apply(x));
        ([q, layer.linear("attn_k", x, widths[1])?, layer.linear("attn_v", x, widths[2])?], Some(gate))
    } else {
        (queries_keys_values(layer, x, widths)?, None)
    };
    if qk_norm {
        q = layer.rms_norm_heads("attn_q_norm", q, head_width)?;
        k = layer.rms_norm_heads("attn_k_norm", k, head_width)?;
    }
    let (q, k) = (q.rope(&Rope { gain: query_gain.unwrap_or(rope.gain), ..rope.clone() }), k.rope(&rope));
    let sinks = layer.net.optional(&layer.full("attn_sinks.weight"), &[heads])?;
    let y = q.attend_with_sinks(layer.net.builder.cache(k, v, kv_heads, window), scale, sinks);
    layer.linear("attn_output", gate.map_or(y, |gate| y * gate.activate(Activation::Sigmoid)), x.width())
}

fn queries_keys_values<'a>(layer: &Layer<'a>, x: Rows<'a>, [q, k, v]: [usize; 3]) -> Result<[Rows<'a>; 3]> {
    layer.joined_or_apart("attn_qkv", [("attn_q", q), ("attn_k", k), ("attn_v", v)], x)
}

/// Every token sees the whole text. Without a `rope`, positions are in the embeddings.
pub fn encoder_attention<'a>(layer: &Layer<'a>, rope: Option<&Rope>, x: Rows<'a>) -> Result<Rows<'a>> {
    let (heads, width) = (heads(layer.net)?, x.width());
    let [q, k, v] = queries_keys_values(layer, x, [width; 3])?;
    let [q, k] = [q, k].map(|x| rope.map_or(x, |rope| x.rope(rope)));
    let cache = layer.net.builder.cache(k, v, heads, None);
    layer.linear("attn_output", q.attend_both_ways(cache, (heads as f32 / width as f32).sqrt()), width)
}
