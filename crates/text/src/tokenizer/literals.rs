//! Finds the tokens that are matched whole in a text: control tokens, markers and added tokens.

use std::ops::Range;

use super::vocabulary::{Kind, Vocabulary};

/// The names in sorted order, which serves as a trie: each further byte narrows a range of them.
pub struct Literals {
    sorted: Vec<(Box<[u8]>, u32)>,
    can_start: [bool; 256],
}

pub enum Part<'a> {
    Text(&'a str),
    Token(u32),
}

impl Literals {
    pub fn new(vocabulary: &Vocabulary, kinds: &[Kind]) -> Self {
        let chosen = vocabulary.iter().zip(0..).filter(|((name, kind), _)| kinds.contains(kind) && !name.is_empty());
        let mut sorted: Vec<(Box<[u8]>, u32)> = chosen.map(|((name, _), id)| (name.as_bytes().into(), id)).collect();
        sorted.sort_unstable();
        sorted.dedup_by(|later, earlier| later.0 == earlier.0);
        let mut can_start = [false; 256];
        sorted.iter().for_each(|(name, _)| can_start[usize::from(name[0])] = true);
        Self { sorted, can_start }
    }

    /// Cuts `text` into tokens, leftmost and longest first, and the stretches between them. No stretch is empty.
    pub fn split<'a>(&self, mut text: &'a str) -> impl Iterator<Item = Part<'a>> {
        let next = move || {
            let found = self.find(text);
            let range = found.as_ref().map_or(text.len()..text.len(), |(range, _)| range.clone());
            let before = &text[..range.start];
            text = &text[range.end..];
            let parts = [(!before.is_empty()).then_some(Part::Text(before)), found.map(|(_, id)| Part::Token(id))];
            (range.end > 0).then_some(parts)
        };
        std::iter::from_fn(next).flatten().flatten()
    }

    /// Whether `text` starts with a token, or would if the right text followed it.
    pub fn may_start(&self, text: &str) -> bool {
        let (longest, may_grow) = self.walk(text.as_bytes());
        longest.is_some() || may_grow
    }

    fn find(&self, text: &str) -> Option<(Range<usize>, u32)> {
        let bytes = text.as_bytes();
        let mut starts = (0..bytes.len()).filter(|&start| self.can_start[usize::from(bytes[start])]);
        starts.find_map(|start| self.walk(&bytes[start..]).0.map(|(length, id)| (start..start + length, id)))
    }

    /// The length and id of the longest token that starts `text`, and whether all of `text` starts a token.
    fn walk(&self, text: &[u8]) -> (Option<(usize, u32)>, bool) {
        let (mut candidates, mut longest) = (&self.sorted[..], None);
        for (depth, byte) in text.iter().enumerate() {
            candidates = &candidates[candidates.partition_point(|(name, _)| name.get(depth) < Some(byte))..];
            candidates = &candidates[..candidates.partition_point(|(name, _)| name[depth] == *byte)];
            match candidates.first() {
                None => return (longest, false),
                Some((name, id)) if name.len() == depth + 1 => longest = Some((name.len(), *id)),
                Some(_) => {}
            }
        }
        (longest, true)
    }
}
