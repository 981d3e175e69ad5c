use crate::{Attend, CacheFormat, Index, Op, PAGE_TOKENS};
use vicugna_formats::Tensor;

/// Ops in the order in which they run. Each value is written once, before it is read.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub nodes: Vec<Node>,
    /// By value.
    pub shapes: Vec<Shape>,
    pub caches: Vec<CacheShape>,
    /// The window of each pool of pages. Caches with one window share a pool, and so a sequence's page table.
    pub pools: Vec<Option<usize>>,
    /// The places where the program can be [cut](crate::passes::cut).
    pub marks: Vec<(String, Value)>,
    /// Holds the wanted rows.
    pub output: Value,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Value(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub rows: RowSet,
    pub width: usize,
}

/// Which of a step's rows a value holds, sequence after sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowSet {
    All,
    Wanted,
}

/// The keys and values of one attention layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheShape {
    pub heads: usize,
    pub key_width: usize,
    pub value_width: usize,
    pub pool: usize,
}

impl Program {
    pub fn shape(&self, value: Value) -> Shape {
        self.shapes[value.0]
    }

    pub fn output_width(&self) -> usize {
        self.shape(self.output).width
    }

    /// The bytes of keys and values in one page of a pool.
    pub fn page_bytes(&self, pool: usize, format: CacheFormat) -> usize {
        let caches = self.caches.iter().filter(|cache| cache.pool == pool);
        let numbers: usize = caches.map(|cache| cache.heads * (cache.key_width + cache.value_width)).sum();
        numbers * PAGE_TOKENS * format.bytes()
    }

    /// Whether sequences need a state slot.
    pub fn is_recurrent(&self) -> bool {
        self.nodes.iter().any(|node| node.op.is_recurrent())
    }

    /// The recurrent state of one slot.
    pub fn state_bytes(&self) -> usize {
        let numbers = self.nodes.iter().map(|node| match &node.op {
            Op::CausalConv(conv) => conv.weight.len(),
            Op::DeltaNet(net) => net.value_heads() * net.key_width * net.value_width,
            _ => 0,
        });
        numbers.sum::<usize>() * size_of::<f32>()
    }

    /// Whether a text must be in one step, whole, and shares nothing with one that starts alike.
    pub fn is_bidirectional(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.op, Op::Attend(Attend { bidirectional: true, .. })))
    }

    /// How many entries `index` can pick from, if the program has such a table.
    pub fn table_len(&self, index: Index) -> Option<usize> {
        self.nodes.iter().find_map(|node| match &node.op {
            Op::Embed(table, own) if *own == index => Some(table.rows()),
            _ => None,
        })
    }

    /// The weights of its products.
    pub fn matrices(&self) -> impl Iterator<Item = &Tensor> {
        let linears = self.nodes.iter().filter_map(|node| match &node.op {
            Op::Linear(linear) | Op::ExpertLinear(linear) => Some(linear),
            _ => None,
        });
        linears.flat_map(|linear| &linear.projections).map(|projection| &projection.weight)
    }

    pub(crate) fn new_value(&mut self, shape: Shape) -> Value {
        self.shapes.push(shape);
        Value(self.shapes.len() - 1)
    }

    /// Appends an op with one output.
    pub(crate) fn push(&mut self, op: Op, inputs: Vec<Value>, shape: Shape) -> Value {
        let output = self.new_value(shape);
        self.nodes.push(Node { op, inputs, outputs: vec![output] });
        output
    }

    /// Makes the wanted rows of `value` the program's output.
    pub(crate) fn end_with(&mut self, value: Value) {
        self.output = self.push(Op::Rows, vec![value], Shape { rows: RowSet::Wanted, ..self.shape(value) });
    }
}
