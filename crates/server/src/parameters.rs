//! The fields that every dialect shares: samplers, stops and limits, under llama-server's names.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use vicugna_api::engine::Reuse;
use vicugna_api::text::{Encoding, Tokenizer};
use vicugna_api::{Grammar, Mirostat, Settings, Stage};

use crate::body::Body;
use crate::error::Failure;
use crate::guard::Caller;
use crate::{Served, adapters};

const MOST_STOPS: usize = 64;
const LONGEST_STOP: usize = 4096;

/// Calls `each` with the name and the place of every setting whose JSON is just its value.
macro_rules! plain_settings {
    ($each:ident) => {
        $each!(
            temperature,
            dynatemp_range,
            dynatemp_exponent,
            top_p,
            min_p,
            typical_p,
            top_n_sigma,
            xtc_probability,
            xtc_threshold,
            min_keep,
            repeat_penalty,
            presence_penalty,
            frequency_penalty,
            dry_multiplier,
            dry_base,
            dry_allowed_length,
            mirostat_tau,
            mirostat_eta
        )
    };
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or an array of strings")]
enum Strings {
    One(String),
    Many(Vec<String>),
}

/// The model's settings, with those of the request laid over them.
pub fn settings(body: &mut Body, model: &Served, Caller(scope): Caller) -> Result<Settings, Failure> {
    body.refuse(&["post_sampling_probs"])?;
    let mut settings = Settings { strengths: adapters::strengths(body, model)?, ..model.service.settings() };
    read_grammar(body, &mut settings)?;
    read_sampling(body, &mut settings, &model.service.language().tokenizer)?;
    for field in ["max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"] {
        // A negative count leaves it to the server, whose own limit also caps the others.
        if let Some(Ok(count)) = body.take::<i64>(field)?.map(usize::try_from) {
            settings.max_tokens = Some(count.min(model.service.settings().max_tokens.unwrap_or(count)));
        }
    }
    match body.take("stop")?.or(body.take("stop_sequences")?) {
        Some(Strings::One(stop)) => settings.stop = vec![stop],
        Some(Strings::Many(stops)) => settings.stop = stops,
        None => {}
    }
    if settings.stop.len() > MOST_STOPS || settings.stop.iter().any(|stop| stop.len() > LONGEST_STOP) {
        return Err(Failure::invalid(format_args!(
            "`stop` may have {MOST_STOPS} strings of {LONGEST_STOP} bytes each"
        )));
    }
    body.set("ignore_eos", &mut settings.ignore_eos)?;
    body.set("n_indent", &mut settings.min_indent)?;
    let milliseconds = body.take::<i64>("t_max_predict_ms")?.and_then(|time| u64::try_from(time).ok());
    settings.line_deadline = milliseconds.filter(|&time| time > 0).map(Duration::from_millis);
    if let Some(count) = body.take::<i64>("n_keep")? {
        settings.context_shift = settings.context_shift.map(|_| count.try_into().unwrap_or(usize::MAX));
    }
    if let Some(count) = body.take::<i64>("reasoning_budget_tokens")?.or(body.take("thinking_budget_tokens")?) {
        settings.reasoning_budget = count.try_into().ok().or(settings.reasoning_budget);
    }
    if let Some(format) = body.take::<String>("reasoning_format")? {
        settings.keeps_reasoning = format == "none";
    }
    settings.logprobs = body.take("n_probs")?.filter(|&count| count > 0);
    settings.reuse = Reuse { scope, cold: body.take("cache_prompt")? == Some(false) };
    Ok(settings)
}

/// The answer's form, as OpenAI's and Anthropic's APIs give it.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Format {
    Text,
    JsonObject {
        schema: Option<Value>,
    },
    /// Chat Completions wrap the schema in `json_schema`.
    JsonSchema {
        schema: Option<Value>,
        json_schema: Option<Map<String, Value>>,
    },
}

impl Format {
    pub fn grammar(self) -> Result<Option<Grammar>, Failure> {
        let schema = match self {
            Self::Text => return Ok(None),
            Self::JsonObject { schema } => schema.unwrap_or_else(|| json!({ "type": "object" })),
            Self::JsonSchema { schema, json_schema } => schema
                .or_else(|| json_schema?.swap_remove("schema"))
                .ok_or_else(|| Failure::invalid("a format of type `json_schema` has no `schema`"))?,
        };
        Ok(Some(Grammar::JsonSchema(schema)))
    }
}

