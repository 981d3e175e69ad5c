//! What a chat template is given.

use serde_json::{Map, Value};

use crate::ToolChoice;

/// One turn: a JSON object with a `role`, and whatever else templates read, such as `content` or `tool_calls`.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct Message(pub Map<String, Value>);

impl Message {
    pub fn new(role: &str, text: impl Into<String>) -> Self {
        Self(Map::from_iter([("role".into(), role.into()), ("content".into(), text.into().into())]))
    }

    pub fn system(text: impl Into<String>) -> Self {
        Self::new("system", text)
    }

    pub fn user(text: impl Into<String>) -> Self {
        Self::new("user", text)
    }

    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new("assistant", text)
    }

    /// Empty if the message has none.
    pub fn role(&self) -> &str {
        self.0.get("role").and_then(Value::as_str).unwrap_or_default()
    }

    /// The content, if it is one string.
    pub fn text(&self) -> Option<&str> {
        self.0.get("content")?.as_str()
    }

    /// Adds to the content, with a `separator` if there is some already.
    pub fn append(&mut self, separator: &str, text: &str) {
        match self.0.entry("content").or_insert(Value::Null) {
            Value::String(content) if !content.is_empty() => content.extend([separator, text]),
            content => *content = text.into(),
        }
    }
}

impl From<Map<String, Value>> for Message {
    fn from(fields: Map<String, Value>) -> Self {
        Self(fields)
    }
}

/// A conversation so far, with the arguments of transformers' `apply_chat_template`.
#[derive(Clone, Debug, PartialEq)]
pub struct Chat {
    pub messages: Vec<Message>,
    /// The tools' descriptions, as in OpenAI's API.
    pub tools: Vec<Value>,
    pub tool_choice: ToolChoice,
    /// Whether a reply may make several calls.
    pub parallel_calls: bool,
    /// Further variables for the template, such as `enable_thinking`.
    pub variables: Map<String, Value>,
    /// Whether the prompt ends by opening the assistant's turn.
    pub add_generation_prompt: bool,
    /// The start of the assistant's message, which the reply continues.
    pub prefill: String,
    /// Comes before the prefill, as part of the template.
    pub header: &'static str,
}

impl Chat {
    /// A chat that the assistant is to answer.
    pub fn new(messages: Vec<Message>) -> Self {
        Self {
            messages,
            tools: Vec::new(),
            tool_choice: ToolChoice::Auto,
            parallel_calls: true,
            variables: Map::new(),
            add_generation_prompt: true,
            prefill: String::new(),
            header: "",
        }
    }
}
