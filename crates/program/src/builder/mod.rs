//! How a model writes its program. Ops cannot fail, so that they chain like a formula; the first disagreement between
//! shapes is remembered, and [`Builder::finish`] reports it.

mod route;

pub use route::Route;

use crate::{
    Activation, Adapter, Attend, CacheShape, CausalConv, DeltaNet, Error, Expr, Finish, Index, Linear, Node, Norm, Op,
    Program, Projection, Result, Rope, RowSet, Shape, Value,
};
use std::cell::RefCell;
use std::ops::{Add, Mul, Range};
use vicugna_formats::Tensor;

#[derive(Default)]
pub struct Builder {
    program: RefCell<Program>,
    first_fault: RefCell<Option<String>>,
}

/// A value under construction: one row for each token of a step.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    builder: &'a Builder,
    value: Value,
}

/// Stored keys and values, which any later layer may attend to.
#[derive(Clone, Copy)]
pub struct Cache(usize);

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    /// The rows of `table` that the step's tokens name.
    pub fn embed(&self, table: &Tensor) -> Rows<'_> {
        self.look_up(table, Index::Token)
    }

    pub fn look_up(&self, table: &Tensor, index: Index) -> Rows<'_> {
        self.require_matrix(table);
        self.push(Op::Embed(table.clone(), index), &[], table.columns())
    }

    /// Rows that the step brings ready.
    pub fn input(&self, width: usize) -> Rows<'_> {
        self.push(Op::Input, &[], width)
    }

    /// Stores `keys` and `values` of `heads` heads each. With a `window`, a row sees that many positions, its own
    /// included.
    pub fn cache(&self, keys: Rows, values: Rows, heads: usize, window: Option<usize>) -> Cache {
        self.add_cache(&[keys, values], values.width(), heads, window)
    }

    /// Stores one head of `keys`, whose first columns also serve as the values.
    pub fn latent_cache(&self, keys: Rows, value_width: usize) -> Cache {
        self.require(value_width <= keys.width(), || {
            format!("keys of width {} hold no values of {value_width}", keys.width())
        });
        self.add_cache(&[keys], value_width, 1, None)
    }

    fn add_cache(&self, stored: &[Rows], values_width: usize, heads: usize, window: Option<usize>) -> Cache {
        let keys_width = stored[0].width();
        self.require(divides(heads, keys_width) && divides(heads, values_width), || {
            format!("keys of width {keys_width} and values of width {values_width} do not make {heads} heads")
        });
        self.require(window != Some(0), || "an attention window of 0 sees nothing".into());
        let mut program = self.program.borrow_mut();
        let pool = program.pools.iter().position(|&pool| pool == window).unwrap_or_else(|| {
            program.pools.push(window);
            program.pools.len() - 1
        });
        let (heads, index) = (heads.max(1), program.caches.len());
        let (key_width, value_width) = (keys_width / heads, values_width / heads);
        program.caches.push(CacheShape { heads, key_width, value_width, is_latent: stored.len() == 1, pool });
        program.nodes.push(Node {
            op: Op::KvWrite(index),
            inputs: stored.iter().map(|rows| rows.value).collect(),
            outputs: vec![],
        });
        Cache(index)
    }

    /// The program that gives the wanted rows of `output`.
    pub fn finish(&self, output: Rows) -> Result<Program> {
        if let Some(fault) = self.first_fault.take() {
            return Err(Error::Shape(fault));
        }
        let mut program = self.program.take();
        program.output = program.wanted(output.value);
        Ok(program)
    }

    fn push(&self, op: Op, inputs: &[Rows], width: usize) -> Rows<'_> {
        self.require(width > 0, || format!("{} has no columns", op.name()));
        let inputs = inputs.iter().map(|rows| rows.value).collect();
        Rows { builder: self, value: self.program.borrow_mut().push(op, inputs, Shape { rows: RowSet::All, width }) }
    }

    fn require(&self, holds: bool, fault: impl FnOnce() -> String) {
        if !holds {
            self.first_fault.borrow_mut().get_or_insert_with(fault);
        }
    }

    fn require_matrix(&self, tensor: &Tensor) {
        self.require(matches!(tensor.shape(), [(1..), (1..)]), || format!("{} is no matrix", describe(tensor)));
    }
}

