//! The `tojson` filter of transformers, which is Python's `json.dumps`.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, Value};

use super::quote::MARK;

/// As deep as `serde_json` reads.
const MAX_DEPTH: usize = 128;
const MAX_INDENT: usize = 64;

pub fn tojson(value: &Value, ensure_ascii: Option<Value>, options: Kwargs) -> Result<String, Error> {
    let option = |name| options.get::<Option<Value>>(name).map(|value| value.filter(|value| !value.is_none()));
    let indent = match option("indent")? {
        Some(width) if width.is_number() => Some(" ".repeat(width.as_usize().unwrap_or(0).min(MAX_INDENT))),
        text => text.map(|text| text.to_string()),
    };
    let (comma, colon) = match option("separators")? {
        Some(pair) => (pair.get_item_by_index(0)?.to_string(), pair.get_item_by_index(1)?.to_string()),
        None => (if indent.is_some() { "," } else { ", " }.to_owned(), ": ".to_owned()),
    };
    let ascii = ensure_ascii.or(option("ensure_ascii")?).is_some_and(|flag| flag.is_true());
    let sorted = option("sort_keys")?.is_some_and(|flag| flag.is_true());
    options.assert_all_used()?;

    let mut writer = Writer { json: String::new(), indent, comma, colon, ascii, sorted };
    writer.value(value, 0)?;
    Ok(writer.json)
}

/// `json.dumps(value, ensure_ascii=False)`.
pub fn python_json(value: &serde_json::Value) -> String {
    let (comma, colon) = (", ".to_owned(), ": ".to_owned());
    let mut writer = Writer { json: String::new(), indent: None, comma, colon, ascii: false, sorted: false };
    let written = writer.value(&super::jinja::convert(value, &|text| text.into()), 0);
    written.map_or_else(|_| value.to_string(), |()| writer.json)
}

struct Writer {
    json: String,
    indent: Option<String>,
    comma: String,
    colon: String,
    ascii: bool,
    sorted: bool,
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        let refuse = |what: String| Err(Error::new(ErrorKind::InvalidOperation, format!("tojson cannot write {what}")));
        match value.kind() {
            _ if depth > MAX_DEPTH => return refuse(format!("more than {MAX_DEPTH} levels")),
            ValueKind::None => self.json += "null",
            ValueKind::Bool => self.json += if value.is_true() { "true" } else { "false" },
            ValueKind::Number if value.is_integer() => self.json += &value.to_string(),
            ValueKind::Number => self.json += &python_float(value.clone().try_into()?),
            ValueKind::String => self.string(&value.to_string()),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => self.container(value, depth)?,
            other => return refuse(format!("a value that is {other}")),
        }
        Ok(())
    }

    fn container(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        let is_map = value.kind() == ValueKind::Map;
        let mut items = value.try_iter()?.checked().collect::<Result<Vec<_>, _>>()?;
        if is_map && self.sorted {
            items.sort();
        }
        self.json.push(if is_map { '{' } else { '[' });
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.json += &self.comma;
            }
            self.new_line(depth + 1);
            if is_map {
                self.string(&item.to_string());
                self.json += &self.colon;
                self.value(&value.get_item(item)?, depth + 1)?;
            } else {
                self.value(item, depth + 1)?;
            }
        }
        if !items.is_empty() {
            self.new_line(depth);
        }
        self.json.push(if is_map { '}' } else { ']' });
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = &self.indent {
            self.json.push('\n');
            self.json += &indent.repeat(depth);
        }
    }

    fn string(&mut self, text: &str) {
        for character in serde_json::Value::from(text).to_string().chars() {
            if self.ascii && character > '~' && character != MARK {
                self.json.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                self.json.push(character);
            }
        }
    }
}

/// Python's `repr`. Rust's `Debug` turns to exponents at the same sizes, but writes `1e-7` for `1e-07`.
pub fn python_float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}
