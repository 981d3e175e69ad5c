//! Self-attention: a decoder's, with grouped queries and rotary positions, and an encoder's.

use vicugna_program::{Pairing, Rope, Rows};

use super::rope::Rotation;
use crate::Result;
use crate::net::{Layer, Net};

const MAX_HEADS: usize = 1024;
const MAX_HEAD_WIDTH: usize = 1024;

#[derive(Clone)]
pub struct Attention {
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    pub rope: Rope,
    /// Multiplies the scores before the softmax.
    pub scale: f32,
    /// Whether each head's query and key are normalised before they are turned.
    pub qk_norm: bool,
    /// How many positions a token sees, its own included.
    pub window: Option<usize>,
}

impl Attention {
    /// The heads and positions that the settings describe, with no norms and no window.
    pub fn read(net: &Net, pairing: Pairing) -> Result<Self> {
        const KV_HEADS: &str = "attention.head_count_kv";
        const KEY_WIDTH: &str = "attention.key_length";
        const VALUE_WIDTH: &str = "attention.value_length";

        let settings = net.settings;
        let heads = settings.count("attention.head_count", MAX_HEADS)?;
        let kv_heads = settings.count_or(KV_HEADS, heads, MAX_HEADS)?;
        settings.require(KV_HEADS, kv_heads, heads % kv_heads == 0, format_args!("a divisor of its {heads} heads"))?;
        let head_width = settings.count_or(KEY_WIDTH, net.width / heads, MAX_HEAD_WIDTH)?;
        settings.require(KEY_WIDTH, head_width, head_width % 2 == 0, "even")?;
        if settings.count_or(VALUE_WIDTH, head_width, MAX_HEAD_WIDTH)? != head_width {
            return Err(settings.unsupported(VALUE_WIDTH, "a value width unlike its key width"));
        }

        let Rotation { frequencies, gain } = Rotation::read(net, head_width)?;
        let rope = Rope { head_width, pairing, frequencies: frequencies.into() };
        let scale = gain * gain / (head_width as f32).sqrt();
        Ok(Self { heads, kv_heads, head_width, rope, scale, qk_norm: false, window: None })
    }
}

/// The layer's window, if the model has one and its pattern does not leave this layer out.
pub fn sliding_window(layer: &Layer) -> Result<Option<usize>> {
    const PATTERN: &str = "attention.sliding_window_pattern";

    let (settings, layers) = (layer.net.settings, layer.net.layers().len());
    let window = settings.optional::<u32>("attention.sliding_window")?.filter(|&window| window > 0);
    let pattern = settings.optional(PATTERN)?.unwrap_or_else(|| vec![true; layers]);
    settings.require(PATTERN, pattern.len(), pattern.len() == layers, format_args!("of length {layers}"))?;
    Ok(window.filter(|_| pattern[layer.index]).map(|window| window as usize))
}

pub fn attention<'a>(layer: &Layer<'a>, options: Attention, x: Rows<'a>) -> Result<Rows<'a>> {
    let Attention { heads, kv_heads, head_width, rope, scale, qk_norm, window } = options;
    let mut q = layer.linear("attn_q", x, heads * head_width)?;
    let mut k = layer.linear("attn_k", x, kv_heads * head_width)?;
    let v = layer.linear("attn_v", x, kv_heads * head_width)?;
    if qk_norm {
        q = layer.rms_norm_heads("attn_q_norm", q, head_width)?;
        k = layer.rms_norm_heads("attn_k_norm", k, head_width)?;
    }
    let (q, k) = (q.rope(&rope), k.rope(&rope));
    let cache = layer.net.builder.cache(k, v, kv_heads, window);
    layer.linear("attn_output", q.attend(cache, scale), x.width())
}

/// Every token sees the whole text. Positions are in the embeddings.
pub fn encoder_attention<'a>(layer: &Layer<'a>, x: Rows<'a>) -> Result<Rows<'a>> {
    let (heads, width) = (layer.net.settings.count("attention.head_count", MAX_HEADS)?, x.width());
    let [q, k, v] = ["attn_q", "attn_k", "attn_v"].map(|name| layer.linear(name, x, width));
    let cache = layer.net.builder.cache(k?, v?, heads, None);
    layer.linear("attn_output", q?.attend_both_ways(cache, (heads as f32 / width as f32).sqrt()), width)
}
