//! Which GPUs there are to choose from.

use std::sync::Arc;

use super::{Accelerator, Found, Kind, gpu, refusal};
use crate::{Device, GpuApi, Result, Warning};

pub trait Shop: Send + Sync {
    /// The best first.
    fn list(&self, api: GpuApi) -> Result<Vec<Found>>;
    /// It fails unless the device agrees with the reference.
    fn open(&self, found: &Found) -> Result<Arc<dyn Accelerator>>;

    /// The real GPUs by kind and by API, the best first. One GPU may be there under several APIs.
    fn teams(&self, warnings: &mut Vec<Warning>) -> Vec<Vec<Found>> {
        let apis = GpuApi::ALL.into_iter().filter(|&api| api != GpuApi::WebGpu);
        let (mut teams, all) = (Vec::new(), apis.filter_map(|api| self.list(api).ok()));
        for mut own in all {
            own.retain(|found| found.kind < Kind::Cpu);
            let unfit = own.extract_if(.., |found| found.problem.is_some());
            warnings.extend(
                unfit.filter_map(|found| Some(Warning::DeviceSkipped { device: found.device, reason: found.problem? })),
            );
            teams.extend(own.chunk_by(|a, b| a.kind == b.kind).map(<[Found]>::to_vec));
        }
        teams.sort_by_key(|team| team[0].kind);
        teams
    }

    /// The GPUs that a user has named. An API stands for all of its best kind.
    fn team(&self, names: &[Device]) -> Result<Vec<Found>> {
        let mut team = Vec::<Found>::new();
        for &name in names {
            let Device::Gpu(api, _) = name else { continue };
            let own = Vec::from_iter(self.list(api)?.into_iter().filter(|found| found.is(name)));
            let best =
                own.first().ok_or_else(|| refusal(name, "there is no such device; `vicugna devices` lists them"))?;
            if let Some(problem) = &best.problem {
                return Err(refusal(best.device, problem));
            }
            let like = own.iter().filter(|found| found.kind == best.kind && found.problem.is_none());
            let new =
                Vec::from_iter(like.filter(|found| team.iter().all(|known| known.device != found.device)).cloned());
            team.extend(new);
        }
        Ok(team)
    }
}

/// This machine's.
pub struct System;

impl Shop for System {
    fn list(&self, api: GpuApi) -> Result<Vec<Found>> {
        gpu::list(api)
    }

    fn open(&self, found: &Found) -> Result<Arc<dyn Accelerator>> {
        gpu::open(found, true)
    }
}
