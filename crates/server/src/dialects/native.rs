//! llama.cpp's own `/completion` and `/infill`.

use std::sync::Arc;

use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use vicugna_api::text::Infill;
use vicugna_api::{Finish, Piece, Prompt, Settings, Summary};

use super::figures::{logprobs, timings};
use crate::body::Body;
use crate::call::Call;
use crate::error::Failure;
use crate::generation::{Dialect, Generation, copies, respond};
use crate::{Served, parameters, tokens};

pub async fn answer(Call { model, caller, mut body }: Call) -> Result<Response, Failure> {
    respond(move || {
        let settings = parameters::settings(&mut body, &model, caller)?;
        let prompts = tokens::raw_prompts(&model, body.require("prompt")?, &settings)?;
        start(model, body, prompts, settings)
    })
    .await
}

#[derive(Deserialize)]
struct Chunk {
    filename: Option<String>,
    text: String,
}

pub async fn infill(Call { model, caller, mut body }: Call) -> Result<Response, Failure> {
    respond(move || {
        let (language, settings) = (model.service.language(), parameters::settings(&mut body, &model, caller)?);
        let chunks = body.take::<Vec<Chunk>>("input_extra")?.into_iter().flatten();
        let infill = Infill {
            before: body.require("input_prefix")?,
            line: body.take("prompt")?.unwrap_or_default(),
            after: body.require("input_suffix")?,
            others: chunks.map(|chunk| (chunk.filename.unwrap_or_else(|| "tmp".into()), chunk.text)).collect(),
        };
        let tokens = infill.encode(&language.tokenizer, model.service.info().context)?;
        let prompt = language.raw_prompt(tokens, &settings)?;
        start(model, body, vec![prompt], settings)
    })
    .await
}

fn start(
    model: Arc<Served>,
    mut body: Body,
    prompts: Vec<Prompt>,
    settings: Settings,
) -> Result<(Generation, Native), Failure> {
    let (described, returns_tokens) = (parameters::describe(&settings), body.flag("return_tokens")?);
    let (fields, each) = (body.take("response_fields")?.unwrap_or_default(), copies(&mut body)?);
    let generation = Generation::start(&model, &mut body, &prompts, each, settings)?;
    let (prompts, predicted) = (prompts.into_iter().map(|prompt| prompt.tokens).collect(), vec![0; generation.choices]);
    Ok((generation, Native { model, prompts, settings: described, fields, returns_tokens, predicted }))
}

struct Native {
    model: Arc<Served>,
    prompts: Vec<Vec<u32>>,
    /// If there are any, a result has only these. A `/` leads into an object.
    fields: Vec<String>,
    settings: Value,
    returns_tokens: bool,
    /// By choice.
    predicted: Vec<usize>,
}

impl Native {
    fn prompt(&self, choice: usize) -> &[u32] {
        &self.prompts[choice * self.prompts.len() / self.predicted.len()]
    }

    fn part(&self, choice: usize, pieces: &[Piece], tokens: &[u32]) -> Value {
        let mut json = json!({
            "index": choice,
            "content": String::from_iter(pieces.iter().map(|piece| piece.text.as_str())),
            "tokens": tokens,
            "id_slot": -1,
            "stop": false,
            "tokens_predicted": self.predicted[choice],
            "tokens_evaluated": self.prompt(choice).len(),
        });
        if let entries = logprobs(&self.model.service.language().tokenizer, pieces)
            && !entries.is_empty()
        {
            json["completion_probabilities"] = entries.into();
        }
        json
    }

    fn last(&self, choice: usize, pieces: &[Piece], tokens: &[u32], summary: &Summary) -> Value {
        let (stop_type, word) = match &summary.finish {
            Finish::EndOfTurn => ("eos", ""),
            Finish::Stop(word) => ("word", word.as_str()),
            Finish::Length | Finish::ContextFull | Finish::Interrupted => ("limit", ""),
        };
        let mut json = self.part(choice, pieces, tokens);
        for (field, value) in [
            ("stop", true.into()),
            ("model", json!(self.model.name)),
            ("tokens_predicted", summary.tokens.len().into()),
            ("generation_settings", self.settings.clone()),
            ("prompt", self.model.service.language().tokenizer.spell(self.prompt(choice)).into()),
            ("has_new_line", summary.text.contains('\n').into()),
            ("truncated", (summary.finish == Finish::ContextFull || summary.dropped_tokens > 0).into()),
            ("stop_type", stop_type.into()),
            ("stopping_word", word.into()),
            ("tokens_cached", (summary.prompt_tokens + summary.tokens.len().saturating_sub(1)).into()),
            ("timings", timings(summary)),
        ] {
            json[field] = value;
        }
        json["generation_settings"]["seed"] = summary.seed.into();
        let chosen =
            self.fields.iter().filter_map(|path| Some((path.clone(), json.pointer(&format!("/{path}"))?.clone())));
        if self.fields.is_empty() { json } else { chosen.collect() }
    }
}

impl Dialect for Native {
    const END: Option<&str> = None;

    fn whole(&mut self, choices: Vec<(Vec<Piece>, Summary)>) -> Value {
        let results = choices.iter().enumerate().map(|(choice, (pieces, summary))| {
            self.last(choice, pieces, if self.returns_tokens { &summary.tokens } else { &[] }, summary)
        });
        <[Value; 1]>::try_from(Vec::from_iter(results)).map_or_else(Value::from, |[only]| only)
    }

    fn piece(&mut self, choice: usize, piece: Piece) -> Vec<Value> {
        let token = piece.token;
        self.predicted[choice] += token.as_slice().len();
        vec![self.part(choice, &[piece], token.as_slice())]
    }

    fn ending(&mut self, choice: usize, summary: &Summary, _: Option<&[Summary]>) -> Vec<Value> {
        vec![self.last(choice, &[], &[], summary)]
    }
}
