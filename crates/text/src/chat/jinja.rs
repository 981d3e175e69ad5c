//! MiniJinja, set up to behave as the Jinja2 of transformers does.

use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, ErrorKind, Value};
use regex_automata::meta::Regex;
use serde_json::Value as Json;

use super::json::{python_float, tojson};
use crate::Error;

/// The most work that one rendering may take. A step is an instruction, or 64 bytes of text made.
pub const MAX_TEMPLATE_STEPS: u64 = 20_000_000;

/// What a template passed to `raise_exception`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Raised(String);

pub fn environment() -> Environment<'static> {
    let mut jinja = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    jinja.set_syntax(syntax.expect("the default delimiters are valid"));
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.set_fuel(Some(MAX_TEMPLATE_STEPS));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.set_formatter(|output, state, value| minijinja::escape_formatter(output, state, &printable(value)));
    jinja.add_filter("string", |value: &Value| printable(value).to_string());
    jinja.add_filter("tojson", tojson);
    jinja.add_test("iterable", is_collection);
    jinja.add_test("sequence", is_collection);
    jinja.add_function("raise_exception", raise_exception);
    jinja.add_function("strftime_now", strftime_now);
    jinja
}

/// Evens out line ends as Jinja2 does, and disarms `{% generation %}`, which only marks text for training.
pub fn prepare(source: &str) -> String {
    let mut source = source.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n");
    for (tag, neutral) in [("generation", "if true"), ("endgeneration", "endif")] {
        let opening = Regex::new(&[r"\{%[-+]? *", tag, r" *[-+]?%\}"].concat()).expect("the pattern is valid");
        let (mut rewritten, mut copied) = (String::new(), 0);
        for found in opening.find_iter(&source) {
            rewritten.extend([&source[copied..found.start()], &source[found.range()].replace(tag, neutral)]);
            copied = found.end();
        }
        source = rewritten + &source[copied..];
    }
    source
}

/// A JSON value as a template's value, with `text` applied to each string and key.
pub fn convert(json: &Json, text: &impl Fn(&str) -> Value) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into(), Value::from),
        Json::String(string) => text(string),
        Json::Array(items) => items.iter().map(|item| convert(item, text)).collect(),
        Json::Object(fields) => convert_fields(fields, text),
    }
}

pub fn convert_fields(fields: &serde_json::Map<String, Json>, text: &impl Fn(&str) -> Value) -> Value {
    Value::from_pairs(fields.iter().map(|(key, value)| (text(key), convert(value, text))))
}

/// Tells a template's refusal from its failures.
pub fn explain(error: minijinja::Error) -> Error {
    let outermost: &dyn std::error::Error = &error;
    for cause in std::iter::successors(Some(outermost), |cause| cause.source()) {
        if let Some(Raised(message)) = cause.downcast_ref() {
            return Error::ChatRefused(message.clone());
        }
        if cause.downcast_ref().is_some_and(|cause: &minijinja::Error| cause.kind() == ErrorKind::OutOfFuel) {
            return Error::TemplateSteps;
        }
    }
    Error::TemplateFailed(error.to_string())
}

fn printable(value: &Value) -> Value {
    let is_float = value.is_number() && !value.is_integer();
    is_float
        .then(|| f64::try_from(value.clone()).ok())
        .flatten()
        .map_or_else(|| value.clone(), |x| python_float(x).into())
}

/// In Python, strings and dictionaries are sequences too, and `None` is not iterable.
fn is_collection(value: &Value) -> bool {
    use ValueKind::{Iterable, Map, Seq, String, Undefined};
    matches!(value.kind(), Seq | Iterable | Map | String | Undefined)
}

fn raise_exception(message: &Value) -> Result<Value, minijinja::Error> {
    Err(minijinja::Error::from(ErrorKind::InvalidOperation).with_source(Raised(message.to_string())))
}

fn strftime_now(format: &str) -> Result<String, minijinja::Error> {
    let mut text = String::new();
    write!(text, "{}", chrono::Local::now().format(format))
        .map_err(|_| minijinja::Error::new(ErrorKind::InvalidOperation, format!("`{format}` is not a time format")))?;
    Ok(text)
}
