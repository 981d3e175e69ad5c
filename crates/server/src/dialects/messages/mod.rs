//! Anthropic's Messages.

mod request;

use std::sync::Arc;

use axum::Json;
use axum::response::Response;
use serde_json::{Value, json};
use vicugna_api::{Finish, Piece, Summary};

use super::blocks::{Block, Blocks, Change, Kind};
use super::conversation;
use super::openai::random_id;
use crate::call::Call;
use crate::error::Failure;
use crate::generation::{Dialect, Generation, respond};
use crate::{Served, parameters};

pub async fn answer(Call { model, caller, mut body }: Call) -> Result<Response, Failure> {
    respond(move || {
        let mut settings = parameters::settings(&mut body, &model, caller)?;
        let prompt = conversation::prompt(&model, request::read(&mut body, &mut settings)?, &settings)?;
        let (blocks, prompt_tokens) = (Blocks::new(prompt.parser.clone()), prompt.tokens.len());
        let generation = Generation::start(&model, &mut body, &[prompt], 1, settings)?;
        Ok((generation, Messages { model, id: random_id("msg_", 24), prompt_tokens, blocks }))
    })
    .await
}

pub async fn count(Call { model, mut body, .. }: Call) -> Result<Json<Value>, Failure> {
    let mut settings = model.service.settings();
    conversation::count(model, move || request::read(&mut body, &mut settings)).await
}

struct Messages {
    model: Arc<Served>,
    id: String,
    prompt_tokens: usize,
    blocks: Blocks,
}

impl Messages {
    /// Without a summary, as it is before the first token.
    fn message(&self, summary: Option<&Summary>) -> Value {
        let reason = summary.map(|summary| match summary.finish {
            _ if self.blocks.awaits_results(summary) => "tool_use",
            Finish::EndOfTurn => "end_turn",
            Finish::Stop(_) => "stop_sequence",
            Finish::Length | Finish::ContextFull | Finish::Interrupted => "max_tokens",
        });
        let stop = summary.and_then(|summary| if let Finish::Stop(stop) = &summary.finish { Some(stop) } else { None });
        let (cached, written) = summary.map_or((0, 0), |summary| (summary.cached_tokens, summary.tokens.len()));
        json!({
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": self.model.name,
            "content": Vec::from_iter(self.blocks.list.iter().map(|block| spell(block, &block.text))),
            "stop_reason": reason,
            "stop_sequence": stop,
            "usage": { "input_tokens": self.prompt_tokens - cached, "cache_read_input_tokens": cached, "output_tokens": written },
        })
    }

    fn events(&self, changes: Vec<(usize, Change)>) -> Vec<Value> {
        let event = |(index, change): (usize, Change)| {
            let block = &self.blocks.list[index];
            let delta = match (change, &block.kind) {
                (Change::Opened, _) => {
                    return json!({ "type": "content_block_start", "index": index, "content_block": spell(block, "") });
                }
                (Change::Closed, _) => return json!({ "type": "content_block_stop", "index": index }),
                (Change::Grew(text), Kind::Reasoning) => json!({ "type": "thinking_delta", "thinking": text }),
                (Change::Grew(text), Kind::Content) => json!({ "type": "text_delta", "text": text }),
                (Change::Grew(text), Kind::Call(_)) => json!({ "type": "input_json_delta", "partial_json": text }),
            };
            json!({ "type": "content_block_delta", "index": index, "delta": delta })
        };
        changes.into_iter().map(event).collect()
    }
}

fn spell(block: &Block, text: &str) -> Value {
    match &block.kind {
        Kind::Reasoning => json!({ "type": "thinking", "thinking": text, "signature": "" }),
        Kind::Content => json!({ "type": "text", "text": text }),
        // Arguments that `max_tokens` has cut short are no object.
        Kind::Call(name) => {
            json!({ "type": "tool_use", "id": block.id, "name": name, "input": text.parse().unwrap_or(json!({})) })
        }
    }
}

impl Dialect for Messages {
    const END: Option<&str> = None;
    const NAMES_EVENTS: bool = true;

    fn whole(&mut self, choices: Vec<(Vec<Piece>, Summary)>) -> Value {
        self.blocks.read(&choices[0].1.text);
        self.message(Some(&choices[0].1))
    }

    fn beginning(&mut self) -> Vec<Value> {
        vec![json!({ "type": "message_start", "message": self.message(None) })]
    }

    fn piece(&mut self, _: usize, piece: Piece) -> Vec<Value> {
        let changes = self.blocks.push(&piece.text);
        self.events(changes)
    }

    fn ending(&mut self, _: usize, summary: &Summary, _: Option<&[Summary]>) -> Vec<Value> {
        let (changes, message) = (self.blocks.finish(), self.message(Some(summary)));
        let delta = json!({ "stop_reason": message["stop_reason"], "stop_sequence": message["stop_sequence"] });
        let last = [
            json!({ "type": "message_delta", "delta": delta, "usage": message["usage"] }),
            json!({ "type": "message_stop" }),
        ];
        self.events(changes).into_iter().chain(last).collect()
    }
}
