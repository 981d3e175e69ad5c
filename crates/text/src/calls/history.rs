//! The calls and results of earlier turns, in the shape that a template needs.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::{GENERIC, LFM2, Syntax};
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
    let (mut messages, mut calls) = (Vec::new(), Vec::new());
    for run in chat.messages.chunk_by(|a, b| a.role() == "tool" && b.role() == "tool") {
        let mut message = run[0].clone();
        if message.role() == "tool" {
            message = Message::user(write_results(run, &calls));
        } else if let Some(Value::Array(own)) = message.0.shift_remove("tool_calls") {
            message.append("\n", &write(&GENERIC, &own, python_json));
            calls = own;
        }
        messages.push(message);
    }
    if !chat.tools.is_empty() {
        if messages.first().is_none_or(|first| first.role() != "system") {
            messages.insert(0, Message::system(""));
        }
        messages[0].append("\n\n", &instructions(&std::mem::take(&mut chat.tools)));
    }
    chat.messages = messages;
}

/// For the templates of LFM2 that list the tools, but leave the calls to a message's content.
pub fn write_python_calls(messages: &mut [Message]) {
    let arguments = |arguments: &Value| {
        let written =
            arguments.as_object().into_iter().flatten().map(|(key, value)| format!("{key}={}", python_json(value)));
        Vec::from_iter(written).join(", ")
    };
    for message in messages {
        if let Some(Value::Array(calls)) = message.0.shift_remove("tool_calls").filter(|calls| calls[0].is_object()) {
            message.append("", &write(&LFM2, &calls, arguments));
        }
    }
}

fn write(syntax: &Syntax, calls: &[Value], arguments: fn(&Value) -> String) -> String {
    let written = calls.iter().map(|call| &call["function"]).map(|function| {
        let name = function["name"].as_str().unwrap_or_default();
        [syntax.name_start, name, syntax.name_end, &arguments(&function["arguments"]), syntax.call_end].concat()
    });
    [syntax.opener, syntax.lead, &Vec::from_iter(written).join(syntax.separator.unwrap_or_default()), syntax.closer]
        .concat()
}

/// Without the last sentence, a small model makes the same call again. It also copies any tags around a result.
fn write_results(results: &[Message], calls: &[Value]) -> String {
    let by_id = BTreeMap::from_iter(
        calls.iter().filter_map(|call| Some((call["id"].as_str().filter(|id| !id.is_empty())?, call))),
    );
    let written = results.iter().enumerate().map(|(index, result)| {
        let id = result.0.get("tool_call_id").and_then(Value::as_str);
        let call = id.and_then(|id| by_id.get(id).copied()).or(calls.get(index));
        let name = call.and_then(|call| call["function"]["name"].as_str()).unwrap_or("that was called");
        format!("The tool {name:.256} returned:\n{}\n\n", result.text().unwrap_or_default())
    });
    String::from_iter(written) + "Tell me the answer in plain text, unless a different call is still needed."
}

fn instructions(tools: &[Value]) -> String {
    let listed = Vec::from_iter(tools.iter().map(python_json)).join("\n");
    format!(
        "You can call these tools:\n<tools>\n{listed}\n</tools>\n\n\
         To call one or more, reply in exactly this form:\n\
         <tool_call>[{{\"name\": \"tool_name\", \"arguments\": {{\"argument\": \"value\"}}}}]</tool_call>\n\
         You will then be told their results. When you have them, or need no tool, answer in plain text."
    )
}
