//! From the Responses API's input items to a chat.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use vicugna_api::text::{Chat, ToolChoice};
use vicugna_api::{Message, Settings};

use crate::body::Body;
use crate::dialects::conversation::{self, Text};
use crate::error::Failure;
use crate::parameters::Format;

/// A tool as the client knows it. The model knows every one as a function with a flat name.
pub struct Identity {
    pub name: String,
    pub namespace: Option<String>,
    /// It takes free text, which the model gives as the argument `input`.
    pub is_custom: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or an array of items")]
enum Input {
    Text(String),
    Items(Vec<Item>),
}

#[derive(Deserialize)]
struct Item {
    #[serde(rename = "type")]
    kind: Option<String>,
    role: Option<String>,
    #[serde(alias = "output")]
    content: Option<Text>,
    call_id: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    #[serde(default, alias = "input")]
    arguments: Value,
}

#[derive(Deserialize)]
struct Tool {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    description: Option<String>,
    parameters: Option<Value>,
    strict: Option<bool>,
    format: Option<Value>,
    tools: Option<Vec<Tool>>,
}

#[derive(Default, Deserialize)]
struct Options {
    format: Option<Format>,
    effort: Option<String>,
}

pub fn read(body: &mut Body, settings: &mut Settings) -> Result<(Chat, BTreeMap<String, Identity>), Failure> {
    if let Some(field) =
        ["previous_response_id", "conversation", "prompt"].into_iter().find(|field| body.peek(field).is_some())
    {
        return Err(Failure::invalid(format_args!(
            "`{field}` needs stored state, and this server keeps none; send all of the input"
        )));
    }
    body.refuse(&["background"])?;
    let mut chat = Chat::new(Vec::from_iter(body.take::<String>("instructions")?.map(Message::system)));
    match body.require("input")? {
        Input::Text(text) => chat.messages.push(Message::user(text)),
        Input::Items(items) => items.into_iter().try_for_each(|item| add_item(&mut chat.messages, item))?,
    }
    let mut identities = BTreeMap::new();
    add_tools(body.take("tools")?.unwrap_or_default(), None, &mut chat.tools, &mut identities)?;
    conversation::read_tool_choice(body, &mut chat)?;
    if let ToolChoice::Named(name) = &mut chat.tool_choice
        && !identities.contains_key(name)
        && let Some((known_as, _)) = identities.iter().find(|(_, identity)| identity.name == *name)
    {
        name.clone_from(known_as);
    }
    if let Some(format) = body.take::<Options>("text")?.unwrap_or_default().format {
        settings.grammar = format.grammar()?;
    }
    conversation::set_effort(&mut chat, body.take::<Options>("reasoning")?.unwrap_or_default().effort);
    Ok((conversation::complete(body, chat)?, identities))
}

/// The text in a custom tool's arguments.
pub fn custom_input(arguments: &str) -> String {
    arguments.parse::<Value>().ok().and_then(|object| object["input"].as_str().map(String::from)).unwrap_or_default()
}

fn flat_name(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}.{name}"))
}

fn add_item(
    messages: &mut Vec<Message>,
    Item { kind, role, content, call_id, name, namespace, arguments }: Item,
) -> Result<(), Failure> {
    let (text, name) =
        (content.unwrap_or_default().joined()?, flat_name(namespace.as_deref(), &name.unwrap_or_default()));
    match (kind.as_deref().unwrap_or("message"), role.as_deref().unwrap_or_default()) {
        ("message", "assistant") => assistant(messages).append("\n", &text),
        ("message", role) => messages.push(conversation::message(role, text)?),
        ("reasoning", _) if text.is_empty() => {}
        ("reasoning", _) => conversation::add_reasoning(assistant(messages), &text),
        ("function_call", _) => conversation::add_call(assistant(messages), call_id, &name, arguments),
        ("custom_tool_call", _) => {
            conversation::add_call(assistant(messages), call_id, &name, json!({ "input": arguments }))
        }
        ("function_call_output" | "custom_tool_call_output", _) => messages.push(conversation::result(call_id, text)),
        (kind, _) => return Err(Failure::unbuilt(format_args!("an input item of type `{kind:.40}`"))),
    }
    Ok(())
}

/// The assistant's items in a row make one message.
fn assistant(messages: &mut Vec<Message>) -> &mut Message {
    if messages.last().is_none_or(|last| last.role() != "assistant") {
        messages.push(Message::assistant(""));
    }
    messages.last_mut().expect("there is one now")
}

fn add_tools(
    tools: Vec<Tool>,
    namespace: Option<&str>,
    described: &mut Vec<Value>,
    identities: &mut BTreeMap<String, Identity>,
) -> Result<(), Failure> {
    for Tool { kind, name, mut description, mut parameters, strict, format, tools } in tools {
        // Codex offers it unasked, and does without.
        if kind.starts_with("web_search") {
            continue;
        }
        if !matches!(&*kind, "function" | "custom" | "namespace") {
            return Err(Failure::unbuilt(format_args!("a tool of type `{kind:.40}`")));
        }
        let name = name.ok_or_else(|| Failure::invalid("a tool has no `name`"))?;
        if kind == "namespace" {
            add_tools(tools.unwrap_or_default(), Some(&name), described, identities)?;
            continue;
        }
        let (known_as, is_custom) = (flat_name(namespace, &name), kind == "custom");
        if is_custom {
            parameters = Some(
                json!({ "type": "object", "properties": { "input": { "type": "string" } }, "required": ["input"] }),
            );
            if let Some(grammar) = format.as_ref().and_then(|format| format["definition"].as_str()) {
                description.get_or_insert_default().extend(["\nThe input must follow this grammar:\n", grammar]);
            }
        }
        described.push(conversation::tool(&known_as, description, parameters, strict));
        identities.insert(known_as, Identity { name, namespace: namespace.map(String::from), is_custom });
    }
    Ok(())
}
