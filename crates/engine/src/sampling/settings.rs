//! The samplers' settings, with llama.cpp's names, defaults and meanings.

use super::Stage;
use crate::InvalidSetting;

/// How the next token is chosen. Each field says which value turns its stage off.
///
/// ```
/// use vicugna_engine::Sampling;
///
/// let sampling = Sampling { top_p: 1.5, ..Sampling::default() };
/// assert_eq!(sampling.validate().unwrap_err().to_string(), "top_p must be from 0 to 1, but is 1.5");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Sampling {
    /// `None` draws one.
    pub seed: Option<u32>,
    /// The stages to run, after the logit bias and before the draw.
    pub order: Vec<Stage>,
    /// Divides the logits. At 0 or below, the likeliest token is taken.
    pub temperature: f32,
    /// How far the temperature moves each way with the entropy. 0 is off.
    pub dynatemp_range: f32,
    pub dynatemp_exponent: f32,
    /// Keeps this many of the likeliest tokens. 0 is off.
    pub top_k: usize,
    /// Keeps the likeliest tokens that together have this probability. 1 is off.
    pub top_p: f32,
    /// Keeps the tokens that have this share of the likeliest one's probability. 0 is off.
    pub min_p: f32,
    /// Keeps the tokens nearest the expected surprise that together have this probability. 1 is off.
    pub typical_p: f32,
    /// Keeps the logits within this many standard deviations of the largest. 0 or below is off.
    pub top_n_sigma: f32,
    /// The chance that all tokens above `xtc_threshold` but the least likely of them are dropped. 0 is off.
    pub xtc_probability: f32,
    pub xtc_threshold: f32,
    /// The fewest tokens that `top_p`, `min_p`, `typical_p` and XTC leave.
    pub min_keep: usize,
    /// How many of the last tokens, the prompt's included, the three penalties look at. 0 is off.
    pub repeat_last_n: usize,
    /// Divides a seen token's logit, or multiplies a negative one. 1 is off.
    pub repeat_penalty: f32,
    /// Taken from a seen token's logit once.
    pub presence_penalty: f32,
    /// Taken from a token's logit each time it was seen.
    pub frequency_penalty: f32,
    /// A token that would extend a repeat of `n` tokens loses `dry_multiplier * dry_base^(n - dry_allowed_length)`.
    /// 0 is off.
    pub dry_multiplier: f32,
    pub dry_base: f32,
    pub dry_allowed_length: usize,
    /// How many of the last tokens are searched for repeats. 0 is off.
    pub dry_last_n: usize,
    /// When on, only the logit bias and a fixed temperature run before it.
    pub mirostat: Mirostat,
    /// The surprise to aim for, in bits.
    pub mirostat_tau: f32,
    /// The learning rate.
    pub mirostat_eta: f32,
    /// Added to tokens' logits. Minus infinity bans a token.
    pub logit_bias: Vec<(u32, f32)>,
}

/// Basu et al., "Mirostat: a neural text decoding algorithm that directly controls perplexity".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mirostat {
    #[default]
    Off,
    V1,
    V2,
}

impl TryFrom<i64> for Mirostat {
    type Error = InvalidSetting;

    fn try_from(version: i64) -> Result<Self, InvalidSetting> {
        match version {
            0 => Ok(Self::Off),
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            _ => Err(InvalidSetting::new("mirostat", "0, 1 or 2", version)),
        }
    }
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            seed: None,
            order: Stage::DEFAULT_ORDER.to_vec(),
            temperature: 0.8,
            dynatemp_range: 0.0,
            dynatemp_exponent: 1.0,
            top_k: 40,
            top_p: 0.95,
            min_p: 0.05,
            typical_p: 1.0,
            top_n_sigma: -1.0,
            xtc_probability: 0.0,
            xtc_threshold: 0.1,
            min_keep: 0,
            repeat_last_n: 64,
            repeat_penalty: 1.0,
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            dry_multiplier: 0.0,
            dry_base: 1.75,
            dry_allowed_length: 2,
            dry_last_n: 64,
            mirostat: Mirostat::Off,
            mirostat_tau: 5.0,
            mirostat_eta: 0.1,
            logit_bias: Vec::new(),
        }
    }
}

