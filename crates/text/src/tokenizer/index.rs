//! A list of strings that can also be searched.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use vicugna_formats::Strings;

/// The table holds positions, not strings, so building it allocates nothing for each item. That keeps loading quick.
pub struct Index {
    strings: Strings,
    positions: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl Index {
    pub fn new(strings: &Strings) -> Self {
        let hasher = DefaultHashBuilder::default();
        let mut positions = HashTable::with_capacity(strings.len());
        for (position, text) in (0..).zip(strings.iter()) {
            let at = |&position: &u32| &strings[position as usize];
            positions
                .entry(hasher.hash_one(text), |other| at(other) == text, |other| hasher.hash_one(at(other)))
                .or_insert(position);
        }
        Self { strings: strings.clone(), positions, hasher }
    }

    /// Where `text` first occurs.
    pub fn position(&self, text: &str) -> Option<u32> {
        self.positions.find(self.hasher.hash_one(text), |&position| &self.strings[position as usize] == text).copied()
    }

    pub fn strings(&self) -> &Strings {
        &self.strings
    }
}
