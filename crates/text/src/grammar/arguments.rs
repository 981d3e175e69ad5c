//! A tool's schema as rules for its arguments, in a syntax's notation.
//!
//! llguidance knows only JSON. For other notations, the rules here follow the schema's structure, and leave to it the
//! numbers and whatever stands as JSON. A model may write the arguments in any order, as it does when left alone.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::lark::{ANY, literal};
use super::schema::{self, FORMATS};
use crate::calls::arguments::PUNCTUATION;
use crate::calls::kinds::{Kinds, alternatives, choices, types};
use crate::calls::{Arguments, Notation, Tags};

/// Each doubles the number of rules. Further required keys come in the listed order.
const MOST_IN_ANY_ORDER: usize = 4;
/// Keywords that hold only in JSON.
const UNENFORCED: [&str; 13] = [
    "pattern",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "prefixItems",
    "contains",
    "allOf",
    "not",
    "patternProperties",
    "minProperties",
    "maxProperties",
];
const COMMA: &str = "/, ?/";
const BOOLEAN: &str = "/[Tt]rue|[Ff]alse/";
const NULL: &str = "/null|None/";
const PYTHON_STRING: &str = r#"/"([^"\\]|\\[^ux]|\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4})*"|'([^'\\]|\\[^ux]|\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4})*'/"#;
const BARE_KEY: &str = r"/[A-Za-z0-9_$@#.\-]{1,256}/";

/// The rule for the arguments of the tool with this index.
pub fn name(tool: usize) -> String {
    format!("arguments{tool}")
}

pub fn rules(notation: &Arguments, tool: usize, schema: &Value, is_strict: bool) -> Result<String, String> {
    // This also bounds the schema's depth.
    let as_json = schema::to_lark(schema, is_strict)?;
    let mut writer = Writer {
        root: schema,
        is_strict,
        name: name(tool),
        rules: String::new(),
        known: HashMap::new(),
        open: Vec::new(),
    };
    let body = match notation {
        Arguments::Json => as_json,
        Arguments::Tagged(tags) => writer.tagged(tags)?,
        Arguments::Literal(notation) => writer.literals(notation)?,
    };
    Ok(format!("{}: {body}\n{}", writer.name, writer.rules))
}

struct Writer<'a> {
    root: &'a Value,
    is_strict: bool,
    name: String,
    rules: String,
    /// The rule of each schema, by its address, which makes one that refers to itself a rule that does.
    known: HashMap<*const Value, String>,
    /// Those that are still to be written.
    open: Vec<(String, &'a Value)>,
}

impl<'a> Writer<'a> {
    fn tagged(&mut self, &Tags { key_start, key_end, value_end }: &Tags) -> Result<String, String> {
        let (text, end) = (self.add("[lazy]", &format!("{ANY} {}", literal(value_end))), literal(value_end));
        self.members(self.root, "", |writer, key, schema| {
            let kinds = Kinds::of(schema, writer.root);
            let value = match choices(schema) {
                Some(all) if kinds == Kinds::STRING => {
                    either(all.iter().map(|it| literal(&[it.as_str().unwrap_or_default(), value_end].concat())))
                }
                _ if kinds.allows("string") => writer.check(schema).map(|()| text.clone())?,
                _ => {
                    let words = [("boolean", "\"True\" | \"False\""), ("null", "\"None\"")]
                        .into_iter()
                        .filter(|(kind, _)| kinds.allows(kind));
                    format!(
                        "{} {end}",
                        either([writer.json(schema)?].into_iter().chain(words.map(|(_, words)| words.to_owned())))
                    )
                }
            };
            let any_key = || format!("{} /[^<>\\n]{{1,256}}/ {}", literal(key_start), literal(key_end));
            Ok(format!("{} {value}", key.map_or_else(any_key, |key| literal(&[key_start, key, key_end].concat()))))
        })
    }

    fn literals(&mut self, notation: &Notation) -> Result<String, String> {
        let string = match notation.quote.map(literal) {
            Some(quote) => self.add("[lazy]", &format!("{quote} {ANY} {quote}")),
            None => self.add("", PYTHON_STRING),
        };
        let body = self.pairs(self.root, notation, None)?;
        while let Some((name, schema)) = self.open.pop() {
            self.check(schema)?;
            let options = match (choices(schema), alternatives(schema, self.root)) {
                (Some(all), _) if !all.iter().any(|it| it.is_object() || it.is_array()) => {
                    all.iter().map(|it| scalar(it, notation)).collect()
                }
                (_, Some(inner)) => inner.iter().map(|inner| self.value(inner)).collect(),
                _ => types(schema)
                    .map(|kind| self.of_type(kind, schema, notation, &string))
                    .collect::<Result<Vec<_>, _>>()?,
            };
            self.rules += &format!("{name}: {}\n", either(options.into_iter()));
        }
        Ok(body)
    }

    fn of_type(&mut self, kind: &str, schema: &'a Value, notation: &Notation, string: &str) -> Result<String, String> {
        Ok(match kind {
            "string" => string.into(),
            "boolean" => BOOLEAN.into(),
            "null" => NULL.into(),
            "array" => format!("\"[\" ({0} ({COMMA} {0})*)? \"]\"", self.value(&schema["items"])),
            "object" => format!("\"{{\" {} \"}}\"", self.pairs(schema, notation, Some(string))?),
            _ => {
                let mut number = Value::from(schema.as_object().cloned().unwrap_or_default());
                number["type"] = kind.into();
                self.json(&number)?
            }
        })
    }

