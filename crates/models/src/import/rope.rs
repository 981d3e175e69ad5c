//! Rotary settings. transformers 5 keeps them all in `rope_parameters`; earlier versions have `rope_theta` at the top
//! and the rest in `rope_scaling`.

use std::f32::consts::TAU;

use vicugna_formats::Tensor;

use super::Import;
use crate::Result;
use crate::blocks::rope::{DEFAULT_BASE, DIVISORS, LONG_ROPE, ORIGINAL_CONTEXT, blend, frequencies};

/// As [`super::UNSUPPORTED`], within the rotary settings.
const UNSUPPORTED: [(&str, &str, &[&str]); 7] = [
    ("partial_rotary_factor", "RoPE on part of a head", &["1", "1.0"]),
    ("mrope_section", "multimodal RoPE", &[]),
    ("full_attention", "a RoPE for each kind of layer", &[]),
    ("sliding_attention", "a RoPE for each kind of layer", &[]),
    ("mscale", "a variant of YaRN", &[]),
    ("mscale_all_dim", "a variant of YaRN", &[]),
    ("long_factor", "LongRoPE", &[]),
];

const YARN_OPTIONS: [(&str, &str); 3] = [
    ("beta_fast", "rope.scaling.yarn_beta_fast"),
    ("beta_slow", "rope.scaling.yarn_beta_slow"),
    ("attention_factor", "rope.scaling.yarn_attn_factor"),
];

pub fn import(import: &mut Import) -> Result<()> {
    // Anything but an object here would pass for no scaling at all.
    for table in ["rope_scaling", "rope_parameters"] {
        import.config.optional::<serde_json::Map<_, _>>(table)?;
    }
    for (name, feature, neutral) in UNSUPPORTED.into_iter().filter(|(name, ..)| !import.family.own_keys.contains(name))
    {
        import.config.refuse(&import.rope_key(name), feature, neutral)?;
    }
    let base = import.config.optional(&import.rope_key("rope_theta"))?.unwrap_or(DEFAULT_BASE);
    import.set("rope.freq_base", base);

    let rules = [
        "rope_scaling.rope_type",
        "rope_scaling.type",
        "rope_parameters.full_attention.rope_type",
        "rope_parameters.rope_type",
        "rope_parameters.type",
    ];
    let rule = import.config.spelling(&rules);
    match import.config.optional::<String>(rule)?.as_deref() {
        None | Some("default") => Ok(()),
        // Phi-3's first folders gave it these other names.
        Some("longrope" | "su" | "yarn") if import.config.contains(&import.rope_key("long_factor")) => {
            long_rope(import)
        }
        Some("linear") => scale(import, "linear"),
        Some("proportional") => proportional(import),
        Some("yarn") => yarn(import),
        Some("llama3") => llama3(import, base),
        Some(_) => Err(import.config.unsupported(rule, "another RoPE scaling than linear, Llama 3, YaRN or LongRoPE")),
    }
}

fn scale(import: &mut Import, rule: &str) -> Result<()> {
    import.set("rope.scaling.type", rule);
    import.set("rope.scaling.factor", positive(import, "factor")?);
    Ok(())
}

fn yarn(import: &mut Import) -> Result<()> {
    scale(import, "yarn")?;
    import.set(ORIGINAL_CONTEXT, original_context(import)?);
    if let Some(truncates) = import.config.optional::<bool>(&import.rope_key("truncate"))? {
        import.set("rope.scaling.yarn_truncate", truncates);
    }
    for (name, gguf_key) in YARN_OPTIONS {
        if let Some(value) = import.config.optional::<f32>(&import.rope_key(name))? {
            import.set(gguf_key, value);
        }
    }
    Ok(())
}

