//! A text cut into chunks, each of which is read from an empty context.

use std::ops::Range;

use anyhow::{Result, ensure};

pub struct Corpus {
    /// Whole chunks only.
    pub tokens: Vec<u32>,
    pub chunk_len: usize,
}

impl Corpus {
    /// The shortest chunk that has a token to score.
    pub const MIN_CHUNK_LEN: usize = 3;

    pub fn new(mut tokens: Vec<u32>, chunk_len: usize) -> Result<Self> {
        let (found, needed) = (tokens.len(), 2 * chunk_len);
        ensure!(found >= needed, "the text has {found} tokens, and a context of {chunk_len} (-c) needs {needed}");
        tokens.truncate(found - found % chunk_len);
        Ok(Self { tokens, chunk_len })
    }

    pub fn keep(&mut self, chunks: Option<usize>) {
        self.tokens.truncate(chunks.map_or(usize::MAX, |chunks| chunks.saturating_mul(self.chunk_len)));
    }

    pub fn chunk_count(&self) -> usize {
        self.tokens.len() / self.chunk_len
    }

    /// The positions whose prediction of the next token is scored: the second half, so that each has some context.
    pub fn scored(chunk_len: usize) -> Range<usize> {
        chunk_len / 2..chunk_len - 1
    }
}
