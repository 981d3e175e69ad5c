//! Fits a chat to what a template can write, which is found by trying it.

use serde_json::json;

use super::{Chat, ChatTemplate, Message};
use crate::calls::{GENERIC, Syntax, tidy_calls, write_out_calls};
use crate::{Result, Tokenizer, ToolChoice, Tools};

/// A tool's name, a call's id and a message, which no template has of itself.
const PROBE: &str = "Zq7probe9";

#[derive(Debug)]
pub struct Habits {
    syntax: Option<&'static Syntax>,
    writes_late_system: bool,
}

impl ChatTemplate {
    /// Rewrites what the template would refuse or leave out, and returns the calls that the reply may make.
    pub fn adapt(&self, tokenizer: &Tokenizer, chat: &mut Chat) -> Result<Option<Tools>> {
        let has_late_system = chat.messages.iter().skip(1).any(|message| message.role() == "system");
        let has_calls =
            chat.messages.iter().any(|message| message.role() == "tool" || message.0.contains_key("tool_calls"));
        if !has_late_system && !has_calls && chat.tools.is_empty() {
            return Tools::of(chat, &GENERIC);
        }
        let habits = self.habits.get_or_init(|| self.find_habits(tokenizer));
        let syntax = habits.syntax.unwrap_or(&GENERIC);
        let tools = Tools::of(chat, syntax)?;
        if chat.tool_choice == ToolChoice::None {
            chat.tools.clear();
        }
        tidy_calls(&mut chat.messages, syntax);
        if habits.syntax.is_none() {
            write_out_calls(chat);
        }
        if !habits.writes_late_system {
            fold_system(&mut chat.messages);
        }
        Ok(tools)
    }

    fn find_habits(&self, tokenizer: &Tokenizer) -> Habits {
        let parameters = json!({ "type": "object", "properties": { "a": { "type": "string", "description": "A" } }, "required": ["a"] });
        let tool =
            json!({ "type": "function", "function": { "name": PROBE, "description": "B", "parameters": parameters } });
        let (mut call, mut result) = (Message::assistant(""), Message::new("tool", "C"));
        let function = json!({ "name": PROBE, "arguments": { "a": "D" } });
        call.0.insert("tool_calls".into(), json!([{ "id": PROBE, "type": "function", "function": function }]));
        result.0.insert("tool_call_id".into(), PROBE.into());

        let render =
            |messages, tools| self.render(tokenizer, &Chat { tools, ..Chat::new(messages) }).unwrap_or_default();
        let late = vec![Message::user("E"), Message::assistant("F"), Message::system(PROBE), Message::user("G")];
        Habits {
            syntax: Syntax::recognize(&render(vec![Message::user("H"), call, result], vec![tool]), PROBE),
            writes_late_system: render(late, Vec::new()).contains(PROBE),
        }
    }
}

/// Joins the system messages at the start, and makes later ones part of the user's turn beside them. They stay in
/// their place, so what comes before stays in the cache.
fn fold_system(messages: &mut Vec<Message>) {
    let mut follows_system = false;
    for message in std::mem::take(messages) {
        let (is_system, text) = (message.role() == "system", message.text().unwrap_or_default());
        match messages.last_mut() {
            Some(last) if is_system && matches!(last.role(), "system" | "user") => last.append("\n\n", text),
            Some(last) if follows_system && last.role() == "user" && message.role() == "user" => {
                last.append("\n\n", text)
            }
            Some(_) if is_system => messages.push(Message::user(text)),
            _ => messages.push(message),
        }
        follows_system = is_system;
    }
}
