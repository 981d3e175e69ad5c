//! The samplers' flags. One that is not given keeps the model's own default, or else llama.cpp's.

use anyhow::Result;
use clap::{Args, value_parser};
use vicugna_api::{Mirostat, Settings, Stage};

use crate::flags::{Count, usage};
use crate::input::unescape;

type Order = Vec<Stage>;

#[derive(Args)]
#[command(next_help_heading = "Sampling (the model's file may set other defaults)")]
pub struct SamplingFlags {
    /// The seed of the random choices; -1 picks one, which the speed report shows
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i64).range(-1..=u32::MAX.into()))]
    seed: Option<i64>,
    /// Temperature; 0 always takes the likeliest token [default: 0.8]
    #[arg(long, alias = "--temp", env = "LLAMA_ARG_TEMPERATURE", value_name = "X")]
    temperature: Option<f32>,
    /// Keep the N likeliest tokens; 0 is off [default: 40]
    #[arg(long, env = "LLAMA_ARG_TOP_K", value_name = "N")]
    top_k: Option<Count>,
    /// Keep the likeliest tokens that add up to this probability; 1 is off [default: 0.95]
    #[arg(long, env = "LLAMA_ARG_TOP_P", value_name = "X")]
    top_p: Option<f32>,
    /// Drop tokens below this share of the likeliest one's probability; 0 is off [default: 0.05]
    #[arg(long, env = "LLAMA_ARG_MIN_P", value_name = "X")]
    min_p: Option<f32>,
    /// Keep the most typical tokens that add up to this probability [default: 1, off]
    #[arg(long, alias = "--typical", value_name = "X")]
    typical_p: Option<f32>,
    /// Keep logits within this many standard deviations of the greatest [default: -1, off]
    #[arg(long, alias = "--top-nsigma", value_name = "X")]
    top_n_sigma: Option<f32>,
    /// The chance of dropping the likeliest tokens [default: 0, off]
    #[arg(long, value_name = "X")]
    xtc_probability: Option<f32>,
    /// The probability above which XTC drops all tokens but one [default: 0.1]
    #[arg(long, value_name = "X")]
    xtc_threshold: Option<f32>,
    /// How far the temperature may follow the entropy [default: 0, off]
    #[arg(long, value_name = "X")]
    dynatemp_range: Option<f32>,
    /// The power of the entropy in that rule [default: 1]
    #[arg(long = "dynatemp-exp", value_name = "X")]
    dynatemp_exponent: Option<f32>,
    /// The tokens that the three penalties look back on; -1 is all [default: 64]
    #[arg(long, value_name = "N")]
    repeat_last_n: Option<Count>,
    /// Divides the logit of a token that was seen [default: 1, off]
    #[arg(long, env = "LLAMA_ARG_REPEAT_PENALTY", value_name = "X")]
    repeat_penalty: Option<f32>,
    /// Is taken once from the logit of a token that was seen [default: 0]
    #[arg(long, env = "LLAMA_ARG_PRESENCE_PENALTY", value_name = "X")]
    presence_penalty: Option<f32>,
    /// Is taken from a token's logit for each time that it was seen [default: 0]
    #[arg(long, env = "LLAMA_ARG_FREQUENCY_PENALTY", value_name = "X")]
    frequency_penalty: Option<f32>,
    /// The penalty for extending a repeated run of tokens [default: 0, off]
    #[arg(long, value_name = "X")]
    dry_multiplier: Option<f32>,
    /// Its growth with each further token of the run [default: 1.75]
    #[arg(long, value_name = "X")]
    dry_base: Option<f32>,
    /// The longest run that may repeat freely [default: 2]
    #[arg(long, value_name = "N")]
    dry_allowed_length: Option<usize>,
    /// The tokens that DRY looks back on; -1 is all
    #[arg(long = "dry-penalty-last-n", value_name = "N")]
    dry_last_n: Option<Count>,
    /// A text that ends a run, or none; may be repeated [default: \n : " *]
    #[arg(long, value_name = "TEXT")]
    dry_sequence_breaker: Vec<String>,
    /// Sample by Mirostat 1 or 2 instead [default: 0, off]
    #[arg(long, value_name = "0|1|2", value_parser = value_parser!(u8).range(..=2))]
    mirostat: Option<u8>,
    /// Mirostat's learning rate [default: 0.1]
    #[arg(long = "mirostat-lr", value_name = "X")]
    mirostat_eta: Option<f32>,
    /// Mirostat's target entropy [default: 5]
    #[arg(long = "mirostat-ent", value_name = "X")]
    mirostat_tau: Option<f32>,
    /// Adds to a token's logit, as in 15043+1 or 15043-inf; may be repeated
    #[arg(short, long, value_name = "ID±X", value_parser = bias)]
    logit_bias: Vec<(u32, f32)>,
    /// The samplers in order, such as "top_k;temperature"
    #[arg(long, value_name = "NAMES", value_parser = Stage::parse_names, overrides_with = "sampler_seq")]
    samplers: Option<Order>,
    /// The same by letters [default: edskypmxt]
    #[arg(long, alias = "--sampling-seq", value_name = "LETTERS", value_parser = Stage::parse_letters)]
    sampler_seq: Option<Order>,
}

impl SamplingFlags {
    pub fn apply(&self, settings: &mut Settings) -> Result<()> {
        let sampling = &mut settings.sampling;
        macro_rules! copy {
            ($($field:ident),*) => { $(sampling.$field = self.$field.unwrap_or(sampling.$field);)* };
        }
        copy!(top_p, min_p, typical_p, top_n_sigma, xtc_probability, xtc_threshold, dynatemp_range, dynatemp_exponent);
        copy!(repeat_penalty, presence_penalty, frequency_penalty, dry_multiplier, dry_base, dry_allowed_length);
        copy!(temperature, mirostat_eta, mirostat_tau);
        let count = |flag: Option<Count>, negative, unset| flag.map_or(unset, |count| count.0.unwrap_or(negative));
        sampling.top_k = count(self.top_k, 0, sampling.top_k);
        sampling.repeat_last_n = count(self.repeat_last_n, usize::MAX, sampling.repeat_last_n);
        sampling.dry_last_n = count(self.dry_last_n, usize::MAX, sampling.dry_last_n);
        sampling.seed = self.seed.and_then(|seed| seed.try_into().ok());
        sampling.logit_bias.extend(&self.logit_bias);
        if let Some(version) = self.mirostat {
            sampling.mirostat = [Mirostat::Off, Mirostat::V1, Mirostat::V2][usize::from(version)];
        }
        if let Some(order) = self.samplers.as_ref().or(self.sampler_seq.as_ref()) {
            sampling.order = order.clone();
        }
        if !self.dry_sequence_breaker.is_empty() {
            let breakers = self.dry_sequence_breaker.rsplit(|breaker| breaker == "none").next().unwrap_or_default();
            settings.dry_breakers = breakers.iter().map(|breaker| unescape(breaker)).collect::<Result<_>>()?;
        }
        sampling.validate().map_err(usage)
    }
}

fn bias(text: &str) -> Result<(u32, f32), &'static str> {
    let parts = text.find(['+', '-']).map(|sign| text.split_at(sign));
    let parsed = parts.and_then(|(token, bias)| token.parse().ok().zip(bias.parse().ok()));
    parsed.ok_or("use a token's id and a signed number, as in 15043+1")
}
