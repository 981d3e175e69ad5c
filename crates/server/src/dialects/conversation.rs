//! What the three chat dialects share on the way in: messages and tools in the shape that templates expect.

use std::sync::Arc;

use axum::Json;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use vicugna_api::text::{Chat, ToolChoice};
use vicugna_api::{Message, Prompt, Purpose, Settings};

use crate::Served;
use crate::body::{Body, off_thread};
use crate::error::Failure;

/// Content that can only be text.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or an array of parts")]
pub enum Text {
    Whole(String),
    Parts(Vec<TextPart>),
}

#[derive(Deserialize)]
pub struct TextPart {
    #[serde(rename = "type")]
    kind: String,
    #[serde(alias = "refusal")]
    text: Option<String>,
}

impl Default for Text {
    fn default() -> Self {
        Self::Whole(String::new())
    }
}

impl Text {
    pub fn joined(self) -> Result<String, Failure> {
        let text = |TextPart { kind, text }| match kind.ends_with("text") || kind == "refusal" {
            true => text.ok_or_else(|| Failure::invalid("a text part has no `text`")),
            false => Err(not_text(&kind)),
        };
        match self {
            Self::Whole(text) => Ok(text),
            Self::Parts(parts) => Ok(parts.into_iter().map(text).collect::<Result<Vec<_>, _>>()?.join("\n")),
        }
    }
}

pub fn not_text(kind: &str) -> Failure {
    Failure::invalid(format_args!("a message has a part of type `{kind:.40}`, but only text is read"))
}

pub fn message(role: &str, text: String) -> Result<Message, Failure> {
    match &*role.to_ascii_lowercase() {
        "developer" => Ok(Message::system(text)),
        role @ ("system" | "user" | "assistant" | "tool") => Ok(Message::new(role, text)),
        _ => Err(Failure::invalid(format_args!(
            "the role `{role:.40}` is none of system, developer, user, assistant and tool"
        ))),
    }
}

pub fn tool(name: &str, description: Option<String>, parameters: Option<Value>, strict: Option<bool>) -> Value {
    let mut function = json!({ "name": name, "description": description.unwrap_or_default() });
    function["parameters"] = parameters.unwrap_or_else(|| json!({ "type": "object", "properties": {} }));
    if strict == Some(true) {
        function["strict"] = true.into();
    }
    json!({ "type": "function", "function": function })
}

/// `arguments` are an object, or its JSON.
pub fn add_call(message: &mut Message, id: Option<String>, name: &str, arguments: Value) {
    let call = json!({ "id": id.unwrap_or_default(), "type": "function", "function": { "name": name, "arguments": arguments } });
    message.0.entry("tool_calls").or_insert(json!([])).as_array_mut().expect("made here").push(call);
}

pub fn add_reasoning(message: &mut Message, text: &str) {
    let earlier = message.0.get("reasoning_content").and_then(Value::as_str).unwrap_or_default();
    message.0.insert("reasoning_content".into(), [earlier, text].concat().into());
}

pub fn result(id: Option<String>, text: String) -> Message {
    let mut message = Message::new("tool", text);
    message.0.insert("tool_call_id".into(), id.unwrap_or_default().into());
    message
}

/// Reads OpenAI's `tool_choice` and `parallel_tool_calls`.
pub fn read_tool_choice(body: &mut Body, chat: &mut Chat) -> Result<(), Failure> {
    body.set("parallel_tool_calls", &mut chat.parallel_calls)?;
    let Some(choice) = body.take::<Value>("tool_choice")? else { return Ok(()) };
    chat.tool_choice = match (choice.as_str(), choice["function"]["name"].as_str().or(choice["name"].as_str())) {
        (Some("auto"), _) => ToolChoice::Auto,
        (Some("none"), _) => ToolChoice::None,
        (Some("required" | "any"), _) => ToolChoice::Required,
        (_, Some(name)) => ToolChoice::Named(name.to_owned()),
        _ => return Err(Failure::invalid("`tool_choice` must be auto, none or required, or name one tool")),
    };
    Ok(())
}

pub fn set_effort(chat: &mut Chat, effort: Option<String>) {
    match effort {
        Some(effort) if effort == "none" => drop(chat.variables.insert("enable_thinking".into(), false.into())),
        effort => chat.variables.extend(effort.map(|effort| ("reasoning_effort".into(), effort.into()))),
    }
}

/// Finishes a chat: a last message from the assistant is the start of the reply.
pub fn complete(body: &mut Body, mut chat: Chat) -> Result<Chat, Failure> {
    chat.add_generation_prompt =
        body.take("add_generation_prompt")? != Some(false) || body.flag("continue_final_message")?;
    if let Some(last) = chat.messages.pop_if(|last| chat.add_generation_prompt && last.role() == "assistant") {
        if last.0.contains_key("tool_calls") {
            return Err(Failure::invalid("the last message calls a tool, but no result follows"));
        }
        chat.prefill = last.text().unwrap_or_default().to_owned();
    }
    if chat.messages.is_empty() {
        return Err(Failure::invalid("there is no message to answer"));
    }
    chat.variables.extend(body.take::<Map<String, Value>>("chat_template_kwargs")?.unwrap_or_default());
    Ok(chat)
}

pub fn prompt(model: &Served, chat: Chat, settings: &Settings) -> Result<Prompt, Failure> {
    model.service.info().expect(Purpose::Generate)?;
    Ok(model.service.language().chat_prompt(chat, settings, model.service.info().context)?)
}

/// Answers with the length of the chat that `read` gives.
pub async fn count(
    model: Arc<Served>,
    read: impl FnOnce() -> Result<Chat, Failure> + Send + 'static,
) -> Result<Json<Value>, Failure> {
    off_thread(move || {
        let language = model.service.language();
        let (chat, _) = language.adapt(read()?, &model.service.settings())?;
        let tokens = language.template()?.encode(&language.tokenizer, &chat)?;
        Ok(Json(json!({ "object": "response.input_tokens", "input_tokens": tokens.len() })))
    })
    .await
}
