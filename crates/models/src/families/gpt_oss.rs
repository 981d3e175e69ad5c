//! gpt-oss: a mixture with biases and capped gates, whose attention has sinks, and in every other layer a short window.

use vicugna_formats::Tensor;
use vicugna_program::{Activation, Pairing, Route, Rows};

use super::Family;
use crate::Result;
use crate::blocks::{Attention, EXPERTS, ROUTER, attention, experts, periodic_window, rope, routing};
use crate::import::{Import, decoder_name};
use crate::net::Net;

const PERIOD: usize = 2;
/// A folder's gates and ups, which take turns row by row.
const INTERLEAVED: &str = "ffn_interleaved_exps";

const DEFAULTS: &str = r#"{"head_dim": 64, "rms_norm_eps": 1e-5, "rope_theta": 150000, "sliding_window": 128}"#;
const NAMES: &[(&str, &str)] = &[
    ("post_attention_layernorm", "post_attention_norm"),
    ("self_attn.sinks", "attn_sinks"),
    ("mlp.router", ROUTER),
    ("mlp.experts.gate_up_proj", INTERLEAVED),
];

pub const FAMILY: Family = Family {
    defaults: &[("gpt_oss", DEFAULTS)],
    own_keys: &[EXPERTS, "quantization_config"],
    rename: |name| decoder_name(&name.replace("_proj_bias", "_proj.bias").replace(".sinks", ".sinks.weight"), NAMES),
    ..Family::decoder("gpt-oss", &["gpt_oss"], forward, import)
};

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let mut base = Attention::read(net, Pairing::Halves)?;
    base.rope = rope::read_with(net, base.head_width, Pairing::Halves, false)?;
    let mut x = net.embed()?;
    for layer in net.layers() {
        let h = layer.rms_norm("attn_norm", x)?;
        x = x + attention(&layer, Attention { window: periodic_window(&layer, PERIOD)?, ..base.clone() }, h)?;
        let (h, routing) = (layer.rms_norm("post_attention_norm", x)?, routing(&layer)?);
        let route = Route::new(layer.linear(ROUTER, h, routing.experts())?, routing);
        x = layer.output(x + experts(&layer, route, (Activation::CappedSwish, Some(Activation::CappedShift)), h)?);
    }
    net.unembed(net.rms_norm("output_norm", x)?)
}

fn import(import: &mut Import) -> Result<()> {
    import.config.refuse("quantization_config.quant_method", "another quantisation than MXFP4", &["mxfp4"])?;
    import.config.refuse("swiglu_limit", "another cap on its gates than 7", &["7", "7.0"])?;
    import.config.refuse("swiglu_alpha", "another slope in its gates than 1.702", &["1.702"])?;
    import.rms_norm_and_rope()?;
    import.set("rope.scaling.yarn_truncate", import.config.optional(&import.rope_key("truncate"))?.unwrap_or(true));
    import.sliding_window(|layer| layer % PERIOD == 0)?;
    import.experts()?;
    import.copy("intermediate_size", "expert_feed_forward_length")?;
    for stored in Vec::from_iter(import.checkpoint.tensors().filter(|tensor| tensor.name().contains("_exps.")).cloned())
    {
        let tensor = match stored.shape().len() {
            2 => Tensor::from_f32(stored.name(), stored.shape(), &stored.to_f32()),
            // Only in MXFP4 does a folder have a row for each output.
            3 if !stored.format().is_quantized() => stored.transposed(),
            _ => stored,
        };
        import.checkpoint.remove(tensor.name());
        for part in if tensor.name().contains(INTERLEAVED) { separate(&tensor)?.to_vec() } else { vec![tensor] } {
            import.checkpoint.insert(part);
        }
    }
    Ok(())
}

fn separate(both: &Tensor) -> Result<[Tensor; 2]> {
    let half = both.shape().get(1).map_or(0, |outputs| outputs / 2);
    let [gate, up] = if let &[experts, _] = both.shape()
        && both.columns() == 2 * half
    {
        let biases = both.to_f32();
        [0, 1].map(|side| {
            Tensor::from_f32("", &[experts, half], &Vec::from_iter(biases[side..].iter().step_by(2).copied()))
        })
    } else {
        // This refuses a shape that the order would not fit.
        both.alternating(half)?;
        let source = |row: usize| (row - row % (2 * half) + row % half * 2 + row / half % 2) as u32;
        both.clone().with_row_order((0..both.rows()).map(source).collect()).alternating(half)?
    };
    Ok([(gate, "ffn_gate_exps"), (up, "ffn_up_exps")]
        .map(|(tensor, name)| tensor.renamed(both.name().replace(INTERLEAVED, name))))
}
