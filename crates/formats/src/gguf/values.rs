//! How numbers, strings and metadata values are laid out in a header, in both directions.

use std::borrow::Cow;

use super::{MAX_HEADER_BYTES, MAX_NESTING};
use crate::{Array, Fault, Strings, Value};

const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// A position in a file's header. No read passes the end of the file or the limit on headers.
pub(super) struct Cursor<'a> {
    file: &'a [u8],
    pub position: usize,
    /// What is being read, for errors.
    pub part: String,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Self { file, position: 0, part: "the header".to_owned() }
    }

    pub fn invalid(&self, problem: impl std::fmt::Display) -> Fault {
        Fault::Invalid(format!("{} {problem}", self.part))
    }

    /// Checks that `count` items of at least `size` bytes can follow.
    pub fn room_for(&self, count: u64, size: usize) -> Result<usize, Fault> {
        let needed = self.position as u128 + u128::from(count) * size as u128;
        if needed > self.file.len() as u128 {
            Err(Fault::Truncated { part: self.part.clone(), needed, size: self.file.len() })
        } else if needed > MAX_HEADER_BYTES as u128 {
            Err(self.invalid(format_args!("passes the limit of {} MiB for a header", MAX_HEADER_BYTES >> 20)))
        } else {
            Ok(count as usize)
        }
    }

    pub fn take(&mut self, count: u64, size: usize) -> Result<&'a [u8], Fault> {
        let bytes = &self.file[self.position..][..self.room_for(count, size)? * size];
        self.position += bytes.len();
        Ok(bytes)
    }

    fn fixed<const SIZE: usize>(&mut self) -> Result<[u8; SIZE], Fault> {
        Ok(self.take(1, SIZE)?.as_chunks().0[0])
    }

    pub fn u32(&mut self) -> Result<u32, Fault> {
        self.fixed().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Fault> {
        self.fixed().map(u64::from_le_bytes)
    }

    pub fn string(&mut self) -> Result<Cow<'a, str>, Fault> {
        let len = self.u64()?;
        Ok(String::from_utf8_lossy(self.take(len, 1)?))
    }

    fn scalars<T, const SIZE: usize>(&mut self, count: u64, decode: impl Fn([u8; SIZE]) -> T) -> Result<Vec<T>, Fault> {
        Ok(self.take(count, SIZE)?.as_chunks().0.iter().copied().map(decode).collect())
    }

    fn strings(&mut self, count: u64) -> Result<Strings, Fault> {
        (0..self.room_for(count, 8)?).map(|_| self.string()).collect()
    }

    fn arrays(&mut self, count: u64, depth: usize) -> Result<Vec<Array>, Fault> {
        if depth == MAX_NESTING {
            return Err(self.invalid(format_args!("nests arrays past the limit of {MAX_NESTING} levels")));
        }
        (0..self.room_for(count, 12)?).map(|_| self.array(depth + 1)).collect()
    }

    fn unknown_type(&self, number: u32) -> Fault {
        self.invalid(format_args!("has the unknown value type {number}"))
    }
}

pub(super) fn put_u32(out: &mut Vec<u8>, number: u32) {
    out.extend(number.to_le_bytes());
}

pub(super) fn put_size(out: &mut Vec<u8>, size: usize) {
    out.extend((size as u64).to_le_bytes());
}

pub(super) fn put_string(out: &mut Vec<u8>, text: &str) {
    put_size(out, text.len());
    out.extend(text.as_bytes());
}

fn put_items<T>(out: &mut Vec<u8>, number: u32, items: impl ExactSizeIterator<Item = T>, put: fn(&mut Vec<u8>, T)) {
    put_u32(out, number);
    put_size(out, items.len());
    items.for_each(|item| put(out, item));
}

/// Declares the reading and the writing of values from one table of scalar types.
macro_rules! scalar_types {
    ($($number:literal $variant:ident $decode:expr, $encode:expr;)*) => {
        impl Cursor<'_> {
            /// A value, led by the number of its type.
            pub fn value(&mut self) -> Result<Value, Fault> {
                Ok(match self.u32()? {
                    $($number => Value::$variant(self.fixed().map($decode)?),)*
                    STRING => Value::String(self.string()?.into_owned()),
                    ARRAY => Value::Array(self.array(1)?),
                    other => return Err(self.unknown_type(other)),
                })
            }

            fn array(&mut self, depth: usize) -> Result<Array, Fault> {
                let (number, count) = (self.u32()?, self.u64()?);
                Ok(match number {
                    $($number => Array::$variant(self.scalars(count, $decode)?),)*
                    STRING => Array::String(self.strings(count)?),
                    ARRAY => Array::Nested(self.arrays(count, depth)?),
                    other => return Err(self.unknown_type(other)),
                })
            }
        }

        pub(super) fn put_value(out: &mut Vec<u8>, value: &Value) {
            match value {
                $(Value::$variant(scalar) => {
                    put_u32(out, $number);
                    out.extend($encode(*scalar));
                })*
                Value::String(text) => {
                    put_u32(out, STRING);
                    put_string(out, text);
                }
                Value::Array(array) => {
                    put_u32(out, ARRAY);
                    put_array(out, array);
                }
            }
        }

        fn put_array(out: &mut Vec<u8>, array: &Array) {
            match array {
                $(Array::$variant(items) => put_items(out, $number, items.iter(), |out, x| out.extend($encode(*x))),)*
                Array::String(items) => put_items(out, STRING, items.iter(), put_string),
                Array::Nested(items) => put_items(out, ARRAY, items.iter(), put_array),
            }
        }
    };
}

scalar_types! {
    0 U8 u8::from_le_bytes, u8::to_le_bytes;
    1 I8 i8::from_le_bytes, i8::to_le_bytes;
    2 U16 u16::from_le_bytes, u16::to_le_bytes;
    3 I16 i16::from_le_bytes, i16::to_le_bytes;
    4 U32 u32::from_le_bytes, u32::to_le_bytes;
    5 I32 i32::from_le_bytes, i32::to_le_bytes;
    6 F32 f32::from_le_bytes, f32::to_le_bytes;
    7 Bool |[byte]: [u8; 1]| byte != 0, |flag| [u8::from(flag)];
    10 U64 u64::from_le_bytes, u64::to_le_bytes;
    11 I64 i64::from_le_bytes, i64::to_le_bytes;
    12 F64 f64::from_le_bytes, f64::to_le_bytes;
}
