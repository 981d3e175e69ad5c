//! Mistral 3: Llama with YaRN, and with queries that lengthen as the text outgrows the original context.

use vicugna_program::{Gain, Pairing, Rows};

use super::{Family, llama};
use crate::Result;
use crate::blocks::rope::LOG_MULTIPLIER;
use crate::blocks::{Attention, gated_mlp, rope};
use crate::import::Import;
use crate::net::Net;

const GROWTH: &str = "attention.temperature_scale";

pub const FAMILY: Family = Family {
    defaults: &[("ministral3", r#"{"rms_norm_eps": 1e-5, "head_dim": 128, "sliding_window": null}"#)],
    own_keys: &[GROWTH, LOG_MULTIPLIER, "mscale", "mscale_all_dim"],
    ..Family::decoder("mistral3", &["ministral3"], forward, import)
};

fn forward<'a>(net: &'a Net<'a>) -> Result<Rows<'a>> {
    let mut base = Attention::read(net, Pairing::Adjacent)?;
    let period = rope::original_context(net.settings)?;
    base.query_gain = net.settings.factor(GROWTH)?.map(|growth| Gain { growth, period, ..base.rope.gain });
    llama::decoder(net, base, gated_mlp)
}

fn import(import: &mut Import) -> Result<()> {
    llama::import_shape(import)?;
    import.set(GROWTH, import.config.get::<f32>(&import.rope_key("llama_4_scaling_beta"))?);
    let mscale = import.rope_key("mscale");
    import.config.refuse(&mscale, "a variant of YaRN", &["1", "1.0"])?;
    // transformers needs both to heed either.
    if import.config.contains(&mscale) {
        import.set(LOG_MULTIPLIER, import.config.optional(&import.rope_key("mscale_all_dim"))?.unwrap_or(0f32));
    }
    import.sliding_window(|_| true)
}
