//! Folds small ops into the products beside them, so that a layer takes few passes over memory and few barriers.

use crate::{Activation, Expr, Finish, Linear, Node, Op, Program, Value};
use std::cmp::Ordering;

pub fn fuse(program: &mut Program) {
    let rules: [fn(&mut Graph, usize) -> Option<()>; 6] = [gate, activated, residual, siblings, norm, maps];
    let mut graph = Graph::new(program);
    for rule in rules {
        for index in 0..graph.nodes.len() {
            rule(&mut graph, index);
        }
    }
    program.nodes = graph.nodes.into_iter().flatten().collect();
}

/// `activation(linear(x)) * linear(x)`.
fn gate(graph: &mut Graph, index: usize) -> Option<()> {
    let [left, right] = graph.operands(index, Expr::Mul)?;
    let (applied, activation, gate, up) = [(left, right), (right, left)].into_iter().find_map(|(gate, up)| {
        let applied = graph.private_writer(gate)?;
        let (activation, gate) = graph.activated_product(applied)?;
        Some((applied, activation, gate, graph.private_product(up)?))
    })?;
    (graph.node(gate)?.inputs == graph.node(up)?.inputs).then_some(())?;
    let (outputs, _) = (graph.remove(index).outputs, graph.remove(applied));
    let ((mut linear, gate), (up, _)) = (graph.remove_linear(gate), graph.remove_linear(up));
    linear.projections.extend(up.projections);
    linear.finish = Finish::Gate(activation, None);
    graph.insert(index, Node { op: Op::Linear(linear), inputs: gate.inputs, outputs });
    Some(())
}

/// `activation(linear(x))`.
fn activated(graph: &mut Graph, index: usize) -> Option<()> {
    let (activation, product) = graph.activated_product(index)?;
    let (outputs, (linear, Node { inputs, .. })) = (graph.remove(index).outputs, graph.remove_linear(product));
    let op = Op::Linear(Linear { finish: Finish::Activate(activation), ..linear });
    graph.insert(index, Node { op, inputs, outputs });
    Some(())
}

/// `x + linear(h)`.
fn residual(graph: &mut Graph, index: usize) -> Option<()> {
    let [left, right] = graph.operands(index, Expr::Add)?;
    let sides = [(left, right), (right, left)];
    let (base, product) = sides.into_iter().find_map(|(base, term)| Some((base, graph.private_product(term)?)))?;
    let (outputs, (linear, product)) = (graph.remove(index).outputs, graph.remove_linear(product));
    let op = Op::Linear(Linear { finish: Finish::Residual, ..linear });
    graph.insert(index, Node { op, inputs: vec![product.inputs[0], base], outputs });
    Some(())
}

/// Products of one input, such as queries, keys and values.
fn siblings(graph: &mut Graph, index: usize) -> Option<()> {
    let input = graph.plain_linear(index)?.inputs[0];
    let first = *graph.readers[input.0].iter().filter(|&&reader| graph.plain_linear(reader).is_some()).min()?;
    (first < index).then_some(())?;
    let ((mut linear, mut node), (later, later_node)) = (graph.remove_linear(first), graph.remove_linear(index));
    linear.projections.extend(later.projections);
    node.outputs.extend(later_node.outputs);
    graph.insert(first, Node { op: Op::Linear(linear), ..node });
    Some(())
}

/// `linear(norm(x))`.
fn norm(graph: &mut Graph, index: usize) -> Option<()> {
    let Node { op: Op::Linear(Linear { norm: None, .. }), inputs, .. } = graph.node(index)? else { return None };
    let writer = graph.private_writer(inputs[0])?;
    let Op::Norm(norm) = graph.node(writer)?.op.clone() else { return None };
    let (linear, mut node) = graph.remove_linear(index);
    node.inputs[0] = graph.remove(writer).inputs[0];
    graph.insert(index, Node { op: Op::Linear(Linear { norm: Some(norm), ..linear }), ..node });
    Some(())
}

