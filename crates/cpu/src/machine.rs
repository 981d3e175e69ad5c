//! Runs a program's ops one after another, each on all threads.

use crate::attention::Caches;
use crate::isa::Isa;
use crate::memory::Memory;
use crate::pool::{Disjoint, Pool};
use crate::product::{Multiplier, Product};
use crate::{Repack, delta, rowwise};
use smallvec::SmallVec;
use std::cell::{Ref, RefCell, RefMut};
use std::sync::{Arc, Mutex, PoisonError};
use vicugna_program::passes::{Buffers, overwritten_input};
use vicugna_program::{
    Chore, Histories, Interpreter, Limits, Node, Op, Program, Result, Rope, RowSet, States, Step, Value,
};

pub struct Machine<I: Isa> {
    program: Program,
    /// By node.
    prepared: Vec<Prepared<I>>,
    homes: Buffers,
    /// By value, in this step.
    lens: Vec<usize>,
    shared: Shared<I>,
    commons: Arc<Mutex<Commons>>,
}

/// What machines use in turn.
pub struct Commons {
    pub pool: Pool,
    /// For values, none of which outlasts a step.
    pub buffers: Vec<RefCell<Memory<f32>>>,
}

/// What a node keeps between steps.
enum Prepared<I: Isa> {
    Nothing,
    Product(Product<I>),
    /// The index of its angles.
    Rope(usize),
    Conv(Vec<f32>, Histories),
    Delta(States),
}

/// What nodes share.
struct Shared<I: Isa> {
    isa: I,
    multiplier: Multiplier<I>,
    attention: Caches<I>,
    angles: Vec<Angles>,
    /// A recurrent op's rows.
    scratch: Vec<f32>,
}

/// The cosines and sines of a step's positions, worked out once for all layers.
struct Angles {
    rope: Rope,
    rows: RowSet,
    positions: Vec<usize>,
    turns: Vec<f32>,
}

struct Values<'a> {
    plan: &'a Buffers,
    buffers: &'a [RefCell<Memory<f32>>],
    lens: &'a [usize],
}

impl<I: Isa> Machine<I> {
    pub fn new(isa: I, commons: Arc<Mutex<Commons>>, program: Program, limits: Limits, repack: Repack) -> Result<Self> {
        let Commons { pool, buffers } = &mut *commons.lock().unwrap_or_else(PoisonError::into_inner);
        let mut angles = Vec::new();
        let mut prepared: Vec<_> =
            program.nodes.iter().map(|node| prepare(&program, node, limits, &mut angles)).collect();
        let attention = Caches::new(isa, &program, limits, pool.threads())?;
        let homes = find_homes(&program, limits, buffers)?;
        let products = prepared.iter_mut().filter_map(|prepared| match prepared {
            Prepared::Product(product) => Some(product),
            _ => None,
        });
        let multiplier = Multiplier::new(isa, pool, products.collect(), limits.rows, repack)?;
        Ok(Self {
            lens: vec![0; program.shapes.len()],
            program,
            prepared,
            homes,
            shared: Shared { isa, multiplier, attention, angles, scratch: Vec::new() },
            commons: commons.clone(),
        })
    }
}

fn prepare<I: Isa>(program: &Program, node: &Node, limits: Limits, angles: &mut Vec<Angles>) -> Prepared<I> {
    match &node.op {
        Op::Linear(linear) => Prepared::Product(Product::new(std::slice::from_ref(linear), 1)),
        Op::ExpertLinear(linear) => {
            let experts = linear.experts();
            let used = node.inputs.get(1).map_or(experts.len(), |&route| program.shape(route).width / 2);
            Prepared::Product(Product::new(&experts, used))
        }
        Op::Rope(rope) => {
            let rows = program.shape(node.inputs[0]).rows;
            let known = angles.iter().position(|angles| angles.rope == *rope && angles.rows == rows);
            Prepared::Rope(known.unwrap_or_else(|| {
                angles.push(Angles { rope: rope.clone(), rows, positions: Vec::new(), turns: Vec::new() });
                angles.len() - 1
            }))
        }
        Op::CausalConv(conv) => {
            let width = program.shape(node.inputs[0]).width;
            Prepared::Conv(rowwise::by_tap(conv), Histories::new(limits.slots, conv.taps - 1, width))
        }
        Op::DeltaNet(net) => Prepared::Delta(delta::states(net, limits.slots)),
        _ => Prepared::Nothing,
    }
}

