//! The ways in which models write calls. The grammar and the parser of a reply both read this table.

/// Starts each call. The name and the arguments follow.
pub const NAME_START: &str = r#"{"name": ""#;

/// A reply's calls are `opener`, `lead`, JSON objects with `separator` between them, and `closer`.
#[derive(Debug, PartialEq)]
pub struct Syntax {
    /// Without one, a reply is either calls or text.
    pub opener: &'static str,
    pub lead: &'static str,
    /// `None` if a message can hold only one call.
    pub separator: Option<&'static str>,
    pub closer: &'static str,
    pub arguments_key: &'static str,
    /// Whether a call may end with an id, and the template insists on nine letters and digits in those of the past.
    pub has_ids: bool,
}

/// For a template that knows no tools, or writes them in a way that is not listed.
pub const GENERIC: Syntax = Syntax {
    opener: "<tool_call>",
    lead: "[",
    separator: Some(", "),
    closer: "]</tool_call>",
    arguments_key: "arguments",
    has_ids: false,
};

const HERMES: Syntax =
    Syntax { lead: "\n", separator: Some("\n</tool_call>\n<tool_call>\n"), closer: "\n</tool_call>", ..GENERIC };
const MISTRAL: Syntax = Syntax { opener: "[TOOL_CALLS]", closer: "]", has_ids: true, ..GENERIC };
const LLAMA_3: Syntax =
    Syntax { opener: "", lead: "", separator: None, closer: "", arguments_key: "parameters", has_ids: false };

impl Syntax {
    /// The one in which a template has `written` a call to `name`.
    pub fn recognize(written: &str, name: &str) -> Option<&'static Self> {
        let is_used = |syntax: &&Self| written.contains(&[syntax.opener, syntax.lead, &syntax.head(name)].concat());
        [&HERMES, &MISTRAL, &LLAMA_3].into_iter().find(is_used)
    }

    /// A call, up to its arguments.
    pub fn head(&self, name: &str) -> String {
        format!(r#"{NAME_START}{name}", "{}": "#, self.arguments_key)
    }

    /// The text that tells calls from content.
    pub fn trigger(&self) -> &'static str {
        if self.opener.is_empty() { NAME_START } else { self.opener }
    }
}
