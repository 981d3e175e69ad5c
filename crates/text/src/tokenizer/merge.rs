//! The loop that byte-level BPE and SentencePiece share: join the best pair of neighbours until none is left.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

const JOINED: usize = usize::MAX;

/// Symbols are ranges of the text, linked by their byte offsets. The buffers are kept from word to word.
#[derive(Default)]
pub struct Merger {
    /// At a symbol's start, its end; `JOINED` once it is part of the symbol before it.
    ends: Vec<usize>,
    /// At a symbol's end, its start.
    starts: Vec<usize>,
    /// The rank, start and end of pairs. One that a merge has overtaken is skipped when it comes up.
    pairs: BinaryHeap<Reverse<(u32, usize, usize)>>,
}

impl Merger {
    /// Starts from single characters and returns the symbols that remain, in `O(n log n)` time.
    ///
    /// `rank` gets a pair's text and the length of its left half. The lowest rank joins first, and then the leftmost.
    pub fn merge<'a>(
        &mut self,
        text: &'a str,
        mut rank: impl FnMut(&str, usize) -> Option<u32>,
    ) -> impl Iterator<Item = &'a str> {
        let Self { ends, starts, pairs } = self;
        let mut pair = |start, cut, end| rank(&text[start..end], cut - start).map(|rank| Reverse((rank, start, end)));
        ends.resize(text.len(), JOINED);
        starts.resize(text.len() + 1, 0);
        for (start, character) in text.char_indices() {
            let end = start + character.len_utf8();
            (ends[start], starts[end]) = (end, start);
            if start > 0 {
                pairs.extend(pair(starts[start], start, end));
            }
        }

        while let Some(Reverse((_, start, end))) = pairs.pop() {
            let cut = ends[start];
            if cut >= end || ends[cut] != end {
                continue;
            }
            (ends[start], ends[cut], starts[end]) = (end, JOINED, start);
            if start > 0 {
                pairs.extend(pair(starts[start], start, end));
            }
            if end < text.len() {
                pairs.extend(pair(start, end, ends[end]));
            }
        }

        let mut start = 0;
        std::iter::from_fn(move || {
            let end = *ends.get(start)?;
            Some(&text[std::mem::replace(&mut start, end)..end])
        })
    }
}
