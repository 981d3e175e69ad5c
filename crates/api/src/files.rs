//! A look at a model without running it.

use std::path::Path;

use crate::formats::{Checkpoint, Metadata, gguf};
use crate::text::{self, Tokenizer};
use crate::{Result, models};

/// Maps a GGUF file or a safetensors folder, with GGUF's keys and names either way. It reads no weights.
pub fn open(path: impl AsRef<Path>) -> Result<Checkpoint> {
    let mut checkpoint = models::open(&path)?;
    add_folder_tokenizer(path.as_ref(), &mut checkpoint.metadata)?;
    Ok(checkpoint)
}

/// Builds just the tokenizer. The model's family and weights need not be supported, or even there.
///
/// ```
/// use vicugna_api::text::Encoding;
///
/// let tokenizer = vicugna_api::open_tokenizer("../models/tests/fixtures/chat.gguf")?;
/// assert_eq!(tokenizer.decode(&tokenizer.encode("blue sky", Encoding::PLAIN)), "blue sky");
/// # Ok::<(), vicugna_api::Error>(())
/// ```
pub fn open_tokenizer(path: impl AsRef<Path>) -> Result<Tokenizer> {
    let path = path.as_ref();
    let mut metadata = if path.is_dir() { Metadata::default() } else { gguf::describe(path)?.metadata };
    add_folder_tokenizer(path, &mut metadata)?;
    Ok(Tokenizer::from_metadata(&metadata)?)
}

/// A GGUF file's tokenizer is in its metadata already.
pub(crate) fn add_folder_tokenizer(path: &Path, metadata: &mut Metadata) -> Result<()> {
    if path.is_dir() {
        text::import::add_tokenizer(path, metadata)?;
    }
    Ok(())
}
