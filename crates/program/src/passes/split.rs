//! A program as parts that run in turn, each on one device.

use std::collections::HashMap;

use crate::{Node, Op, Program, RowSet, Shape, Value};

/// It keeps the pools of the whole, so it runs the same steps, except that all parts but the last must want every row.
#[derive(Clone, Debug)]
pub struct Part {
    pub device: usize,
    pub program: Program,
    /// The whole program's values that lie side by side in its ready rows, and in its output. The first part takes the
    /// whole's ready rows, and the last gives its results.
    pub takes: Vec<Value>,
    pub gives: Vec<Value>,
}

/// `devices` has one for each node. Each part that attends to a cache keeps one of its own.
pub fn split(whole: &Program, devices: &[usize]) -> Vec<Part> {
    let is_late = |node: &Node| node.outputs.iter().any(|&output| whole.shape(output).rows == RowSet::Wanted);
    let nodes = whole.nodes.iter().zip(devices.iter().copied()).filter(|(node, _)| !matches!(node.op, Op::KvWrite(_)));
    let mut nodes = Vec::from_iter(nodes);
    nodes.sort_by_key(|(node, _)| (is_late(node), !node.inputs.is_empty(), !matches!(node.op, Op::Input)));
    let runs = Vec::from_iter(nodes.chunk_by(|before, (node, device)| before.1 == *device || is_late(node)));
    if let [run] = runs[..] {
        return vec![Part { device: run[0].1, program: whole.clone(), takes: Vec::new(), gives: Vec::new() }];
    }

    let (mut parts, mut needed) = (Vec::new(), Vec::new());
    for run in runs.into_iter().rev() {
        let nodes = with_stores(whole, run.iter().map(|(node, _)| *node));
        let made = Vec::from_iter(nodes.iter().flat_map(|node| node.outputs.iter().copied()));
        let gives = Vec::from_iter(needed.extract_if(.., |value| made.contains(value)));
        if gives.is_empty() && !parts.is_empty() {
            continue;
        }
        let mut takes =
            Vec::from_iter(nodes.iter().flat_map(|node| &node.inputs).filter(|input| !made.contains(input)).copied());
        takes.sort_by_key(|value| value.0);
        takes.dedup();
        needed.retain(|value| !takes.contains(value));
        needed.extend(&takes);
        parts.push(Part { device: run[0].1, program: assemble(whole, nodes, &takes, &gives), takes, gives });
    }
    parts.reverse();
    parts
}

/// `nodes`, with the writing of each cache before its first reading.
fn with_stores<'a>(whole: &'a Program, nodes: impl Iterator<Item = &'a Node>) -> Vec<&'a Node> {
    let (mut all, mut stored) = (Vec::new(), Vec::new());
    for node in nodes {
        if let Op::Attend(attend) = &node.op
            && !stored.contains(&attend.cache)
        {
            stored.push(attend.cache);
            all.extend(whole.nodes.iter().find(|node| matches!(node.op, Op::KvWrite(cache) if cache == attend.cache)));
        }
        all.push(node);
    }
    all
}

fn assemble(whole: &Program, nodes: Vec<&Node>, takes: &[Value], gives: &[Value]) -> Program {
    let mut part = Program { pools: whole.pools.clone(), ..Program::default() };
    let (mut own, mut caches) = (HashMap::new(), HashMap::new());
    let joined = |values: &[Value]| Shape {
        rows: RowSet::All,
        width: values.iter().map(|&value| whole.shape(value).width).sum(),
    };
    if !takes.is_empty() {
        let (input, mut start) = (part.push(Op::Input, Vec::new(), joined(takes)), 0);
        for &value in takes {
            let (shape, columns) = (whole.shape(value), start..start + whole.shape(value).width);
            start = columns.end;
            own.insert(
                value,
                if takes.len() == 1 { input } else { part.push(Op::Columns(vec![(0, columns)]), vec![input], shape) },
            );
        }
    }
    for mut node in nodes.into_iter().cloned() {
        node.inputs.iter_mut().for_each(|input| *input = own[input]);
        for output in &mut node.outputs {
            *output = *own.entry(*output).or_insert_with(|| part.new_value(whole.shape(*output)));
        }
        match &mut node.op {
            Op::KvWrite(cache) => {
                caches.insert(*cache, part.caches.len());
                part.caches.push(whole.caches[*cache]);
                *cache = caches[cache];
            }
            Op::Attend(attend) => attend.cache = caches[&attend.cache],
            _ => {}
        }
        part.nodes.push(node);
    }
    part.output = match gives {
        [] => own[&whole.output],
        [value] => part.wanted(own[value]),
        _ => {
            let runs = gives.iter().enumerate().map(|(input, &value)| (input, 0..whole.shape(value).width)).collect();
            let all = part.push(Op::Columns(runs), gives.iter().map(|value| own[value]).collect(), joined(gives));
            part.wanted(all)
        }
    };
    part.layer_ends =
        whole.layer_ends.iter().filter(|end| !takes.contains(end)).filter_map(|end| own.get(end)).copied().collect();
    Program { states: whole.states.and_then(|states| own.get(&states).copied()), ..part }
}
