//! The ways in which models mark their thinking. The grammar and the parser of a reply both read this table.

#[derive(Debug, PartialEq, Eq)]
pub struct Thoughts {
    pub open: &'static str,
    pub close: &'static str,
    /// What a model writes when it has thought enough.
    pub ending: &'static str,
    pub headers: Option<Headers>,
}

/// Harmony makes a reply of several messages, each with a header and ended by `close`.
#[derive(Debug, PartialEq, Eq)]
pub struct Headers {
    /// Starts each message but the first, for which it is in the prompt.
    pub start: &'static str,
    pub end: &'static str,
    /// In the header of a call.
    pub recipient: &'static str,
    /// The answer's header, and a pattern for all ways to write it.
    pub answer: &'static str,
    pub any_answer: &'static str,
}

const THINK: Thoughts = Thoughts { open: "<think>", close: "</think>", ending: "\n</think>\n\n", headers: None };
const MISTRAL: Thoughts = Thoughts { open: "[THINK]", close: "[/THINK]", ending: "[/THINK]", headers: None };
const GEMMA: Thoughts =
    Thoughts { open: "<|channel>thought", close: "<channel|>", ending: "\n<channel|>", headers: None };
const HARMONY: Thoughts = Thoughts {
    open: "<|channel|>analysis<|message|>",
    close: "<|end|>",
    ending: "<|end|><|start|>assistant",
    headers: Some(Headers {
        start: "<|start|>assistant",
        end: "<|message|>",
        recipient: " to=functions.",
        answer: "<|channel|>final<|message|>",
        any_answer: r"<\|channel\|>final( ?<\|constrain\|> ?(json|JSON)| json)?<\|message\|>",
    }),
};

impl Thoughts {
    /// The one that a template's source knows of.
    pub fn in_template(source: &str) -> Option<&'static Self> {
        let is_known = |thoughts: &&Self| {
            source.contains(thoughts.headers.as_ref().map_or(thoughts.close, |headers| headers.answer))
        };
        [&HARMONY, &GEMMA, &MISTRAL, &THINK].into_iter().find(is_known)
    }
}

/// `<think>`.
impl Default for &Thoughts {
    fn default() -> Self {
        &THINK
    }
}
