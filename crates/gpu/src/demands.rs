//! What a program takes of a device, found without one.

use vicugna_program::{Limits, Program};

use crate::plan::{Bucket, Plan, Reach};
use crate::{Result, Target};

#[derive(Clone, Debug)]
pub struct Demands {
    pub weight_bytes: u64,
    /// For a full step of a prompt. A device's programs share this memory.
    pub scratch_bytes: u64,
    /// Of one page, by pool.
    pub page_bytes: Vec<u64>,
    /// The kernels that one row launches, at the start of a text and deep in it.
    pub launches: [usize; 2],
}

impl Demands {
    pub fn of(program: &Program, limits: Limits, target: Target) -> Result<Self> {
        let (plan, [full, _, shallow, deep, ..]) =
            (Plan::new(program, limits, target)?, Bucket::usual(program, limits));
        let reach = Reach::whole(program, limits);
        let scratch = plan.scratch(full, &reach).filter(|&(id, _)| plan.regions[id].is_transient());
        let page = |pool| plan.pages.iter().filter(|page| page.1 == pool).map(|page| 4 * page.2 as u64).sum();
        Ok(Self {
            weight_bytes: 4 * plan.weight_words() as u64,
            scratch_bytes: scratch.map(|(_, words)| 4 * words as u64).sum(),
            page_bytes: (0..program.pools.len()).map(page).collect(),
            launches: [shallow, deep].map(|bucket| plan.launches(bucket).len()),
        })
    }
}
