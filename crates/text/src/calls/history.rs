//! The calls and results of earlier turns, in the shape that a template needs.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::{GENERIC, Syntax};
use crate::chat::json::python_json;
use crate::{Chat, Message};

const ID_LEN: usize = 9;

/// Clients send arguments as a string of JSON, and templates want the object. Any other string stays text.
pub fn tidy_calls(messages: &mut [Message], syntax: &Syntax) {
    for Message(fields) in messages {
        let is_result = fields.get("role").is_some_and(|role| role == "tool");
        if is_result && syntax.has_ids {
            tidy_id(fields.entry("tool_call_id").or_insert(Value::Null));
        }
        let calls = fields.get_mut("tool_calls").and_then(Value::as_array_mut);
        for call in calls.into_iter().flatten().filter(|call| call["function"].is_object()) {
            let arguments = &mut call["function"]["arguments"];
            let text = arguments.as_str().or(arguments.is_null().then_some("")).map(str::trim);
            if let Some(Ok(object)) = text.map(|text| serde_json::from_str(if text.is_empty() { "{}" } else { text })) {
                *arguments = Value::Object(object);
            }
            if syntax.has_ids {
                tidy_id(&mut call["id"]);
            }
        }
    }
}

fn tidy_id(id: &mut Value) {
    if !id.as_str().is_some_and(|id| id.len() == ID_LEN && id.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
        let mut hasher = DefaultHasher::new();
        id.as_str().hash(&mut hasher);
        *id = format!("{:016x}", hasher.finish())[..ID_LEN].into();
    }
}

/// Writes the tools, the calls and their results into plain messages, in the generic form.
pub fn write_out_calls(chat: &mut Chat) {
    let (mut messages, mut follows_result) = (Vec::<Message>::new(), false);
    for mut message in std::mem::take(&mut chat.messages) {
        let is_result = message.role() == "tool";
        if is_result {
            let result = format!("<tool_response>\n{}\n</tool_response>", message.text().unwrap_or_default());
            match messages.last_mut().filter(|_| follows_result) {
                Some(last) => last.append("\n", &result),
                None => messages.push(Message::user(result)),
            }
        } else {
            if let Some(Value::Array(calls)) = message.0.shift_remove("tool_calls") {
                message.append("\n", &write(&calls));
            }
            messages.push(message);
        }
        follows_result = is_result;
    }
    if !chat.tools.is_empty() {
        if messages.first().is_none_or(|first| first.role() != "system") {
            messages.insert(0, Message::system(""));
        }
        messages[0].append("\n\n", &instructions(&std::mem::take(&mut chat.tools)));
    }
    chat.messages = messages;
}

fn write(calls: &[Value]) -> String {
    let written = calls.iter().map(|call| &call["function"]).map(|function| {
        GENERIC.head(function["name"].as_str().unwrap_or_default()) + &python_json(&function["arguments"]) + "}"
    });
    let separator = GENERIC.separator.unwrap_or_default();
    [GENERIC.opener, GENERIC.lead, &Vec::from_iter(written).join(separator), GENERIC.closer].concat()
}

fn instructions(tools: &[Value]) -> String {
    let listed = Vec::from_iter(tools.iter().map(python_json)).join("\n");
    format!(
        "You can call these tools:\n<tools>\n{listed}\n</tools>\n\n\
         To call one or more, reply in exactly this form:\n\
         <tool_call>[{{\"name\": \"tool_name\", \"arguments\": {{\"argument\": \"value\"}}}}]</tool_call>\n\
         Results come back in <tool_response> tags. When you have them, or need no tool, answer in plain text."
    )
}
