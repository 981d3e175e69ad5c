//! The bytes that each token stands for.

use super::vocabulary::{Kind, Vocabulary, named_byte};

pub struct Pieces {
    bytes: Vec<u8>,
    /// Token `id` lies between the bounds at `id` and `id + 1`.
    bounds: Vec<usize>,
}

impl Pieces {
    /// `unspell` appends the bytes of a normal token, given its name.
    pub fn new(vocabulary: &Vocabulary, unspell: impl Fn(&str, &mut Vec<u8>)) -> Self {
        let mut bytes = Vec::new();
        let ends = vocabulary.iter().map(|(name, kind)| {
            match kind {
                Kind::Normal => unspell(name, &mut bytes),
                Kind::Byte => bytes.extend(named_byte(name)),
                Kind::Added | Kind::Marker | Kind::Shown | Kind::Control => bytes.extend_from_slice(name.as_bytes()),
                Kind::Unused => {}
            }
            bytes.len()
        });
        let bounds = std::iter::once(0).chain(ends).collect();
        Self { bytes, bounds }
    }

    pub fn get(&self, id: u32) -> &[u8] {
        match self.bounds.get(id as usize..) {
            Some(&[start, end, ..]) => &self.bytes[start..end],
            _ => &[],
        }
    }
}
