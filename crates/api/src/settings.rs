//! The settings of one reply, and a model's defaults for them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use vicugna_engine::Reuse;

use crate::formats::Metadata;
use crate::text::{Encoding, Tokenizer};
use crate::{Grammar, InvalidSetting, Mirostat, Sampling, Stage, Warning};

const LONGEST_BREAKER: usize = 40;
const MOST_BREAKERS: usize = 64;

/// Start from [`Model::settings`](crate::Model::settings), which has the model's own defaults.
#[derive(Clone, Debug)]
pub struct Settings {
    pub sampling: Sampling,
    pub max_tokens: Option<usize>,
    /// The reply ends before the first of these that it would contain.
    pub stop: Vec<String>,
    /// The reply ends before a further line that is indented by fewer characters.
    pub min_indent: usize,
    /// The reply ends with the first line that it completes after this much time.
    pub line_deadline: Option<Duration>,
    /// What the answer must look like.
    pub grammar: Option<Grammar>,
    /// The most tokens that a model may think for.
    pub reasoning_budget: Option<usize>,
    /// Whether thinking counts as content, for [`Prompt::parser`](crate::Prompt::parser) and for the grammar.
    pub keeps_reasoning: bool,
    /// Makes room in a full context by dropping old tokens, but never the system prompt or this many first ones.
    pub context_shift: Option<usize>,
    /// Bans the tokens that end a reply.
    pub ignore_eos: bool,
    /// Strings across which the DRY sampler sees no repetition: at most 64, of up to 40 bytes each.
    pub dry_breakers: Vec<String>,
    /// The most tokens that a step may guess ahead. They change the speed, and never the reply.
    pub most_drafted: usize,
    /// Gives each [`Piece`](crate::Piece) its log-probability, and those of this many of the likeliest tokens.
    pub logprobs: Option<usize>,
    pub reuse: Reuse,
    /// For each of the model's [adapters](crate::Options::adapters). Those past its end keep their own.
    pub strengths: Vec<f32>,
    /// More variables for the chat template, such as `enable_thinking`.
    pub template_variables: serde_json::Map<String, serde_json::Value>,
    /// While it is set, a reply ends before its next step, even within the prompt. Any thread may set it.
    pub interrupt: Arc<AtomicBool>,
}

impl Settings {
    /// Takes the one that is given, if any, of the ways to state a grammar.
    pub fn set_grammar(&mut self, ways: impl IntoIterator<Item = Option<Grammar>>) -> Result<(), InvalidSetting> {
        let mut given = Vec::from_iter(ways.into_iter().flatten());
        if given.len() > 1 {
            return Err(InvalidSetting::new(
                "the number of grammars, regular expressions and schemas",
                "only one",
                given.len(),
            ));
        }
        self.grammar = given.pop().or(self.grammar.take());
        Ok(())
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            sampling: Sampling::default(),
            max_tokens: None,
            stop: Vec::new(),
            min_indent: 0,
            line_deadline: None,
            grammar: None,
            reasoning_budget: None,
            keeps_reasoning: true,
            context_shift: None,
            ignore_eos: false,
            dry_breakers: ["\n", ":", "\"", "*"].map(String::from).to_vec(),
            most_drafted: 15,
            logprobs: None,
            reuse: Reuse::default(),
            strengths: Vec::new(),
            template_variables: serde_json::Map::new(),
            interrupt: Arc::default(),
        }
    }
}

/// The runs of tokens that spell a breaker: a token that contains it, or one that ends with its start, then the rest.
pub(crate) fn breaker_spellings(breakers: &[String], tokenizer: &Tokenizer) -> Result<Vec<Vec<u32>>, InvalidSetting> {
    if breakers.len() > MOST_BREAKERS {
        return Err(InvalidSetting::new("the number of DRY breakers", "at most 64", breakers.len()));
    }
    let mut runs = BTreeSet::new();
    for breaker in breakers.iter().filter(|breaker| !breaker.is_empty()) {
        if breaker.len() > LONGEST_BREAKER {
            return Err(InvalidSetting::new("a DRY breaker's length", "at most 40 bytes", breaker.len()));
        }
        let split = |(at, _)| (&breaker.as_bytes()[..at], tokenizer.encode(&breaker[at..], Encoding::PLAIN));
        let splits: Vec<_> = breaker.char_indices().skip(1).map(split).collect();
        for token in 0..tokenizer.len() as u32 {
            let piece = tokenizer.piece(token);
            if piece.windows(breaker.len()).any(|window| window == breaker.as_bytes()) {
                runs.insert(vec![token]);
            } else {
                let started = splits.iter().filter(|(start, _)| piece.ends_with(start));
                runs.extend(started.map(|(_, rest)| [&[token], rest.as_slice()].concat()));
            }
        }
    }
    Ok(Vec::from_iter(runs))
}

/// The defaults, with the file's `general.sampling.*` keys laid over them.
pub(crate) fn model_sampling(metadata: &Metadata, warnings: &mut Vec<Warning>) -> Sampling {
    let mut sampling = Sampling::default();
    for (key, _) in metadata.iter() {
        let Some(name) = key.strip_prefix("general.sampling.") else { continue };
        match with_default(sampling.clone(), name, key, metadata) {
            Ok(changed) => sampling = changed,
            Err(problem) => warnings.push(Warning::IgnoredDefault { key: key.into(), problem: problem.to_string() }),
        }
    }
    sampling
}

fn with_default(
    mut sampling: Sampling,
    name: &str,
    key: &str,
    metadata: &Metadata,
) -> Result<Sampling, Box<dyn std::error::Error>> {
    match name {
        "sequence" => sampling.order = Stage::parse_names(metadata.get(key)?)?,
        "top_k" => sampling.top_k = metadata.get::<i64>(key)?.try_into().unwrap_or(0),
        "top_p" => sampling.top_p = metadata.get(key)?,
        "min_p" => sampling.min_p = metadata.get(key)?,
        "xtc_probability" => sampling.xtc_probability = metadata.get(key)?,
        "xtc_threshold" => sampling.xtc_threshold = metadata.get(key)?,
        "temp" => sampling.temperature = metadata.get(key)?,
        "penalty_last_n" => sampling.repeat_last_n = metadata.get::<i64>(key)?.try_into().unwrap_or(usize::MAX),
        "penalty_repeat" => sampling.repeat_penalty = metadata.get(key)?,
        "mirostat" => sampling.mirostat = Mirostat::try_from(metadata.get::<i64>(key)?)?,
        "mirostat_tau" => sampling.mirostat_tau = metadata.get(key)?,
        "mirostat_eta" => sampling.mirostat_eta = metadata.get(key)?,
        _ => return Err("there is no such setting".into()),
    }
    sampling.validate()?;
    Ok(sampling)
}
