//! Runs the model over a chunk, and shares the sums over its predictions among the threads.

use std::thread;

use anyhow::{Result, ensure};
use vicugna_api::Runner;

use super::base;
use super::corpus::Corpus;
use super::softmax::Softmax;

/// The predictions that are gathered for each thread at a time. A whole chunk's can take gigabytes.
const ROWS_PER_THREAD: usize = 16;

pub struct Scorer {
    runner: Runner,
    corpus: Corpus,
    /// What replaces each chunk's first token, for a model that expects a start marker.
    start: Option<u32>,
}

impl Scorer {
    pub fn new(runner: Runner, corpus: Corpus, start: Option<u32>) -> Self {
        Self { runner, corpus, start }
    }

    pub fn corpus(&self) -> &Corpus {
        &self.corpus
    }

    pub fn vocabulary(&self) -> usize {
        self.runner.info().vocabulary
    }

    /// Room for one chunk's rows of a base file.
    pub fn base_rows(&self) -> Vec<u8> {
        vec![0; Corpus::scored(self.corpus.chunk_len).len() * base::row_bytes(self.vocabulary())]
    }

    /// Returns `measure(prediction, the token that came, its part of base_rows)` for each scored token, in order.
    pub fn score<T: Send>(
        &mut self,
        chunk: usize,
        base_rows: &mut [u8],
        measure: impl Fn(&Softmax, usize, &mut [u8]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let text = &self.corpus.tokens[chunk * self.corpus.chunk_len..][..self.corpus.chunk_len];
        let scored = Corpus::scored(text.len());
        let mut input = text[..scored.end].to_vec();
        input[0] = self.start.unwrap_or(input[0]);

        let (vocabulary, threads) = (self.vocabulary(), self.runner.info().threads);
        let mut base_rows = base_rows.chunks_mut(base::row_bytes(vocabulary));
        let mut tokens = text[scored.start + 1..].iter();
        let (mut gathered, mut results) = (Vec::new(), Vec::new());
        self.runner.score(&input, scored.start, |position, logits| {
            gathered.extend_from_slice(logits);
            if gathered.len() == threads * ROWS_PER_THREAD * vocabulary || position + 1 == scored.end {
                let jobs = gathered.chunks(vocabulary).zip(&mut tokens);
                let jobs = jobs.map(|(logits, &token)| (logits, token as usize, base_rows.next().unwrap_or_default()));
                results.extend(in_parallel(jobs.collect(), |(logits, token, base_row)| {
                    let prediction = Softmax::new(logits);
                    prediction.log_sum.is_finite().then(|| measure(&prediction, *token, base_row))
                }));
                gathered.clear();
            }
        })?;
        ensure!(results.iter().all(Option::is_some), "the model's logits in chunk {} are not numbers", chunk + 1);
        Ok(results.into_iter().flatten().collect())
    }
}

fn in_parallel<J: Send, T: Send>(mut jobs: Vec<J>, work: impl Fn(&mut J) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let spawn = |jobs| scope.spawn(|| <[J]>::iter_mut(jobs).map(&work).collect::<Vec<_>>());
        let threads: Vec<_> = jobs.chunks_mut(ROWS_PER_THREAD).map(spawn).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("the sums do not panic")).collect()
    })
}
