//! A model on given devices: as much of it on the GPUs as fits, and then as long a context as fits.

use vicugna_cpu::{Footprint, Repack};
use vicugna_engine::{Config, Engine, snapshot_slots};
use vicugna_program::passes::{self, Part};
use vicugna_program::{Backend, Executor, Limits, Op, PAGE_TOKENS, Program, compile_parts};

use super::division::{CPU, Division};
use super::hardware::{Hardware, refusal};
use super::sketch::Sketch;
use crate::memory::{Budget, Bytes, MODEST_CONTEXT, OVERHEAD, working_bytes};
use crate::{Placement, Result, Setup, Warning};

pub struct Layout {
    hardware: Hardware,
    program: Program,
    parts: Vec<Part>,
    pub repack: Repack,
    pub limits: Limits,
    pub context: usize,
    pub cache_bytes: u64,
    /// By device, the bytes of weights and of the cache, with those of the drafter.
    held: Vec<u64>,
    /// What else it takes of the host's memory.
    working: u64,
    draft: Option<(Box<Layout>, bool)>,
    pub setup: Setup,
    pub warnings: Vec<Warning>,
}

/// The parts of one division, and what they leave of each device.
struct Attempt {
    parts: Vec<Part>,
    budgets: Vec<Budget>,
    repack: Repack,
    working: u64,
}

impl Layout {
    pub fn new(sketch: &Sketch, hardware: Hardware, wishes: &Placement) -> Result<Self> {
        let least = sketch.asked.unwrap_or(sketch.trained.min(MODEST_CONTEXT));
        let (ladder, rung, attempt) = fit(sketch, &hardware, wishes, least)?;
        let Attempt { parts, mut budgets, repack, mut working } = attempt;
        let has_cache = |budget: &&Budget| budget.page + budget.window_page > 0;
        let context = |budgets: &[Budget]| {
            let own = budgets.iter().enumerate().filter(|(_, budget)| has_cache(budget));
            let own = own.map(|(device, budget)| budget.fit(sketch.trained).max(if device == CPU { 0 } else { least }));
            sketch.asked.unwrap_or_else(|| own.min().unwrap_or(sketch.trained))
        };

        let (mut held, mut draft) = (vec![0; budgets.len()], None);
        if let Some(drafter) = &sketch.drafter {
            let last = parts.last().map_or(CPU, |part| part.device);
            let (device, own) = drafter.lay_out(&hardware, &budgets, last, [least, context(&budgets)])?;
            let own_working = if drafter.is_own { 0 } else { own.working };
            [CPU, device].into_iter().zip(&own.held).for_each(|(device, bytes)| held[device] += bytes);
            budgets
                .iter_mut()
                .zip(&held)
                .for_each(|(budget, &bytes)| budget.available = budget.available.saturating_sub(bytes));
            budgets[CPU].available = budgets[CPU].available.saturating_sub(own_working);
            (working, draft) = (working + own_working, Some((Box::new(own), !drafter.is_own)));
        }

        let context = context(&budgets);
        let own = budgets.iter().filter(has_cache).map(|budget| budget.pages(context, sketch.limits.pages as u64));
        let own = own.collect::<Result<Vec<_>>>()?;
        let [pages, window_pages] = own.into_iter().min().unwrap_or([context.div_ceil(PAGE_TOKENS), 0]);
        let caches = budgets.iter().map(|budget| budget.bytes([pages, window_pages]));
        held.iter_mut()
            .zip(&budgets)
            .zip(caches.clone())
            .for_each(|((held, budget), cache)| *held += budget.weights + cache);

        let setup = setup(&sketch.program, &hardware, &parts, ladder[rung]);
        let Setup { gpu_layers, layers, cpu_experts, .. } = setup;
        let trained = sketch.trained;
        let warnings = (rung > 0).then_some(Warning::Split { gpu_layers, layers, cpu_experts }).into_iter().chain(
            match sketch.asked {
                None if context < trained => Some(Warning::ContextFitted { context, trained }),
                Some(_) if context > trained => Some(Warning::ContextPastTraining { context, trained }),
                _ => None,
            },
        );
        let (limits, program) = (Limits { pages, window_pages, ..sketch.limits }, sketch.program.clone());
        let (cache_bytes, warnings) = (caches.sum(), warnings.collect());
        Ok(Self {
            hardware,
            program,
            parts,
            repack,
            limits,
            context,
            cache_bytes,
            held,
            working,
            draft,
            setup,
            warnings,
        })
    }

    /// Whether more GPUs would help.
    pub fn is_cramped(&self) -> bool {
        self.warnings.iter().any(|warning| matches!(warning, Warning::Split { .. } | Warning::ContextFitted { .. }))
    }

    pub fn host_bytes(&self) -> u64 {
        let shared = self.hardware.gpus.iter().zip(&self.held[1..]).filter(|(gpu, _)| gpu.shares_memory());
        self.held[CPU] + self.working + shared.map(|(_, bytes)| bytes).sum::<u64>()
    }

    /// The slow part: the back ends prepare the weights.
    pub fn start(&self, share_prefixes: bool) -> Result<Engine> {
        let mut engine =
            Engine::new(self, &self.program, Config { limits: self.limits, context: self.context, share_prefixes })?;
        if let Some((draft, can_share)) = &self.draft {
            engine.draft_with(draft.start(share_prefixes && *can_share)?);
        }
        Ok(engine)
    }
}

