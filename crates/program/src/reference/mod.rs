//! The plain interpreter: slow, and as close to each op's formula as code can be.

mod formulas;

use crate::{
    Attend, Backend, CacheFormats, Chore, Executor, Histories, Immediate, Interpreter, Limits, Node, Op, PAGE_TOKENS,
    PageId, Program, Result, RowSet, Sequence, States, Step,
};
use std::collections::HashMap;

/// The back end that others are compared with. It runs a program as given, with no pass applied.
pub struct Reference;

impl Backend for Reference {
    fn compile(&self, program: &Program, limits: Limits) -> Result<Box<dyn Executor>> {
        let histories = program.nodes.iter().filter_map(|node| match &node.op {
            Op::CausalConv(conv) => {
                let width = program.shape(node.inputs[0]).width;
                Some((node.outputs[0].0, Histories::new(limits.slots, conv.taps - 1, width)))
            }
            _ => None,
        });
        let matrices = program.nodes.iter().filter_map(|node| {
            let Op::DeltaNet(net) = &node.op else { return None };
            let (size, width) =
                (net.value_heads() * net.key_width * net.value_width, net.input_width() + 2 * net.value_heads());
            Some((node.outputs[0].0, States::new(limits.slots, size, width)))
        });
        let (histories, matrices) = (histories.collect(), matrices.collect());
        let state = State { formats: limits.cache, pages: HashMap::new(), histories, matrices };
        Ok(Box::new(Immediate::new(Machine { program: program.clone(), state }, program, limits)))
    }
}

type Matrix = Vec<Vec<f32>>;

struct Machine {
    program: Program,
    state: State,
}

struct State {
    formats: CacheFormats,
    /// By cache and page: the key and the value of each position.
    pages: HashMap<(usize, PageId), [[Vec<f32>; 2]; PAGE_TOKENS]>,
    /// By their op's output value.
    histories: HashMap<usize, Histories>,
    matrices: HashMap<usize, States>,
}

impl Interpreter for Machine {
    fn run(&mut self, step: &Step, results: &mut [Vec<f32>; 2]) -> Result<()> {
        for &chore in &step.chores {
            self.state.do_chore(&self.program, chore);
        }
        let mut values = vec![Matrix::new(); self.program.shapes.len()];
        for node in &self.program.nodes {
            let inputs: Vec<&Matrix> = node.inputs.iter().map(|input| &values[input.0]).collect();
            let results = self.state.evaluate(&self.program, step, node, &inputs);
            for (output, result) in node.outputs.iter().zip(results) {
                values[output.0] = result;
            }
        }
        results.iter_mut().zip(self.program.results()).for_each(|(result, value)| *result = values[value.0].concat());
        Ok(())
    }
}

impl State {
    fn do_chore(&mut self, program: &Program, chore: Chore) {
        self.histories.values_mut().for_each(|histories| histories.do_chore(chore));
        self.matrices.values_mut().for_each(|states| states.do_chore(chore));
        if let Chore::CopyPage { pool, from, to } = chore {
            for cache in (0..program.caches.len()).filter(|&cache| program.caches[cache].pool == pool) {
                let page = self.pages.entry((cache, from)).or_default().clone();
                self.pages.insert((cache, to), page);
            }
        }
    }

