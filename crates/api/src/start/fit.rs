//! How much of a model the GPUs can hold.

use vicugna_cpu::{Footprint, Repack};
use vicugna_engine::snapshot_slots;
use vicugna_program::Limits;
use vicugna_program::passes::{self, Part};

use super::division::{CPU, Division};
use super::hardware::{Hardware, refusal};
use super::sketch::Sketch;
use crate::memory::{Budget, Bytes, OVERHEAD, working_bytes};
use crate::{Placement, Result};

/// The parts of one division, and what they leave of each device.
pub struct Attempt {
    pub parts: Vec<Part>,
    pub budgets: Vec<Budget>,
    pub repack: Repack,
    pub working: u64,
}

/// The first rung of the ladder on which each GPU holds its parts and their cache for `context` tokens.
pub fn fit(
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
