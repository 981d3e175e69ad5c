//! OpenAI's Chat Completions.

use axum::response::Response;
use axum::{Extension, Json};
use serde_json::{Value, json};
use vicugna_api::text::{Parts, ReasoningFilter};
use vicugna_api::{Piece, Summary};

use super::figures::logprobs;
use super::messages;
use super::openai::{DONE, Envelope, finish_reason};
use crate::body::{Body, off_thread};
use crate::error::Failure;
use crate::generation::{Dialect, Generation, respond};
use crate::guard::Caller;
use crate::routes::Ready;
use crate::{parameters, tokens};

const CHUNK: &str = "chat.completion.chunk";
/// Enough of a prompt's last tokens to spell a marker and the space after it.
const PROMPT_END: usize = 16;

pub async fn answer(
    Ready(model): Ready,
    Extension(caller): Extension<Caller>,
    mut body: Body,
) -> Result<Response, Failure> {
    respond(model, move |model| {
        let (language, mut settings) = (model.service.language(), parameters::settings(&mut body, &model, caller)?);
        match (body.flag("logprobs")?, body.take("top_logprobs")?) {
            (true, count) => settings.logprobs = Some(count.unwrap_or(0)),
            (false, Some(1..)) => return Err(Failure::invalid("`top_logprobs` needs `logprobs` to be true")),
            (false, _) => {}
        }
        let prompt = language.template()?.encode(&language.tokenizer, &messages::chat(&mut body, &settings)?)?;

        let end = tokens::spell(&model, &prompt[prompt.len().saturating_sub(PROMPT_END)..]);
        let splits = body.take::<String>("reasoning_format")?.map_or(model.splits_reasoning, |format| format != "none");
        let filter = if splits { ReasoningFilter::after(&end) } else { ReasoningFilter::off() };

        let envelope = Envelope::new(model.clone(), &mut body, "chatcmpl", 1)?;
        let generation = Generation::start(&model, &mut body, &[prompt], settings)?;
        let (filters, begun) = (vec![filter; generation.choices], vec![false; generation.choices]);
        Ok((generation, Chat { envelope, filters, begun }))
    })
    .await
}

pub async fn apply_template(Ready(model): Ready, mut body: Body) -> Result<Json<Value>, Failure> {
    off_thread(move || {
        let (language, chat) = (model.service.language(), messages::chat(&mut body, &model.settings)?);
        Ok(Json(json!({ "prompt": language.template()?.render(&language.tokenizer, &chat)? })))
    })
    .await
}

struct Chat {
    envelope: Envelope,
    /// Both by choice.
    filters: Vec<ReasoningFilter>,
    begun: Vec<bool>,
}

impl Chat {
    fn logprobs(&self, pieces: &[Piece]) -> Value {
        let entries = logprobs(&self.envelope.model.service.language().tokenizer, pieces);
        if entries.is_empty() { Value::Null } else { json!({ "content": entries }) }
    }

    fn delta(&mut self, choice: usize, Parts { reasoning, content }: Parts) -> Value {
        let role = if std::mem::replace(&mut self.begun[choice], true) { "" } else { "assistant" };
        let fields = [("role", role.to_owned()), ("reasoning_content", reasoning), ("content", content)];
        fields.into_iter().filter(|(_, text)| !text.is_empty()).collect()
    }
}

impl Dialect for Chat {
    const END: Option<&str> = DONE;

    fn whole(&mut self, choices: Vec<(Vec<Piece>, Summary)>) -> Value {
        let (choices, summaries): (Vec<_>, Vec<_>) = (0..)
            .zip(choices)
            .map(|(index, (pieces, summary))| {
                let [parts, rest] = [self.filters[index].push(&summary.text), self.filters[index].finish()];
                let mut message = json!({ "role": "assistant", "content": parts.content + &rest.content });
                if let reasoning = parts.reasoning + &rest.reasoning
                    && !reasoning.is_empty()
                {
                    message["reasoning_content"] = reasoning.into();
                }
                let (logprobs, reason) = (self.logprobs(&pieces), finish_reason(&summary));
                (json!({ "index": index, "message": message, "logprobs": logprobs, "finish_reason": reason }), summary)
            })
            .unzip();
        self.envelope.whole("chat.completion", choices, &summaries)
    }

    fn piece(&mut self, choice: usize, piece: Piece) -> Option<Value> {
        let parts = self.filters[choice].push(&piece.text);
        if parts == Parts::default() && piece.logprobs.is_none() {
            return None;
        }
        let (delta, logprobs) = (self.delta(choice, parts), self.logprobs(&[piece]));
        Some(
            self.envelope.wrap(
                CHUNK,
                vec![json!({ "index": choice, "delta": delta, "logprobs": logprobs, "finish_reason": null })],
            ),
        )
    }

    fn ending(&mut self, choice: usize, summary: &Summary, all: Option<&[Summary]>) -> Vec<Value> {
        let rest = self.filters[choice].finish();
        let last =
            json!({ "index": choice, "delta": self.delta(choice, rest), "finish_reason": finish_reason(summary) });
        self.envelope.ending(CHUNK, last, summary, all)
    }
}
