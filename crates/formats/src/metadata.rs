//! A model's keys and values, and typed access to them.

use indexmap::IndexMap;

use crate::{Array, Error, Result, Strings, Value};

/// Keys and their values, in the order of the file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata(IndexMap<String, Value>);

impl Metadata {
    /// The value of a key that must be there, as any type that can hold it: see [`FromValue`].
    pub fn get<'a, T: FromValue<'a>>(&'a self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| Error::MissingKey(key.to_owned()))
    }

    /// The value of a key that may be absent. A value of the wrong type is still an error.
    pub fn optional<'a, T: FromValue<'a>>(&'a self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.value(key) else { return Ok(None) };
        T::from_value(value).map(Some).ok_or_else(|| {
            let found = format!("{:.60} ({})", value.to_string(), value.type_name());
            Error::WrongType { key: key.to_owned(), expected: T::EXPECTED, found }
        })
    }

    /// The value as it is stored.
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Sets a key. One that is already there keeps its place.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        self.0.insert(key.into(), value.into());
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.0.shift_remove(key)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A type that metadata can be read as.
///
/// Writers differ in the widths they choose, so an integer converts to any integer type that holds it, and any
/// number converts to a float. Arrays of numbers convert to a `Vec` by the same rule.
pub trait FromValue<'a>: Sized {
    /// The type in words, for errors.
    const EXPECTED: &'static str;

    fn from_value(value: &'a Value) -> Option<Self>;
}

fn integer(value: &Value) -> Option<i128> {
    Some(match *value {
        Value::U8(number) => number.into(),
        Value::I8(number) => number.into(),
        Value::U16(number) => number.into(),
        Value::I16(number) => number.into(),
        Value::U32(number) => number.into(),
        Value::I32(number) => number.into(),
        Value::U64(number) => number.into(),
        Value::I64(number) => number.into(),
        _ => return None,
    })
}

fn float(value: &Value) -> Option<f64> {
    match *value {
        Value::F32(number) => Some(number.into()),
        Value::F64(number) => Some(number),
        _ => integer(value).map(|number| number as f64),
    }
}

macro_rules! scalars {
    ($($($type:ty),+: $one:literal, $many:literal, $value:ident => $convert:expr;)*) => {$($(
        impl FromValue<'_> for $type {
            const EXPECTED: &'static str = $one;

            fn from_value($value: &Value) -> Option<Self> {
                $convert
            }
        }

        impl FromValue<'_> for Vec<$type> {
            const EXPECTED: &'static str = concat!("an array of ", $many);

            fn from_value(value: &Value) -> Option<Self> {
                <&Array>::from_value(value)?.iter().map(|item| <$type>::from_value(&item)).collect()
            }
        }
    )+)*};
}

scalars! {
    u8: "an integer from 0 to 255", "bytes", value => integer(value)?.try_into().ok();
    u32: "an unsigned 32-bit integer", "unsigned 32-bit integers", value => integer(value)?.try_into().ok();
    i32: "a 32-bit integer", "32-bit integers", value => integer(value)?.try_into().ok();
    i64: "an integer", "integers", value => integer(value)?.try_into().ok();
    u64, usize: "an unsigned integer", "unsigned integers", value => integer(value)?.try_into().ok();
    f32: "a number", "numbers", value => float(value).map(|number| number as f32);
    f64: "a number", "numbers", value => float(value);
    bool: "true or false", "booleans", value => if let Value::Bool(flag) = *value { Some(flag) } else { None };
}

impl<'a> FromValue<'a> for &'a str {
    const EXPECTED: &'static str = "a string";

    fn from_value(value: &'a Value) -> Option<Self> {
        if let Value::String(text) = value { Some(text) } else { None }
    }
}

impl<'a> FromValue<'a> for &'a Array {
    const EXPECTED: &'static str = "an array";

    fn from_value(value: &'a Value) -> Option<Self> {
        if let Value::Array(array) = value { Some(array) } else { None }
    }
}

impl<'a> FromValue<'a> for &'a Strings {
    const EXPECTED: &'static str = "an array of strings";

    fn from_value(value: &'a Value) -> Option<Self> {
        if let Value::Array(Array::String(items)) = value { Some(items) } else { None }
    }
}