impl<I: Isa> Interpreter for Machine<I> {
    fn run(&mut self, step: &Step, results: &mut [Vec<f32>; 2]) -> Result<()> {
        let Self { program, prepared, homes, lens, shared, commons } = self;
        let Commons { pool, buffers } = &mut *commons.lock().unwrap_or_else(PoisonError::into_inner);
        for &chore in &step.chores {
            if let Chore::CopyPage { pool, from, to } = chore {
                shared.attention.copy_page(pool, from, to);
            }
            for prepared in &mut *prepared {
                match prepared {
                    Prepared::Conv(_, histories) => histories.do_chore(chore),
                    Prepared::Delta(states) => states.do_chore(chore),
                    _ => {}
                }
            }
        }
        let (all, wanted) = (step.row_count(RowSet::All), step.row_count(RowSet::Wanted));
        for (len, shape) in lens.iter_mut().zip(&program.shapes) {
            *len = shape.width * if shape.rows == RowSet::All { all } else { wanted };
        }
        let values = &Values { plan: homes, buffers, lens };
        shared.angles.iter_mut().for_each(|angles| angles.turn_to(pool, step));
        for (node, prepared) in program.nodes.iter().zip(prepared) {
            shared.run(pool, program, step, node, prepared, values);
        }
        program.results().zip(results).for_each(|(value, result)| values.read(value).clone_into(result));
        Ok(())
    }

    fn lock_weights(&self) -> std::io::Result<()> {
        self.shared.multiplier.lock_weights()
    }
}

impl<I: Isa> Shared<I> {
    fn run(
        &mut self,
        pool: &mut Pool,
        program: &Program,
        step: &Step,
        node: &Node,
        prepared: &mut Prepared<I>,
        values: &Values,
    ) {
        let isa = self.isa;
        let Some(&output) = node.outputs.first() else {
            let Op::KvWrite(cache) = node.op else { unreachable!("{} has an output", node.op.name()) };
            let (keys, values) = (values.read(node.inputs[0]), node.inputs.get(1).map(|&input| values.read(input)));
            return self.attention.write(pool, step, cache, &keys, values.as_deref());
        };
        if values.lens[output.0] == 0 {
            return;
        }
        if let Some(input) =
            overwritten_input(node).filter(|&input| values.plan.home(input) != values.plan.home(output))
        {
            values.write(output).copy_from_slice(&values.read(input));
        }
        let (shape, input) = (program.shape(output), |index: usize| values.read(node.inputs[index]));
        if let Prepared::Product(product) = prepared {
            let mut outputs: Few<_> = node.outputs.iter().map(|&output| values.write(output)).collect();
            let outputs: Few<_> = outputs.iter_mut().map(|output| Disjoint::new(output)).collect();
            let routes = node.is_routed().then(|| input(1));
            return self.multiplier.run(
                pool,
                product,
                &input(0),
                values.lens[output.0] / shape.width,
                routes.as_deref(),
                &outputs,
            );
        }
        let (y, width) = (&mut *values.write(output), shape.width);
        match (&node.op, prepared) {
            (Op::Input, _) => y.copy_from_slice(&step.rows),
            (Op::Embed(table, index), _) => {
                let entries: SmallVec<usize, 64> = step.entries(*index).collect();
                pool.for_rows(y, width, |row, y| table.format().dequantize(table.row(entries[row]), y));
            }
            (Op::Route(routing), _) => {
                let (scores, experts) = (&*input(0), program.shape(node.inputs[0]).width);
                pool.for_rows(y, width, |row, y| routing.choose(&scores[row * experts..][..experts], y));
            }
            (Op::Combine, _) => {
                let (parts, routes, used) = (&*input(0), &*input(1), program.shape(node.inputs[1]).width / 2);
                let route = |row: usize| &routes[2 * row * used..][..2 * used];
                pool.for_rows(y, width, |row, y| rowwise::combine(isa, &parts[row * used * width..], route(row), y));
            }
            (Op::Norm(norm), _) => pool.for_rows(y, width, |_, y| rowwise::norm(isa, norm, y)),
            (Op::Rope(rope), &mut Prepared::Rope(angles)) => {
                let (turns, size) = (&self.angles[angles].turns, 2 * rope.frequencies.len());
                pool.for_rows(y, width, |row, y| rowwise::rope(isa, rope, &turns[row * size..][..size], y));
            }
            (Op::Map(expr), _) => {
                let inputs: Few<_> = (0..node.inputs.len()).map(input).collect();
                let inputs: Few<&[f32]> = inputs.iter().map(|input| &**input).collect();
                pool.for_rows(y, width, |row, y| rowwise::map(isa, expr, &inputs, row * width, y));
            }
            (Op::Spread, _) => y.chunks_exact_mut(width).zip(&*input(0)).for_each(|(y, &x)| y.fill(x)),
            (Op::Columns(runs), _) => {
                let inputs: Few<_> = (0..node.inputs.len()).map(input).collect();
                let inputs: Few<_> = inputs.iter().map(|input| (&**input, input.len() / (y.len() / width))).collect();
                pool.for_rows(y, width, |row, mut y| {
                    for (input, columns) in runs {
                        let (x, width) = inputs[*input];
                        y.split_off_mut(..columns.len())
                            .expect("as wide as its runs")
                            .copy_from_slice(&x[row * width..][columns.clone()]);
                    }
                });
            }
            (Op::Weigh(adapter), _) => {
                for (sequence, rows) in step.segments(shape.rows) {
                    let strength = adapter.strength(sequence);
                    y[rows.start * width..rows.end * width].iter_mut().for_each(|y| *y *= strength);
                }
            }
            (Op::Hadamard(run), _) => pool.for_rows(y, width, |_, y| rowwise::hadamard(isa, *run, y)),
            (Op::Rows, _) => {
                for ((_, all), (_, wanted)) in step.segments(RowSet::All).zip(step.segments(RowSet::Wanted)) {
                    let x = &input(0)[(all.end - wanted.len()) * width..all.end * width];
                    y[wanted.start * width..wanted.end * width].copy_from_slice(x);
                }
            }
            (Op::Attend(attend), _) => self.attention.attend(pool, step, attend, shape.rows, &input(0), y),
            (Op::CausalConv(_), Prepared::Conv(by_tap, histories)) => {
                for (sequence, rows) in step.segments(RowSet::All) {
                    let own = rows.start * width..rows.end * width;
                    histories.extend(sequence, &input(0)[own.clone()], &mut self.scratch);
                    let x = &self.scratch;
                    pool.for_rows(&mut y[own], width, |row, y| rowwise::causal_conv(isa, by_tap, &x[row * width..], y));
                }
            }
            (Op::DeltaNet(net), Prepared::Delta(states)) => {
                delta::make_ready(isa, pool, net, [&input(0), &input(1), &input(2)], &mut self.scratch);
                delta::run(isa, pool, net, step, states, &self.scratch, y);
            }
            (
                Op::Linear(_)
                | Op::ExpertLinear(_)
                | Op::Rope(_)
                | Op::KvWrite(_)
                | Op::CausalConv(_)
                | Op::DeltaNet(_),
                _,
            ) => {
                unreachable!("{} was not prepared", node.op.name())
            }
        }
    }
}

