//! OpenAI's Responses, without stored state.

mod request;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::response::Response;
use serde_json::{Value, json};
use vicugna_api::{Finish, Piece, Summary};

use super::blocks::{Block, Blocks, Change, Kind};
use super::conversation;
use super::openai::{now, random_id};
use crate::call::Call;
use crate::error::Failure;
use crate::generation::{Dialect, Generation, respond};
use crate::{Served, parameters};
use request::Identity;

pub async fn answer(Call { model, caller, mut body }: Call) -> Result<Response, Failure> {
    respond(move || {
        let mut blank = json!({
            "id": random_id("resp_", 32),
            "object": "response",
            "created_at": now(),
            "model": model.name,
            "status": "in_progress",
            "output": [],
        });
        for (field, default) in
            [("tools", json!([])), ("tool_choice", json!("auto")), ("parallel_tool_calls", json!(true))]
        {
            blank[field] = body.peek(field).cloned().unwrap_or(default);
        }
        let mut settings = parameters::settings(&mut body, &model, caller)?;
        let (chat, tools) = request::read(&mut body, &mut settings)?;
        let prompt = conversation::prompt(&model, chat, &settings)?;
        let blocks = Blocks::new(prompt.parser.clone());
        let generation = Generation::start(&model, &mut body, &[prompt], 1, settings)?;
        Ok((generation, Responses { _model: model, blank, tools, blocks, is_cut_short: false, sent: 0 }))
    })
    .await
}

pub async fn count(Call { model, mut body, .. }: Call) -> Result<Json<Value>, Failure> {
    let mut settings = model.service.settings();
    conversation::count(model, move || Ok(request::read(&mut body, &mut settings)?.0)).await
}

struct Responses {
    _model: Arc<Served>,
    /// The response before its first token.
    blank: Value,
    /// By the names that the model knows.
    tools: BTreeMap<String, Identity>,
    blocks: Blocks,
    is_cut_short: bool,
    /// The number of events so far.
    sent: usize,
}

impl Responses {
    fn response(&self, summary: &Summary) -> Value {
        let mut response = self.blank.clone();
        response["status"] = if self.is_cut_short { "incomplete" } else { "completed" }.into();
        response["incomplete_details"] = self.is_cut_short.then(|| json!({ "reason": "max_output_tokens" })).into();
        response["output"] = (0..self.blocks.list.len()).map(|index| self.item(index, true)).collect();
        response["usage"] = json!({
            "input_tokens": summary.prompt_tokens,
            "input_tokens_details": { "cached_tokens": summary.cached_tokens, "cache_write_tokens": 0 },
            "output_tokens": summary.tokens.len(),
            "output_tokens_details": { "reasoning_tokens": self.blocks.reasoning_pieces },
            "total_tokens": summary.prompt_tokens + summary.tokens.len(),
        });
        response
    }

    /// An output item: whole, or as it is opened.
    fn item(&self, index: usize, is_whole: bool) -> Value {
        let block = &self.blocks.list[index];
        let (text, content) = if is_whole { (&*block.text, vec![part(block, &block.text)]) } else { ("", Vec::new()) };
        let mut item = match &block.kind {
            Kind::Reasoning => json!({ "type": "reasoning", "summary": [], "content": content }),
            Kind::Content => json!({ "type": "message", "role": "assistant", "content": content }),
            Kind::Call(known_as) => {
                let Identity { name, namespace, is_custom } = &self.tools[known_as];
                let mut call = match is_custom {
                    true => json!({ "type": "custom_tool_call", "input": request::custom_input(text) }),
                    false => json!({ "type": "function_call", "arguments": text }),
                };
                (call["call_id"], call["name"]) = (block.id.as_str().into(), name.as_str().into());
                namespace.iter().for_each(|namespace| call["namespace"] = namespace.as_str().into());
                call
            }
        };
        item["id"] = item_id(block).into();
        item["status"] = match is_whole {
            false => "in_progress",
            true if self.is_cut_short && index + 1 == self.blocks.list.len() => "incomplete",
            true => "completed",
        }
        .into();
        item
    }