    fn evaluate(&mut self, program: &Program, step: &Step, node: &Node, inputs: &[&Matrix]) -> Vec<Matrix> {
        let shape = program.shape(*node.outputs.first().unwrap_or_else(|| &node.inputs[0]));
        let placed = || step.places(shape.rows).zip(inputs[0]);
        let result = match &node.op {
            Op::Input => step.rows.chunks(shape.width).map(<[f32]>::to_vec).collect(),
            Op::Embed(table, index) => step.entries(*index).map(|entry| formulas::row(table, entry)).collect(),
            Op::Linear(linear) => return formulas::linear(linear, inputs),
            Op::Route(routing) => {
                let mut routes = vec![vec![0.0; shape.width]; inputs[0].len()];
                inputs[0].iter().zip(&mut routes).for_each(|(scores, route)| routing.choose(scores, route));
                routes
            }
            Op::ExpertLinear(linear) => {
                let experts = linear.experts();
                let route = |row: usize| inputs.get(1).map(|routes| &routes[row][..]);
                inputs[0].iter().enumerate().map(|(row, x)| formulas::expert_linear(&experts, x, route(row))).collect()
            }
            Op::Combine => inputs[0].iter().zip(inputs[1]).map(|(x, route)| formulas::combine(x, route)).collect(),
            Op::Norm(norm) => inputs[0].iter().map(|x| formulas::norm(norm, x)).collect(),
            Op::Rope(rope) => placed().map(|((_, position), x)| formulas::rope(rope, position, x)).collect(),
            Op::Map(expr) => {
                let entry = |row: usize, column: usize| formulas::map(expr, &|input| inputs[input][row][column]);
                (0..inputs[0].len()).map(|row| (0..shape.width).map(|column| entry(row, column)).collect()).collect()
            }
            Op::Spread => inputs[0].iter().map(|x| vec![x[0]; shape.width]).collect(),
            Op::Columns(runs) => {
                let joined = |row: usize| {
                    runs.iter().flat_map(|(input, columns)| inputs[*input][row][columns.clone()].to_vec()).collect()
                };
                (0..inputs[0].len()).map(joined).collect()
            }
            Op::Weigh(adapter) => {
                placed().map(|((sequence, _), x)| x.iter().map(|x| x * adapter.strength(sequence)).collect()).collect()
            }
            Op::Hadamard(run) => inputs[0].iter().map(|x| formulas::hadamard(*run, x)).collect(),
            Op::Rows => {
                let segments = step.segments(RowSet::All);
                segments.flat_map(|(sequence, rows)| inputs[0][rows.end - sequence.wanted..rows.end].to_vec()).collect()
            }
            Op::KvWrite(cache) => {
                let (shape, CacheFormats { keys, values }) = (program.caches[*cache], self.formats);
                let stored = |format, row: &[f32]| {
                    Vec::from_iter(
                        row.chunks(row.len() / shape.heads).flat_map(|head| formulas::as_stored(format, head)),
                    )
                };
                for (row, ((sequence, position), key)) in placed().enumerate() {
                    let key = stored(keys, key);
                    let value = inputs
                        .get(1)
                        .map_or_else(|| key[..shape.value_width].to_vec(), |rows| stored(values, &rows[row]));
                    *self.entry(program, *cache, sequence, position) = [key, value];
                }
                return Vec::new();
            }
            Op::Attend(attend) => {
                placed().map(|((sequence, at), query)| self.attend(program, attend, sequence, at, query)).collect()
            }
            Op::CausalConv(conv) => {
                let histories = self.histories.get_mut(&node.outputs[0].0).expect("made when compiling");
                let segments = step.segments(RowSet::All).flat_map(|(sequence, rows)| {
                    let mut joined = Vec::new();
                    histories.extend(sequence, &inputs[0][rows].concat(), &mut joined);
                    formulas::causal_conv(conv, &joined, shape.width)
                });
                segments.collect()
            }
            Op::DeltaNet(net) => {
                let states = self.matrices.get_mut(&node.outputs[0].0).expect("made when compiling");
                let segments = step.segments(RowSet::All).flat_map(|(sequence, rows)| {
                    let rows: Matrix =
                        rows.map(|row| inputs.iter().flat_map(|input| input[row].clone()).collect()).collect();
                    let (state, accepted) = states.begin(sequence, &rows.concat());
                    accepted.chunks(rows[0].len()).for_each(|row| drop(formulas::delta_net(net, state, row)));
                    let pass = |state: &mut [f32], rows: &[Vec<f32>]| {
                        Matrix::from_iter(rows.iter().map(|row| formulas::delta_net(net, state, row)))
                    };
                    let (certain, proposed) = rows.split_at(sequence.rows - sequence.proposed);
                    let mut results = pass(state, certain);
                    results.extend(pass(&mut state.to_vec(), proposed));
                    results
                });
                segments.collect()
            }
        };
        vec![result]
    }

    fn attend(&mut self, program: &Program, op: &Attend, sequence: &Sequence, position: usize, x: &[f32]) -> Vec<f32> {
        let shape = program.caches[op.cache];
        let first = program.pools[shape.pool].map_or(0, |window| (position + 1).saturating_sub(window));
        let seen: Vec<_> =
            (first..op.end(sequence, position)).map(|at| self.entry(program, op.cache, sequence, at).clone()).collect();
        formulas::attend(shape, op, x, &seen)
    }

    /// A position that was never written holds zeros.
    fn entry(&mut self, program: &Program, cache: usize, sequence: &Sequence, position: usize) -> &mut [Vec<f32>; 2] {
        let shape = program.caches[cache];
        let page = sequence.pages[shape.pool][position / PAGE_TOKENS];
        let entry = &mut self.pages.entry((cache, page)).or_default()[position % PAGE_TOKENS];
        entry[0].resize(shape.heads * shape.key_width, 0.0);
        entry[1].resize(shape.heads * shape.value_width, 0.0);
        entry
    }
}
