//! A model on given devices: as much of it on the GPUs as fits, and then as long a context as fits.

use vicugna_cpu::Repack;
use vicugna_engine::{Config, Engine};
use vicugna_program::passes::Part;
use vicugna_program::{Backend, Executor, Limits, Op, PAGE_TOKENS, Program, compile_parts};

use super::division::{CPU, Division};
use super::fit::{Attempt, fit};
use super::hardware::Hardware;
use super::sketch::Sketch;
use crate::memory::{Budget, MODEST_CONTEXT};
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

impl Layout {
    pub fn new(sketch: &Sketch, hardware: Hardware, wishes: &Placement) -> Result<Self> {
        let mut warnings = Vec::new();
        let sketch = &sketch.suited_to(&hardware, &mut warnings);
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
        warnings.extend((rung > 0).then_some(Warning::Split { gpu_layers, layers, cpu_experts }));
        warnings.extend(match sketch.asked {
            None if context < trained => Some(Warning::ContextFitted { context, trained }),
            Some(_) if context > trained => Some(Warning::ContextPastTraining { context, trained }),
            _ => None,
        });
        let (limits, program) = (Limits { pages, window_pages, ..sketch.limits }, sketch.program.clone());
        let cache_bytes = caches.sum();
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
        self.start_as(self, &self.program, share_prefixes)
    }

    /// For a `backend` that has this one within it.
    pub fn start_as(&self, backend: &dyn Backend, program: &Program, share_prefixes: bool) -> Result<Engine> {
        let mut engine =
            Engine::new(backend, program, Config { limits: self.limits, context: self.context, share_prefixes })?;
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
