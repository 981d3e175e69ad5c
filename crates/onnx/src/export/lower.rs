//! Turns a program's nodes into a graph's.

use std::collections::HashMap;

use half::f16;
use vicugna_formats::Tensor;
use vicugna_program::{Attend, CacheFormat, CacheFormats, CacheShape, Finish, Linear, Node, Op, Program, RowSet};

use super::graph::Graph;
use super::proto::{Attribute, Dimension};
use super::{Export, Feed, Matrix, Past};
use crate::{Dialect, Element};

/// What the program has that no graph runs.
type Refusal = &'static str;

pub fn lower(program: &Program, formats: CacheFormats, dialect: Dialect) -> Result<Export, Refusal> {
    let element = |format| match format {
        CacheFormat::F16 => Ok(Element::F16),
        CacheFormat::F32 => Ok(Element::F32),
        _ => Err("a quantised cache"),
    };
    let (graph, elements) = (Graph::new(dialect), [element(formats.keys)?, element(formats.values)?]);
    let (feeds, tables, matrices, pasts, new_rows, caches, masks) = Default::default();
    let mut lowering =
        Lowering { program, graph: &graph, elements, feeds, tables, matrices, pasts, new_rows, caches, masks };
    let mut names = vec![String::new(); program.shapes.len()];
    for node in &program.nodes {
        let made = lowering.node(node, &Vec::from_iter(node.inputs.iter().map(|input| names[input.0].as_str())))?;
        node.outputs.iter().zip(made).for_each(|(output, name)| names[output.0] = name);
    }

    let Lowering { feeds, tables, matrices, pasts, new_rows, .. } = lowering;
    let results = program.results().map(|value| (names[value.0].clone(), RowSet::Wanted, program.shape(value).width));
    let new_width = pasts.iter().map(|past| past.heads * past.width).sum();
    let new_rows = (!pasts.is_empty()).then(|| (graph.join(&new_rows), RowSet::All, new_width));
    for (index, (name, set, width)) in results.chain(new_rows).enumerate() {
        graph.output(&format!("output{index}"), &name, Element::F32, &[rows(set), width.into()]);
    }
    Ok(Export { model: graph.finish(), matrices, dialect, feeds, tables, pasts })
}

fn rows(set: RowSet) -> Dimension {
    format!("{set:?}Rows").into()
}

fn positions(pool: usize) -> Dimension {
    format!("Positions{pool}").into()
}

struct Lowering<'a> {
    program: &'a Program,
    graph: &'a Graph,
    /// Of keys, and of values.
    elements: [Element; 2],
    feeds: Vec<Feed>,
    tables: Vec<Tensor>,
    matrices: Vec<Matrix>,
    pasts: Vec<Past>,
    new_rows: Vec<String>,
    /// The keys and the values, with the new rows.
    caches: HashMap<usize, [String; 2]>,
    /// By their feed, and how often they repeat it.
    masks: HashMap<(String, usize), String>,
}

