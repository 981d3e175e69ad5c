//! An executor around others, which passes rows from one part of a program to the next.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::passes::Part;
use crate::{
    Backend, Candidate, Executor, Immediate, Interpreter, Limits, Outputs, Program, Report, Result, RowSet, Step, Value,
};

/// Compiles each of the [parts](crate::passes::split) of `whole` for the back end that its device indexes.
pub fn compile_parts(
    whole: &Program,
    parts: &[Part],
    backends: &[&dyn Backend],
    limits: Limits,
) -> Result<Box<dyn Executor>> {
    let compile = |part: &Part| backends[part.device].compile(&part.program, limits);
    if let [part] = parts {
        return compile(part);
    }
    let legs = (0..parts.len()).map(|index| Ok(Leg::new(whole, &parts[index..], compile(&parts[index])?)));
    Ok(Box::new(Immediate::new(Relay { legs: legs.collect::<Result<_>>()?, candidates: Vec::new() }, whole, limits)))
}

/// One part, compiled.
pub struct Leg {
    pub executor: Box<dyn Executor>,
    /// With their widths.
    takes: Vec<(Value, usize)>,
    gives: Vec<(Value, usize)>,
    /// What later parts take.
    awaited: Vec<Value>,
}

/// What a step has come to so far.
#[derive(Default, Serialize, Deserialize)]
pub struct Baton {
    values: HashMap<Value, Vec<f32>>,
    /// The last part leaves its output here or in the candidates, and then its states.
    pub results: [Vec<f32>; 2],
    pub candidates: Vec<Candidate>,
}

impl Leg {
    /// For the first of the `remaining` parts.
    pub fn new(whole: &Program, remaining: &[Part], executor: Box<dyn Executor>) -> Self {
        let sized = |values: &[Value]| values.iter().map(|&value| (value, whole.shape(value).width)).collect();
        let awaited = remaining[1..].iter().flat_map(|part| &part.takes).copied().collect();
        Self { executor, takes: sized(&remaining[0].takes), gives: sized(&remaining[0].gives), awaited }
    }

    pub fn run(&mut self, whole: &Step, baton: &mut Baton) -> Result<()> {
        let (mut step, rows, is_last) = (whole.clone(), whole.row_count(RowSet::All), self.gives.is_empty());
        if !is_last {
            step.report = Report::Rows;
            step.sequences.iter_mut().for_each(|sequence| sequence.wanted = sequence.rows);
        }
        if !self.takes.is_empty() {
            step.rows.clear();
            for (row, (value, width)) in (0..rows).flat_map(|row| self.takes.iter().map(move |taken| (row, taken))) {
                step.rows.extend_from_slice(&baton.values[value][row * width..][..*width]);
            }
        }
        baton.values.retain(|value, _| self.awaited.contains(value));
        let ticket = self.executor.submit(&step)?;
        let (outputs, mut start) = (self.executor.wait(ticket)?, 0);
        for &(value, width) in &self.gives {
            baton
                .values
                .insert(value, Vec::from_iter((0..rows).map(|row| &outputs.row(row)[start..start + width])).concat());
            start += width;
        }
        if is_last {
            match outputs {
                Outputs::Rows { values, .. } => baton.results[0] = values.to_vec(),
                Outputs::Top { candidates, .. } => baton.candidates = candidates.to_vec(),
            }
            baton.results[1] = self.executor.states().to_vec();
        }
        Ok(())
    }
}

struct Relay {
    legs: Vec<Leg>,
    candidates: Vec<Candidate>,
}

impl Interpreter for Relay {
    fn run(&mut self, step: &Step, results: &mut [Vec<f32>; 2]) -> Result<()> {
        let mut baton = Baton::default();
        self.legs.iter_mut().try_for_each(|leg| leg.run(step, &mut baton))?;
        (*results, self.candidates) = (baton.results, baton.candidates);
        Ok(())
    }

    fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    fn lock_weights(&self) -> std::io::Result<()> {
        self.legs.iter().try_for_each(|leg| leg.executor.lock_weights())
    }
}
