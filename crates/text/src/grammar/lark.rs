//! A reply's outline in llguidance's dialect of Lark.
//!
//! Its lexer is greedy and never goes back. A `lazy` rule ends at its first match.

use llguidance::api::{GrammarWithLexer, TopLevelGrammar};

use super::{Outline, arguments};
use crate::{Error, Result, Thinking, Tools};

pub const ANY: &str = "/(?s:.*)/";
const GAP: &str = r"/[ \n]{1,4}/";

/// `answer` is a grammar of its own, and `arguments` has the rules for each tool.
pub fn reply(outline: &Outline, answer: Option<&str>, arguments: &[String]) -> Result<TopLevelGrammar> {
    let (open, close) = (literal(outline.thoughts.open), literal(outline.thoughts.close));
    let (gap, header) = match &outline.thoughts.headers {
        Some(headers) => (literal(headers.start), regex(headers.any_answer)),
        None => (format!("{GAP}?"), String::new()),
    };
    let thinking = match outline.thinking {
        Thinking::Maybe if outline.keeps_reasoning && answer.is_some() => Thinking::No,
        thinking => thinking,
    };
    let mut rules = match thinking {
        Thinking::No => format!("start: body\nFREE: {ANY}\n"),
        Thinking::Begun => format!("start: thought {gap} body\nthought[lazy]: {ANY} {close}\nFREE: {ANY}\n"),
        Thinking::Maybe => format!(
            "start: (thought {gap})? body\nthought[lazy]: THINKING {close}\nTHINKING: {GAP}? {open} {ANY}\n\
             FREE: {ANY} & ~THINKING\n"
        ),
    };
    let shaped = answer.map(|_| format!("{header} @answer"));
    rules += &match outline.tools {
        Some(tools) => body(tools, shaped.as_deref())? + &arguments.concat(),
        None => format!("body: {}", shaped.unwrap_or_default()),
    };

    let named = |name: &str, lark: &str| GrammarWithLexer {
        name: Some(name.into()),
        ..GrammarWithLexer::from_lark(lark.into())
    };
    let grammars = [Some(named("reply", &rules)), answer.map(|answer| named("answer", answer))];
    Ok(TopLevelGrammar { grammars: grammars.into_iter().flatten().collect(), max_tokens: None })
}

fn body(tools: &Tools, answer: Option<&str>) -> Result<String> {
    let syntax = tools.syntax;
    let [opener, lead, closer, trigger] = [syntax.opener, syntax.lead, syntax.closer, syntax.trigger()].map(literal);
    let before = syntax.header.map_or(String::new(), |[before, _]| regex(before) + "?");
    let body = match (tools.is_required, answer, syntax.opener.is_empty()) {
        (true, ..) => format!("{before} {opener} calls"),
        (false, Some(_), true) => {
            return Err(Error::Tools(
                "this model's calls could not be told from an answer that a grammar shapes".into(),
            ));
        }
        (false, Some(answer), false) => format!("{answer} | {before} {opener} calls"),
        (false, None, true) => format!("TEXT | calls\nTEXT: FREE & ~(/\\s*/ {trigger} {ANY})"),
        (false, None, false) => format!("FREE | opening calls\nopening[lazy]: FREE {opener}"),
    };
    let more =
        syntax.separator.filter(|_| tools.is_parallel).map(|separator| format!("({} call)*", literal(separator)));
    let id = if syntax.has_ids { r#"/, "id": "[a-zA-Z0-9]{9}"/?"# } else { "" };
    let head = |name: &str| match syntax.header {
        Some([_, after]) => format!("{} {}", literal(name), regex(after)),
        None => literal(&[syntax.name_start, name, syntax.name_end].concat()),
    };
    let calls = tools
        .callable
        .iter()
        .enumerate()
        .map(|(index, tool)| format!("{} {}", head(&tool.name), arguments::name(index)));
    let (more, calls, end) = (more.unwrap_or_default(), Vec::from_iter(calls).join("\n | "), literal(syntax.call_end));
    Ok(format!("body: {body}\ncalls: {lead} call {more} {closer}\ncall: named {id} {end}\nnamed: {calls}\n"))
}

/// Nothing, for an empty text.
pub fn literal(text: &str) -> String {
    if text.is_empty() { String::new() } else { serde_json::Value::from(text).to_string() }
}

pub fn regex(pattern: &str) -> String {
    format!("/(?:{})/", llguidance::regex_to_lark(pattern, ""))
}

/// llguidance's message, less its pointers into a text that the user never saw.
pub fn cause(message: &str) -> String {
    let is_excerpt = |line: &&str| line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|');
    let lines = message
        .lines()
        .filter(|line| !is_excerpt(line))
        .map(str::trim)
        .filter(|line| line.contains(char::is_alphabetic));
    let joined = Vec::from_iter(lines).join(" ");
    let mut cause = joined.as_str();
    while let Some((_, rest)) = cause.strip_prefix("at ").and_then(|rest| rest.split_once("): ")) {
        cause = rest;
    }
    cause.to_owned()
}