/// Only a share of the pairs turn, at the frequencies that they have in the whole head.
fn proportional(import: &mut Import) -> Result<()> {
    const NEVER: f32 = 1e30;
    let number = |name| import.config.optional::<f32>(&import.rope_key(name)).map(|number| number.unwrap_or(1.0));
    let (factor, pairs) = (number("factor")?, (import.head_width as usize / 2).max(1));
    let turning = (number("partial_rotary_factor")? * pairs as f32) as usize;
    let divisors = Vec::from_iter((0..pairs).map(|pair| if pair < turning { factor } else { NEVER }));
    import.checkpoint.insert(Tensor::from_f32(DIVISORS, &[pairs], &divisors));
    Ok(())
}

/// LongRoPE (Ding et al., 2024) has a learnt divisor for each pair.
fn long_rope(import: &mut Import) -> Result<()> {
    for (name, tensor) in ["short_factor", "long_factor"].into_iter().zip(LONG_ROPE) {
        let key = import.rope_key(name);
        let divisors = Some(import.config.get::<Vec<f32>>(&key)?).filter(|divisors| !divisors.is_empty());
        let divisors = divisors.ok_or_else(|| import.config.error(format_args!("`{key}` is empty")))?;
        import.checkpoint.insert(Tensor::from_f32(tensor, &[divisors.len()], &divisors));
    }
    let (original, config) = (original_context(import)?, &import.config);
    let lengthened = config.get::<f64>("max_position_embeddings")? / f64::from(original);
    let factor = config.optional(&import.rope_key("factor"))?.unwrap_or(lengthened);
    let usual = (1.0 + factor.max(1.0).ln() / f64::from(original).ln()).sqrt();
    import.set(
        "rope.scaling.attn_factor",
        config.optional(&import.rope_key("attention_factor"))?.unwrap_or(usual as f32),
    );
    import.set(ORIGINAL_CONTEXT, original);
    Ok(())
}

/// Llama 3.1 slows the pairs that turn fewer than `low` times within the original context, keeps those that turn more
/// than `high` times, and blends those between.
fn llama3(import: &mut Import, base: f32) -> Result<()> {
    let (factor, original) = (positive(import, "factor")?, original_context(import)? as f32);
    let (low, high) = (positive(import, "low_freq_factor")?, positive(import, "high_freq_factor")?);
    if high < low {
        return Err(import.config.error("`high_freq_factor` is below `low_freq_factor`"));
    }
    let share = |frequency: f32| ((high - original * frequency / TAU) / (high - low)).clamp(0.0, 1.0);
    let divisors: Vec<f32> =
        frequencies(base, import.head_width as usize).map(|frequency| blend(factor, share(frequency))).collect();
    // Without a pair there is no tensor to make, and `build` refuses the head's width.
    if !divisors.is_empty() {
        import.checkpoint.insert(Tensor::from_f32(DIVISORS, &[divisors.len()], &divisors));
    }
    Ok(())
}

fn original_context(import: &Import) -> Result<u32> {
    let stated = import.rope_key("original_max_position_embeddings");
    import.config.get(import.config.spelling(&[&stated, "max_position_embeddings"]))
}

fn positive(import: &Import, name: &str) -> Result<f32> {
    let key = import.rope_key(name);
    let number: f32 = import.config.get(&key)?;
    if number > 0.0 { Ok(number) } else { Err(import.config.error(format_args!("`{key}` is not above zero"))) }
}

impl Import {
    pub fn partial_rope(&mut self) -> Result<()> {
        let share: f64 = self.config.optional(&self.rope_key("partial_rotary_factor"))?.unwrap_or(1.0);
        self.set("rope.dimension_count", (share * f64::from(self.head_width)) as u32);
        Ok(())
    }

    /// Where this folder keeps a rotary setting. `rope_scaling` comes first, since users add it to lengthen the context.
    pub fn rope_key(&self, name: &str) -> String {
        let places = ["rope_scaling.", "rope_parameters.full_attention.", "rope_parameters.", ""]
            .map(|table| format!("{table}{name}"));
        self.config.spelling(&places.each_ref().map(String::as_str)).into()
    }
}
