//! The ops, each with its formula. `x` is one row of the first input and `y` the same row of the output.

use crate::Sequence;
use std::sync::Arc;
use vicugna_formats::Tensor;

#[derive(Clone, Debug)]
pub enum Op {
    /// `y` is the step's ready row.
    Input,
    /// `y = table[index]`.
    Embed(Tensor, Index),
    Linear(Linear),
    Norm(Norm),
    Rope(Rope),
    /// `y[i] = expression(inputs[0][i], inputs[1][i], ..)`.
    Map(Expr),
    /// Keeps each sequence's wanted rows.
    Rows,
    /// Stores its two inputs as the key and the value of the row's position, in the cache of this index.
    KvWrite(usize),
    Attend(Attend),
    CausalConv(CausalConv),
}

impl Op {
    pub fn name(&self) -> &'static str {
        match self {
            Op::Input => "Input",
            Op::Embed(..) => "Embed",
            Op::Linear(_) => "Linear",
            Op::Norm(_) => "Norm",
            Op::Rope(_) => "Rope",
            Op::Map(_) => "Map",
            Op::Rows => "Rows",
            Op::KvWrite(_) => "KvWrite",
            Op::Attend(_) => "Attend",
            Op::CausalConv(_) => "CausalConv",
        }
    }
}

/// What picks a row's entry in a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    Token,
    Position,
    /// 1 from its sequence's [`second_text`](crate::Sequence::second_text) on, and else 0.
    Text,
}

/// `p[n] = weight[n] · norm(x) + bias[n]` for each projection, then `finish`.
///
/// The builder makes one plain projection at a time; [`crate::passes::optimize`] fills in the rest.
#[derive(Clone, Debug)]
pub struct Linear {
    pub norm: Option<Norm>,
    pub projections: Vec<Projection>,
    pub finish: Finish,
}

#[derive(Clone, Debug)]
pub struct Projection {
    /// `[output width, input width]`.
    pub weight: Tensor,
    pub bias: Option<Arc<[f32]>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finish {
    /// One output for each projection.
    Separate,
    /// `y = inputs[1] + p[0]`.
    Residual,
    /// `y = activation(p[0]) * p[1]`.
    Gate(Activation),
    /// `y = activation(p[0])`.
    Activate(Activation),
}

/// `y = x / sqrt(mean(x²) + epsilon) * weight + bias`, over each run of `weight.len()` columns: the whole row, or a
/// head.
#[derive(Clone, Debug)]
pub struct Norm {
    pub weight: Arc<[f32]>,
    pub bias: Option<Arc<[f32]>>,
    pub epsilon: f32,
    /// Whether `mean(x)` is taken from `x` first, which makes it a layer norm.
    pub centers: bool,
}

/// Turns pair `i` of every head by the angle `position * frequencies[i]`. Columns past the last pair are kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    pub head_width: usize,
    pub pairing: Pairing,
    pub frequencies: Arc<[f32]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// Pair `i` is columns `2i` and `2i + 1`.
    Adjacent,
    /// Pair `i` is columns `i` and `i + frequencies.len()`.
    Halves,
}

impl Rope {
    /// The two columns of a head that make up a pair.
    pub fn columns(&self, pair: usize) -> (usize, usize) {
        match self.pairing {
            Pairing::Adjacent => (2 * pair, 2 * pair + 1),
            Pairing::Halves => (pair, pair + self.frequencies.len()),
        }
    }
}

/// `y[h] = softmax(scale * x[h] · Kᵀ) · V` for each query head `h`, over the row's own position and those before it,
/// as far back as the cache's window reaches. Consecutive query heads share a head of the cache.
#[derive(Clone, Copy, Debug)]
pub struct Attend {
    pub cache: usize,
    pub scale: f32,
    /// Whether a row also sees the rows that follow it in the step. A text must then be in one step, whole.
    pub bidirectional: bool,
}

impl Attend {
    /// The position after the last that the row at `position` sees.
    pub fn end(self, sequence: &Sequence, position: usize) -> usize {
        if self.bidirectional { sequence.position + sequence.rows } else { position + 1 }
    }
}

/// `y[t][c] = Σ weight[c][j] * x[t - (taps - 1) + j][c]`, with zeros before position 0. The earlier rows are
/// recurrent state.
#[derive(Clone, Debug)]
pub struct CausalConv {
    /// `[width, taps]`.
    pub weight: Arc<[f32]>,
    pub taps: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Input(usize),
    Constant(f32),
    Add(Box<Expr>, Box<Expr>),
    Mul(Box<Expr>, Box<Expr>),
    Apply(Activation, Box<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// `x / (1 + e⁻ˣ)`.
    Silu,
    /// `x * (1 + erf(x / √2)) / 2`.
    Gelu,
    Tanh,
}
