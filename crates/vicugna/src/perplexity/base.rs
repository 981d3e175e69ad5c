//! llama-perplexity's file of a base model's predictions. All numbers are little-endian.
//!
//! | Part | Holds |
//! |---|---|
//! | Header | `_logits_`, then as `u32` the tokens in a chunk, the size of the vocabulary and the number of chunks |
//! | Text | every chunk's tokens, as `u32` |
//! | A row for each scored token | `f32` scale, `f32` floor, and a `u16` level for each token of the vocabulary, padded to an even count: `ln p = floor + scale × level` |

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::corpus::Corpus;
use super::softmax::{Softmax, exp, sum_over};

const MAGIC: &[u8; 8] = b"_logits_";
const HEADER_BYTES: usize = 20;
/// How far below the greatest logit the levels reach.
const RANGE: f32 = 16.0;

pub fn row_bytes(vocabulary: usize) -> usize {
    8 + 2 * vocabulary.next_multiple_of(2)
}

/// Starts a file, to which the rows are then written.
pub fn create(path: &Path, corpus: &Corpus, vocabulary: usize) -> Result<File> {
    // The flag names an input in one mode and an output in the other, so a slip must not cost a model or a text.
    if path.metadata().is_ok_and(|status| status.is_file() && status.len() > 0) {
        let mut magic = [0; 8];
        let is_base = File::open(path)?.read_exact(&mut magic).is_ok() && &magic == MAGIC;
        ensure!(is_base, "it exists and is not a base file");
    }
    let counts = [corpus.chunk_len, vocabulary, corpus.chunk_count()].map(|count| count as u32);
    let numbers = counts.iter().chain(&corpus.tokens).flat_map(|number| number.to_le_bytes());
    let mut file = File::create(path)?;
    file.write_all(&MAGIC.iter().copied().chain(numbers).collect::<Vec<_>>())?;
    Ok(file)
}

/// Checks a file, and returns it at its first row.
pub fn open(path: &Path, vocabulary: usize) -> Result<(Corpus, File)> {
    let numbers = |bytes: &[u8]| bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect::<Vec<_>>();
    let mut file = File::open(path)?;
    let mut header = Vec::new();
    (&file).take(HEADER_BYTES as u64).read_to_end(&mut header)?;
    let counts = header.strip_prefix(MAGIC).and_then(|counts| <[u32; 3]>::try_from(numbers(counts)).ok());
    let [chunk_len, stated, chunks] = counts.context("it was not made by --kl-divergence-base")?.map(|n| n as usize);
    ensure!(stated == vocabulary, "its model has {stated} tokens in the vocabulary, and this one has {vocabulary}");
    ensure!(chunks > 0 && chunk_len >= Corpus::MIN_CHUNK_LEN, "it holds {chunks} chunks of {chunk_len} tokens");

    let chunk_bytes = 4 * chunk_len as u128 + Corpus::scored(chunk_len).len() as u128 * row_bytes(vocabulary) as u128;
    let (needed, size) = (HEADER_BYTES as u128 + chunks as u128 * chunk_bytes, file.metadata()?.len());
    ensure!(needed <= size.into(), "it is cut short: its header calls for {needed} bytes, and it has {size}");
    let mut text = vec![0; 4 * chunks * chunk_len];
    file.read_exact(&mut text)?;
    let tokens = numbers(&text);
    ensure!(tokens.iter().all(|&token| (token as usize) < vocabulary), "it holds a token outside the vocabulary");
    Ok((Corpus { tokens, chunk_len }, file))
}

pub fn write_row(prediction: &Softmax, row: &mut [u8]) {
    let least = prediction.least.max(prediction.greatest - RANGE);
    let scale = (prediction.greatest - least) / f32::from(u16::MAX);
    let (head, levels) = row.split_at_mut(8);
    head.copy_from_slice([scale, least - prediction.log_sum].map(f32::to_le_bytes).as_flattened());
    for (level, logit) in levels.as_chunks_mut().0.iter_mut().zip(prediction.logits) {
        *level = (((logit - least) / scale + 0.5) as u16).to_le_bytes();
    }
}

/// The base model's prediction of one token.
pub struct Row<'a> {
    scale: f32,
    floor: f32,
    levels: &'a [[u8; 2]],
}

impl<'a> Row<'a> {
    pub fn new(row: &'a [u8], vocabulary: usize) -> Self {
        let (head, levels) = row.split_at(8);
        let [scale, floor] = [0, 1].map(|index| f32::from_le_bytes(head.as_chunks().0[index]));
        Self { scale, floor, levels: &levels.as_chunks().0[..vocabulary] }
    }

    #[inline]
    fn log_probability(&self, level: [u8; 2]) -> f32 {
        self.floor + self.scale * f32::from(u16::from_le_bytes(level))
    }

    /// `-ln p(token)`.
    pub fn surprise(&self, token: usize) -> f64 {
        -f64::from(self.log_probability(self.levels[token]))
    }

    pub fn likeliest(&self) -> Option<usize> {
        let top = self.levels.iter().map(|&level| u16::from_le_bytes(level)).max()?.to_le_bytes();
        self.levels.iter().position(|&level| level == top)
    }

    /// `Σ p × (ln p - ln q)`, over the tokens whose `p` the levels can express.
    pub fn divergence(&self, other: &Softmax) -> f64 {
        sum_over(self.levels, other.logits, |level, logit| {
            let log_p = self.log_probability(level);
            let term = exp(log_p) * (log_p - (logit - other.log_sum));
            if log_p > -RANGE { term } else { 0.0 }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Row, Softmax, row_bytes, write_row};

    #[test]
    fn divergence_follows_its_definition() {
        let (p, q) = ([9.0f32, 12.0, 4.0].map(f32::ln), [0.0; 3]);
        let mut bytes = vec![0; row_bytes(3)];
        write_row(&Softmax::new(&p), &mut bytes);
        let row = Row::new(&bytes, 3);
        let expected: f64 = [0.36f64, 0.48, 0.16].iter().map(|p| p * (3.0 * p).ln()).sum();
        assert!((row.divergence(&Softmax::new(&q)) - expected).abs() < 1e-5);
        assert_eq!(row.likeliest(), Some(1));
    }
}