impl Rows<'_> {
    pub fn width(self) -> usize {
        self.builder.program.borrow().shape(self.value).width
    }

    /// Notes that this is a layer's output. Devices share a program by layers.
    pub fn end_layer(self) -> Self {
        self.builder.program.borrow_mut().layer_ends.push(self.value);
        self
    }

    /// Makes these the program's [states](Program::states).
    pub fn report_as_states(self) {
        let mut program = self.builder.program.borrow_mut();
        program.states = Some(program.wanted(self.value));
    }

    pub fn linear(self, weight: &Tensor, bias: Option<&Tensor>) -> Self {
        self.builder.require_matrix(weight);
        self.require_fit(weight, weight.columns() == self.width());
        if let Some(bias) = bias {
            let fault = || format!("{} does not fit {}", describe(bias), describe(weight));
            self.builder.require(bias.shape() == [weight.rows()], fault);
        }
        let linear = Linear { norm: None, projections: vec![Projection::new(weight, bias)], finish: Finish::Separate };
        self.builder.push(Op::Linear(linear), &[self], weight.rows())
    }

    /// Normalises each run of as many columns as `weight` has: the whole row, or every head.
    pub fn rms_norm(self, weight: &Tensor, epsilon: f32) -> Self {
        self.norm(weight, None, epsilon, false)
    }

    pub fn layer_norm(self, weight: &Tensor, bias: Option<&Tensor>, epsilon: f32) -> Self {
        self.norm(weight, bias, epsilon, true)
    }

    pub fn rope(self, rope: &Rope) -> Self {
        let (width, head, turned) = (self.width(), rope.head_width, 2 * rope.frequencies.len());
        self.builder.require(divides(head, width) && turned <= head, || {
            format!("cannot turn {turned} columns of heads of width {head} in rows of width {width}")
        });
        self.same_width(Op::Rope(rope.clone()))
    }

    /// Attends to `cache` with these rows as the queries.
    pub fn attend(self, cache: Cache, scale: f32) -> Self {
        self.attend_with_sinks(cache, scale, None)
    }

    pub fn attend_with_sinks(self, cache: Cache, scale: f32, sinks: Option<&Tensor>) -> Self {
        self.attention(Attend {
            cache: cache.0,
            scale,
            sinks: sinks.map(|sinks| sinks.to_f32().into()),
            bidirectional: false,
        })
    }

    /// As [`Rows::attend`], for an encoder.
    pub fn attend_both_ways(self, cache: Cache, scale: f32) -> Self {
        self.attention(Attend { cache: cache.0, scale, sinks: None, bidirectional: true })
    }

    fn attention(self, op: Attend) -> Self {
        let CacheShape { heads, key_width, value_width, .. } = self.builder.program.borrow().caches[op.cache];
        let width = self.width();
        self.builder.require(divides(heads * key_width, width), || {
            format!("queries of width {width} cannot share {heads} key heads of width {key_width}")
        });
        let query_heads = width / key_width.max(1);
        self.builder.require(op.sinks.iter().all(|sinks| sinks.len() == query_heads), || {
            format!("the sinks do not fit {query_heads} heads")
        });
        self.builder.push(Op::Attend(op), &[self], query_heads * value_width)
    }

    /// `weight` is `[width, taps]`.
    pub fn causal_conv(self, weight: &Tensor) -> Self {
        self.builder.require_matrix(weight);
        self.require_fit(weight, weight.rows() == self.width());
        self.same_width(Op::CausalConv(CausalConv { weight: weight.to_f32().into(), taps: weight.columns() }))
    }

    pub fn delta_net(self, net: DeltaNet, a: Self, b: Self) -> Self {
        let heads = net.value_heads();
        let fits = self.width() == net.input_width() && [a.width(), b.width(), net.biases.len()] == [heads; 3];
        self.builder.require(fits && divides(net.key_heads, heads) && net.key_width > 0, || {
            format!("rows of width {} do not make a delta net of {} and {heads} heads", self.width(), net.key_heads)
        });
        let width = heads * net.value_width;
        self.builder.push(Op::DeltaNet(net), &[self, a, b], width)
    }

    /// Repeats a single column.
    pub fn spread(self, width: usize) -> Self {
        self.builder.require(self.width() == 1, || format!("cannot spread rows of width {}", self.width()));
        self.builder.push(Op::Spread, &[self], width)
    }

    pub fn columns(self, columns: Range<usize>) -> Self {
        let width = self.width();
        self.builder.require(columns.end <= width, || format!("rows of width {width} have no columns {columns:?}"));
        self.builder.push(Op::Columns(vec![(0, columns.clone())]), &[self], columns.len())
    }

    /// Follows each of its `heads` with the same head of `other`.
    pub fn join(self, other: Self, heads: usize) -> Self {
        let widths = [self.width(), other.width()];
        self.builder.require(widths.iter().all(|&width| divides(heads, width)), || {
            format!("rows of widths {widths:?} do not make {heads} heads")
        });
        let run = |head: usize, input: usize| (input, head * widths[input] / heads..(head + 1) * widths[input] / heads);
        let runs = (0..heads).flat_map(|head| [run(head, 0), run(head, 1)]).collect();
        self.builder.push(Op::Columns(runs), &[self, other], widths[0] + widths[1])
    }

    pub fn weigh(self, adapter: Adapter) -> Self {
        self.same_width(Op::Weigh(adapter))
    }

    pub fn activate(self, activation: Activation) -> Self {
        self.same_width(Op::Map(Expr::Apply(activation, Box::new(Expr::Input(0)))))
    }

    fn norm(self, weight: &Tensor, bias: Option<&Tensor>, epsilon: f32, centers: bool) -> Self {
        self.require_fit(weight, weight.shape().len() == 1 && divides(weight.columns(), self.width()));
        bias.inspect(|bias| self.require_fit(bias, bias.shape() == weight.shape()));
        let bias = bias.map(|bias| bias.to_f32().into());
        self.same_width(Op::Norm(Norm { weight: weight.to_f32().into(), bias, epsilon, centers }))
    }

    fn same_width(self, op: Op) -> Self {
        self.builder.push(op, &[self], self.width())
    }

    fn zip(self, other: Self, join: fn(Box<Expr>, Box<Expr>) -> Expr) -> Self {
        let (left, right) = (self.width(), other.width());
        self.builder.require(left == right, || format!("cannot combine rows of widths {left} and {right}"));
        self.builder.push(Op::Map(join(Box::new(Expr::Input(0)), Box::new(Expr::Input(1)))), &[self, other], left)
    }

    fn require_fit(self, weight: &Tensor, fits: bool) {
        self.builder.require(fits, || format!("{} does not fit rows of width {}", describe(weight), self.width()));
    }
}

impl Add for Rows<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, Expr::Add)
    }
}

impl Mul for Rows<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.zip(other, Expr::Mul)
    }
}

impl Mul<f32> for Rows<'_> {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        self.same_width(Op::Map(Expr::Mul(Box::new(Expr::Input(0)), Box::new(Expr::Constant(factor)))))
    }
}

fn divides(part: usize, whole: usize) -> bool {
    part > 0 && whole.is_multiple_of(part)
}

fn describe(tensor: &Tensor) -> String {
    format!("tensor `{}` of shape {:?}", tensor.name(), tensor.shape())
}
