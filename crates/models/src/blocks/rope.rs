//! Rotary positions. Every rule of scaling ends as a table of frequencies.

use std::f32::consts::TAU;

use crate::Result;
use crate::net::Net;
use crate::settings::Settings;

pub const DEFAULT_BASE: f32 = 10_000.0;
/// The tensor that holds a divisor for each frequency, which is how GGUF stores Llama 3's rule.
pub const DIVISORS: &str = "rope_freqs.weight";

const BASE: &str = "rope.freq_base";
const FACTOR: &str = "rope.scaling.factor";

pub struct Rotation {
    /// Radians per position, for each pair of a head's columns.
    pub frequencies: Vec<f32>,
    /// Lengthens both queries and keys.
    pub gain: f32,
}

impl Rotation {
    pub fn read(net: &Net, head_width: usize) -> Result<Self> {
        const TURNED: &str = "rope.dimension_count";
        const RULE: &str = "rope.scaling.type";

        let settings = net.settings;
        if settings.count_or(TURNED, head_width, head_width)? != head_width {
            return Err(settings.unsupported(TURNED, "RoPE on part of a head"));
        }
        let base = settings.positive_or(BASE, DEFAULT_BASE)?;
        settings.require(BASE, base, base > 1.0, "above 1")?;

        let mut rotation = Self { frequencies: frequencies(base, head_width).collect(), gain: 1.0 };
        match settings.optional(RULE)?.unwrap_or("linear") {
            "none" => {}
            "linear" => rotation.slow(std::iter::repeat(factor(settings)?)),
            "yarn" => rotation.yarn(settings, base)?,
            _ => return Err(settings.unsupported(RULE, "another RoPE scaling than linear, Llama 3 or YaRN")),
        }
        if let Some(divisors) = net.optional(DIVISORS, &[head_width / 2])? {
            rotation.slow(divisors.to_f32());
            if !rotation.frequencies.iter().all(|frequency| frequency.is_finite() && *frequency >= 0.0) {
                let problem = "holds a divisor that is not above zero".into();
                return Err(vicugna_formats::Error::BadTensor { name: DIVISORS.into(), problem }.into());
            }
        }
        Ok(rotation)
    }

    fn slow(&mut self, divisors: impl IntoIterator<Item = f32>) {
        self.frequencies.iter_mut().zip(divisors).for_each(|(frequency, divisor)| *frequency /= divisor);
    }

    /// YaRN (Peng et al., 2023) keeps the pairs that turn often within the original context, slows those that hardly
    /// turn, and blends those between.
    fn yarn(&mut self, settings: Settings, base: f32) -> Result<()> {
        let factor = factor(settings)?;
        let original =
            settings.positive_or("rope.scaling.original_context_length", settings.positive("context_length")?)?;
        let pairs = self.frequencies.len();
        let pair_that_turns = |times: f32| pairs as f32 * (original / (times * TAU)).ln() / base.ln();
        let first = pair_that_turns(settings.positive_or("rope.scaling.yarn_beta_fast", 32.0)?).floor().max(0.0);
        let last = pair_that_turns(settings.positive_or("rope.scaling.yarn_beta_slow", 1.0)?).ceil();
        let span = (last.min(2.0 * pairs as f32 - 1.0) - first).max(1e-3);
        let share = |pair: usize| ((pair as f32 - first).max(0.0) / span).min(1.0);
        self.slow((0..pairs).map(|pair| blend(factor, share(pair))));
        self.gain = settings.positive_or("rope.scaling.yarn_attn_factor", 1.0 + 0.1 * factor.ln().max(0.0))?;
        Ok(())
    }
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
fn factor(settings: Settings) -> Result<f32> {
    for key in [FACTOR, "rope.scale_linear"] {
        if settings.optional::<f32>(key)?.is_some_and(|factor| factor != 0.0) {
            return settings.positive(key);
        }
    }
    Ok(1.0)
}
