//! Runs plans on a driver.

mod feeds;
mod memory;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use vicugna_program::{
    Backend, Candidate, Chore, Executor, Immediate, Interpreter, Limits, Program, Report, RowSet, Step,
};

use crate::kernels::top::from_order_key;
use crate::plan::{Bucket, Launch, Plan, Reach, Region, RegionId};
use crate::{Command, Dispatch, Driver, Error, Result, code};
use feeds::Stashed;
use memory::Regions;

/// A device as a [`Backend`]. The programs that it compiles share their kernels.
pub struct Gpu<D: Driver>(Arc<Device<D>>);

struct Device<D: Driver> {
    /// By their descriptions.
    kernels: Mutex<HashMap<String, Arc<D::Kernel>>>,
    driver: D,
}

impl<D: Driver> Gpu<D> {
    pub fn new(driver: D) -> Self {
        Self(Arc::new(Device { kernels: Mutex::default(), driver }))
    }
}

impl<D: Driver> Backend for Gpu<D> {
    fn compile(&self, program: &Program, limits: Limits) -> vicugna_program::Result<Box<dyn Executor>> {
        let plan = Plan::new(program, limits).map_err(|error| self.0.failure(&error))?;
        let machine = Machine {
            recordings: HashMap::new(),
            regions: Regions::new(&self.0.driver, &plan).map_err(|error| self.0.failure(&error))?,
            device: self.0.clone(),
            program: program.clone(),
            limits,
            plan,
            stashed: vec![Stashed::default(); limits.slots],
            candidates: Vec::new(),
        };
        Ok(Box::new(Immediate::new(machine, program, limits)))
    }
}

/// What running a program takes of any device.
#[derive(Clone, Copy, Debug)]
pub struct Demands {
    pub weight_bytes: u64,
    /// The kernels that a step launches.
    pub launches: usize,
}

impl Demands {
    pub fn of(program: &Program, step: &Step) -> Result<Self> {
        let plan = Plan::new(program, Limits::default())?;
        Ok(Self {
            weight_bytes: 4 * plan.weight_words() as u64,
            launches: plan.launches(Bucket::of(step, program)).len(),
        })
    }
}

impl<D: Driver> Device<D> {
    fn failure(&self, error: &Error) -> vicugna_program::Error {
        vicugna_program::Error::Backend { backend: self.driver.name(), reason: error.to_string() }
    }

    fn kernel(&self, Launch { kernel, arguments, .. }: &Launch) -> Result<Arc<D::Kernel>> {
        let (counts, mut kernels) =
            (arguments.each_ref().map(Vec::len), self.kernels.lock().unwrap_or_else(PoisonError::into_inner));
        let description = format!("{kernel:?} {counts:?}");
        if let Some(known) = kernels.get(&description) {
            return Ok(known.clone());
        }
        let loaded = self.driver.load(&code::translate(kernel, counts, self.driver.language())?)?;
        Ok(kernels.entry(description).or_insert(Arc::new(loaded)).clone())
    }
}

struct Machine<D: Driver> {
    recordings: HashMap<Bucket, D::Recording>,
    regions: Regions<D>,
    device: Arc<Device<D>>,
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
        self.step(step, results).map_err(|error| self.device.failure(&error))
    }

    fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }
}

impl<D: Driver> Machine<D> {
    fn step(&mut self, step: &Step, results: &mut [Vec<f32>; 2]) -> Result<()> {
        let moves = Vec::from_iter(step.chores.iter().flat_map(|&chore| self.do_chore(chore)));
        let feeds = Vec::from_iter(self.plan.regions.iter().enumerate().filter_map(|(id, region)| match region {
            Region::Feed(feed) => Some((id, feeds::fill(feed, step, &self.program, &self.stashed))),
            _ => None,
        }));
        let bucket = Bucket::of(step, &self.program);
        self.prepare(step, bucket, &feeds)?;

        let (wanted, regions) = (step.row_count(RowSet::Wanted), &self.regions);
        let mut pairs = vec![[0; 2]; wanted * bucket.kept];
        let writes = feeds.iter().filter(|(_, words)| !words.is_empty());
        let mut commands = Vec::from_iter(writes.map(|(id, words)| Command::Write(regions.slice(*id, 0), words)));
        for (id, [from, to, words]) in moves.into_iter().filter(|(_, [from, to, _])| from != to) {
            commands.push(Command::Copy { from: regions.slice(id, from), to: regions.slice(id, to), words });
        }
        commands.push(Command::Replay(&self.recordings[&bucket]));
        if !pairs.is_empty() {
            commands.push(Command::Read(regions.slice(self.plan.candidates(bucket), 0), pairs.as_flattened_mut()));
        }
        for (index, (result, &(id, width))) in results.iter_mut().zip(&self.plan.results).enumerate() {
            result.resize(if index == 0 && bucket.kept > 0 { 0 } else { wanted * width }, 0.0);
            if !result.is_empty() {
                commands.push(Command::Read(regions.slice(id, 0), bytemuck::cast_slice_mut(result)));
            }
        }
        self.device.driver.run(&mut commands)?;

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

    /// Makes room for the step, and records its bucket's launches if they are new.
    fn prepare(&mut self, step: &Step, bucket: Bucket, feeds: &[(RegionId, Vec<u32>)]) -> Result<()> {
        let reach = Reach::of(step, &self.program, self.limits);
        let scratch = self.plan.regions.iter().enumerate().filter_map(|(id, region)| match region {
            Region::Scratch(scratch) => Some((id, bucket.words(*scratch, &reach))),
            _ => None,
        });
        for (id, words) in scratch.chain(feeds.iter().map(|(id, words)| (*id, words.len().next_power_of_two()))) {
            if self.regions.words(id) < words {
                self.recordings.clear();
                self.regions.grow(&self.device.driver, id, words)?;
            }
        }
        if !self.recordings.contains_key(&bucket) {
            let launches = self.plan.launches(bucket);
            let kernels = launches.iter().map(|(launch, _)| self.device.kernel(launch)).collect::<Result<Vec<_>>>()?;
            let dispatches = launches.iter().zip(&kernels).map(|((launch, grid), kernel)| {
                let arguments = launch.arguments.iter().flatten().map(|&id| self.regions.slice(id, 0)).collect();
                Dispatch { kernel: &**kernel, arguments, grid: *grid }
            });
            self.recordings.insert(bucket, self.device.driver.record(&Vec::from_iter(dispatches))?);
        }
        Ok(())
    }
}
