//! A reply's outline in llguidance's dialect of Lark.
//!
//! Its lexer is greedy and never goes back. A `lazy` rule ends at its first match.

use llguidance::api::{GrammarWithLexer, TopLevelGrammar};

use super::Outline;
use crate::reasoning::{CLOSE, OPEN};
use crate::{Error, Result, Thinking, Tools};

const ANY: &str = "/(?s:.*)/";
const GAP: &str = r"/[ \n]{1,4}/";

/// `answer` is a grammar of its own, and `arguments` has a rule for each tool.
pub fn reply(outline: &Outline, answer: Option<&str>, arguments: &[String]) -> Result<TopLevelGrammar> {
    let (open, close) = (literal(OPEN), literal(CLOSE));
    let thinking = match outline.thinking {
        Thinking::Maybe if outline.keeps_reasoning && answer.is_some() => Thinking::No,
        thinking => thinking,
    };
    let mut rules = match thinking {
        Thinking::No => format!("start: body\nFREE: {ANY}\n"),
        Thinking::Begun => format!("start: thought {GAP}? body\nthought[lazy]: {ANY} {close}\nFREE: {ANY}\n"),
        Thinking::Maybe => format!(
            "start: (thought {GAP}?)? body\nthought[lazy]: THINKING {close}\nTHINKING: {GAP}? {open} {ANY}\n\
             FREE: {ANY} & ~THINKING\n"
        ),
    };
    rules += &outline.tools.map_or(Ok("body: @answer".to_owned()), |tools| body(tools, answer.is_some(), arguments))?;

    let named = |name: &str, lark: &str| GrammarWithLexer {
        name: Some(name.into()),
        ..GrammarWithLexer::from_lark(lark.into())
    };
    let grammars = [Some(named("reply", &rules)), answer.map(|answer| named("answer", answer))];
    Ok(TopLevelGrammar { grammars: grammars.into_iter().flatten().collect(), max_tokens: None })
}

fn body(tools: &Tools, has_answer: bool, arguments: &[String]) -> Result<String> {
    let syntax = tools.syntax;
    let [opener, lead, closer, trigger] = [syntax.opener, syntax.lead, syntax.closer, syntax.trigger()].map(literal);
    let body = match (tools.is_required, has_answer, syntax.opener.is_empty()) {
        (true, ..) => format!("{opener} calls"),
        (false, true, true) => {
            return Err(Error::Tools(
                "this model's calls could not be told from an answer that a grammar shapes".into(),
            ));
        }
        (false, true, false) => format!("@answer | {opener} calls"),
        (false, false, true) => format!("TEXT | calls\nTEXT: FREE & ~(/\\s*/ {trigger} {ANY})"),
        (false, false, false) => format!("FREE | opening calls\nopening[lazy]: FREE {opener}"),
    };
    let more =
        syntax.separator.filter(|_| tools.is_parallel).map(|separator| format!("({} call)*", literal(separator)));
    let id = if syntax.has_ids { r#"/, "id": "[a-zA-Z0-9]{9}"/?"# } else { "" };
    let calls = tools
        .callable
        .iter()
        .zip(arguments)
        .map(|(tool, rule)| format!("{} {rule}", literal(&syntax.head(&tool.name))));
    let (more, calls) = (more.unwrap_or_default(), Vec::from_iter(calls).join("\n | "));
    Ok(format!("body: {body}\ncalls: {lead} call {more} {closer}\ncall: named {id} \"}}\"\nnamed: {calls}\n"))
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
