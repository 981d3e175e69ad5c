//! From Anthropic's request to a chat.

use serde::Deserialize;
use serde_json::Value;
use vicugna_api::text::{Chat, ToolChoice};
use vicugna_api::{Message, Settings};

use crate::body::Body;
use crate::dialects::conversation::{self, Text};
use crate::error::Failure;
use crate::parameters::Format;

/// Starts Claude Code's system prompt, with a checksum that would make every request miss the cache.
const BILLING_HEADER: &str = "x-anthropic-billing-header:";

#[derive(Deserialize)]
struct Turn {
    role: String,
    content: Content,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or an array of content blocks")]
enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

#[derive(Deserialize)]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default, alias = "thinking")]
    text: String,
    #[serde(alias = "tool_use_id")]
    id: Option<String>,
    #[serde(default)]
    name: String,
    #[serde(default)]
    input: Value,
    #[serde(default)]
    content: Value,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
    description: Option<String>,
    input_schema: Option<Value>,
    strict: Option<bool>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(flatten)]
    kind: ChoiceKind,
    disable_parallel_tool_use: Option<bool>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ChoiceKind {
    Auto,
    None,
    Any,
    Tool { name: String },
}

#[derive(Deserialize)]
struct Thinking {
    #[serde(rename = "type")]
    kind: String,
    budget_tokens: Option<usize>,
}

#[derive(Default, Deserialize)]
struct OutputConfig {
    format: Option<Format>,
    effort: Option<String>,
}

pub fn read(body: &mut Body, settings: &mut Settings) -> Result<Chat, Failure> {
    let system = body.take::<Text>("system")?.map(Text::joined).transpose()?.filter(|system| !system.is_empty());
    let mut chat = Chat::new(Vec::from_iter(system.map(without_checksum).map(Message::system)));
    for turn in body.require::<Vec<Turn>>("messages")? {
        add_turn(&mut chat.messages, turn)?;
    }
    for Tool { name, description, input_schema, strict } in body.take::<Vec<Tool>>("tools")?.into_iter().flatten() {
        let schema = input_schema.ok_or_else(|| Failure::unbuilt(format_args!("Anthropic's own tool `{name:.60}`")))?;
        chat.tools.push(conversation::tool(&name, description, Some(schema), strict));
    }
    if let Some(Choice { kind, disable_parallel_tool_use }) = body.take("tool_choice")? {
        chat.parallel_calls = disable_parallel_tool_use != Some(true);
        chat.tool_choice = match kind {
            ChoiceKind::Auto => ToolChoice::Auto,
            ChoiceKind::None => ToolChoice::None,
            ChoiceKind::Any => ToolChoice::Required,
            ChoiceKind::Tool { name } => ToolChoice::Named(name),
        };
    }
    if let Some(Thinking { kind, budget_tokens }) = body.take("thinking")? {
        chat.variables.insert("enable_thinking".into(), (kind != "disabled").into());
        settings.reasoning_budget = budget_tokens.or(settings.reasoning_budget);
    }
    let OutputConfig { format, effort } = body.take("output_config")?.unwrap_or_default();
    if let Some(format) = format.or(body.take("output_format")?) {
        settings.grammar = format.grammar()?;
    }
    conversation::set_effort(&mut chat, effort);
    conversation::complete(body, chat)
}

/// A turn's tool results become messages of their own, before the rest of it.
fn add_turn(messages: &mut Vec<Message>, Turn { role, content }: Turn) -> Result<(), Failure> {
    let blocks = match content {
        Content::Text(text) => return conversation::message(&role, text).map(|message| messages.push(message)),
        Content::Blocks(blocks) => blocks,
    };
    let (mut message, has_only_results) =
        (conversation::message(&role, String::new())?, blocks.iter().all(|it| it.kind == "tool_result"));
    for Block { kind, text, id, name, input, content } in blocks {
        match kind.as_str() {
            "text" => message.append("\n", &text),
            "thinking" => conversation::add_reasoning(&mut message, &text),
            "redacted_thinking" => {}
            "tool_use" => conversation::add_call(&mut message, id, &name, input),
            "tool_result" => {
                let text = Option::<Text>::deserialize(content)
                    .map_err(|error| Failure::invalid(format_args!("a tool result: {error}")))?;
                messages.push(conversation::result(id, text.unwrap_or_default().joined()?));
            }
            _ => return Err(conversation::not_text(&kind)),
        }
    }
    messages.extend((!has_only_results).then_some(message));
    Ok(())
}

fn without_checksum(mut system: String) -> String {
    let header = system.lines().next().filter(|line| line.starts_with(BILLING_HEADER)).unwrap_or_default();
    if let Some((before, rest)) = header.split_once("cch=") {
        let start = before.len() + "cch=".len();
        system.replace_range(start..start + rest.find(';').unwrap_or(rest.len()), "fffff");
    }
    system
}
