//! The ways in which models write calls. The grammar and the parser of a reply both read this table.

/// A reply's calls are `opener`, `lead`, calls with `separator` between them, and `closer`. A call is `name_start`, the
/// name, `name_end`, the arguments and `call_end`.
#[derive(Debug, PartialEq)]
pub struct Syntax {
    /// Without one, a reply is either calls or text.
    pub opener: &'static str,
    pub lead: &'static str,
    pub name_start: &'static str,
    pub name_end: &'static str,
    pub arguments: Arguments,
    pub call_end: &'static str,
    /// `None` if a message can hold only one call.
    pub separator: Option<&'static str>,
    pub closer: &'static str,
    /// Whether a call may end with an id, and the template insists on nine letters and digits in those of the past.
    pub has_ids: bool,
    /// Where a call's header can be written in several ways: patterns for what may come before the opener, and in place of
    /// `name_end`.
    pub header: Option<[&'static str; 2]>,
}

#[derive(Debug, PartialEq)]
pub enum Arguments {
    Json,
    Tagged(Tags),
    Literal(Notation),
}

/// Each argument has its key and its value between tags. A string stands as it is, and any other value as JSON.
#[derive(Debug, PartialEq)]
pub struct Tags {
    pub key_start: &'static str,
    pub key_end: &'static str,
    pub value_end: &'static str,
}

/// A relative of JSON in which the arguments' keys have no quotes.
#[derive(Debug, PartialEq)]
pub struct Notation {
    /// Follows an argument's key.
    pub assignment: &'static str,
    /// Stands around a string, in which nothing is escaped. Without it, strings and inner keys are as in Python.
    pub quote: Option<&'static str>,
}

/// For a template that knows no tools, or writes them in a way that is not listed.
pub const GENERIC: Syntax = Syntax {
    opener: "<tool_call>",
    lead: "[",
    name_start: r#"{"name": ""#,
    name_end: r#"", "arguments": "#,
    arguments: Arguments::Json,
    call_end: "}",
    separator: Some(", "),
    closer: "]</tool_call>",
    has_ids: false,
    header: None,
};
const BARE: Syntax =
    Syntax { lead: "", name_start: "", name_end: "", call_end: "", separator: None, closer: "", ..GENERIC };

const HERMES: Syntax =
    Syntax { lead: "\n", separator: Some("\n</tool_call>\n<tool_call>\n"), closer: "\n</tool_call>", ..GENERIC };
const MISTRAL: Syntax = Syntax { opener: "[TOOL_CALLS]", closer: "]", has_ids: true, ..GENERIC };
const MISTRAL_3: Syntax =
    Syntax { opener: "[TOOL_CALLS]", name_end: "[ARGS]", separator: Some("[TOOL_CALLS]"), ..BARE };
const LLAMA_3: Syntax =
    Syntax { opener: "", name_start: GENERIC.name_start, name_end: r#"", "parameters": "#, call_end: "}", ..BARE };
const QWEN_XML: Syntax = Syntax {
    name_start: "<function=",
    name_end: ">\n",
    arguments: Arguments::Tagged(Tags { key_start: "<parameter=", key_end: ">\n", value_end: "\n</parameter>\n" }),
    call_end: "</function>",
    ..HERMES
};
const GLM: Syntax = Syntax {
    arguments: Arguments::Tagged(Tags {
        key_start: "<arg_key>",
        key_end: "</arg_key><arg_value>",
        value_end: "</arg_value>",
    }),
    call_end: "</tool_call>",
    separator: Some("<tool_call>"),
    ..BARE
};
const GEMMA: Syntax = Syntax {
    opener: "<|tool_call>",
    name_start: "call:",
    name_end: "{",
    arguments: Arguments::Literal(Notation { assignment: ":", quote: Some(r#"<|"|>"#) }),
    call_end: "}<tool_call|>",
    separator: Some("<|tool_call>"),
    ..BARE
};
pub const LFM2: Syntax = Syntax {
    opener: "<|tool_call_start|>",
    lead: "[",
    name_end: "(",
    arguments: Arguments::Literal(Notation { assignment: "=", quote: None }),
    call_end: ")",
    separator: Some(", "),
    closer: "]<|tool_call_end|>",
    ..BARE
};
const HARMONY: Syntax = Syntax {
    opener: " to=functions.",
    name_end: "<|channel|>commentary json<|message|>",
    header: Some([
        r"<\|channel\|>(commentary|analysis)",
        r"( ?<\|channel\|>(commentary|analysis))?( ?<\|constrain\|> ?json| json| code)?<\|message\|>",
    ]),
    ..BARE
};

impl Syntax {
    /// The one in which a template has `written` a call to `name`, which had an argument.
    pub fn recognize(written: &str, name: &str) -> Option<&'static Self> {
        let is_used = |syntax: &&Self| {
            written.contains(&[&syntax.before_name(true), name, syntax.name_end, syntax.key_start()].concat())
        };
        [&HERMES, &MISTRAL, &MISTRAL_3, &LLAMA_3, &QWEN_XML, &GLM, &GEMMA, &LFM2, &HARMONY].into_iter().find(is_used)
    }

    /// What leads to the name of a reply's first call, or from the end of a call to the name of the next.
    pub fn before_name(&self, is_first: bool) -> String {
        let start = if is_first { [self.opener, self.lead] } else { [self.separator.unwrap_or(self.opener), ""] };
        start.concat() + self.name_start
    }

    /// Whether a name cannot have this character, since that ends it.
    pub fn ends_name(&self, character: char) -> bool {
        let follows = if self.name_end.is_empty() { self.key_start() } else { self.name_end };
        follows.starts_with(character) || self.header.is_some() && character == ' '
    }

    /// The text that tells calls from content.
    pub fn trigger(&self) -> &'static str {
        if self.opener.is_empty() { self.name_start } else { self.opener }
    }

    fn key_start(&self) -> &'static str {
        if let Arguments::Tagged(tags) = &self.arguments { tags.key_start } else { "" }
    }
}
