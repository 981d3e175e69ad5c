//! A checkpoint's weights as a family sees them: named where they are used, and checked against the settings.

use std::cell::RefCell;
use std::collections::HashSet;

use vicugna_formats::{Checkpoint, Tensor};
use vicugna_program::{Builder, Index, Projection, Rows};

use crate::families::Family;
use crate::settings::Settings;
use crate::{Error, Purpose, Result};

const MAX_LAYERS: usize = 1024;
/// The widest rows between two ops, logits aside.
pub const MAX_WIDTH: usize = 1 << 20;

pub const GUESSING_LAYERS: &str = "nextn_predict_layers";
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
    /// The longest text that it is to see, if that has been chosen.
    pub context: Option<usize>,
    checkpoint: &'a Checkpoint,
    layers: usize,
    /// With those at the end that only guess further tokens, and have no part in the answer.
    stored_layers: usize,
    used: RefCell<HashSet<&'a str>>,
}

/// One layer, whose tensors are named without their prefix and suffix: `attn_q` is `blk.7.attn_q.weight`.
pub struct Layer<'a> {
    pub net: &'a Net<'a>,
    pub index: usize,
}

impl<'a> Net<'a> {
    pub fn new(
        builder: &'a Builder,
        checkpoint: &'a Checkpoint,
        family: &Family,
        context: Option<usize>,
    ) -> Result<Self> {
        let settings = Settings::new(&checkpoint.metadata, family)?;
        let usual = if checkpoint.get(CLASSIFIER).is_some() { Purpose::Rank } else { family.purpose };
        let stored_layers = settings.count("block_count", MAX_LAYERS)?;
        let guessing = settings.optional(GUESSING_LAYERS)?.unwrap_or(0);
        settings.require(GUESSING_LAYERS, guessing, guessing < stored_layers, "fewer than all its layers")?;
        Ok(Self {
            builder,
            settings,
            width: settings.count("embedding_length", MAX_WIDTH)?,
            context,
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

    pub fn embed(&self) -> Result<Rows<'a>> {
        self.look_up(EMBEDDINGS, Index::Token)
    }

    pub fn look_up(&self, name: &str, index: Index) -> Result<Rows<'a>> {
        Ok(self.builder.look_up(self.table(name)?, index))
    }

    /// Projects `x` to `width` columns, with a bias if the checkpoint has one.
    pub fn linear(&self, name: &str, x: Rows<'a>, width: usize) -> Result<Rows<'a>> {
        let weight = self.tensor(&format!("{name}.weight"), &[width, x.width()])?;
        Ok(x.linear(weight, self.optional(&format!("{name}.bias"), &[width])?))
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
        let embeddings = self.table(EMBEDDINGS)?;
        let output = self.optional(OUTPUT, embeddings.shape())?.unwrap_or(embeddings);
        let bias = self.optional("output.bias", &[output.rows()])?;
        match self.purpose {
            Purpose::Embed(_) => Ok(x),
            // The rows of the output matrix for "yes" and "no".
            Purpose::Rank if self.has(CLASSIFIER) => self.linear("cls.output", x, 2),
            Purpose::Rank | Purpose::Generate => Ok(x.linear(output, bias)),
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
        let guesses = |name| layer(name).is_some_and(|layer| (self.layers..self.stored_layers).contains(&layer));
        match self
            .checkpoint
            .tensors()
            .find(|tensor| !self.used.borrow().contains(tensor.name()) && !guesses(tensor.name()))
        {
            Some(tensor) => Err(Error::UnusedTensor { name: tensor.name().into(), family: self.settings.family }),
            None => Ok(()),
        }
    }

    fn table(&self, name: &str) -> Result<&'a Tensor> {
        self.tensor(name, &[self.checkpoint.tensor(name)?.rows(), self.width])
    }

    fn rms_norm_runs(&self, name: &str, x: Rows<'a>, run: usize) -> Result<Rows<'a>> {
        let epsilon = self.settings.positive("attention.layer_norm_rms_epsilon")?;
        Ok(x.rms_norm(self.tensor(&format!("{name}.weight"), &[run])?, epsilon))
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

impl<'a> Layer<'a> {
    pub fn linear(&self, name: &str, x: Rows<'a>, width: usize) -> Result<Rows<'a>> {
        self.net.linear(&self.full(name), x, width)
    }

    /// Projections whose weights are stored one after another, in one tensor.
    pub fn linears<const N: usize>(&self, name: &str, x: Rows<'a>, widths: [usize; N]) -> Result<[Rows<'a>; N]> {
        let (weight, mut end) = (self.weight(name, &[widths.iter().sum(), x.width()])?, 0);
        Ok(widths.map(|width| {
            end += width;
            x.linear(&weight.slice(end - width..end), None)
        }))
    }

    /// Projections, each with its name and width, that some files store as the one tensor `joined`.
    pub fn joined_or_apart<const N: usize>(
        &self,
        joined: &str,
        apart: [(&str, usize); N],
        x: Rows<'a>,
    ) -> Result<[Rows<'a>; N]> {
        if self.has(joined) {
            return self.linears(joined, x, apart.map(|(_, width)| width));
        }
        let mut results = [x; N];
        for (result, (name, width)) in results.iter_mut().zip(apart) {
            *result = self.linear(name, x, width)?;
        }
        Ok(results)
    }

    /// `shape` is `[experts, output width, input width]`.
    pub fn experts(&self, name: &str, shape: [usize; 3]) -> Result<Projection> {
        Ok(Projection::new(self.weight(name, &shape)?, self.net.optional(&(self.full(name) + ".bias"), &shape[..2])?))
    }

    pub fn weight(&self, name: &str, shape: &[usize]) -> Result<&'a Tensor> {
        self.net.tensor(&(self.full(name) + ".weight"), shape)
    }

    pub fn has(&self, name: &str) -> bool {
        self.net.has(&(self.full(name) + ".weight"))
    }

    pub fn layer_norm(&self, name: &str, x: Rows<'a>) -> Result<Rows<'a>> {
        self.net.layer_norm(&self.full(name), x)
    }

    pub fn rms_norm(&self, name: &str, x: Rows<'a>) -> Result<Rows<'a>> {
        self.net.rms_norm(&self.full(name), x)
    }

    /// Normalises each head by itself, all with the same weights.
    pub fn rms_norm_heads(&self, name: &str, x: Rows<'a>, head_width: usize) -> Result<Rows<'a>> {
        self.net.rms_norm_runs(&self.full(name), x, head_width)
    }

    /// Marks `x` as this layer's output, where the program can be cut.
    pub fn output(&self, x: Rows<'a>) -> Rows<'a> {
        x.mark(format!("blk.{}", self.index))
    }

    pub fn full(&self, name: &str) -> String {
        format!("blk.{}.{name}", self.index)
    }
}
