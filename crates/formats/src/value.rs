//! The values that metadata can hold.

use std::fmt;

/// Declares [`Value`] and [`Array`], which have one variant for each of these scalar types.
macro_rules! values {
    ($($variant:ident($type:ty)),*) => {
        /// One metadata value, with the exact type that it has in a GGUF file.
        ///
        /// It displays in full, except that an array shows only its first few items.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Value {
            $($variant($type),)*
            String(String),
            Array(Array),
        }

        /// A list of values of one type.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Array {
            $($variant(Vec<$type>),)*
            String(Strings),
            Nested(Vec<Array>),
        }

        impl Value {
            /// Such as `u32`, `string` or `[f32; 49152]`.
            pub fn type_name(&self) -> String {
                match self {
                    $(Self::$variant(_) => stringify!($type).to_owned(),)*
                    Self::String(_) => "string".to_owned(),
                    $(Self::Array(Array::$variant(items)) => format!("[{}; {}]", stringify!($type), items.len()),)*
                    Self::Array(Array::String(items)) => format!("[string; {}]", items.len()),
                    Self::Array(Array::Nested(items)) => format!("[array; {}]", items.len()),
                }
            }
        }

        impl fmt::Display for Value {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant(value) => value.fmt(formatter),)*
                    Self::String(text) => text.fmt(formatter),
                    Self::Array(array) => array.fmt(formatter),
                }
            }
        }

        impl Array {
            pub fn len(&self) -> usize {
                match self {
                    $(Self::$variant(items) => items.len(),)*
                    Self::String(items) => items.len(),
                    Self::Nested(items) => items.len(),
                }
            }

            /// A copy of one item.
            pub fn get(&self, index: usize) -> Option<Value> {
                match self {
                    $(Self::$variant(items) => items.get(index).copied().map(Value::from),)*
                    Self::String(items) => items.get(index).map(Value::from),
                    Self::Nested(items) => items.get(index).cloned().map(Value::Array),
                }
            }
        }

        $(
            impl From<$type> for Value {
                fn from(value: $type) -> Self {
                    Self::$variant(value)
                }
            }

            impl From<Vec<$type>> for Value {
                fn from(items: Vec<$type>) -> Self {
                    Self::Array(Array::$variant(items))
                }
            }
        )*
    };
}

values!(U8(u8), I8(i8), U16(u16), I16(i16), U32(u32), I32(i32), U64(u64), I64(i64), F32(f32), F64(f64), Bool(bool));

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(text)
    }
}

impl From<Strings> for Value {
    fn from(items: Strings) -> Self {
        Self::Array(Array::String(items))
    }
}

impl From<Vec<String>> for Value {
    fn from(items: Vec<String>) -> Self {
        Strings::from_iter(items).into()
    }
}

impl Array {
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A copy of each item.
    pub fn iter(&self) -> impl Iterator<Item = Value> {
        (0..).map_while(|index| self.get(index))
    }
}

impl fmt::Display for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        let shown = self.iter().take(SHOWN).map(|item| match item {
            Value::String(text) => format!("{text:?}"),
            other => other.to_string(),
        });
        let rest = if self.len() > SHOWN { ", ..." } else { "" };
        write!(formatter, "[{}{rest}]", shown.collect::<Vec<_>>().join(", "))
    }
}

/// A list of strings in one buffer, so that a vocabulary costs two allocations, not one for each token.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Strings {
    text: String,
    ends: Vec<usize>,
}

impl Strings {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn get(&self, index: usize) -> Option<&str> {
        (index < self.len()).then(|| &self[index])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|index| &self[index])
    }

    pub fn push(&mut self, item: &str) {
        self.text.push_str(item);
        self.ends.push(self.text.len());
    }
}

impl std::ops::Index<usize> for Strings {
    type Output = str;

    #[inline]
    fn index(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.text[start..self.ends[index]]
    }
}

impl<S: AsRef<str>> FromIterator<S> for Strings {
    fn from_iter<I: IntoIterator<Item = S>>(items: I) -> Self {
        let mut strings = Self::default();
        items.into_iter().for_each(|item| strings.push(item.as_ref()));
        strings
    }
}

impl fmt::Debug for Strings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}
