//! The folders of the DeepSeek-V2 family.

use std::num::NonZeroU16;

use super::{Import, Renamed, decoder_name};
use crate::Result;
use crate::blocks::rope::LOG_MULTIPLIER;
use crate::blocks::{KEYS_AND_VALUES, KV_HEADS, ROUTER, split_keys_and_values};
use crate::families::deepseek2::ODDS;

pub const DEFAULTS: &[(&str, &str)] = &[
    ("deepseek_v2", r#"{"scoring_func": "softmax", "topk_method": "greedy"}"#),
    (
        "deepseek_v3",
        r#"{"scoring_func": "sigmoid", "norm_topk_prob": true, "routed_scaling_factor": 2.5, "n_group": 8, "topk_group": 4}"#,
    ),
    (
        "glm4_moe_lite",
        r#"{"scoring_func": "sigmoid", "norm_topk_prob": true, "routed_scaling_factor": 1.8, "rms_norm_eps": 1e-5}"#,
    ),
];

const NAMES: &[(&str, &str)] = &[
    ("self_attn.q_a_proj", "attn_q_a"),
    ("self_attn.q_a_layernorm", "attn_q_a_norm"),
    ("self_attn.q_b_proj", "attn_q_b"),
    ("self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"),
    ("self_attn.kv_a_layernorm", "attn_kv_a_norm"),
    ("self_attn.kv_b_proj", KEYS_AND_VALUES),
    ("mlp.gate.e_score_correction", "exp_probs_b"),
    ("mlp.shared.gate_proj", "ffn_gate_shexp"),
    ("mlp.shared.up_proj", "ffn_up_shexp"),
    ("mlp.shared.down_proj", "ffn_down_shexp"),
];

pub fn rename(name: &str) -> Renamed {
    decoder_name(&name.replace("correction_bias", "correction.bias").replace("shared_experts", "shared"), NAMES)
}

pub fn import(import: &mut Import) -> Result<()> {
    let config = &import.config;
    config.refuse("rope_interleave", "RoPE on the halves of a head", &["true"])?;
    config.refuse("scoring_func", "another choice of experts than by softmax or sigmoid", &["softmax", "sigmoid"])?;
    let count = |key| config.get::<NonZeroU16>(key).map(|count| u32::from(count.get()));
    let (heads, rank, values) = (count("num_attention_heads")?, count("kv_lora_rank")?, count("v_head_dim")?);
    let (plain, turned) = (count("qk_nope_head_dim")?, count("qk_rope_head_dim")?);
    let dense =
        (0..import.layers).take_while(|layer| import.checkpoint.get(&format!("blk.{layer}.{ROUTER}.weight")).is_none());
    let counts = [
        (KV_HEADS, 1),
        ("attention.kv_lora_rank", rank),
        ("attention.key_length", rank + turned),
        ("attention.value_length", rank),
        ("attention.key_length_mla", plain + turned),
        ("attention.value_length_mla", values),
        ("rope.dimension_count", turned),
        ("leading_dense_block_count", dense.count() as u32),
        (ODDS, if config.get::<String>("scoring_func")? == "sigmoid" { 2 } else { 1 }),
    ];
    counts.into_iter().for_each(|(key, count)| import.set(key, count));
    import.copy("q_lora_rank", "attention.q_lora_rank")?;
    import.rms_norm_and_rope()?;
    yarn(import)?;
    routing(import)?;
    import.guessing_layer();

    // Another shape is left for `build` to refuse.
    let shape = [heads as usize * (plain + values) as usize, rank as usize];
    for both in Vec::from_iter(
        import.checkpoint.tensors().filter(|it| it.name().contains(KEYS_AND_VALUES) && it.shape() == shape).cloned(),
    ) {
        import.checkpoint.remove(both.name());
        for (part, name) in
            split_keys_and_values(&both, heads as usize, plain as usize).into_iter().zip(["attn_k_b", "attn_v_b"])
        {
            import.checkpoint.insert(part.renamed(both.name().replace(KEYS_AND_VALUES, name)));
        }
    }
    Ok(())
}

/// GGUF has one number for the two, which all published models have alike.
fn yarn(import: &mut Import) -> Result<()> {
    let [own, all] = ["mscale", "mscale_all_dim"].map(|name| import.rope_key(name));
    let Some(multiplier) = import.config.optional::<f64>(&all)?.filter(|&multiplier| multiplier != 0.0) else {
        return Ok(());
    };
    if import.config.optional(&own)? != Some(multiplier) {
        return Err(import.config.unsupported(&own, "a variant of YaRN"));
    }
    import.set(LOG_MULTIPLIER, (0.1 * multiplier) as f32);
    Ok(())
}

fn routing(import: &mut Import) -> Result<()> {
    import.experts()?;
    import.copy("n_shared_experts", "expert_shared_count")?;
    import.set("expert_weights_scale", import.config.optional("routed_scaling_factor")?.unwrap_or(1f32));
    import.set("expert_weights_norm", import.config.optional("norm_topk_prob")?.unwrap_or(false));
    if import.config.optional::<String>("topk_method")?.as_deref() != Some("greedy") {
        import.copy("n_group", "expert_group_count")?;
        import.copy("topk_group", "expert_group_used_count")?;
    }
    Ok(())
}
