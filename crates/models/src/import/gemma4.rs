//! Gemma 4's folders. `config.json` has two ways to state each layer's sizes, so they are taken from the weights.

use super::{Import, Renamed, decoder_name};
use crate::Result;
use crate::blocks::{EXPERTS, GATES_AND_UPS, KV_HEADS, ROUTER};
use crate::families::gemma3;
use crate::families::gemma4::{OWN_WIDTH, SHARING_LAYERS};

pub const DEFAULTS: &str = r#"{"num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072, "sliding_window": 512,
    "hidden_size_per_layer_input": 256, "num_kv_shared_layers": 0, "rope_parameters": {"sliding_attention": {"rope_theta": 1e4},
    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}}"#;

const NAMES: &[(&str, &str)] = &[
    ("embed_tokens_per_layer", "per_layer_token_embd"),
    ("per_layer_model_projection", "per_layer_model_proj"),
    ("per_layer_projection_norm", "per_layer_proj_norm"),
    ("per_layer_input_gate", "inp_gate"),
    ("per_layer_projection", "proj"),
    ("post_per_layer_input_norm", "post_norm"),
    ("layer_scalar", "layer_output_scale"),
    ("pre_feedforward_layernorm_2", "pre_ffw_norm_2"),
    ("post_feedforward_layernorm_1", "post_ffw_norm_1"),
    ("post_feedforward_layernorm_2", "post_ffw_norm_2"),
    ("router", ROUTER),
    ("router.proj", ROUTER),
    ("experts.gate_up_proj", GATES_AND_UPS),
    ("experts.down_proj", "ffn_down_exps"),
];

pub fn rename(name: &str) -> Renamed {
    let name = name
        .replace("router.per_expert_scale", "experts.down_proj.scale")
        .replace("layer_scalar", "layer_scalar.weight");
    decoder_name(&name, &[NAMES, gemma3::NAMES].concat())
}

pub fn import(import: &mut Import) -> Result<()> {
    import.config.refuse("use_bidirectional_attention", "bidirectional attention", &["vision"])?;
    let size = |layer: usize, name: &str| {
        import
            .checkpoint
            .get(&format!("blk.{layer}.{name}.weight"))
            .map_or(0, |tensor| *tensor.shape().first().unwrap_or(&0) as u32)
    };
    let (near, usual_heads) = (import.head_width, import.config.get::<i32>("num_key_value_heads")?);
    // The last layer is a full one.
    let full = size(import.layers.saturating_sub(1), "attn_q_norm").min(u16::MAX.into());
    let kv_heads =
        |layer| size(layer, "attn_k").checked_div(size(layer, "attn_k_norm")).map_or(usual_heads, |heads| heads as i32);
    let lists = [
        (KV_HEADS, Vec::from_iter((0..import.layers).map(kv_heads))),
        ("feed_forward_length", Vec::from_iter((0..import.layers).map(|layer| size(layer, "ffn_up") as i32))),
    ];
    lists
        .into_iter()
        .filter(|(_, list)| list.iter().any(|&count| count != list[0]))
        .for_each(|(key, list)| import.set(key, list));
    for key in ["attention.key_length", "attention.value_length", "rope.dimension_count"] {
        import.set(key, full);
        import.set(&format!("{key}_swa"), near);
    }
    import.head_width = full;
    import.copy("num_kv_shared_layers", SHARING_LAYERS)?;
    import.copy("hidden_size_per_layer_input", OWN_WIDTH)?;
    if import.config.optional("enable_moe_block")? == Some(true) {
        import.copy("num_experts", EXPERTS)?;
        import.copy("top_k_experts", "expert_used_count")?;
        import.copy(
            import.config.spelling(&["expert_intermediate_size", "moe_intermediate_size"]),
            "expert_feed_forward_length",
        )?;
    }
    gemma3::import_shape(import)
}