fn read_grammar(body: &mut Body, settings: &mut Settings) -> Result<(), Failure> {
    let mut text = |field| Ok::<_, Failure>(body.take::<String>(field)?.filter(|text| !text.is_empty()));
    let (gbnf, regex) = (text("grammar")?.map(Grammar::Gbnf), text("regex")?.map(Grammar::Regex));
    let format = body.take("response_format")?.map_or(Ok(None), Format::grammar)?;
    Ok(settings.set_grammar([gbnf, regex, format, body.take("json_schema")?.map(Grammar::JsonSchema)])?)
}

fn read_sampling(body: &mut Body, settings: &mut Settings, tokenizer: &Tokenizer) -> Result<(), Failure> {
    let sampling = &mut settings.sampling;
    macro_rules! read {
        ($($field:ident),+) => { $(body.set(stringify!($field), &mut sampling.$field)?;)+ };
    }
    plain_settings!(read);
    for (field, setting, if_negative) in [
        ("top_k", &mut sampling.top_k, 0),
        ("repeat_last_n", &mut sampling.repeat_last_n, usize::MAX),
        ("dry_penalty_last_n", &mut sampling.dry_last_n, usize::MAX),
    ] {
        *setting = body.take::<i64>(field)?.map_or(*setting, |count| count.try_into().unwrap_or(if_negative));
    }
    if let Some(seed) = body.take::<i128>("seed")? {
        // As in llama.cpp, a seed has 32 bits, and all ones picks one.
        sampling.seed = Some(seed as u32).filter(|&seed| seed != u32::MAX);
    }
    if let Some(version) = body.take::<i64>("mirostat")? {
        sampling.mirostat = Mirostat::try_from(version)?;
    }
    match body.take("samplers")? {
        Some(Strings::One(letters)) => sampling.order = Stage::parse_letters(&letters)?,
        Some(Strings::Many(names)) => sampling.order = Stage::parse_names(&names.join(";"))?,
        None => {}
    }
    if let Some(biases) = body.take("logit_bias")? {
        sampling.logit_bias = logit_bias(biases, tokenizer)?;
    }
    body.set("dry_sequence_breakers", &mut settings.dry_breakers)?;
    Ok(sampling.validate()?)
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an object or an array of pairs")]
enum Biases {
    ByName(Map<String, Value>),
    Pairs(Vec<(Value, Value)>),
}

/// A token is an id, or a text that stands for its tokens. A bias of `false` bans it.
fn logit_bias(biases: Biases, tokenizer: &Tokenizer) -> Result<Vec<(u32, f32)>, Failure> {
    let pairs = match biases {
        Biases::Pairs(pairs) => pairs,
        Biases::ByName(map) => {
            map.into_iter().map(|(name, bias)| (name.parse::<u32>().map_or(name.into(), Value::from), bias)).collect()
        }
    };
    let mut biases = Vec::new();
    for (token, bias) in pairs {
        let id = token.as_u64().and_then(|id| u32::try_from(id).ok()).map(|id| vec![id]);
        let tokens = id.or_else(|| Some(tokenizer.encode(token.as_str()?, Encoding::PLAIN)));
        let bias = bias.as_f64().or((bias == false).then_some(f64::NEG_INFINITY));
        let invalid = || Failure::invalid("`logit_bias` must pair a token's id or a text with a number or false");
        let (tokens, bias) = tokens.zip(bias).ok_or_else(invalid)?;
        biases.extend(tokens.into_iter().map(|token| (token, bias as f32)));
    }
    Ok(biases)
}

/// The settings under the names that a request gives them.
pub fn describe(settings: &Settings) -> Value {
    let (sampling, count) =
        (&settings.sampling, |count: Option<usize>| count.and_then(|it| i64::try_from(it).ok()).unwrap_or(-1));
    let mut json = json!({
        "seed": sampling.seed.unwrap_or(u32::MAX),
        "top_k": sampling.top_k,
        "repeat_last_n": count(Some(sampling.repeat_last_n)),
        "dry_penalty_last_n": count(Some(sampling.dry_last_n)),
        "dry_sequence_breakers": settings.dry_breakers,
        "mirostat": sampling.mirostat as u8,
        "samplers": Vec::from_iter(sampling.order.iter().map(Stage::to_string)),
        "stop": settings.stop,
        "max_tokens": count(settings.max_tokens),
        "n_predict": count(settings.max_tokens),
        "ignore_eos": settings.ignore_eos,
        "n_probs": settings.logprobs.unwrap_or(0),
    });
    macro_rules! write {
        ($($field:ident),+) => { $(json[stringify!($field)] = sampling.$field.into();)+ };
    }
    plain_settings!(write);
    json
}
