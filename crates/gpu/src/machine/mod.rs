//! Runs plans on a driver.

mod feeds;
mod memory;

use std::collections::hash_map::{Entry, HashMap};

use vicugna_program::{Candidate, Chore, Interpreter, Limits, Program, Report, RowSet, Step};

use crate::kernels::top::from_order_key;
use crate::plan::{Bucket, Plan, Reach, Region, RegionId};
use crate::{Command, Dispatch, Driver, Gpu, Result};
use feeds::Stashed;
pub use memory::Commons;
use memory::Regions;

pub struct Machine<D: Driver> {
    /// With the region in which each leaves its candidates.
    recordings: HashMap<Bucket, (D::Recording, Option<RegionId>)>,
    /// [`Commons::moves`] when they were made.
    moves: u64,
    regions: Regions<D>,
    gpu: Gpu<D>,
    program: Program,
    limits: Limits,
    plan: Plan,
    /// By slot.
    stashed: Vec<Stashed>,
    candidates: Vec<Candidate>,
}

/// Words that move within a region: from where, to where, and how many.
type Move = (RegionId, [usize; 3]);

impl<D: Driver> Interpreter for Machine<D> {
    fn run(&mut self, step: &Step, results: &mut [Vec<f32>; 2]) -> vicugna_program::Result<()> {
        self.step(step, results).map_err(|error| self.gpu.failure(&error))
    }

    fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }
}

impl<D: Driver> Machine<D> {
    pub fn new(gpu: Gpu<D>, program: &Program, limits: Limits) -> Result<Self> {
        let plan = Plan::new(program, limits, gpu.target())?;
        let regions = Regions::new(gpu.driver(), &plan, &mut gpu.commons())?;
        let (recordings, stashed) = (HashMap::new(), vec![Stashed::default(); limits.slots]);
        Ok(Self {
            recordings,
            moves: 0,
            regions,
            gpu,
            program: program.clone(),
            limits,
            plan,
            stashed,
            candidates: Vec::new(),
        })
    }

    pub fn reserve_all(&mut self) -> Result<()> {
        let ([full, ..], reach) = (Bucket::usual(&self.program, self.limits), Reach::whole(&self.program, self.limits));
        let mut commons = self.gpu.commons();
        self.plan
            .scratch(full, &reach)
            .try_for_each(|(id, words)| self.regions.reserve(self.gpu.driver(), &mut commons, id, words))
    }

    pub fn compile_usual(&self) -> Result<()> {
        let launches = Bucket::usual(&self.program, self.limits).map(|bucket| self.plan.launches(bucket));
        self.gpu.kernels(launches.iter().flatten().map(|(launch, _)| launch)).map(drop)
    }

    fn step(&mut self, step: &Step, results: &mut [Vec<f32>; 2]) -> Result<()> {
        let moves = Vec::from_iter(step.chores.iter().flat_map(|&chore| self.do_chore(chore)));
        let Self { recordings, regions, gpu, program, limits, plan, stashed, .. } = self;
        let feeds = Vec::from_iter(plan.regions.iter().enumerate().filter_map(|(id, region)| match region {
            Region::Feed(feed) => Some((id, feeds::fill(feed, step, program, *limits, stashed))),
            _ => None,
        }));
        let (bucket, reach) = (Bucket::of(step, program, *limits), Reach::of(step, program, *limits));
        let (driver, mut commons) = (gpu.driver(), gpu.commons());
        let fed = feeds.iter().map(|(id, words)| (*id, words.len().next_power_of_two()));
        plan.scratch(bucket, &reach)
            .chain(fed)
            .try_for_each(|(id, words)| regions.reserve(driver, &mut commons, id, words))?;
        if std::mem::replace(&mut self.moves, commons.moves) != commons.moves {
            recordings.clear();
        }
        let slice = |id, start| regions.slice(&commons, id, start);
        let (recording, candidates) = match recordings.entry(bucket) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let launches = plan.launches(bucket);
                let kernels = gpu.kernels(launches.iter().map(|(launch, _)| launch))?;
                let dispatches = launches.iter().zip(&kernels).map(|((launch, grid), kernel)| {
                    let arguments = launch.arguments.iter().flatten().map(|&id| slice(id, 0)).collect();
                    Dispatch { kernel: &**kernel, arguments, grid: *grid }
                });
                new.insert((driver.record(&Vec::from_iter(dispatches))?, plan.candidates(bucket)))
            }
        };

        let wanted = step.row_count(RowSet::Wanted);
        let mut pairs = vec![[0; 2]; wanted * bucket.kept];
        let writes = feeds.iter().filter(|(_, words)| !words.is_empty());
        let mut commands = Vec::from_iter(writes.map(|(id, words)| Command::Write(slice(*id, 0), words)));
        for (id, [from, to, words]) in moves.into_iter().filter(|(_, [from, to, _])| from != to) {
            commands.push(Command::Copy { from: slice(id, from), to: slice(id, to), words });
        }
        commands.push(Command::Replay(&*recording));
        if let Some(id) = candidates.filter(|_| wanted > 0) {
            commands.push(Command::Read(slice(id, 0), pairs.as_flattened_mut()));
        }
        for (index, (result, &(id, width))) in results.iter_mut().zip(&plan.results).enumerate() {
            result.resize(if index == 0 && bucket.kept > 0 { 0 } else { wanted * width }, 0.0);
            if !result.is_empty() {
                commands.push(Command::Read(slice(id, 0), bytemuck::cast_slice_mut(result)));
            }
        }
        driver.run(&mut commands)?;

        self.candidates.clear();
        if let (Report::Top(count), 1..) = (step.report, bucket.kept) {
            let best = pairs.chunks(bucket.kept).flat_map(|row| &row[..count.min(self.program.output_width())]);
            self.candidates.extend(best.map(|&[key, token]| Candidate { token, logit: from_order_key(key) }));
        }
        for sequence in step.sequences.iter().filter(|_| !self.plan.states.is_empty()) {
            self.stashed[sequence.slot] = Stashed { accepted: 0, proposed: sequence.proposed };
        }
        Ok(())
    }

    fn do_chore(&mut self, chore: Chore) -> Vec<Move> {
        let row = |(id, words): (RegionId, usize), from: usize, to: usize| (id, [from * words, to * words, words]);
        match chore {
            Chore::CopyPage { pool, from, to } => {
                let own = self.plan.pages.iter().filter(|&&(_, own, _)| own == pool);
                own.map(|&(id, _, words)| row((id, words), from as usize, to as usize)).collect()
            }
            _ if self.plan.states.is_empty() => Vec::new(),
            Chore::Accept { slot, rows } => {
                let Stashed { accepted, proposed } = self.stashed[slot];
                self.stashed[slot] = Stashed { accepted: accepted + rows.min(proposed), proposed: 0 };
                Vec::new()
            }
            Chore::CopyState { from, to } => {
                self.stashed[to] = self.stashed[from];
                let (Stashed { accepted, proposed }, slots) = (self.stashed[to], self.stashed.len());
                let both = self.plan.states.iter().flat_map(|&[state, stash]| {
                    let waiting =
                        (0..accepted + proposed).map(move |at| row(stash, at * slots + from, at * slots + to));
                    waiting.chain([row(state, from, to)])
                });
                both.collect()
            }
        }
    }
}
