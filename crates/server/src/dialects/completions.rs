//! OpenAI's Completions.

use axum::response::Response;
use serde_json::{Map, Value, json};
use vicugna_api::{Piece, Summary};

use super::figures::logprobs;
use super::openai::{DONE, Envelope, finish_reason};
use crate::call::Call;
use crate::error::Failure;
use crate::generation::{Dialect, Generation, copies, respond};
use crate::{parameters, tokens};

const OBJECT: &str = "text_completion";

pub async fn answer(Call { model, caller, mut body }: Call) -> Result<Response, Failure> {
    respond(move || {
        body.refuse(&["echo", "suffix"])?;
        if body.take::<usize>("best_of")?.is_some_and(|count| count > 1) {
            return Err(Failure::unbuilt("`best_of`"));
        }
        let mut settings = parameters::settings(&mut body, &model, caller)?;
        settings.logprobs = body.take("logprobs")?.or(settings.logprobs);
        let (prompts, each) = (tokens::raw_prompts(&model, body.require("prompt")?, &settings)?, copies(&mut body)?);
        let envelope = Envelope::new(model.clone(), &mut body, "cmpl-", prompts.len())?;
        Ok((Generation::start(&model, &mut body, &prompts, each, settings)?, Completions(envelope)))
    })
    .await
}

struct Completions(Envelope);

impl Completions {
    fn choice(&self, index: usize, pieces: &[Piece], reason: Option<&str>) -> Value {
        let entries = logprobs(&self.0.model.service.language().tokenizer, pieces);
        let column = |field: &str| Value::from_iter(entries.iter().map(|entry| entry[field].clone()));
        let likeliest = entries.iter().map(|entry| {
            let mut by_text = Map::new();
            for other in entry["top_logprobs"].as_array().into_iter().flatten() {
                by_text.entry(other["token"].as_str().unwrap_or_default()).or_insert(other["logprob"].clone());
            }
            by_text
        });
        // OpenAI's columns, and llama-server's `content` beside them.
        let logprobs = (!entries.is_empty()).then(|| {
            let likeliest = Value::from_iter(likeliest);
            json!({ "tokens": column("token"), "token_logprobs": column("logprob"), "top_logprobs": likeliest, "content": entries })
        });
        let text = String::from_iter(pieces.iter().map(|piece| piece.text.as_str()));
        json!({ "index": index, "text": text, "logprobs": logprobs, "finish_reason": reason })
    }
}

impl Dialect for Completions {
    const END: Option<&str> = DONE;

    fn whole(&mut self, choices: Vec<(Vec<Piece>, Summary)>) -> Value {
        let written = (0..)
            .zip(choices)
            .map(|(index, (pieces, summary))| (self.choice(index, &pieces, Some(finish_reason(&summary))), summary));
        let (choices, summaries): (Vec<_>, Vec<_>) = written.unzip();
        self.0.whole(OBJECT, choices, &summaries)
    }

    fn piece(&mut self, choice: usize, piece: Piece) -> Vec<Value> {
        let has_news = !piece.text.is_empty() || piece.logprobs.is_some();
        Vec::from_iter(has_news.then(|| self.0.wrap(OBJECT, vec![self.choice(choice, &[piece], None)])))
    }

    fn ending(&mut self, choice: usize, summary: &Summary, all: Option<&[Summary]>) -> Vec<Value> {
        self.0.ending(OBJECT, self.choice(choice, &[], Some(finish_reason(summary))), summary, all)
    }
}
