//! Metadata and tensors together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::{Error, Metadata, Result, Tensor};

/// What a GGUF file holds, wherever it came from: metadata, and tensors by name in the order of the file.
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    pub metadata: Metadata,
    tensors: IndexMap<String, Tensor>,
    /// The file that gave the metadata. As the first part of a split model, it may hold no tensor.
    pub(crate) metadata_file: Option<PathBuf>,
}

impl Checkpoint {
    pub fn new(metadata: Metadata, tensors: impl IntoIterator<Item = Tensor>) -> Self {
        let tensors = tensors.into_iter().map(|tensor| (tensor.name().to_owned(), tensor)).collect();
        Self { metadata, tensors, metadata_file: None }
    }

    /// A tensor that must be there.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        self.get(name).ok_or_else(|| Error::MissingTensor(name.to_owned()))
    }

    /// A tensor that may be absent.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.tensors.get(name)
    }

    pub fn tensors(&self) -> impl ExactSizeIterator<Item = &Tensor> + Clone {
        self.tensors.values()
    }

    /// Adds a tensor under its name. If it replaces one, it takes that one's place and returns it.
    pub fn insert(&mut self, tensor: Tensor) -> Option<Tensor> {
        self.tensors.insert(tensor.name().to_owned(), tensor)
    }

    pub fn remove(&mut self, name: &str) -> Option<Tensor> {
        self.tensors.shift_remove(name)
    }

    /// The GGUF and safetensors files that it was read from.
    pub fn files(&self) -> BTreeSet<&Path> {
        self.tensors().flat_map(Tensor::files).chain(self.metadata_file.as_deref()).collect()
    }

    /// The number of weights in all tensors.
    pub fn parameter_count(&self) -> u64 {
        self.tensors().map(|tensor| tensor.element_count() as u64).sum()
    }

    /// The size of all tensors.
    pub fn byte_len(&self) -> u64 {
        self.tensors().map(|tensor| tensor.byte_len() as u64).sum()
    }

    /// Reads the mapped files into memory, and keeps them there for as long as one of their tensors lives.
    pub fn lock(&self) -> std::io::Result<()> {
        let mut locked = BTreeSet::new();
        self.tensors()
            .flat_map(Tensor::mappings)
            .filter(|file| locked.insert(file.path()))
            .try_for_each(|file| file.lock())
    }
}
