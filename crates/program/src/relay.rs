//! An executor around others, which passes rows from one part of a program to the next.

use std::collections::HashMap;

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
    let sized = |values: &[Value]| values.iter().map(|&value| (value, whole.shape(value).width)).collect();
    let legs = parts
        .iter()
        .map(|part| Ok(Leg { executor: compile(part)?, takes: sized(&part.takes), gives: sized(&part.gives) }));
    Ok(Box::new(Immediate::new(Relay { legs: legs.collect::<Result<_>>()?, candidates: Vec::new() }, whole, limits)))
}

struct Relay {
    legs: Vec<Leg>,
    candidates: Vec<Candidate>,
}

struct Leg {
    executor: Box<dyn Executor>,
    /// With their widths.
    takes: Vec<(Value, usize)>,
    gives: Vec<(Value, usize)>,
}

impl Interpreter for Relay {
    fn run(&mut self, whole: &Step, results: &mut [Vec<f32>; 2]) -> Result<()> {
        let (mut step, mut values) =
            (Step { report: Report::Rows, ..whole.clone() }, HashMap::<Value, Vec<f32>>::new());
        step.sequences.iter_mut().for_each(|sequence| sequence.wanted = sequence.rows);
        let (rows, mut legs) = (step.row_count(RowSet::All), &mut self.legs[..]);
        while let Some(Leg { executor, takes, gives }) = legs.split_off_first_mut() {
            if !takes.is_empty() {
                step.rows.clear();
                for row in 0..rows {
                    takes.iter().for_each(|(value, width)| {
                        step.rows.extend_from_slice(&values[value][row * width..][..*width])
                    });
                }
            }
            values.retain(|value, _| legs.iter().flat_map(|leg| &leg.takes).any(|taken| taken.0 == *value));
            if legs.is_empty() {
                step.report = whole.report;
                step.sequences.iter_mut().zip(&whole.sequences).for_each(|(own, whole)| own.wanted = whole.wanted);
            }
            let ticket = executor.submit(&step)?;
            let outputs = executor.wait(ticket)?;
            let mut start = 0;
            for &(value, width) in &*gives {
                values.insert(
                    value,
                    (0..rows).flat_map(|row| &outputs.row(row)[start..start + width]).copied().collect(),
                );
                start += width;
            }
            if legs.is_empty() {
                let (output, candidates) = match outputs {
                    Outputs::Rows { values, .. } => (values, &[][..]),
                    Outputs::Top { candidates, .. } => (&[][..], candidates),
                };
                output.clone_into(&mut results[0]);
                candidates.clone_into(&mut self.candidates);
                executor.states().clone_into(&mut results[1]);
            }
        }
        Ok(())
    }

    fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    fn lock_weights(&self) -> std::io::Result<()> {
        self.legs.iter().try_for_each(|leg| leg.executor.lock_weights())
    }
}