/// What a number must be, in words and as a test.
type Rule = (&'static str, fn(f32) -> bool);

const FINITE: Rule = ("a finite number", f32::is_finite);
const FRACTION: Rule = ("from 0 to 1", |value| (0.0..=1.0).contains(&value));
const NOT_NEGATIVE: Rule = ("a finite number, 0 or more", |value| value.is_finite() && value >= 0.0);
const POSITIVE: Rule = ("a finite number above 0", |value| value.is_finite() && value > 0.0);
const NUMBER: Rule = ("a number", |value| !value.is_nan());

impl Sampling {
    /// Names the first setting that has no meaning.
    pub fn validate(&self) -> Result<(), InvalidSetting> {
        let numbers = [
            ("temperature", self.temperature, FINITE),
            ("dynatemp_range", self.dynatemp_range, NOT_NEGATIVE),
            ("dynatemp_exponent", self.dynatemp_exponent, NOT_NEGATIVE),
            ("top_p", self.top_p, FRACTION),
            ("min_p", self.min_p, FRACTION),
            ("typical_p", self.typical_p, FRACTION),
            ("top_n_sigma", self.top_n_sigma, FINITE),
            ("xtc_probability", self.xtc_probability, FRACTION),
            ("xtc_threshold", self.xtc_threshold, FRACTION),
            ("repeat_penalty", self.repeat_penalty, POSITIVE),
            ("presence_penalty", self.presence_penalty, FINITE),
            ("frequency_penalty", self.frequency_penalty, FINITE),
            ("dry_multiplier", self.dry_multiplier, NOT_NEGATIVE),
            ("dry_base", self.dry_base, NOT_NEGATIVE),
            ("mirostat_tau", self.mirostat_tau, NOT_NEGATIVE),
            ("mirostat_eta", self.mirostat_eta, NOT_NEGATIVE),
        ];
        let biases = self.logit_bias.iter().map(|&(_, bias)| ("logit_bias", bias, NUMBER));
        if let Some((name, value, (expected, _))) =
            numbers.into_iter().chain(biases).find(|&(_, value, (_, holds))| !holds(value))
        {
            return Err(InvalidSetting::new(name, expected, value));
        }
        match self.order.iter().enumerate().find(|&(index, stage)| self.order[..index].contains(stage)) {
            Some((_, stage)) => Err(InvalidSetting::new("each sampler", "listed once", format!("`{stage}` twice"))),
            None => Ok(()),
        }
    }

    /// Whether a stage is listed, and its settings give it something to do.
    pub fn runs(&self, stage: Stage) -> bool {
        let is_on = match stage {
            Stage::Penalties => {
                let penalties = (self.repeat_penalty, self.presence_penalty, self.frequency_penalty);
                self.repeat_last_n > 0 && penalties != (1.0, 0.0, 0.0)
            }
            Stage::Dry => self.dry_multiplier > 0.0 && self.dry_base >= 1.0 && self.dry_last_n > 0,
            Stage::TopNSigma => self.top_n_sigma > 0.0,
            Stage::TopK => self.top_k > 0,
            Stage::TypicalP => self.typical_p < 1.0,
            Stage::TopP => self.top_p < 1.0,
            Stage::MinP => self.min_p > 0.0,
            Stage::Xtc => self.xtc_probability > 0.0 && self.xtc_threshold <= 0.5,
            Stage::Temperature => self.temperature != 1.0 || self.dynatemp_range > 0.0,
            Stage::Infill => true,
        };
        is_on && self.mirostat == Mirostat::Off && self.order.contains(&stage)
    }
}