/// A map of a map's result.
fn maps(graph: &mut Graph, index: usize) -> Option<()> {
    const MOST_INPUTS: usize = 4;
    let Node { op: Op::Map(outer), inputs, outputs } = graph.node(index)?.clone() else { return None };
    let (place, writer, inner, more) = inputs.iter().enumerate().find_map(|(place, &input)| {
        let writer = graph.private_writer(input)?;
        let Node { op: Op::Map(inner), inputs: more, .. } = graph.node(writer)? else { return None };
        (inputs.len() + more.len() - 1 <= MOST_INPUTS).then(|| (place, writer, inner.clone(), more.clone()))
    })?;
    let expr = outer.with_inputs(&|input| match input.cmp(&place) {
        Ordering::Less => Expr::Input(input),
        Ordering::Equal => inner.with_inputs(&|own| Expr::Input(place + own)),
        Ordering::Greater => Expr::Input(input + more.len() - 1),
    });
    graph.remove(index);
    graph.remove(writer);
    let inputs = [&inputs[..place], &more, &inputs[place + 1..]].concat();
    graph.insert(index, Node { op: Op::Map(expr), inputs, outputs });
    Some(())
}

/// The nodes in their order, with gaps, and who writes and reads each value.
struct Graph {
    nodes: Vec<Option<Node>>,
    writers: Vec<usize>,
    readers: Vec<Vec<usize>>,
    results: Vec<Value>,
}

impl Graph {
    fn new(program: &mut Program) -> Self {
        let (nodes, values) = (vec![None; program.nodes.len()], program.shapes.len());
        let mut graph = Self {
            nodes,
            writers: vec![0; values],
            readers: vec![Vec::new(); values],
            results: program.results().collect(),
        };
        for (index, node) in program.nodes.drain(..).enumerate() {
            graph.insert(index, node);
        }
        graph
    }

    fn node(&self, index: usize) -> Option<&Node> {
        self.nodes[index].as_ref()
    }

    /// The inputs of a map that only joins two of them.
    fn operands(&self, index: usize, join: fn(Box<Expr>, Box<Expr>) -> Expr) -> Option<[Value; 2]> {
        let Node { op: Op::Map(expr), inputs, .. } = self.node(index)? else { return None };
        (*expr == join(Box::new(Expr::Input(0)), Box::new(Expr::Input(1)))).then(|| [inputs[0], inputs[1]])
    }

    /// For a map that only applies an activation to a product: that activation, and the product's node.
    fn activated_product(&self, index: usize) -> Option<(Activation, usize)> {
        let Node { op: Op::Map(Expr::Apply(activation, inner)), inputs, .. } = self.node(index)? else { return None };
        (**inner == Expr::Input(0)).then_some(())?;
        Some((*activation, self.private_product(inputs[0])?))
    }

    fn plain_linear(&self, index: usize) -> Option<&Node> {
        self.node(index)
            .filter(|node| matches!(node.op, Op::Linear(Linear { norm: None, finish: Finish::Separate, .. })))
    }

    /// The node that writes `value` and nothing else, if the value is read just once.
    fn private_writer(&self, value: Value) -> Option<usize> {
        let writer = self.writers[value.0];
        (self.readers[value.0].len() == 1 && !self.results.contains(&value) && self.node(writer)?.outputs == [value])
            .then_some(writer)
    }

    fn private_product(&self, value: Value) -> Option<usize> {
        self.private_writer(value).filter(|&writer| self.plain_linear(writer).is_some())
    }

    fn insert(&mut self, index: usize, node: Node) {
        node.inputs.iter().for_each(|input| self.readers[input.0].push(index));
        node.outputs.iter().for_each(|output| self.writers[output.0] = index);
        self.nodes[index] = Some(node);
    }

    fn remove(&mut self, index: usize) -> Node {
        let node = self.nodes[index].take().expect("a rule removes only nodes that it has seen");
        node.inputs.iter().for_each(|input| self.readers[input.0].retain(|&reader| reader != index));
        node
    }

    fn remove_linear(&mut self, index: usize) -> (Linear, Node) {
        let node = self.remove(index);
        let Op::Linear(linear) = node.op.clone() else { unreachable!("the rule has seen a product here") };
        (linear, node)
    }
}
