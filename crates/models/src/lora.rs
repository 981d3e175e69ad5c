//! LoRA adapters, as llama.cpp's converter writes them.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use vicugna_formats::{Checkpoint, Tensor, gguf};
use vicugna_program::Adapter;

use crate::matrix::Change;
use crate::{Error, Result};

const SUFFIXES: [&str; 2] = [".lora_a", ".lora_b"];

#[derive(Clone, Debug)]
pub struct Lora {
    pub path: PathBuf,
    /// For requests that state none.
    pub strength: f32,
    checkpoint: Checkpoint,
    alpha: f32,
}

impl Lora {
    pub fn open(path: impl AsRef<Path>, strength: f32) -> Result<Self> {
        let checkpoint = gguf::open(&path)?;
        let alpha = checkpoint.metadata.optional("adapter.lora.alpha")?.unwrap_or(0f32);
        let lora = Self { path: path.as_ref().into(), strength, checkpoint, alpha };
        let metadata = &lora.checkpoint.metadata;
        if metadata.optional("adapter.type")? != Some("lora") {
            return Err(lora.error("it is no LoRA adapter"));
        }
        if metadata.contains("adapter.alora.invocation_tokens") {
            return Err(lora.error("it is an activated LoRA, which is not supported"));
        }
        if !(alpha * strength).is_finite() {
            return Err(lora.error(format!("its alpha {alpha} times its strength {strength} is no finite number")));
        }
        Ok(lora)
    }

    pub fn byte_len(&self) -> u64 {
        self.checkpoint.byte_len()
    }

    fn error(&self, problem: impl Into<String>) -> Error {
        Error::Adapter { path: self.path.clone(), problem: problem.into() }
    }
}

/// A model's adapters while it is built.
pub struct Adapters<'a> {
    all: &'a [Lora],
    /// The weights that have been asked about.
    asked: RefCell<HashSet<String>>,
}

impl<'a> Adapters<'a> {
    pub fn new(all: &'a [Lora], family: &str) -> Result<Self> {
        for lora in all {
            let own: &str = lora.checkpoint.metadata.get("general.architecture")?;
            if own != family {
                return Err(lora.error(format!("it is for a `{own:.60}` model, and this is a `{family}` one")));
            }
        }
        Ok(Self { all, asked: RefCell::default() })
    }

    /// What they add to `weight`. A table's `down` is itself a table, with a row for each entry.
    pub fn changes(&self, weight: &Tensor, is_table: bool) -> Result<Vec<Change>> {
        self.asked.borrow_mut().insert(weight.name().into());
        let mut changes = Vec::new();
        for (index, lora) in self.all.iter().enumerate() {
            let (down, up) = match SUFFIXES.map(|suffix| lora.checkpoint.get(&format!("{}{suffix}", weight.name()))) {
                [None, None] => continue,
                [Some(down), Some(up)] => (down.clone(), up.clone()),
                _ => return Err(lora.error(format!("it has only half of the pair for `{}`", weight.name()))),
            };
            let (rank, (experts, &[rows, columns])) =
                (up.columns(), weight.shape().split_last_chunk().expect("a matrix"));
            let shapes = if is_table { [[rows, rank], [columns, rank]] } else { [[rank, columns], [rows, rank]] };
            if [down.shape(), up.shape()] != shapes.map(|shape| [experts, &shape].concat()) {
                return Err(lora.error(format!(
                    "{down:?} and {up:?} do not fit the model's {weight:?}; is it for another model?"
                )));
            }
            let factor = if lora.alpha == 0.0 { 1.0 } else { lora.alpha / rank as f32 };
            changes.push(Change { adapter: Adapter { index, usual_strength: lora.strength, factor }, down, up });
        }
        Ok(changes)
    }

    /// Some tools save the base model's norms beside the pairs. llama.cpp passes over them too.
    pub fn refuse_unused(&self, is_passed_over: impl Fn(&str) -> bool) -> Result<()> {
        let is_used = |name: &str| {
            SUFFIXES
                .iter()
                .filter_map(|suffix| name.strip_suffix(suffix))
                .any(|name| self.asked.borrow().contains(name))
        };
        for lora in self.all {
            let mut names = lora.checkpoint.tensors().map(Tensor::name);
            if let Some(name) =
                names.find(|name| !is_used(name) && !is_passed_over(name) && !name.ends_with("_norm.weight"))
            {
                return Err(
                    lora.error(format!("its tensor `{name:.100}` has no place in the model; is it for another one?"))
                );
            }
        }
        Ok(())
    }
}