impl Lowering<'_> {
    fn node(&mut self, node: &Node, inputs: &[&str]) -> Result<Vec<String>, Refusal> {
        let graph = self.graph;
        let shape = self.program.shape(*node.outputs.first().unwrap_or_else(|| &node.inputs[0]));
        Ok(vec![match &node.op {
            Op::Input => self.feed(Feed::Rows(shape.width)),
            Op::Embed(table, index) => {
                self.tables.push(table.clone());
                self.feed(Feed::Entries(self.tables.len() - 1, *index))
            }
            Op::Linear(linear) => return Ok(self.linear(linear, inputs)),
            Op::Norm(norm) => graph.norm(norm, inputs[0], shape.width),
            Op::Rope(rope) => {
                let [cosines, sines] =
                    [Feed::Cosines, Feed::Sines].map(|feed| self.feed(feed(rope.clone(), shape.rows)));
                graph.rope(rope, inputs[0], shape.width, &cosines, &sines)
            }
            Op::Map(expr) => graph.map(expr, inputs),
            Op::Spread => graph.op("Tile", &[inputs[0], &graph.integers(&[1, shape.width as i64])]),
            Op::Columns(runs) => graph.join(&Vec::from_iter(runs.iter().map(|(input, columns)| {
                let [start, end, axis] = &[columns.start, columns.end, 1].map(|at| graph.integers(&[at as i64]));
                graph.op("Slice", &[inputs[*input], start, end, axis])
            }))),
            Op::Weigh(adapter) => graph.mul(inputs[0], &self.feed(Feed::Strength(*adapter))),
            Op::Rows => graph.gather(inputs[0], &self.feed(Feed::Wanted), 0),
            Op::KvWrite(cache) => {
                let CacheShape { heads, key_width, value_width, pool, is_latent: false } = self.program.caches[*cache]
                else {
                    return Err("latent attention");
                };
                let past = |side: usize| Past {
                    pool,
                    heads,
                    width: [key_width, value_width][side],
                    element: self.elements[side],
                };
                let stored = [(past(0), inputs[0]), (past(1), inputs[1])].map(|(past, x)| self.store(past, x));
                self.caches.insert(*cache, stored);
                return Ok(Vec::new());
            }
            Op::Attend(Attend { sinks: Some(_), .. }) => return Err("attention sinks"),
            Op::Attend(attend) => self.attend(attend, inputs[0], shape.rows, shape.width),
            other => return Err(other.name()),
        }])
    }

    /// Nodes share a feed.
    fn feed(&mut self, feed: Feed) -> String {
        if let Some(index) = self.feeds.iter().position(|known| *known == feed) {
            return format!("input{index}");
        }
        let (all, one) = (rows(RowSet::All), Dimension::from(1));
        let (element, dimensions) = match &feed {
            Feed::Rows(width) => (Element::F32, vec![all, (*width).into()]),
            Feed::Entries(table, _) => (Element::F32, vec![all, self.tables[*table].columns().into()]),
            Feed::Wanted => (Element::I64, vec![rows(RowSet::Wanted)]),
            Feed::Strength(_) => (Element::F32, vec![one]),
            Feed::Cosines(rope, set) | Feed::Sines(rope, set) => {
                (Element::F32, vec![rows(*set), one, rope.head_width.into()])
            }
            Feed::Places { heads, .. } => (Element::I64, vec![all, (*heads).into(), 3.into()]),
            Feed::Mask { pool, rows: set, .. } => (Element::F32, vec![rows(*set), positions(*pool)]),
        };
        let name = format!("input{}", self.feeds.len());
        self.graph.input(&name, element, &dimensions);
        self.feeds.push(feed);
        name
    }

    fn linear(&mut self, Linear { norm, projections, finish }: &Linear, inputs: &[&str]) -> Vec<String> {
        let (graph, width) = (self.graph, projections[0].weight.columns());
        let x = norm.as_ref().map_or_else(|| inputs[0].into(), |norm| graph.norm(norm, inputs[0], width));
        let products = Vec::from_iter(projections.iter().map(|projection| {
            let matrix = Matrix::new(&projection.weight, self.matrices.len(), graph.dialect);
            graph.biased(self.matrices.push_mut(matrix).product(graph, &x), projection.bias.as_deref())
        }));
        vec![match *finish {
            Finish::Separate => return products,
            Finish::Residual => graph.add(inputs[1], &products[0]),
            Finish::Activate(activation) => graph.activate(activation, &products[0]),
            Finish::Gate(first, second) => {
                let up = second.map_or_else(|| products[1].clone(), |second| graph.activate(second, &products[1]));
                graph.mul(&graph.activate(first, &products[0]), &up)
            }
        }]
    }

    /// Returns the present, in `f32`.
    fn store(&mut self, past @ Past { pool, heads, width, element }: Past, x: &str) -> String {
        let (graph, index) = (self.graph, self.pasts.len());
        let (name, dimensions) = (format!("past{index}"), [heads.into(), 1.into(), positions(pool), width.into()]);
        graph.input(&name, element, &dimensions);
        // A runtime's clip may turn NaN into a number, so the difference brings it back.
        let in_range = || graph.add(&graph.clip(x, f16::MIN.into(), f16::MAX.into()), &graph.op("Sub", &[x, x]));
        let x = if element == Element::F16 { in_range() } else { x.into() };
        let new = graph.cast(&graph.reshape(&x, &[None, Some(heads), Some(width)]), element);
        let present = graph.op("ScatterND", &[&name, &self.feed(Feed::Places { pool, heads }), &new]);
        graph.output(&format!("present{index}"), &present, element, &dimensions);
        self.pasts.push(past);
        self.new_rows.push(x);
        graph.cast(&present, Element::F32)
    }

    /// The query heads that share a head of the cache become further rows, so that it is not repeated.
    fn attend(&mut self, attend: &Attend, queries: &str, rows: RowSet, width: usize) -> String {
        let CacheShape { heads, key_width, value_width, pool, .. } = self.program.caches[attend.cache];
        let (graph, group) = (self.graph, width / value_width / heads);
        let mask = self.feed(Feed::Mask { pool, rows, bidirectional: attend.bidirectional });
        let repeated = |(mask, _): &(String, usize)| graph.op("Tile", &[mask, &graph.integers(&[group as i64, 1])]);
        let mask = self.masks.entry((mask, group)).or_insert_with_key(repeated);
        let [keys, values] = &self.caches[&attend.cache];

        // OpenVINO's attention turns NaN into zero. This brings back that of a query, and the host that of the cache.
        let nan_or_zero = graph.reduce("ReduceMean", &graph.op("Sub", &[queries, queries]));
        let queries = graph.reshape(queries, &[None, Some(heads * group), Some(key_width)]);
        let queries =
            graph.reshape(&graph.transpose(&queries, &[1, 0, 2]), &[Some(heads), Some(1), None, Some(key_width)]);
        let y = match graph.dialect {
            Dialect::Fused => graph.op_with(
                "Attention",
                &[&queries, keys, values, mask],
                &[Attribute::of_float("scale", attend.scale)],
            ),
            Dialect::Plain => {
                let queries = graph.mul(&queries, &graph.scalar(attend.scale));
                let scores = graph.op("MatMul", &[&queries, &graph.transpose(keys, &[0, 1, 3, 2])]);
                graph.op("MatMul", &[&graph.op("Softmax", &[&graph.add(&scores, mask)]), values])
            }
        };
        let y = graph.reshape(&y, &[Some(heads * group), None, Some(value_width)]);
        graph.add(&graph.reshape(&graph.transpose(&y, &[1, 0, 2]), &[None, Some(width)]), &nan_or_zero)
    }
}
