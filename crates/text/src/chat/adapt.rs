//! Fits a chat to what a template can write, which is found by trying it.

use serde_json::json;

use super::{Chat, ChatTemplate, Message};
use crate::calls::{GENERIC, LFM2, Syntax, tidy_calls, write_out_calls, write_python_calls};
use crate::{Outline, Part, ReplyParser, Result, Thinking, Thoughts, Tokenizer, ToolChoice, Tools};

/// A tool's name, a call's id and a message, which no template has of itself.
const PROBE: &str = "Zq7probe9";

#[derive(Debug)]
pub struct Habits {
    syntax: Option<&'static Syntax>,
    /// Whether it lists the tools, but calls have to be in the content.
    leaves_out_calls: bool,
    writes_late_system: bool,
}

impl ChatTemplate {
    /// Rewrites what the template would refuse or leave out, and returns the calls that the reply may make.
    pub fn adapt(&self, tokenizer: &Tokenizer, chat: &mut Chat) -> Result<Option<Tools>> {
        if let Some(thoughts) = self.thoughts().filter(|thoughts| thoughts.headers.is_some()) {
            chat.messages
                .iter_mut()
                .filter(|message| message.role() == "assistant")
                .for_each(|message| part_thinking(message, thoughts));
        }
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
        } else if habits.leaves_out_calls {
            write_python_calls(&mut chat.messages);
        }
        if !habits.writes_late_system {
            fold_system(&mut chat.messages);
        }
        Ok(tools)
    }

    /// Writes the header of the answer, if the model has one, so that its reply is nothing but that answer.
    pub fn skip_to_answer(&self, chat: &mut Chat) {
        let headers =
            self.thoughts().and_then(|thoughts| thoughts.headers.as_ref()).filter(|_| chat.add_generation_prompt);
        chat.header = headers.map_or("", |headers| headers.answer);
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
        let written = render(vec![Message::user("H"), call, result], vec![tool]);
        let own = Syntax::recognize(&written, PROBE);
        let leaves_out_calls = own.is_none() && written.contains(PROBE) && tokenizer.id(LFM2.opener).is_some();
        Habits {
            syntax: own.or(leaves_out_calls.then_some(&LFM2)),
            leaves_out_calls,
            writes_late_system: render(late, Vec::new()).contains(PROBE),
        }
    }
}

/// Harmony's template wants the reasoning in `thinking`, refuses headers in the content, and beside a call takes just one of
/// the two.
fn part_thinking(message: &mut Message, thoughts: &'static Thoughts) {
    let mut thinking = message.0.get("reasoning_content").and_then(|it| it.as_str()).unwrap_or_default().to_owned();
    let mut content = message.text().unwrap_or_default().to_owned();
    if content.starts_with("<|channel|>") {
        for part in ReplyParser::new(&Outline { thoughts, thinking: Thinking::Maybe, ..Outline::default() })
            .parse(&std::mem::take(&mut content))
        {
            if matches!(part, Part::Reasoning(_)) { &mut thinking } else { &mut content }.push_str(part.text());
        }
    }
    if !thinking.is_empty() {
        message.0.insert("thinking".into(), thinking.into());
        content.retain(|_| !message.0.contains_key("tool_calls"));
    }
    message.0.insert("content".into(), content.into());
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
