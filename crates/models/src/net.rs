//! A checkpoint's weights as a family sees them: named where they are used, and checked against the settings.

use std::cell::RefCell;
use std::collections::HashSet;

use vicugna_formats::{Checkpoint, Tensor};
use vicugna_program::{Builder, Index, Rows};

use crate::families::Family;
use crate::layer::Layer;
use crate::lora::Adapters;
use crate::matrix::{Change, Matrix};
use crate::settings::Settings;
use crate::{Error, Purpose, Result, Wishes};

const MAX_LAYERS: usize = 1024;
/// The widest rows between two ops, logits aside.
pub const MAX_WIDTH: usize = 1 << 20;

pub const GUESSING_LAYERS: &str = "nextn_predict_layers";
pub const GUESS_INPUT: &str = "nextn.eh_proj";
pub const EMBEDDINGS: &str = "token_embd.weight";
pub const OUTPUT: &str = "output.weight";
pub const CLASSIFIER: &str = "cls.output.weight";

/// The whole model, under construction.
pub struct Net<'a> {
    pub builder: &'a Builder,
    pub settings: Settings<'a>,
    /// The width of the residual stream.
    pub width: usize,
    pub purpose: Purpose,
    pub wishes: Wishes<'a>,
    adapters: Adapters<'a>,
    checkpoint: &'a Checkpoint,
    layers: usize,
    /// With those at the end that only guess further tokens, and have no part in the answer.
    stored_layers: usize,
    used: RefCell<HashSet<&'a str>>,
}

impl<'a> Net<'a> {
    pub fn new(builder: &'a Builder, checkpoint: &'a Checkpoint, family: &Family, wishes: Wishes<'a>) -> Result<Self> {
        let settings = Settings::new(&checkpoint.metadata, family)?;
        let usual = if checkpoint.get(CLASSIFIER).is_some() { Purpose::Rank } else { family.purpose };
        let stored_layers = settings.count("block_count", MAX_LAYERS)?;
        let guessing = settings.optional(GUESSING_LAYERS)?.unwrap_or(0);
        settings.require(GUESSING_LAYERS, guessing, guessing < stored_layers, "fewer than all its layers")?;
        Ok(Self {
            builder,
            settings,
            width: settings.count("embedding_length", MAX_WIDTH)?,
            wishes,
            adapters: Adapters::new(wishes.adapters, family.name)?,
            checkpoint,
            layers: stored_layers - guessing,
            stored_layers,
            purpose: Purpose::stated(settings)?.unwrap_or(usual),
            used: RefCell::default(),
        })
    }

    pub fn layers(&'a self) -> impl ExactSizeIterator<Item = Layer<'a>> {
        (0..self.layers).map(|index| Layer { net: self, index })
    }

    /// The first of those that only guess, if the file has its weights.
    pub fn guessing_layer(&'a self) -> Option<Layer<'a>> {
        Some(Layer { net: self, index: self.layers })
            .filter(|layer| self.stored_layers > self.layers && layer.has(GUESS_INPUT))
    }

    pub fn embed(&self) -> Result<Rows<'a>> {
        self.look_up(EMBEDDINGS, Index::Token)
    }

    pub fn look_up(&self, name: &str, index: Index) -> Result<Rows<'a>> {
        self.look_up_rows(name, index, self.width)
    }

