use crate::{Attend, CacheFormats, Index, Op, PAGE_TOKENS};
use serde::{Deserialize, Serialize};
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
    /// Each layer's output.
    pub layer_ends: Vec<Value>,
    /// Holds the wanted rows.
    pub output: Value,
    /// The wanted rows of a second value: the hidden states from which a model's own drafter goes on.
    pub states: Option<Value>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
}

impl Node {
    /// Whether a row reads only some of its weights.
    pub fn is_routed(&self) -> bool {
        matches!(self.op, Op::ExpertLinear(_)) && self.inputs.len() > 1
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// Whether a value is just the start of its key, and is not stored again.
    pub is_latent: bool,
    pub pool: usize,
}

impl Program {
    pub fn shape(&self, value: Value) -> Shape {
        self.shapes[value.0]
    }

    pub fn output_width(&self) -> usize {
        self.shape(self.output).width
    }

    /// Zero if it takes no ready rows.
    pub fn input_width(&self) -> usize {
        self.nodes.iter().find(|node| matches!(node.op, Op::Input)).map_or(0, |node| self.shape(node.outputs[0]).width)
    }

    /// The bytes of keys and values in one page of a pool.
    pub fn page_bytes(&self, pool: usize, CacheFormats { keys, values }: CacheFormats) -> usize {
        let head = |cache: &CacheShape| {
            keys.bytes(cache.key_width) + if cache.is_latent { 0 } else { values.bytes(cache.value_width) }
        };
        PAGE_TOKENS
            * self
                .caches
                .iter()
                .filter(|cache| cache.pool == pool)
                .map(|cache| cache.heads * head(cache))
                .sum::<usize>()
    }

    /// The values that outlast a step.
    pub fn results(&self) -> impl Iterator<Item = Value> + use<> {
        std::iter::once(self.output).chain(self.states)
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

    /// By node. What follows the last layer counts as one more.
    pub fn layers(&self) -> impl Iterator<Item = usize> {
        self.nodes.iter().scan(0, |layer, node| {
            let ends = self.layer_ends.get(*layer).is_some_and(|end| node.outputs.contains(end));
            Some(std::mem::replace(layer, *layer + usize::from(ends)))
        })
    }

    /// The weights of its products.
    pub fn matrices(&self) -> impl Iterator<Item = &Tensor> {
        self.nodes.iter().flat_map(|node| node.op.matrices())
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

    /// Appends the op that picks the wanted rows of `value`.
    pub(crate) fn wanted(&mut self, value: Value) -> Value {
        self.push(Op::Rows, vec![value], Shape { rows: RowSet::Wanted, ..self.shape(value) })
    }
}
