//! The ops, each with its formula. `x` is one row of the first input and `y` the same row of the output.

use crate::{Routing, Sequence};
use std::ops::Range;
use std::sync::Arc;
use vicugna_formats::Tensor;

#[derive(Clone, Debug)]
pub enum Op {
    /// `y` is the step's ready row.
    Input,
    /// `y = table[index]`.
    Embed(Tensor, Index),
    Linear(Linear),
    /// `y` has the numbers of the chosen experts, the best first, and then their weights.
    Route(Routing),
    /// As [`Op::Linear`] with no norm, for each expert that the route in `inputs[1]` names, or without one, for all. Weights
    /// and biases have a first dimension for the expert. `y` has the experts' results in turn, and `x` is one input for
    /// all, or one for each.
    ExpertLinear(Linear),
    /// The sum of the experts' parts of `x`, in turn, each times its weight in the route in `inputs[1]`.
    Combine,
    Norm(Norm),
    Rope(Rope),
    /// `y[i] = expression(inputs[0][i], inputs[1][i], ..)`.
    Map(Expr),
    /// `y[i] = x[0]`.
    Spread,
    /// `y` is these columns of these inputs, one run after another.
    Columns(Vec<(usize, Range<usize>)>),
    /// `y = x` times the [strength](Sequence::strengths) that the row's sequence gives an adapter.
    Weigh(Adapter),
    /// [`hadamard`](crate::hadamard) of each run of this many columns.
    Hadamard(usize),
    /// Keeps each sequence's wanted rows.
    Rows,
    /// Stores its two inputs as the key and the value of the row's position, in the cache of this index. A latent cache
    /// takes only the key.
    KvWrite(usize),
    Attend(Attend),
    CausalConv(CausalConv),
    DeltaNet(DeltaNet),
}

