//! Qwen3.5 and its successors: three gated delta nets to each layer of gated attention, with an MLP or a mixture.

use vicugna_program::{Activation, Pairing, Rows};

use super::Family;
use crate::Result;
use crate::blocks::{Attention, EXPERTS, attention, gated_delta_net, gated_mlp, mixture, shared_expert};
use crate::import::{Import, Renamed, decoder_name};
use crate::layer::Layer;
use crate::net::{GUESS_INPUT, GUESSING_LAYERS, Net};

/// Multimodal RoPE gives a text's tokens the same position in each section, which makes it the plain one.
const OWN_KEYS: &[&str] =
    &[EXPERTS, GUESSING_LAYERS, "rope.dimension_sections", "mrope_section", "partial_rotary_factor"];
const DEFAULTS: &str = r#"{"head_dim": 256, "partial_rotary_factor": 0.25}"#;
const SHARED_GATE: &str = "ffn_gate_inp_shexp";

pub const DENSE: Family = Family {
    defaults: &[("qwen3_5_text", DEFAULTS), ("qwen3_5_moe_text", DEFAULTS)],
    own_keys: OWN_KEYS,
    guessing_layer: Some(body),
    rename,
    ..Family::decoder("qwen35", &["qwen3_5_text"], forward, import)
};
pub const MIXTURE: Family = Family { name: "qwen35moe", model_types: &["qwen3_5_moe_text"], ..DENSE };

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let x = net.layers().try_fold(net.embed()?, |x, layer| body(&layer, x))?;
    net.unembed(net.rms_norm("output_norm", x)?)
}

fn body<'a>(layer: &Layer<'a>, x: Rows<'a>) -> Result<Rows<'a>> {
    let gated = Attention { qk_norm: true, is_gated: true, ..Attention::read(layer.net, Pairing::Halves)? };
    let h = layer.rms_norm("attn_norm", x)?;
    let x = x + if layer.has("ssm_out") { gated_delta_net(layer, h)? } else { attention(layer, gated, h)? };
    let h = layer.rms_norm("post_attention_norm", x)?;
    Ok(layer
        .output(x + if layer.has(SHARED_GATE) { experts(layer, h)? } else { gated_mlp(layer, Activation::Silu, h)? }))
}

fn experts<'a>(layer: &Layer<'a>, x: Rows<'a>) -> Result<Rows<'a>> {
    // Some files store this one row as a vector.
    let weight = layer.weight(SHARED_GATE, &[x.width()]).or_else(|_| layer.weight(SHARED_GATE, &[1, x.width()]))?;
    let gate = x.linear(&weight.slice(0..1), None).activate(Activation::Sigmoid).spread(x.width());
    Ok(mixture(layer, Activation::Silu, x)? + gate * shared_expert(layer, Activation::Silu, x)?)
}

const NAMES: &[(&str, &str)] = &[
    ("post_attention_layernorm", "post_attention_norm"),
    ("linear_attn.in_proj_qkv", "attn_qkv"),
    ("linear_attn.in_proj_z", "attn_gate"),
    ("linear_attn.in_proj_a", "ssm_alpha"),
    ("linear_attn.in_proj_b", "ssm_beta"),
    ("linear_attn.conv1d", "ssm_conv1d"),
    ("linear_attn.dt", "ssm_dt"),
    ("linear_attn.A_log", "ssm_a"),
    ("linear_attn.norm", "ssm_norm"),
    ("linear_attn.out_proj", "ssm_out"),
    ("fc", GUESS_INPUT),
    ("pre_fc_norm_embedding", "nextn.enorm"),
    ("pre_fc_norm_hidden", "nextn.hnorm"),
    ("mlp.shared_expert_gate", SHARED_GATE),
    ("mlp.shared_expert.gate_proj", "ffn_gate_shexp"),
    ("mlp.shared_expert.up_proj", "ffn_up_shexp"),
    ("mlp.shared_expert.down_proj", "ffn_down_shexp"),
];

fn rename(name: &str) -> Renamed {
    let name = name
        .replace(".dt_bias", ".dt.bias")
        .replace(".A_log", ".A_log.weight")
        .replace("mtp.norm", "mtp.shared_head.norm");
    match decoder_name(&name.replace("mtp.layers.0.", "mtp.").replace("mtp.", "layers.mtp."), NAMES) {
        Renamed::To(name) => Renamed::To(name.replace("ssm_a.weight", "ssm_a")),
        other => other,
    }
}

fn import(import: &mut Import) -> Result<()> {
    import.guessing_layer();
    import.partial_rope()?;
    import.rms_norm_and_rope()?;
    import.add_one_to_norms(|name| !name.contains("ssm_norm"));
    if import.config.contains("moe_intermediate_size") {
        import.experts()?;
    }
    // llama.cpp needs these two.
    let sections: Vec<i32> =
        import.config.optional(&import.rope_key("mrope_section"))?.unwrap_or_else(|| vec![11, 11, 10]);
    import.set("rope.dimension_sections", Vec::from_iter(sections.into_iter().chain([0; 4]).take(4)));
    let is_recurrent = |layer| import.checkpoint.get(&format!("blk.{layer}.ssm_out.weight")).is_some();
    import.set("attention.recurrent_layers", Vec::from_iter((0..import.layers).map(is_recurrent)));
    import.delta_nets()
}
