//! The types of JSON that a schema allows.

use serde_json::Value;

const NAMES: [&str; 7] = ["string", "null", "boolean", "array", "object", "number", "integer"];
/// The most schemas to look at, since references can go round in circles.
const MOST_STEPS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kinds(u8);

impl Kinds {
    pub const STRING: Self = Self(1);
    const ALL: Self = Self(u8::MAX);

    /// `root` is the schema that references point into.
    pub fn of(schema: &Value, root: &Value) -> Self {
        let (mut kinds, mut open) = (0, vec![schema]);
        for _ in 0..MOST_STEPS {
            let Some(schema) = open.pop() else { return Self(kinds) };
            if let Some(values) = choices(schema) {
                values.iter().for_each(|value| kinds |= bit(name_of(value)));
            } else if !schema["type"].is_null() {
                types(schema).for_each(|name| kinds |= bit(name));
            } else if let Some(inner) = alternatives(schema, root) {
                open.extend(inner);
            } else {
                break;
            }
        }
        Self::ALL
    }

    pub fn allows(self, name: &str) -> bool {
        self.0 & bit(name) != 0
    }

    pub fn has(self, value: &Value) -> bool {
        self.allows(name_of(value)) || value.is_number() && self.allows("integer")
    }
}

fn bit(name: &str) -> u8 {
    NAMES.iter().position(|&known| known == name).map_or(0, |index| 1 << index)
}

fn name_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The names under `type`, or all if it has none.
pub fn types(schema: &Value) -> impl Iterator<Item = &'static str> {
    let stated = &schema["type"];
    NAMES.into_iter().filter(move |&name| {
        stated.is_null() || stated == name || stated.as_array().is_some_and(|all| all.iter().any(|it| it == name))
    })
}

/// The only values that it allows, if it lists them.
pub fn choices(schema: &Value) -> Option<&[Value]> {
    schema
        .get("const")
        .map(std::slice::from_ref)
        .or(schema["enum"].as_array().map(Vec::as_slice))
        .filter(|all| !all.is_empty())
}

/// The schemas that it leaves the matter to.
pub fn alternatives<'a>(schema: &'a Value, root: &'a Value) -> Option<&'a [Value]> {
    let referred = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
    let listed = ["anyOf", "oneOf"].into_iter().find_map(|keyword| schema[keyword].as_array());
    referred.map(std::slice::from_ref).or(listed.map(Vec::as_slice)).filter(|all| !all.is_empty())
}