    /// The events of a change, less their prefix, their number and the block's place.
    fn describe(&self, index: usize, change: Change) -> Vec<(&'static str, Value)> {
        let block @ Block { kind, text, .. } = &self.blocks.list[index];
        let is_custom = matches!(kind, Kind::Call(name) if self.tools[name].is_custom);
        let whole_item = || ("output_item.done", json!({ "item": self.item(index, true) }));
        let whole_part = || ("content_part.done", json!({ "part": part(block, text) }));
        match (change, kind) {
            (Change::Opened, _) => {
                let part = (!matches!(kind, Kind::Call(_)))
                    .then(|| ("content_part.added", json!({ "part": part(block, "") })));
                [("output_item.added", json!({ "item": self.item(index, false) }))].into_iter().chain(part).collect()
            }
            (Change::Grew(delta), Kind::Reasoning) => vec![("reasoning_text.delta", json!({ "delta": delta }))],
            (Change::Grew(delta), Kind::Content) => {
                vec![("output_text.delta", json!({ "delta": delta, "logprobs": [] }))]
            }
            // Its input is a string in JSON, which is read when it is whole.
            (Change::Grew(_), Kind::Call(_)) if is_custom => Vec::new(),
            (Change::Grew(delta), Kind::Call(_)) => vec![("function_call_arguments.delta", json!({ "delta": delta }))],
            (Change::Closed, Kind::Reasoning) => {
                vec![("reasoning_text.done", json!({ "text": text })), whole_part(), whole_item()]
            }
            (Change::Closed, Kind::Content) => {
                vec![("output_text.done", json!({ "text": text, "logprobs": [] })), whole_part(), whole_item()]
            }
            (Change::Closed, Kind::Call(_)) if is_custom => {
                let input = request::custom_input(text);
                let delta = ("custom_tool_call_input.delta", json!({ "delta": input }));
                vec![delta, ("custom_tool_call_input.done", json!({ "input": input })), whole_item()]
            }
            (Change::Closed, Kind::Call(name)) => {
                vec![
                    ("function_call_arguments.done", json!({ "name": self.tools[name].name, "arguments": text })),
                    whole_item(),
                ]
            }
        }
    }

    fn events(&mut self, changes: Vec<(usize, Change)>) -> Vec<Value> {
        let mut events = Vec::new();
        for (index, change) in changes {
            for (name, mut fields) in self.describe(index, change) {
                (fields["output_index"], fields["content_index"]) = (index.into(), 0.into());
                fields["item_id"] = item_id(&self.blocks.list[index]).into();
                events.push(self.event(name, fields));
            }
        }
        events
    }

    fn event(&mut self, name: &str, mut fields: Value) -> Value {
        (fields["type"], fields["sequence_number"]) = (format!("response.{name}").into(), self.sent.into());
        self.sent += 1;
        fields
    }

    fn end(&mut self, summary: &Summary) -> Vec<(usize, Change)> {
        self.is_cut_short = !matches!(summary.finish, Finish::EndOfTurn | Finish::Stop(_));
        self.blocks.finish()
    }
}

fn part(block: &Block, text: &str) -> Value {
    match block.kind {
        Kind::Reasoning => json!({ "type": "reasoning_text", "text": text }),
        _ => json!({ "type": "output_text", "text": text, "annotations": [] }),
    }
}

fn item_id(block: &Block) -> String {
    let prefix = match block.kind {
        Kind::Reasoning => "rs",
        Kind::Content => "msg",
        Kind::Call(_) => "fc",
    };
    format!("{prefix}_{}", block.id)
}

impl Dialect for Responses {
    const END: Option<&str> = None;
    const NAMES_EVENTS: bool = true;

    fn whole(&mut self, choices: Vec<(Vec<Piece>, Summary)>) -> Value {
        let (pieces, summary) = &choices[0];
        pieces.iter().for_each(|piece| drop(self.blocks.push(&piece.text)));
        self.end(summary);
        self.response(summary)
    }

    fn beginning(&mut self) -> Vec<Value> {
        ["created", "in_progress"].map(|name| self.event(name, json!({ "response": self.blank }))).to_vec()
    }

    fn piece(&mut self, _: usize, piece: Piece) -> Vec<Value> {
        let changes = self.blocks.push(&piece.text);
        self.events(changes)
    }

    fn ending(&mut self, _: usize, summary: &Summary, _: Option<&[Summary]>) -> Vec<Value> {
        let changes = self.end(summary);
        let (mut events, name) = (self.events(changes), if self.is_cut_short { "incomplete" } else { "completed" });
        events.push(self.event(name, json!({ "response": self.response(summary) })));
        events
    }

    fn failure(&mut self, failure: Failure) -> Value {
        let mut response = self.blank.clone();
        response["status"] = "failed".into();
        response["error"] = json!({ "code": "server_error", "message": failure.to_json()["error"]["message"] });
        self.event("failed", json!({ "response": response }))
    }
}