impl Op {
    pub fn name(&self) -> &'static str {
        match self {
            Op::Input => "Input",
            Op::Embed(..) => "Embed",
            Op::Linear(_) => "Linear",
            Op::Route(_) => "Route",
            Op::ExpertLinear(_) => "ExpertLinear",
            Op::Combine => "Combine",
            Op::Norm(_) => "Norm",
            Op::Rope(_) => "Rope",
            Op::Map(_) => "Map",
            Op::Spread => "Spread",
            Op::Columns(_) => "Columns",
            Op::Weigh(_) => "Weigh",
            Op::Hadamard(_) => "Hadamard",
            Op::Rows => "Rows",
            Op::KvWrite(_) => "KvWrite",
            Op::Attend(_) => "Attend",
            Op::CausalConv(_) => "CausalConv",
            Op::DeltaNet(_) => "DeltaNet",
        }
    }

    pub fn matrices(&self) -> impl Iterator<Item = &Tensor> {
        let projections =
            if let Op::Linear(linear) | Op::ExpertLinear(linear) = self { &linear.projections[..] } else { &[] };
        projections.iter().map(|projection| &projection.weight)
    }

    /// Whether it keeps state in a sequence's slot.
    pub fn is_recurrent(&self) -> bool {
        matches!(self, Op::CausalConv(_) | Op::DeltaNet(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adapter {
    pub index: usize,
    /// For a sequence that states none.
    pub usual_strength: f32,
    /// Multiplies any strength.
    pub factor: f32,
}

impl Adapter {
    pub fn strength(self, sequence: &Sequence) -> f32 {
        self.factor * sequence.strengths.get(self.index).unwrap_or(&self.usual_strength)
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

impl Projection {
    pub fn new(weight: &Tensor, bias: Option<&Tensor>) -> Self {
        Self { weight: weight.clone(), bias: bias.map(|bias| bias.to_f32().into()) }
    }
}

impl Linear {
    /// The plain product of each of an [`Op::ExpertLinear`]'s experts.
    pub fn experts(&self) -> Vec<Self> {
        let own = |Projection { weight, bias }: &Projection, expert: usize| {
            let rows = expert * weight.shape()[1]..(expert + 1) * weight.shape()[1];
            Projection { weight: weight.slice(rows.clone()), bias: bias.as_ref().map(|bias| bias[rows].into()) }
        };
        let projections = |expert| self.projections.iter().map(|all| own(all, expert)).collect();
        let count = self.projections[0].weight.shape()[0];
        (0..count).map(|expert| Self { norm: None, projections: projections(expert), finish: self.finish }).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finish {
    /// One output for each projection.
    Separate,
    /// `y = inputs[1] + p[0]`.
    Residual,
    /// `y = first(p[0]) * second(p[1])`, or without a second activation, `first(p[0]) * p[1]`.
    Gate(Activation, Option<Activation>),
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

/// Turns pair `i` of every head by the angle `position * frequencies[i]`, and lengthens it by the gain. Columns past the
/// last pair are kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    pub head_width: usize,
    pub pairing: Pairing,
    pub frequencies: Arc<[f32]>,
    pub gain: Gain,
}

/// `factor * (1 + growth * ln(1 + floor(position / period)))`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gain {
    pub factor: f32,
    pub growth: f32,
    pub period: usize,
}

impl Gain {
    pub const fn constant(factor: f32) -> Self {
        Self { factor, growth: 0.0, period: usize::MAX }
    }

    pub fn at(self, position: usize) -> f32 {
        self.factor * (1.0 + self.growth * ((position / self.period) as f32).ln_1p())
    }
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
#[derive(Clone, Debug)]
pub struct Attend {
    pub cache: usize,
    pub scale: f32,
    /// By query head, a further score in the softmax, whose value is zero.
    pub sinks: Option<Arc<[f32]>>,
    /// Whether a row also sees the rows that follow it in the step. A text must then be in one step, whole.
    pub bidirectional: bool,
}

impl Attend {
    /// The position after the last that the row at `position` sees.
    pub fn end(&self, sequence: &Sequence, position: usize) -> usize {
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

/// The gated delta rule (Yang et al., 2024). `x` is all queries, keys and values; `inputs[1]` and `inputs[2]` have an `a`
/// and a `b` for each head of values. Such a head keeps a matrix `S`, which is zero before position 0, and at each row:
///
/// ```text
/// S *= exp(rate * softplus(a + bias))
/// S += k ⊗ (v - k · S) * sigmoid(b)
/// y  = q · S / √key_width
/// ```
///
/// Head `h` of values takes head `h % key_heads` of queries and keys, each divided by `sqrt(Σ x² + EPSILON)`.
#[derive(Clone, Debug)]
pub struct DeltaNet {
    pub key_heads: usize,
    pub key_width: usize,
    pub value_width: usize,
    /// By head of values.
    pub rates: Arc<[f32]>,
    pub biases: Arc<[f32]>,
}

impl DeltaNet {
    pub const EPSILON: f32 = 1e-6;

    pub fn value_heads(&self) -> usize {
        self.rates.len()
    }

    pub fn input_width(&self) -> usize {
        2 * self.key_heads * self.key_width + self.value_heads() * self.value_width
    }

    /// Where a head's query, key and value start in `x`.
    pub fn columns(&self, head: usize) -> [usize; 3] {
        let (all, own) = (self.key_heads * self.key_width, head % self.key_heads * self.key_width);
        [own, all + own, 2 * all + head * self.value_width]
    }

    /// What `S` is multiplied by.
    pub fn decay(&self, head: usize, a: f32) -> f32 {
        let x = a + self.biases[head];
        (self.rates[head] * (x.max(0.0) + (-x.abs()).exp().ln_1p())).exp()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Input(usize),
    Constant(f32),
    Add(Box<Expr>, Box<Expr>),
    Mul(Box<Expr>, Box<Expr>),
    Apply(Activation, Box<Expr>),
}

impl Expr {
    /// The expression with `replace(i)` in place of each input `i`.
    pub(crate) fn with_inputs(&self, replace: &impl Fn(usize) -> Self) -> Self {
        let inner = |expr: &Self| Box::new(expr.with_inputs(replace));
        match self {
            Self::Input(index) => replace(*index),
            Self::Constant(value) => Self::Constant(*value),
            Self::Add(left, right) => Self::Add(inner(left), inner(right)),
            Self::Mul(left, right) => Self::Mul(inner(left), inner(right)),
            Self::Apply(activation, argument) => Self::Apply(*activation, inner(argument)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// `x / (1 + e⁻ˣ)`.
    Silu,
    /// `x * (1 + erf(x / √2)) / 2`.
    Gelu,
    /// `x * (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2`.
    GeluTanh,
    Tanh,
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid,
    /// `c / (1 + exp(-SWISH_SLOPE c))`, where `c = min(x, CAP)`.
    CappedSwish,
    /// `clamp(x, -CAP, CAP) + 1`.
    CappedShift,
}

impl Activation {
    pub const CAP: f32 = 7.0;
    pub const SWISH_SLOPE: f32 = 1.702;
}
