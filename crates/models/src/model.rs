//! From a path to a checkpoint, and from a checkpoint to a program.

use std::path::Path;

use vicugna_formats::{Checkpoint, gguf};
use vicugna_program::{Builder, Program};

use crate::families::Family;
use crate::net::{EMBEDDINGS, Net};
use crate::{Purpose, Result, import};

/// A model that is ready for a back end. It shares its weights with the checkpoint that it was built from.
#[derive(Clone, Debug)]
pub struct Model {
    /// From tokens to what the `purpose` needs. The output of layer `n` is marked `blk.n`, for [`vicugna_program::passes::cut`].
    pub program: Program,
    pub purpose: Purpose,
    /// The family's name in GGUF files, such as `llama`.
    pub family: &'static str,
    /// The most tokens that the model was trained to see.
    pub context_length: usize,
    /// The number of tokens, which padding can make larger than the tokenizer's vocabulary.
    pub vocabulary_size: usize,
    pub layers: usize,
}

/// Maps a GGUF file, or [imports](import) a safetensors folder.
pub fn open(path: impl AsRef<Path>) -> Result<Checkpoint> {
    let path = path.as_ref();
    if path.is_dir() { import(path) } else { Ok(gguf::open(path)?) }
}

/// Writes the checkpoint's program. It reads no matrix and needs no tokenizer.
///
/// A tensor or a setting that would change the answers, and that the family does not use, is an error.
pub fn build(checkpoint: &Checkpoint) -> Result<Model> {
    build_for(checkpoint, None)
}

/// As [`build`], for texts of at most `context` tokens. That matters only to LongRoPE, which has a rule for short ones.
pub fn build_for(checkpoint: &Checkpoint, context: Option<usize>) -> Result<Model> {
    let family = Family::named(checkpoint.metadata.get("general.architecture")?)?;
    let builder = Builder::new();
    let net = Net::new(&builder, checkpoint, family, context)?;
    let context_length = net.settings.count("context_length", u32::MAX as usize)?;
    let output = (family.forward)(&net)?;
    net.refuse_unused_tensors()?;
    Ok(Model {
        purpose: net.purpose,
        family: family.name,
        context_length,
        vocabulary_size: checkpoint.tensor(EMBEDDINGS)?.rows(),
        layers: net.layers().len(),
        program: builder.finish(output)?,
    })
}
