//! From OpenAI's messages to the chat that a template expects.

use serde::Deserialize;
use serde_json::{Map, Value};
use vicugna_api::text::Chat;
use vicugna_api::{Message, Settings};

use crate::body::Body;
use crate::error::Failure;

#[derive(Deserialize)]
struct Turn {
    role: String,
    content: Option<Content>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or an array of parts")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
}

/// A last message from the assistant is the start of the reply.
pub fn chat(body: &mut Body, defaults: &Settings) -> Result<Chat, Failure> {
    if body.take::<Value>("tool_choice")?.is_none_or(|choice| choice != "none") {
        body.refuse(&["tools", "functions"])?;
    }
    let turns: Vec<Turn> = body.require("messages")?;
    let mut chat = Chat::new(turns.into_iter().map(message).collect::<Result<_, _>>()?);
    body.set("add_generation_prompt", &mut chat.add_generation_prompt)?;
    if let Some(last) = chat.messages.pop_if(|last| chat.add_generation_prompt && last.role() == "assistant") {
        chat.prefill = last.text().unwrap_or_default().to_owned();
    }
    if chat.messages.is_empty() {
        return Err(Failure::invalid("`messages` has no message to answer"));
    }
    chat.variables = defaults.template_variables.clone();
    match body.take::<String>("reasoning_effort")? {
        Some(effort) if effort == "none" => drop(chat.variables.insert("enable_thinking".into(), false.into())),
        effort => chat.variables.extend(effort.map(|effort| ("reasoning_effort".into(), effort.into()))),
    }
    chat.variables.extend(body.take::<Map<String, Value>>("chat_template_kwargs")?.unwrap_or_default());
    Ok(chat)
}

fn message(Turn { role, content, mut rest }: Turn) -> Result<Message, Failure> {
    let role = match &*role.to_ascii_lowercase() {
        "system" | "developer" => "system",
        "user" => "user",
        "assistant" => "assistant",
        "tool" => "tool",
        _ => {
            return Err(Failure::invalid(format_args!(
                "the role `{role:.40}` is none of system, developer, user, assistant and tool"
            )));
        }
    };
    let text = match content {
        Some(Content::Text(text)) => text,
        Some(Content::Parts(parts)) => parts.into_iter().map(part_text).collect::<Result<Vec<_>, _>>()?.join("\n"),
        None => String::new(),
    };
    // Templates test for a key's presence, and clients send null or [] for an absent one.
    rest.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    let mut message = Message::new(role, text);
    message.0.extend(rest);
    Ok(message)
}

fn part_text(Part { kind, text }: Part) -> Result<String, Failure> {
    match kind.as_str() {
        "text" => text.ok_or_else(|| Failure::invalid("a text part has no `text`")),
        _ => Err(Failure::invalid(format_args!("a message has a part of type `{kind:.40}`, but only text is read"))),
    }
}
