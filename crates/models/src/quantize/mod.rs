//! Writes a model as a GGUF file with smaller weights.
//!
//! ```
//! use vicugna_formats::{Format, gguf};
//! use vicugna_models::quantize::{Options, quantize};
//!
//! let model = gguf::open("tests/fixtures/chat.gguf")?;
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("chat-Q8_0.gguf");
//! quantize(&model, "q8_0".parse()?, &path, Options::default(), |progress| eprintln!("{progress:?}"))?;
//! assert_eq!(gguf::open(&path)?.tensor("token_embd.weight")?.format(), Format::Q8_0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod mix;
mod recipe;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

pub use recipe::Recipe;
use vicugna_formats::gguf::{Planned, Writer};
use vicugna_formats::{Checkpoint, Format, Tensor};

/// The weights that a thread converts at a time, which bounds its memory.
const BATCH_WEIGHTS: usize = 1 << 20;
/// The disk catches up after this many, so that it works while the threads do.
const SYNC_WEIGHTS: u64 = 1 << 24;
/// The revision of ggml's block layouts that we write.
const QUANTIZATION_VERSION: u32 = 2;

/// How to run [`quantize`]. Neither option changes the bytes of a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The most threads to use. There are never more than the process has cores, which is the default.
    pub threads: Option<usize>,
    /// Converts tensors that are quantised already, whose errors then add up.
    pub allow_requantize: bool,
}

/// How many of the model's weights have been written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

/// Why a model was not quantised.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot quantise to `{0}`: the choices are {all}", all = Recipe::ALL.map(|r| r.to_string()).join(", "))]
    UnknownRecipe(String),
    #[error(
        "tensor `{tensor}` is already quantised to {format}, and quantising it again loses more accuracy: \
         start from 16-bit weights, or allow it with --allow-requantize"
    )]
    AlreadyQuantized { tensor: String, format: Format },
    #[error("the output {} is a file of the input model", .0.display())]
    OutputIsInput(PathBuf),
    #[error(transparent)]
    File(#[from] vicugna_formats::Error),
}

/// Writes `model` to `output` in the formats that `recipe` gives its tensors. `progress` runs on the calling thread.
///
/// The file appears only once it is whole. Until then, and after a failure, one of the same name stays as it was.
pub fn quantize(
    model: &Checkpoint,
    recipe: Recipe,
    output: impl AsRef<Path>,
    options: Options,
    mut progress: impl FnMut(Progress),
) -> Result<(), Error> {
    let plan: Vec<_> = model.tensors().zip(recipe.formats(model)).collect();
    refuse_overwriting(model, output.as_ref())?;
    if !options.allow_requantize {
        refuse_requantizing(&plan)?;
    }
    let mut metadata = model.metadata.clone();
    metadata.insert("general.quantization_version", QUANTIZATION_VERSION);
    metadata.insert("general.file_type", recipe.file_type());
    let writer = Writer::create(output, &metadata, plan.iter().map(|&(tensor, format)| Planned::like(tensor, format)))?;

    let convert = |(index, rows): &(usize, Range<usize>)| {
        let (tensor, format) = plan[*index];
        writer.write_rows(*index, rows.start, &tensor.convert_rows(rows.clone(), format)?)?;
        tensor.release_rows(rows.clone());
        Ok((rows.len() * tensor.columns()) as u64)
    };
    let (mut done, total) = (0, model.parameter_count());
    in_parallel(&batches(model), options.threads, convert, |weights| {
        done += weights;
        progress(Progress { done, total });
        if done % SYNC_WEIGHTS < weights {
            writer.sync()?;
        }
        Ok(())
    })?;
    Ok(writer.finish()?)
}

fn refuse_overwriting(model: &Checkpoint, output: &Path) -> Result<(), Error> {
    let Ok(target) = output.canonicalize() else { return Ok(()) };
    match model.files().iter().any(|file| file.canonicalize().is_ok_and(|file| file == target)) {
        true => Err(Error::OutputIsInput(output.to_owned())),
        false => Ok(()),
    }
}

fn refuse_requantizing(plan: &[(&Tensor, Format)]) -> Result<(), Error> {
    match plan.iter().find(|(tensor, format)| tensor.format().is_quantized() && tensor.format() != *format) {
        Some((tensor, _)) => Err(Error::AlreadyQuantized { tensor: tensor.name().to_owned(), format: tensor.format() }),
        None => Ok(()),
    }
}

/// Each tensor's index with runs of its rows.
fn batches(model: &Checkpoint) -> Vec<(usize, Range<usize>)> {
    let runs = |(index, tensor): (usize, &Tensor)| {
        let (rows, step) = (tensor.rows(), BATCH_WEIGHTS.div_ceil(tensor.columns()));
        (0..rows).step_by(step).map(move |first| (index, first..rows.min(first + step)))
    };
    model.tensors().enumerate().flat_map(runs).collect()
}

/// Runs `work` on each job and hands the results to `report`, on the calling thread. Stops at the first failure.
fn in_parallel<Job: Sync>(
    jobs: &[Job],
    threads: Option<usize>,
    work: impl Fn(&Job) -> Result<u64, Error> + Sync,
    mut report: impl FnMut(u64) -> Result<(), Error>,
) -> Result<(), Error> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        let (sender, results) = mpsc::channel();
        for sender in std::iter::repeat_n(sender, threads.unwrap_or(cores).clamp(1, cores)) {
            let mut claimed = std::iter::from_fn(|| jobs.get(next.fetch_add(1, Ordering::Relaxed))).map(&work);
            // Sending fails once the receiver has met an error and left.
            scope.spawn(move || claimed.try_for_each(|result| sender.send(result).ok()));
        }
        results.into_iter().try_for_each(|result| result.and_then(&mut report))
    })
}
