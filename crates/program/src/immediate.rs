//! The executor of a back end that does its work on the calling thread.

use crate::{Candidate, Error, Executor, Limits, Outputs, Program, Report, Result, Step, Ticket, top_candidates};

pub trait Interpreter: Send {
    /// Runs a step that has passed [`Step::validate`], and leaves exactly its wanted rows in `results`, one for each of
    /// [`Program::results`].
    fn run(&mut self, step: &Step, results: &mut [Vec<f32>; 2]) -> Result<()>;

    /// The candidates of the step that last ran, if it chose them itself and so left its first result empty.
    fn candidates(&self) -> &[Candidate] {
        &[]
    }

    /// See [`Executor::lock_weights`].
    fn lock_weights(&self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Checks each step, runs it at once and keeps its outputs until they are asked for.
pub struct Immediate<I> {
    interpreter: I,
    program: Program,
    limits: Limits,
    submitted: u64,
    trays: Vec<Tray>,
    /// Of the step that was last waited for.
    states: Vec<f32>,
}

/// Room for one step's outputs, used again once they have been collected.
#[derive(Default)]
struct Tray {
    ticket: Option<Ticket>,
    report: Report,
    results: [Vec<f32>; 2],
    candidates: Vec<Candidate>,
}

impl<I: Interpreter> Immediate<I> {
    pub fn new(interpreter: I, program: &Program, limits: Limits) -> Self {
        Self { interpreter, program: program.clone(), limits, submitted: 0, trays: Vec::new(), states: Vec::new() }
    }
}

impl<I: Interpreter> Executor for Immediate<I> {
    fn submit(&mut self, step: &Step) -> Result<Ticket> {
        step.validate(&self.program, self.limits)?;
        let tray = match self.trays.iter().position(|tray| tray.ticket.is_none()) {
            Some(free) => &mut self.trays[free],
            None => self.trays.push_mut(Tray::default()),
        };
        self.interpreter.run(step, &mut tray.results)?;
        self.interpreter.candidates().clone_into(&mut tray.candidates);
        if let Report::Top(count) = step.report {
            for row in tray.results[0].chunks(self.program.output_width()) {
                top_candidates(row, count, &mut tray.candidates);
            }
        }
        self.submitted += 1;
        tray.report = step.report;
        Ok(*tray.ticket.insert(Ticket(self.submitted)))
    }

    fn wait(&mut self, ticket: Ticket) -> Result<Outputs<'_>> {
        let tray = self.trays.iter_mut().find(|tray| tray.ticket == Some(ticket)).ok_or(Error::Ticket(ticket))?;
        tray.ticket = None;
        std::mem::swap(&mut self.states, &mut tray.results[1]);
        let width = self.program.output_width();
        Ok(match tray.report {
            Report::Rows => Outputs::Rows { values: &tray.results[0], width },
            Report::Top(count) => Outputs::Top { candidates: &tray.candidates, count: count.min(width) },
        })
    }

    fn states(&self) -> &[f32] {
        &self.states
    }

    fn lock_weights(&self) -> std::io::Result<()> {
        self.interpreter.lock_weights()
    }
}
