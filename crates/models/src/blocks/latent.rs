//! Multi-head latent attention (DeepSeek-AI, 2024).
//!
//! Every head's key and value are projections of one short latent, so only that is cached. The keys' projection moves
//! to the queries, and the values' to the results. Positions are in a few further columns that all heads share.

use vicugna_formats::Tensor;
use vicugna_program::{Pairing, Route, Rows};

use super::attention::{MAX_HEAD_WIDTH, heads};
use super::rope;
use crate::Result;
use crate::layer::Layer;
use crate::matrix::Matrix;

const MAX_RANK: usize = 1 << 14;
/// transformers has this in both latents' norms, whatever the other norms have.
const EPSILON: f32 = 1e-6;
/// The projections to keys and values, as folders and older files have them.
pub const KEYS_AND_VALUES: &str = "attn_kv_b";

pub fn latent_attention<'a>(layer: &Layer<'a>, x: Rows<'a>) -> Result<Rows<'a>> {
    let (settings, heads) = (layer.net.settings, heads(layer.net)?);
    let is_joined = layer.has(KEYS_AND_VALUES);
    let width = |side| {
        settings.count(&format!("attention.{side}_length{}", if is_joined { "" } else { "_mla" }), MAX_HEAD_WIDTH)
    };
    let (key_width, value_width, rank) =
        (width("key")?, width("value")?, settings.count("attention.kv_lora_rank", MAX_RANK)?);
    let turned = settings.count("rope.dimension_count", key_width - 1)?;
    let plain = key_width - turned;
    let (mut rope, mut scale) = (rope::read(layer.net, turned, Pairing::Adjacent)?, (key_width as f32).sqrt().recip());
    // YaRN's gain is then for whole heads, and not just for their turned part.
    if let Some(multiplier) = settings.factor(rope::LOG_MULTIPLIER)? {
        (rope.gain.factor, scale) = (1.0, scale * (1.0 + multiplier * rope::factor(settings)?.ln().max(0.0)).powi(2));
    }

    let norm = |name, x: Rows<'a>| layer.weight(name, &[x.width()]).map(|weight| x.rms_norm(weight, EPSILON));
    let (name, h) = match layer.has("attn_q_a") {
        true => (
            "attn_q_b",
            norm("attn_q_a_norm", layer.linear("attn_q_a", x, settings.count("attention.q_lora_rank", MAX_RANK)?)?)?,
        ),
        false => ("attn_q", x),
    };
    let [q, q_turned] =
        layer.matrix(name, &[heads * key_width, h.width()])?.halves(heads, plain).map(|part| part.apply(h));
    let [latent, k_turned] = layer.linears("attn_kv_a_mqa", x, [rank, turned])?;
    let [keys, values] = if is_joined {
        let both = layer.weight(KEYS_AND_VALUES, &[heads * (plain + value_width), rank])?;
        split_keys_and_values(both, heads, plain).map(|weight| Matrix { weight, bias: None, changes: Vec::new() })
    } else {
        [layer.matrix("attn_k_b", &[heads, rank, plain])?, layer.matrix("attn_v_b", &[heads, value_width, rank])?]
    };

    let cache = layer.net.builder.latent_cache(norm("attn_kv_a_norm", latent)?.join(k_turned.rope(&rope), 1), rank);
    let y = keys.routed(Route::all(heads), q).join(q_turned.rope(&rope), heads).attend(cache, scale);
    layer.linear("attn_output", values.routed(Route::all(heads), y), x.width())
}

/// From a head's query to the latent, and from the latent to its value. Each head has `plain` rows for its key, and more.
pub fn split_keys_and_values(both: &Tensor, heads: usize, plain: usize) -> [Tensor; 2] {
    [both.of_each_part(heads, 0..plain).transposed(), both.of_each_part(heads, plain..both.rows() / heads)]
}
