//! Rotary positions. Every rule of scaling ends as a table of frequencies.

use std::f32::consts::TAU;

use vicugna_program::{Gain, Pairing, Rope};

use crate::Result;
use crate::net::Net;
use crate::settings::Settings;

pub const DEFAULT_BASE: f32 = 10_000.0;
/// The tensor that holds a divisor for each frequency, which is how GGUF stores Llama 3's rule.
pub const DIVISORS: &str = "rope_freqs.weight";

/// LongRoPE's divisors, for texts within the original context and for longer ones.
pub const LONG_ROPE: [&str; 2] = ["rope_factors_short.weight", "rope_factors_long.weight"];
pub const ORIGINAL_CONTEXT: &str = "rope.scaling.original_context_length";

pub const LOG_MULTIPLIER: &str = "rope.scaling.yarn_log_multiplier";

const BASE: &str = "rope.freq_base";
const FACTOR: &str = "rope.scaling.factor";

/// The rotation that the settings describe, with its scaling.
pub fn read(net: &Net, head_width: usize, pairing: Pairing) -> Result<Rope> {
    read_with(net, head_width, pairing, true)
}

/// Unless the file says otherwise, YaRN's ramp starts and ends at whole pairs if it `truncates`.
pub fn read_with(net: &Net, head_width: usize, pairing: Pairing, truncates: bool) -> Result<Rope> {
    const RULE: &str = "rope.scaling.type";

    let settings = net.settings;
    let mut rope = unscaled(settings, "", head_width, pairing)?;
    match settings.optional(RULE)?.unwrap_or("linear") {
        "none" => {}
        "linear" => slow(&mut rope, std::iter::repeat(factor(settings)?)),
        "yarn" => yarn(&mut rope, settings, truncates)?,
        "longrope" if net.has(LONG_ROPE[0]) => {}
        _ => return Err(settings.unsupported(RULE, "another RoPE scaling than linear, Llama 3, YaRN or LongRoPE")),
    }
    let shape = [rope.frequencies.len()];
    let divisors = if net.has(LONG_ROPE[0]) {
        let [short, long] = LONG_ROPE.map(|name| net.tensor(name, &shape));
        let is_long =
            net.wishes.context.unwrap_or(settings.positive("context_length")? as usize) > original_context(settings)?;
        Some([short?, long?][usize::from(is_long)])
    } else {
        net.optional(DIVISORS, &shape)?
    };
    if let Some(divisors) = divisors {
        slow(&mut rope, divisors.to_f32());
        if !rope.frequencies.iter().all(|frequency| frequency.is_finite() && *frequency >= 0.0) {
            let problem = "holds a divisor that is not above zero".into();
            return Err(vicugna_formats::Error::BadTensor { name: divisors.name().into(), problem }.into());
        }
    }
    rope.gain.factor *= settings.positive_or("rope.scaling.attn_factor", 1.0)?;
    Ok(rope)
}

/// The plain rotation, from the keys that end in `suffix`.
pub fn unscaled(settings: Settings, suffix: &str, head_width: usize, pairing: Pairing) -> Result<Rope> {
    let [count, key] = &["rope.dimension_count", BASE].map(|key| format!("{key}{suffix}"));
    let turned = settings.count_or(count, head_width, head_width)?;
    settings.require(count, turned, turned % 2 == 0, "even")?;
    let base = settings.positive_or(key, DEFAULT_BASE)?;
    settings.require(key, base, base > 1.0, "above 1")?;
    Ok(Rope { head_width, pairing, frequencies: frequencies(base, turned).collect(), gain: Gain::constant(1.0) })
}

/// The context that the model had before it was lengthened.
pub fn original_context(settings: Settings) -> Result<usize> {
    settings.count_or(ORIGINAL_CONTEXT, settings.count("context_length", u32::MAX as usize)?, u32::MAX as usize)
}

fn slow(rope: &mut Rope, divisors: impl IntoIterator<Item = f32>) {
    rope.frequencies = rope.frequencies.iter().zip(divisors).map(|(frequency, divisor)| frequency / divisor).collect();
}

/// YaRN (Peng et al., 2023) keeps the pairs that turn often within the original context, slows those that hardly turn,
/// and blends those between.
fn yarn(rope: &mut Rope, settings: Settings, truncates: bool) -> Result<()> {
    let (factor, base) = (factor(settings)?, settings.positive_or(BASE, DEFAULT_BASE)?);
    let (original, pairs) = (original_context(settings)? as f32, rope.frequencies.len());
    let pair_that_turns = |times: f32| pairs as f32 * (original / (times * TAU)).ln() / base.ln();
    let mut first = pair_that_turns(settings.positive_or("rope.scaling.yarn_beta_fast", 32.0)?).max(0.0);
    let mut last = pair_that_turns(settings.positive_or("rope.scaling.yarn_beta_slow", 1.0)?);
    if settings.optional("rope.scaling.yarn_truncate")?.unwrap_or(truncates) {
        (first, last) = (first.floor(), last.ceil());
    }
    let span = (last.min(2.0 * pairs as f32 - 1.0) - first).max(1e-3);
    slow(rope, (0..pairs).map(|pair| blend(factor, ((pair as f32 - first).max(0.0) / span).min(1.0))));

    let gain = |multiplier: f32| 1.0 + 0.1 * multiplier * factor.ln().max(0.0);
    let usual = gain(1.0) / gain(settings.factor(LOG_MULTIPLIER)?.unwrap_or(0.0));
    rope.gain.factor = settings.positive_or("rope.scaling.yarn_attn_factor", usual)?;
    Ok(())
}

/// `base^(-2i / head_width)` for pair `i`, rounded at the same steps as in transformers: far positions magnify the
/// last bit.
pub fn frequencies(base: f32, head_width: usize) -> impl Iterator<Item = f32> {
    (0..head_width / 2).map(move |pair| 1.0 / base.powf((2 * pair) as f32 / head_width as f32))
}

/// The divisor that takes a frequency a `share` of the way to being `factor` times slower.
pub fn blend(factor: f32, share: f32) -> f32 {
    1.0 / (share / factor + (1.0 - share))
}

/// Older files have the factor under another key, and some write 0 for none.
pub fn factor(settings: Settings) -> Result<f32> {
    Ok(settings.factor(FACTOR)?.or(settings.factor("rope.scale_linear")?).unwrap_or(1.0))
}
