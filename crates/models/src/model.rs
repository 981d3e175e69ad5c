//! From a path to a checkpoint, and from a checkpoint to a program.

use std::path::Path;

use vicugna_formats::{Checkpoint, gguf};
use vicugna_program::{Builder, Program};

use crate::blocks::guess;
use crate::families::Family;
use crate::net::{EMBEDDINGS, Net};
use crate::{Lora, Purpose, Result, import};

/// A model that is ready for a back end. It shares its weights with the checkpoint that it was built from.
#[derive(Clone, Debug)]
pub struct Model {
    /// From tokens to what the `purpose` needs.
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
    build_for(checkpoint, Wishes::default())
}

#[derive(Clone, Copy, Default)]
pub struct Wishes<'a> {
    /// The longest text that the model is to see. That matters only to LongRoPE, which has a rule for short ones.
    pub context: Option<usize>,
    pub adapters: &'a [Lora],
    /// Whether the program reports the [states](Program::states) that the model's own drafter needs.
    pub states: bool,
}

pub fn build_for(checkpoint: &Checkpoint, wishes: Wishes) -> Result<Model> {
    let (family, builder) = (Family::of(checkpoint)?, Builder::new());
    let net = Net::new(&builder, checkpoint, family, wishes)?;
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

/// The program of the model's layer for multi-token prediction, if it has one. It takes a token, and as a ready row the
/// state from which that was drawn. It gives the next token's logits, and its own state.
pub fn build_drafter(checkpoint: &Checkpoint) -> Result<Option<Program>> {
    let (family, builder) = (Family::of(checkpoint)?, Builder::new());
    let net = Net::new(&builder, checkpoint, family, Wishes { states: true, ..Wishes::default() })?;
    let (Some(body), Some(layer)) = (family.guessing_layer, net.guessing_layer()) else { return Ok(None) };
    Ok(Some(builder.finish(guess(&layer, body)?)?))
}
