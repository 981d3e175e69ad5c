//! A JSON Schema as a rule for llguidance.

use serde_json::{Map, Value, json};

const MOST_DEPTH: usize = 64;
/// Enough to lay JSON out, and too little for a model to get lost in.
const WHITE_SPACE: &str = r"\x20|\x0A{1,2}[\x20\x09]{0,20}";
/// Any other `format` is a mere remark.
pub const FORMATS: [&str; 10] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri"];
/// Keywords by which another schema can add properties to an object.
const COMBINERS: [&str; 5] = ["allOf", "anyOf", "oneOf", "$ref", "patternProperties"];

/// Unless it `is_strict`, keywords that cannot be enforced are passed over.
pub fn to_lark(schema: &Value, is_strict: bool) -> Result<String, String> {
    if is_deeper(schema, MOST_DEPTH) {
        return Err(format!("it is nested past the limit of {MOST_DEPTH} levels"));
    }
    let mut fields = match schema {
        Value::Object(fields) => fields.clone(),
        Value::Bool(true) => Map::new(),
        _ => return Err("it is not an object".into()),
    };
    // Under `allOf`, an object that is closed here could need properties from there.
    tighten(&mut fields, !schema.to_string().contains(r#""allOf":"#));
    let options = json!({
        "whitespace_pattern": WHITE_SPACE,
        "coerce_one_of": true,
        "lenient": !is_strict,
        "json_allow_general_unicode_escapes": true,
    });
    fields.insert("x-guidance".into(), options);
    Ok(format!("%json {}", Value::from(fields)))
}

fn is_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| is_deeper(item, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|field| is_deeper(field, levels - 1)),
        _ => false,
    }
}

/// As in llama.cpp, an object that lists its properties gets no others unless it says so: a model would invent them.
fn tighten(schema: &mut Map<String, Value>, mut closes: bool) {
    if schema.get("format").and_then(Value::as_str).is_some_and(|format| !FORMATS.contains(&format)) {
        schema.shift_remove("format");
    }
    if let Some(Value::Object(properties)) = schema.get("properties") {
        let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
        let lists_all = required.filter_map(Value::as_str).all(|name| properties.contains_key(name));
        closes &= !COMBINERS.iter().any(|&keyword| schema.contains_key(keyword));
        if closes && lists_all && !schema.contains_key("minProperties") {
            schema.entry("additionalProperties").or_insert(false.into());
        }
    }
    for (keyword, value) in schema {
        let inner: Vec<&mut Value> = match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().collect()
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(listed)) => {
                listed.iter_mut().collect()
            }
            ("items" | "additionalProperties", one) => vec![one],
            _ => continue,
        };
        inner.into_iter().filter_map(Value::as_object_mut).for_each(|inner| tighten(inner, closes));
    }
}