    /// Inside a value, there is the rule for a `string`, which in Python a key is.
    fn pairs(&mut self, schema: &'a Value, notation: &Notation, string: Option<&str>) -> Result<String, String> {
        let (quoted, sign) =
            (string.filter(|_| notation.quote.is_none()), if string.is_some() { ":" } else { notation.assignment });
        self.members(schema, COMMA, |writer, key, schema| {
            let is_plain = |key: &str| {
                !key.is_empty()
                    && !key.contains(|it: char| it.is_whitespace() || PUNCTUATION.contains(&it) || "<'\"".contains(it))
            };
            let key = match key {
                Some(key) if quoted.is_none() && is_plain(key) => literal(key),
                Some(key) => scalar(&key.into(), notation),
                None => quoted.unwrap_or(BARE_KEY).into(),
            };
            Ok(format!("{key} /{sign} ?/ {}", writer.value(schema)))
        })
    }

    /// An object's members, each written by `member` from its key, or for any key, from `None`.
    fn members(
        &mut self,
        schema: &'a Value,
        separator: &str,
        mut member: impl FnMut(&mut Self, Option<&str>, &'a Value) -> Result<String, String>,
    ) -> Result<String, String> {
        self.check(schema)?;
        let (listed, others) = (schema["properties"].as_object(), &schema["additionalProperties"]);
        let needed = Vec::from_iter(schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str));
        let unlisted = needed
            .iter()
            .filter(|&&key| listed.is_none_or(|listed| !listed.contains_key(key)))
            .map(|&key| (Some(key), others));
        let any = (*others != false && (listed.is_none() || !others.is_null())).then_some((None, others));
        let (mut required, mut optional) = (Vec::new(), Vec::new());
        for (key, schema) in
            listed.into_iter().flatten().map(|(key, schema)| (Some(&**key), schema)).chain(unlisted).chain(any)
        {
            let body = member(self, key, schema)?;
            if key.is_some_and(|key| needed.contains(&key)) { &mut required } else { &mut optional }
                .push(self.add("", &body));
        }
        let optional = (!optional.is_empty()).then(|| self.add("", &optional.join(" | ")));
        let [before, after] = match &optional {
            Some(one) => [format!("({one} {separator})*"), format!("({separator} {one})*")],
            None => Default::default(),
        };
        if required.is_empty() {
            return Ok(optional.map_or("\"\"".into(), |one| format!("({one} {after})?")));
        }
        // By the set of the first required keys that are yet to come, the rule for those and all later ones.
        let (free, ordered) = required.split_at(required.len().min(MOST_IN_ANY_ORDER));
        let ordered = Vec::from_iter(ordered.iter().map(|one| format!("{separator} {one} {after}"))).join(" ");
        let mut rests: Vec<String> = Vec::new();
        for set in 1usize..1 << free.len() {
            let options = (0..free.len()).filter(|index| set >> index & 1 == 1).map(|index| match set ^ 1 << index {
                0 => format!("{} {after} {ordered}", free[index]),
                rest => format!("{} {after} {separator} {}", free[index], rests[rest - 1]),
            });
            let rule = self.add("", &either(options));
            rests.push(rule);
        }
        Ok(format!("{before} {}", rests[rests.len() - 1]))
    }

    fn value(&mut self, schema: &'a Value) -> String {
        static FREE: Value = Value::Null;
        let schema = if schema.is_object() { schema } else { &FREE };
        let name = format!("{}_value{}", self.name, self.known.len());
        self.known.entry(schema).or_insert_with(|| self.open.push_mut((name, schema)).0.clone()).clone()
    }

    fn json(&mut self, schema: &Value) -> Result<String, String> {
        let mut whole = json!({ "anyOf": [schema] });
        if whole.to_string().contains("\"$ref\":") {
            ["$defs", "definitions"]
                .into_iter()
                .filter(|&key| self.root[key].is_object())
                .for_each(|key| whole[key] = self.root[key].clone());
        }
        Ok(self.add("", &schema::to_lark(&whole, self.is_strict)?))
    }

    fn check(&self, schema: &Value) -> Result<(), String> {
        let has_format = schema["format"].as_str().is_some_and(|format| FORMATS.contains(&format));
        match UNENFORCED.into_iter().find(|&keyword| schema.get(keyword).is_some()).or(has_format.then_some("format")) {
            Some(keyword) if self.is_strict => Err(format!("`{keyword}` cannot be enforced in this model's syntax")),
            _ => Ok(()),
        }
    }

    fn add(&mut self, options: &str, body: &str) -> String {
        let name = format!("{}_part{}", self.name, self.rules.len());
        self.rules += &format!("{name}{options}: {body}\n");
        name
    }
}

fn either(options: impl Iterator<Item = String>) -> String {
    format!("({})", Vec::from_iter(options).join(" | "))
}

fn scalar(value: &Value, notation: &Notation) -> String {
    match (value, notation.quote) {
        (Value::String(text), Some(quote)) => literal(&[quote, text, quote].concat()),
        (Value::String(text), None) if !text.contains(['\'', '\\']) => {
            either([format!("'{text}'"), value.to_string()].iter().map(|it| literal(it)))
        }
        (Value::Null, _) => NULL.into(),
        (Value::Bool(flag), _) => if *flag { "/[Tt]rue/" } else { "/[Ff]alse/" }.into(),
        _ => literal(&value.to_string()),
    }
}
