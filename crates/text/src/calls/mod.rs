//! Tool calls: how a model writes them, and which ones a reply may make.

pub mod arguments;
mod filter;
mod history;
pub mod kinds;
mod syntax;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Chat, Error, Result};
pub use filter::CallFilter;
pub use history::{tidy_calls, write_out_calls, write_python_calls};
pub use syntax::{Arguments, GENERIC, LFM2, Notation, Syntax, Tags};

const MOST_TOOLS: usize = 1024;
const LONGEST_NAME: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ToolChoice {
    /// The model answers or calls, as it sees fit.
    #[default]
    Auto,
    /// It is not shown the tools.
    None,
    Required,
    /// It calls this tool, once.
    Named(String),
}

/// The calls that a reply may make.
#[derive(Debug)]
pub struct Tools {
    pub(crate) syntax: &'static Syntax,
    pub(crate) callable: Arc<[Tool]>,
    pub(crate) is_required: bool,
    pub(crate) is_parallel: bool,
}

#[derive(Debug)]
pub struct Tool {
    pub name: String,
    /// The JSON Schema of an object.
    pub parameters: Value,
    /// Whether a schema that cannot be enforced in full is an error.
    pub is_strict: bool,
}

impl Tools {
    /// `None` if the reply can make no call.
    pub(crate) fn of(chat: &Chat, syntax: &'static Syntax) -> Result<Option<Self>> {
        if chat.tools.len() > MOST_TOOLS {
            return Err(Error::Tools(format!("there are {}, and the limit is {MOST_TOOLS}", chat.tools.len())));
        }
        let mut callable = chat.tools.iter().map(Tool::read).collect::<Result<Vec<_>>>()?;
        let mut names = BTreeSet::new();
        if let Some(twin) = callable.iter().find(|tool| !names.insert(&tool.name)) {
            return Err(Error::Tools(format!("two are named `{}`", twin.name)));
        }
        if let Some((name, sign)) =
            names.iter().find_map(|name| Some((name, name.chars().find(|&sign| syntax.ends_name(sign))?)))
        {
            return Err(Error::Tools(format!(
                "this model cannot call `{name}`, since a {sign:?} ends a name in its syntax"
            )));
        }
        let (is_required, is_parallel) = match &chat.tool_choice {
            ToolChoice::None => return Ok(None),
            ToolChoice::Auto if callable.is_empty() => return Ok(None),
            ToolChoice::Required if callable.is_empty() => {
                return Err(Error::Tools("a call is required, but there are none".into()));
            }
            ToolChoice::Named(name) if !names.contains(name) => {
                return Err(Error::Tools(format!("none is named `{name}`")));
            }
            ToolChoice::Named(name) => {
                callable.retain(|tool| tool.name == *name);
                (true, false)
            }
            choice => (*choice == ToolChoice::Required, chat.parallel_calls),
        };
        Ok(Some(Self { syntax, callable: callable.into(), is_required, is_parallel }))
    }
}

impl Tool {
    fn read(described: &Value) -> Result<Self> {
        let function = &described["function"];
        let Some(name) = function["name"].as_str() else {
            return Err(Error::Tools(format!("one of type {} has no `function.name`", described["type"])));
        };
        if !(1..=LONGEST_NAME).contains(&name.len()) || name.contains(|c: char| c.is_control() || "\"\\".contains(c)) {
            let rule = format!("1 to {LONGEST_NAME} bytes, with no quotation mark, backslash or control character");
            return Err(Error::Tools(format!("the name {name:.80?} must have {rule}")));
        }
        let mut parameters = match &function["parameters"] {
            Value::Null => json!({ "properties": {} }),
            Value::Object(schema) if schema.get("type").is_none_or(|kind| kind == "object") => schema.clone().into(),
            _ => return Err(Error::Tools(format!("the parameters of `{name}` are not the schema of an object"))),
        };
        parameters["type"] = "object".into();
        Ok(Self { name: name.to_owned(), parameters, is_strict: function["strict"] == true })
    }
}
