//! Chats to prompts, through the model's Jinja template.

mod adapt;
mod jinja;
pub(crate) mod json;
mod message;
pub(crate) mod quote;

use std::sync::OnceLock;

use minijinja::{Environment, Value};
use vicugna_formats::Metadata;

pub use self::jinja::MAX_TEMPLATE_STEPS;
pub use self::message::{Chat, Message};
use self::quote::{quote, unquote};
use crate::tokenizer::literals::Literals;
use crate::{Error, Result, Thoughts, Tokenizer, Warning, keys};

const CHATML: &str = "\
{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}{% endfor %}\
{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

const DEFAULT: &str = "default";
/// The name of a second template that some models have for chats with tools.
const TOOL_USE: &str = "tool_use";

/// A compiled chat template.
#[derive(Debug)]
pub struct ChatTemplate {
    jinja: Environment<'static>,
    source: String,
    warnings: Vec<Warning>,
    habits: OnceLock<adapt::Habits>,
}

impl ChatTemplate {
    /// Compiles Jinja source, in which a byte order mark and CRLF make no difference. `chatml` names that template.
    pub fn new(source: &str) -> Result<Self> {
        let source = jinja::prepare(source);
        let source = if source.trim().eq_ignore_ascii_case("chatml") { CHATML.to_owned() } else { source };
        // A name or a path given in place of the source would otherwise become the whole prompt.
        if !source.contains("{{") && !source.contains("{%") {
            let start = source.trim().escape_debug().to_string();
            return Err(Error::TemplateSyntax(format!("\"{start:.60}\" is neither Jinja source nor `chatml`")));
        }
        let mut template =
            Self { jinja: jinja::environment(), source: source.clone(), warnings: Vec::new(), habits: OnceLock::new() };
        template.compile(DEFAULT, source)?;
        Ok(template)
    }

    /// The model's template, or else ChatML with a warning.
    pub fn from_metadata(metadata: &Metadata) -> Result<Self> {
        let source = |key: &str| Ok::<_, Error>(metadata.optional::<&str>(key)?.filter(|source| !source.is_empty()));
        let tool_use = source(&format!("{}.{TOOL_USE}", keys::CHAT_TEMPLATE))?;
        let Some(default) = source(keys::CHAT_TEMPLATE)?.or(tool_use) else {
            return Ok(Self { warnings: vec![Warning::NoChatTemplate], ..Self::new(CHATML)? });
        };
        let mut template = Self::new(default)?;
        if let Some(source) = tool_use {
            template.compile(TOOL_USE, jinja::prepare(source))?;
        }
        Ok(template)
    }

    /// What the user should be told before a chat.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The Jinja source for chats without tools.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// How its model marks thinking, if it knows of any.
    pub fn thoughts(&self) -> Option<&'static Thoughts> {
        Thoughts::in_template(&self.source)
    }

    /// The prompt as text, for people to read. Text cannot tell a control token from its name in a message, so give a
    /// model [`Self::encode`]'s ids.
    pub fn render(&self, tokenizer: &Tokenizer, chat: &Chat) -> Result<String> {
        self.render_with(tokenizer, chat, |text, _| text.into())
    }

    /// The prompt as ids, with BOS once if the template writes it or the model wants it.
    ///
    /// Control tokens come from the template alone. So do markers such as `<think>`, except that the system's and the
    /// assistant's messages may hold them: those instruct in, or were written in, the model's own syntax.
    pub fn encode(&self, tokenizer: &Tokenizer, chat: &Chat) -> Result<Vec<u32>> {
        let prompt = self.render_with(tokenizer, chat, |text, names| quote(text, names).into())?;
        let mut ids = tokenizer.encode_parts(tokenizer.control_and_markers.split(&prompt), unquote);
        tokenizer.add_bos(&mut ids);
        Ok(ids)
    }

    fn compile(&mut self, name: &'static str, source: String) -> Result<()> {
        self.jinja.add_template_owned(name, source).map_err(|error| Error::TemplateSyntax(error.to_string()))
    }

    /// `text` gets each string of the chat, and the tokens that it must not turn into.
    fn render_with(&self, tokenizer: &Tokenizer, chat: &Chat, text: fn(&str, &Literals) -> Value) -> Result<String> {
        let plain = |string: &str| text(string, &tokenizer.control_and_markers);
        let marked_up = |string: &str| text(string, &tokenizer.control);
        let messages = chat.messages.iter().map(|message| match message.role() {
            "system" | "developer" | "assistant" => jinja::convert_fields(&message.0, &marked_up),
            _ => jinja::convert_fields(&message.0, &plain),
        });
        let has_tools = !chat.tools.is_empty();
        let tools = has_tools.then(|| Value::from_iter(chat.tools.iter().map(|tool| jinja::convert(tool, &plain))));
        let name = |id: Option<u32>| String::from_utf8_lossy(id.map_or(&[], |id| tokenizer.piece(id))).into();

        let defaults =
            [("bos_token", name(tokenizer.bos())), ("eos_token", name(tokenizer.eos())), ("documents", ().into())];
        let variables = chat.variables.iter().map(|(key, value)| (key.as_str(), jinja::convert(value, &plain)));
        let arguments: [(&str, Value); 3] = [
            ("messages", messages.collect()),
            ("tools", tools.into()),
            ("add_generation_prompt", chat.add_generation_prompt.into()),
        ];
        let context = Value::from_pairs(defaults.into_iter().chain(variables).chain(arguments));

        let for_tools = has_tools.then(|| self.jinja.get_template(TOOL_USE).ok()).flatten();
        let template = for_tools.map_or_else(|| self.jinja.get_template(DEFAULT), Ok);
        let prompt = template.and_then(|template| template.render(context)).map_err(jinja::explain)?;
        Ok(prompt + chat.header + &marked_up(&chat.prefill).to_string())
    }
}