impl Backend for Layout {
    fn compile(&self, program: &Program, limits: Limits) -> vicugna_program::Result<Box<dyn Executor>> {
        let cpu = self.hardware.cpu.repacking(self.repack);
        let gpus = self.hardware.gpus.iter().map(|gpu| &*gpu.backend as &dyn Backend);
        compile_parts(program, &self.parts, &Vec::from_iter([&cpu as &dyn Backend].into_iter().chain(gpus)), limits)
    }
}

/// The first rung of the ladder on which each GPU holds its parts and their cache for `context` tokens.
fn fit(
    sketch: &Sketch,
    hardware: &Hardware,
    wishes: &Placement,
    context: usize,
) -> Result<(Vec<Division>, usize, Attempt)> {
    let ladder = Division::ladder(&sketch.program, wishes);
    let attempt =
        |division: Division| Attempt::new(sketch, hardware, &division.devices(&sketch.program, hardware, wishes)?);
    let overfull = |attempt: &Attempt| attempt.budgets[1..].iter().position(|budget| !budget.holds(context));
    let wished = attempt(ladder[0])?;
    if overfull(&wished).is_none() {
        return Ok((ladder, 0, wished));
    }
    let rung = ladder
        .partition_point(|&division| attempt(division).is_ok_and(|own| overfull(&own).is_some()))
        .min(ladder.len() - 1);
    let last = attempt(ladder[rung])?;
    let Some(gpu) = overfull(&last) else { return Ok((ladder, rung, last)) };
    let gpu = &hardware.gpus[gpu];
    Err(refusal(gpu.found.device, format!("its {} of free memory hold no part of the model", Bytes(gpu.room))))
}

impl Attempt {
    fn new(sketch: &Sketch, hardware: &Hardware, devices: &[usize]) -> Result<Self> {
        let (parts, limits) = (passes::split(&sketch.program, devices), sketch.limits);
        let programs = |device| parts.iter().filter(move |part| part.device == device).map(|part| &part.program);
        let slots = limits.slots.saturating_add(snapshot_slots(&sketch.program)) as u64;
        let states = |device| slots.saturating_mul(programs(device).map(|program| program.state_bytes() as u64).sum());
        let budget = |available: u64, [weights, copied]: [u64; 2], page_bytes: &dyn Fn(usize) -> u64| {
            let pools = sketch.program.pools.iter().enumerate();
            let [page, window_page] = [false, true]
                .map(|kind| pools.clone().filter(|pool| pool.1.is_some() == kind).map(|pool| page_bytes(pool.0)).sum());
            Budget { available, weights, copied, page, window_page, window_pages: limits.window_pages }
        };

        let (mut budgets, mut moved, mut shared) = (Vec::new(), 0, 0);
        for (gpu, device) in hardware.gpus.iter().zip(1..) {
            let needs = programs(device).map(|program| gpu.backend.needs(program, Limits { pages: 1, ..limits }));
            let needs = needs.collect::<Result<Vec<_>, _>>().map_err(|reason| refusal(gpu.found.device, reason))?;
            let weights = needs.iter().map(|needs| needs.weight_bytes).sum();
            let scratch =
                needs.iter().map(|needs| needs.scratch_bytes).max().unwrap_or(0).saturating_add(states(device));
            let page = |pool: usize| needs.iter().map(|needs| needs.page_bytes[pool]).sum();
            budgets.push(budget(gpu.room.saturating_sub(scratch), [weights; 2], &page));
            (moved, shared) = (moved + weights, shared + if gpu.shares_memory() { weights } else { 0 });
        }

        let own = Vec::from_iter(programs(CPU));
        let Footprint { repack, copies, originals } = hardware.cpu.footprint(&own);
        let steps = own.iter().map(|program| working_bytes(program, limits.rows)).max().unwrap_or(0);
        let working = steps.saturating_add(states(CPU)).saturating_add(OVERHEAD);
        let weights = (sketch.stored + copies).saturating_sub(originals + moved).max(copies);
        let page = |pool| own.iter().map(|program| program.page_bytes(pool, limits.cache) as u64).sum();
        budgets.insert(
            CPU,
            budget(hardware.room.saturating_sub(working.saturating_add(shared)), [weights, copies], &page),
        );
        Ok(Self { parts, budgets, repack, working })
    }
}

fn setup(program: &Program, hardware: &Hardware, parts: &[Part], division: Division) -> Setup {
    let computes = |part: &Part| part.program.nodes.iter().any(|node| !matches!(node.op, Op::Embed(..) | Op::Rows));
    let all = hardware.gpus.iter().map(|gpu| &gpu.found).zip(1..).chain([(&hardware.found, CPU)]);
    let used = all.filter(|(_, device)| parts.iter().any(|part| part.device == *device && computes(part)));
    let Division { gpu_layers, cpu_experts } =
        if hardware.gpus.is_empty() { Division { gpu_layers: 0, cpu_experts: 0 } } else { division };
    Setup {
        devices: used.map(|(found, _)| found.clone()).collect(),
        layers: program.layer_ends.len() + 1,
        gpu_layers,
        cpu_experts,
    }
}
