//! `vicugna perplexity`: how well a model predicts a text, and how far it lies from a base model.

mod base;
mod corpus;
mod divergence;
mod scorer;
mod softmax;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{ArgGroup, Args, value_parser};
use vicugna_api::Runner;
use vicugna_api::formats::Checkpoint;
use vicugna_api::text::{Encoding, Tokenizer};

use crate::flags::Count;
use crate::flags::model::{EngineFlags, ModelFlags};
use crate::flags::overrides::OverrideFlags;
use crate::flags::usage;
use crate::input;
use crate::statistics::Moments;
use crate::terminal::{self, note, print};
use corpus::Corpus;
use divergence::{Comparison, Divergence};
use scorer::Scorer;

/// Measure how well a model predicts a text, or how far it lies from a base model
///
/// The text is cut into chunks of -c tokens, and the second half of each is scored, as llama-perplexity does.
#[derive(Args)]
#[command(group = ArgGroup::new("text").args(["file", "prompt", "kl_divergence"]).required(true).multiple(true))]
pub struct Perplexity {
    /// The text, or - for standard input
    #[arg(short, long, overrides_with = "prompt")]
    file: Option<PathBuf>,
    /// The text itself
    #[arg(short, long, value_name = "TEXT")]
    prompt: Option<String>,
    /// Tokens in a chunk
    #[arg(short, long, env = "LLAMA_ARG_CTX_SIZE", value_name = "N", default_value = "512")]
    #[arg(value_parser = value_parser!(u32).range(Corpus::MIN_CHUNK_LEN as i64..))]
    ctx_size: u32,
    /// The most chunks to score [default: all]
    #[arg(long, value_name = "N")]
    chunks: Option<Count>,
    /// Save the model's predictions to this file, in llama.cpp's format
    #[arg(long, alias = "--save-all-logits", value_name = "FILE")]
    kl_divergence_base: Option<PathBuf>,
    /// Read that file instead, and compare the model with it. The text and the size of a chunk come from the file
    #[arg(long, requires = "kl_divergence_base")]
    kl_divergence: bool,
    /// 1 prints a line for each chunk: its first token, the perplexity so far, its logarithm and that one's error
    #[arg(long, value_name = "0|1", default_value = "0", value_parser = value_parser!(u8).range(..=1))]
    ppl_output_type: u8,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    pub engine: EngineFlags,
    #[command(flatten)]
    overrides: OverrideFlags,
}

impl Perplexity {
    pub fn execute(self) -> Result<()> {
        if let Some(base) = self.kl_divergence_base.as_deref().filter(|_| self.kl_divergence) {
            return self.compare(base);
        }
        let text = match &self.file {
            Some(file) => input::read_clean(file)?,
            None => self.prompt.clone().unwrap_or_default(),
        };
        let (checkpoint, tokenizer) = self.open()?;
        let tokens = tokenizer.encode(&text, Encoding::TEXT);
        let mut scorer = self.scorer(&checkpoint, &tokenizer, Corpus::new(tokens, self.ctx_size as usize)?)?;

        let base_path = self.kl_divergence_base.as_deref();
        let cannot_write = || format!("cannot write {}", base_path.unwrap_or("the base".as_ref()).display());
        let create = |path| base::create(path, scorer.corpus(), scorer.vocabulary());
        let mut base: Option<File> = base_path.map(create).transpose().with_context(cannot_write)?;
        let mut rows = base.as_ref().map(|_| scorer.base_rows()).unwrap_or_default();
        let mut surprise = Moments::default();
        for chunk in 0..scorer.corpus().chunk_count() {
            let surprises = scorer.score(chunk, &mut rows, |prediction, token, row| {
                if !row.is_empty() {
                    base::write_row(prediction, row);
                }
                prediction.surprise(token)
            })?;
            base.iter_mut().try_for_each(|base| base.write_all(&rows)).with_context(cannot_write)?;
            surprises.into_iter().for_each(|value| surprise.add(value));
            let (start, mean, error) = (chunk * scorer.corpus().chunk_len, surprise.mean(), surprise.error());
            print(match self.ppl_output_type {
                0 => format!("[{}]{:.4},", chunk + 1, mean.exp()),
                _ => format!("{start:8}  {:.4}  {mean:.6}  {error:.6}\n", mean.exp()),
            })?;
        }
        let (perplexity, error) = divergence::exponential(&surprise);
        Ok(print(format!("\nFinal estimate: PPL = {perplexity:.4} +/- {error:.5}\n"))?)
    }

    fn compare(&self, base_path: &Path) -> Result<()> {
        let cannot_read = || format!("cannot use {} as the base", base_path.display());
        let (checkpoint, tokenizer) = self.open()?;
        let (corpus, mut base) = base::open(base_path, tokenizer.len()).with_context(cannot_read)?;
        let mut scorer = self.scorer(&checkpoint, &tokenizer, corpus)?;
        let mut rows = scorer.base_rows();
        let mut divergence = Divergence::default();
        print(Divergence::HEADING)?;
        for chunk in 0..scorer.corpus().chunk_count() {
            base.read_exact(&mut rows).with_context(cannot_read)?;
            let tokens = scorer.score(chunk, &mut rows, |prediction, token, row| {
                Comparison::new(prediction, &base::Row::new(row, prediction.logits.len()), token)
            })?;
            tokens.iter().for_each(|token| divergence.add(token));
            print(divergence.line(chunk + 1))?;
        }
        Ok(print(divergence.summary())?)
    }

    fn open(&self) -> Result<(Checkpoint, Tokenizer)> {
        let mut checkpoint = vicugna_api::open(self.model.fetch()?)?;
        self.overrides.overrides().apply(&mut checkpoint.metadata)?;
        let tokenizer = Tokenizer::from_metadata(&checkpoint.metadata)?;
        terminal::warn(tokenizer.warnings());
        Ok((checkpoint, tokenizer))
    }

    fn scorer(&self, checkpoint: &Checkpoint, tokenizer: &Tokenizer, mut corpus: Corpus) -> Result<Scorer> {
        corpus.keep(self.chunks.and_then(Count::positive));
        if self.engine.devices.has_ranks() {
            return Err(usage("--split-mode mpi is for run, serve and bench"));
        }
        let runner = Runner::new(checkpoint, &self.engine.options(Some(corpus.chunk_len))?)?;
        terminal::warn(runner.warnings());
        note(format_args!("scoring {} chunks of {} tokens", corpus.chunk_count(), corpus.chunk_len));
        Ok(Scorer::new(runner, corpus, tokenizer.bos().filter(|_| tokenizer.adds_bos())))
    }
}