    pub fn look_up_rows(&self, name: &str, index: Index, width: usize) -> Result<Rows<'a>> {
        let table = self.tensor(name, &[self.checkpoint.tensor(name)?.rows(), width])?;
        let change = |Change { adapter, down, up }| self.builder.look_up(&down, index).weigh(adapter).linear(&up, None);
        Ok(self
            .adapters
            .changes(table, true)?
            .into_iter()
            .map(change)
            .fold(self.builder.look_up(table, index), |y, change| y + change))
    }

    /// Projects `x` to `width` columns.
    pub fn linear(&self, name: &str, x: Rows<'a>, width: usize) -> Result<Rows<'a>> {
        Ok(self.matrix(name, &[width, x.width()])?.apply(x))
    }

    /// With a bias if the checkpoint has one.
    pub fn matrix(&self, name: &str, shape: &[usize]) -> Result<Matrix> {
        let weight = self.tensor(&format!("{name}.weight"), shape)?;
        let bias = self.optional(&format!("{name}.bias"), &shape[..shape.len() - 1])?;
        let bias = bias.map(|bias| Tensor::from_f32(bias.name(), &[weight.rows(), 1], &bias.to_f32()));
        Ok(Matrix { weight: weight.clone(), bias, changes: self.adapters.changes(weight, false)? })
    }

    pub fn rms_norm(&self, name: &str, x: Rows<'a>) -> Result<Rows<'a>> {
        self.rms_norm_runs(name, x, x.width())
    }

    pub fn layer_norm(&self, name: &str, x: Rows<'a>) -> Result<Rows<'a>> {
        let weight = self.tensor(&format!("{name}.weight"), &[x.width()])?;
        let bias = self.optional(&format!("{name}.bias"), &[x.width()])?;
        Ok(x.layer_norm(weight, bias, self.settings.positive("attention.layer_norm_epsilon")?))
    }

    /// A decoder's output, for its purpose. A model without an output matrix has it tied to its embeddings.
    pub fn unembed(&self, x: Rows<'a>) -> Result<Rows<'a>> {
        let embeddings = self.checkpoint.tensor(EMBEDDINGS)?;
        let tied = || Ok(Matrix { weight: embeddings.clone(), bias: None, changes: Vec::new() });
        let output = if self.has(OUTPUT) { self.matrix("output", &[embeddings.rows(), self.width]) } else { tied() }?;
        if self.wishes.states {
            x.report_as_states();
        }
        match self.purpose {
            Purpose::Embed(_) => Ok(x),
            // The rows of the output matrix for "yes" and "no".
            Purpose::Rank if self.has(CLASSIFIER) => self.linear("cls.output", x, 2),
            Purpose::Rank | Purpose::Generate => Ok(output.apply(x)),
        }
    }

    /// Applies `change` to a decoder's output if that is logits.
    pub fn on_logits(&self, output: Rows<'a>, change: impl FnOnce(Rows<'a>) -> Rows<'a>) -> Rows<'a> {
        if matches!(self.purpose, Purpose::Embed(_)) { output } else { change(output) }
    }

    pub fn has(&self, name: &str) -> bool {
        self.checkpoint.get(name).is_some()
    }

    pub fn optional(&self, name: &str, shape: &[usize]) -> Result<Option<&'a Tensor>> {
        self.checkpoint.get(name).map(|_| self.tensor(name, shape)).transpose()
    }

    pub fn refuse_unused_tensors(&self) -> Result<()> {
        let layer = |name: &str| name.strip_prefix("blk.")?.split_once('.')?.0.parse().ok();
        let guesses = |name: &str| {
            layer(name).is_some_and(|layer| {
                (self.layers..self.stored_layers).contains(&layer)
                    && self.has(&format!("blk.{layer}.{GUESS_INPUT}.weight"))
            })
        };
        self.adapters.refuse_unused(guesses)?;
        match self
            .checkpoint
            .tensors()
            .find(|tensor| !self.used.borrow().contains(tensor.name()) && !guesses(tensor.name()))
        {
            Some(tensor) => Err(Error::UnusedTensor { name: tensor.name().into(), family: self.settings.family }),
            None => Ok(()),
        }
    }

    /// For a tensor that some files have, though it has no part in the answer.
    pub fn pass_over(&self, name: &str) {
        self.used.borrow_mut().extend(self.checkpoint.get(name).map(Tensor::name));
    }

    pub fn epsilon(&self) -> Result<f32> {
        self.settings.positive("attention.layer_norm_rms_epsilon")
    }

    pub fn rms_norm_runs(&self, name: &str, x: Rows<'a>, run: usize) -> Result<Rows<'a>> {
        Ok(x.rms_norm(self.tensor(&format!("{name}.weight"), &[run])?, self.epsilon()?))
    }

    pub fn tensor(&self, name: &str, shape: &[usize]) -> Result<&'a Tensor> {
        let tensor = self.checkpoint.tensor(name)?;
        if tensor.shape() != shape {
            return Err(Error::WrongShape { name: name.into(), expected: shape.into(), found: tensor.shape().into() });
        }
        self.used.borrow_mut().insert(tensor.name());
        Ok(tensor)
    }
}
