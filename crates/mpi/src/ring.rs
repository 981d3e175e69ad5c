//! Rank 0 runs the first part of a step and sends it on. Each next rank runs its own, and the last sends the results back.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use vicugna_program::passes::Part;
use vicugna_program::{Backend, Baton, Executor, Leg, Limits, Outputs, Program, Report, Step, Ticket};

use crate::{Error, Result, World};

#[derive(Serialize, Deserialize)]
enum Message {
    Step(Step, Baton),
    /// In the place of a step.
    Failed(usize, String),
    End,
}

/// On rank 0, the executor of `whole`, which has one of its `parts` for each rank. The others must [`follow`].
pub fn lead(
    world: &'static World,
    whole: &Program,
    parts: &[Part],
    backend: &dyn Backend,
    limits: Limits,
) -> vicugna_program::Result<Box<dyn Executor>> {
    (1..world.size()).try_for_each(|rank| world.send(rank, &limits))?;
    let leg = compile(world, whole, parts, backend, limits)?;
    let (whole, arrived, last) = (whole.clone(), HashMap::new(), Baton::default());
    Ok(Box::new(Ring { world, whole, limits, leg, sent: 0, received: 0, arrived, last }))
}

/// Runs this rank's part of each step, until rank 0 drops its executor or leaves.
pub fn follow(world: &World, whole: &Program, parts: &[Part], backend: &dyn Backend) -> Result<()> {
    let (rank, next) = (world.rank(), (world.rank() + 1) % world.size());
    let run = || {
        let mut leg = compile(world, whole, parts, backend, world.receive(0)?)?;
        loop {
            let mut message = world.receive(rank - 1)?;
            if let Message::Step(step, baton) = &mut message
                && let Err(error) = leg.run(step, baton)
            {
                message = Message::Failed(rank, error.to_string());
            }
            world.send(next, &message)?;
            if let Message::End = message {
                return Ok(());
            }
        }
    };
    run().or_else(|error| if let Error::Left(_) = error { Ok(()) } else { Err(error) })
}

/// It fails on all ranks if it does on one.
fn compile(world: &World, whole: &Program, parts: &[Part], backend: &dyn Backend, limits: Limits) -> Result<Leg> {
    let remaining = &parts[world.rank()..];
    let executor = backend.compile(&remaining[0].program, limits);
    let reasons = world.exchange(&executor.as_ref().err().map(ToString::to_string))?;
    match reasons.into_iter().enumerate().find_map(|(rank, reason)| Some((rank, reason?))) {
        Some((rank, reason)) => Err(Error::Failed { rank, reason }),
        None => Ok(Leg::new(whole, remaining, executor.expect("no rank has failed"))),
    }
}

struct Ring {
    world: &'static World,
    whole: Program,
    limits: Limits,
    leg: Leg,
    /// Steps come back in order, so these count tickets.
    sent: u64,
    received: u64,
    arrived: HashMap<u64, Message>,
    last: Baton,
}

impl Ring {
    fn receive(&self) -> Result<Message> {
        self.world.receive(self.world.size() - 1)
    }
}

impl Executor for Ring {
    fn submit(&mut self, step: &Step) -> vicugna_program::Result<Ticket> {
        step.validate(&self.whole, self.limits)?;
        let mut baton = Baton::default();
        self.leg.run(step, &mut baton)?;
        self.world.send(1, &Message::Step(step.clone(), baton))?;
        self.sent += 1;
        Ok(Ticket(self.sent))
    }

    fn wait(&mut self, ticket: Ticket) -> vicugna_program::Result<Outputs<'_>> {
        while self.received < ticket.0.min(self.sent) {
            self.arrived.insert(self.received + 1, self.receive()?);
            self.received += 1;
        }
        let (step, baton) = match self.arrived.remove(&ticket.0) {
            Some(Message::Step(step, baton)) => (step, baton),
            Some(Message::Failed(rank, reason)) => return Err(Error::Failed { rank, reason }.into()),
            Some(Message::End) | None => return Err(vicugna_program::Error::Ticket(ticket)),
        };
        self.last = baton;
        let width = self.whole.output_width();
        Ok(match step.report {
            Report::Rows => Outputs::Rows { values: &self.last.results[0], width },
            Report::Top(count) => Outputs::Top { candidates: &self.last.candidates, count: count.min(width) },
        })
    }

    fn states(&self) -> &[f32] {
        &self.last.results[1]
    }

    fn stages(&self) -> usize {
        self.world.size()
    }

    fn lock_weights(&self) -> std::io::Result<()> {
        self.leg.executor.lock_weights()
    }
}

impl Drop for Ring {
    /// Empties the ring, for the next model.
    fn drop(&mut self) {
        if self.world.send(1, &Message::End).is_ok() {
            while self.receive().is_ok_and(|message| !matches!(message, Message::End)) {}
        }
    }
}
