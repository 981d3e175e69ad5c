//! OpenAI's Chat Completions.

use axum::Json;
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use vicugna_api::text::Chat;
use vicugna_api::{Message, Piece, Summary};

use super::blocks::{Blocks, Change, Kind};
use super::conversation::{self, Text};
use super::figures::logprobs;
use super::openai::{DONE, Envelope, finish_reason};
use crate::body::{Body, off_thread};
use crate::call::Call;
use crate::error::Failure;
use crate::generation::{Dialect, Generation, copies, respond};
use crate::parameters;

const CHUNK: &str = "chat.completion.chunk";

pub async fn answer(Call { model, caller, mut body }: Call) -> Result<Response, Failure> {
    respond(move || {
        let mut settings = parameters::settings(&mut body, &model, caller)?;
        match (body.flag("logprobs")?, body.take("top_logprobs")?) {
            (true, count) => settings.logprobs = Some(count.unwrap_or(0)),
            (false, Some(1..)) => return Err(Failure::invalid("`top_logprobs` needs `logprobs` to be true")),
            (false, _) => {}
        }
        let prompt = conversation::prompt(&model, read(&mut body)?, &settings)?;
        let (blocks, each) = (Blocks::new(prompt.parser.clone()), copies(&mut body)?);
        let envelope = Envelope::new(model.clone(), &mut body, "chatcmpl-", 1)?;
        let generation = Generation::start(&model, &mut body, &[prompt], each, settings)?;
        Ok((generation, Chunks { envelope, blocks: vec![blocks; each], begun: vec![false; each] }))
    })
    .await
}

pub async fn count(Call { model, mut body, .. }: Call) -> Result<Json<Value>, Failure> {
    conversation::count(model, move || read(&mut body)).await
}

pub async fn apply_template(Call { model, mut body, .. }: Call) -> Result<Json<Value>, Failure> {
    off_thread(move || {
        let language = model.service.language();
        let (chat, _) = language.adapt(read(&mut body)?, &model.service.settings())?;
        Ok(Json(json!({ "prompt": language.template()?.render(&language.tokenizer, &chat)? })))
    })
    .await
}

#[derive(Deserialize)]
struct Turn {
    role: String,
    content: Option<Text>,
    tool_calls: Option<Vec<PastCall>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct PastCall {
    id: Option<String>,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    #[serde(default)]
    arguments: Value,
}

fn read(body: &mut Body) -> Result<Chat, Failure> {
    body.refuse(&["functions", "audio"])?;
    let turns: Vec<Turn> = body.require("messages")?;
    let mut chat = Chat::new(turns.into_iter().map(message).collect::<Result<_, _>>()?);
    body.set("tools", &mut chat.tools)?;
    conversation::read_tool_choice(body, &mut chat)?;
    conversation::set_effort(&mut chat, body.take("reasoning_effort")?);
    conversation::complete(body, chat)
}

fn message(Turn { role, content, tool_calls, mut rest }: Turn) -> Result<Message, Failure> {
    let mut message = conversation::message(&role, content.unwrap_or_default().joined()?)?;
    for PastCall { id, function } in tool_calls.into_iter().flatten() {
        conversation::add_call(&mut message, id, &function.name, function.arguments);
    }
    // Templates test for a key's presence, and clients send null or [] for an absent one.
    rest.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    message.0.extend(rest);
    Ok(message)
}

struct Chunks {
    envelope: Envelope,
    /// Both by choice.
    blocks: Vec<Blocks>,
    begun: Vec<bool>,
}

impl Chunks {
    fn logprobs(&self, pieces: &[Piece]) -> Value {
        let entries = logprobs(&self.envelope.model.service.language().tokenizer, pieces);
        if entries.is_empty() { Value::Null } else { json!({ "content": entries }) }
    }

    fn finish_reason(&self, choice: usize, summary: &Summary) -> &'static str {
        if self.blocks[choice].awaits_results(summary) { "tool_calls" } else { finish_reason(summary) }
    }

    fn delta(&mut self, choice: usize, changes: Vec<(usize, Change)>) -> Value {
        let (blocks, mut delta, mut calls) = (&self.blocks[choice], json!({}), Vec::<Value>::new());
        if !std::mem::replace(&mut self.begun[choice], true) {
            delta["role"] = "assistant".into();
        }
        let extend =
            |field: &mut Value, text: &str| *field = [field.as_str().unwrap_or_default(), text].concat().into();
        let first_call = blocks.list.len() - blocks.calls().count();
        for (at, change) in changes {
            match (&blocks.list[at].kind, change) {
                (Kind::Reasoning, Change::Grew(text)) => extend(&mut delta["reasoning_content"], &text),
                (Kind::Content, Change::Grew(text)) => extend(&mut delta["content"], &text),
                (Kind::Call(name), Change::Opened) => {
                    calls.push_mut(call(&blocks.list[at].id, name, ""))["index"] = (at - first_call).into();
                }
                (Kind::Call(_), Change::Grew(text)) => match calls.last_mut() {
                    Some(opened) => extend(&mut opened["function"]["arguments"], &text),
                    None => calls.push(json!({ "index": at - first_call, "function": { "arguments": text } })),
                },
                _ => {}
            }
        }
        if !calls.is_empty() {
            delta["tool_calls"] = calls.into();
        }
        delta
    }
}

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } })
}

fn whole_message(blocks: &Blocks) -> Value {
    let text = |kind: Kind| blocks.list.iter().find(|block| block.kind == kind).map(|block| block.text.as_str());
    let calls = Vec::from_iter(blocks.calls().map(|(block, name)| call(&block.id, name, &block.text)));
    let mut message = json!({ "role": "assistant", "content": text(Kind::Content).or(calls.is_empty().then_some("")) });
    if let Some(reasoning) = text(Kind::Reasoning) {
        message["reasoning_content"] = reasoning.into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

impl Dialect for Chunks {
    const END: Option<&str> = DONE;

    fn whole(&mut self, choices: Vec<(Vec<Piece>, Summary)>) -> Value {
        let written = (0..).zip(choices).map(|(index, (pieces, summary))| {
            self.blocks[index].read(&summary.text);
            let (message, reason) = (whole_message(&self.blocks[index]), self.finish_reason(index, &summary));
            (json!({ "index": index, "message": message, "logprobs": self.logprobs(&pieces), "finish_reason": reason }), summary)
        });
        let (choices, summaries): (Vec<_>, Vec<_>) = written.unzip();
        self.envelope.whole("chat.completion", choices, &summaries)
    }

    fn piece(&mut self, choice: usize, piece: Piece) -> Vec<Value> {
        let changes = self.blocks[choice].push(&piece.text);
        if changes.is_empty() && piece.logprobs.is_none() {
            return Vec::new();
        }
        let (delta, logprobs) = (self.delta(choice, changes), self.logprobs(&[piece]));
        let choice = json!({ "index": choice, "delta": delta, "logprobs": logprobs, "finish_reason": null });
        vec![self.envelope.wrap(CHUNK, vec![choice])]
    }

    fn ending(&mut self, choice: usize, summary: &Summary, all: Option<&[Summary]>) -> Vec<Value> {
        let changes = self.blocks[choice].finish();
        let (delta, reason) = (self.delta(choice, changes), self.finish_reason(choice, summary));
        self.envelope.ending(CHUNK, json!({ "index": choice, "delta": delta, "finish_reason": reason }), summary, all)
    }
}
