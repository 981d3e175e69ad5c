//! llama.cpp's own `/completion`.

use std::sync::Arc;

use axum::Extension;
use axum::response::Response;
use serde_json::{Value, json};
use vicugna_api::{Finish, Piece, Summary};

use super::figures::{logprobs, timings};
use crate::body::Body;
use crate::error::Failure;
use crate::generation::{Dialect, Generation, respond};
use crate::guard::Caller;
use crate::routes::Ready;
use crate::{Served, parameters, tokens};

pub async fn answer(
    Ready(model): Ready,
    Extension(caller): Extension<Caller>,
    mut body: Body,
) -> Result<Response, Failure> {
    respond(model, move |model| {
        let (settings, prompts) =
            (parameters::settings(&mut body, &model, caller)?, tokens::prompts(&model, body.require("prompt")?)?);
        let (described, returns_tokens) = (parameters::describe(&settings), body.flag("return_tokens")?);
        let generation = Generation::start(&model, &mut body, &prompts, settings)?;
        let predicted = vec![0; generation.choices];
        Ok((generation, Native { model, prompts, settings: described, returns_tokens, predicted }))
    })
    .await
}

struct Native {
    model: Arc<Served>,
    prompts: Vec<Vec<u32>>,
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
            ("prompt", tokens::spell(&self.model, self.prompt(choice)).into()),
            ("has_new_line", summary.text.contains('\n').into()),
            ("truncated", (summary.finish == Finish::ContextFull).into()),
            ("stop_type", stop_type.into()),
            ("stopping_word", word.into()),
            ("tokens_cached", (summary.prompt_tokens + summary.tokens.len().saturating_sub(1)).into()),
            ("timings", timings(summary)),
        ] {
            json[field] = value;
        }
        json["generation_settings"]["seed"] = summary.seed.into();
        json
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

    fn piece(&mut self, choice: usize, piece: Piece) -> Option<Value> {
        let token = piece.token;
        self.predicted[choice] += token.as_slice().len();
        Some(self.part(choice, &[piece], token.as_slice()))
    }

    fn ending(&mut self, choice: usize, summary: &Summary, _: Option<&[Summary]>) -> Vec<Value> {
        vec![self.last(choice, &[], &[], summary)]
    }
}