type Few<T> = SmallVec<T, 4>;

impl Angles {
    fn turn_to(&mut self, pool: &mut Pool, step: &Step) {
        let Self { rope, rows, positions, turns } = self;
        positions.clear();
        positions.extend(step.places(*rows).map(|(_, position)| position));
        turns.resize(positions.len() * 2 * rope.frequencies.len(), 0.0);
        pool.for_rows(turns, 2 * rope.frequencies.len().max(1), |row, turns| {
            rowwise::turns(rope, positions[row], turns)
        });
    }
}

/// Adds to the `buffers`, or enlarges them, as far as the program needs.
fn find_homes(program: &Program, limits: Limits, buffers: &mut Vec<RefCell<Memory<f32>>>) -> Result<Buffers> {
    let homes = Buffers::plan(program);
    for &value in program.nodes.iter().flat_map(|node| &node.outputs) {
        let len = program.shape(value).width.saturating_mul(limits.rows);
        let new = || Memory::new(len, "activations").map(RefCell::new);
        match buffers.get_mut(homes.home(value)) {
            Some(buffer) if buffer.borrow().len() < len => *buffer = new()?,
            Some(_) => {}
            None => buffers.push(new()?),
        }
    }
    Ok(homes)
}

impl Values<'_> {
    fn read(&self, value: Value) -> Ref<'_, [f32]> {
        Ref::map(self.buffers[self.plan.home(value)].borrow(), |buffer| &buffer[..self.lens[value.0]])
    }

    fn write(&self, value: Value) -> RefMut<'_, [f32]> {
        RefMut::map(self.buffers[self.plan.home(value)].borrow_mut(), |buffer| &mut buffer[..self.lens[value.0]])
    }
}
