//! Which GPUs there are to choose from.

use std::sync::Arc;

use super::{Accelerator, Found, Kind, refusal};
use crate::{Device, Error, GpuApi, Result, Warning};

pub trait Shop: Send + Sync {
    /// Those of the name's API, the best first.
    fn list(&self, name: Device) -> Result<Vec<Found>>;
    /// It fails unless the device agrees with the reference.
    fn open(&self, found: &Found) -> Result<Arc<dyn Accelerator>>;

    /// Whether `auto` looks at this API.
    fn is_likely(&self, _api: Device) -> bool {
        true
    }

    /// The real GPUs by kind and by API, the best first. One GPU may be there under several APIs.
    fn teams(&self, warnings: &mut Vec<Warning>) -> Vec<Vec<Found>> {
        let apis = Device::apis().filter(|&api| self.is_likely(api));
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
            let own = Vec::from_iter(self.list(name)?.into_iter().filter(|found| found.is(name)));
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
#[derive(Default)]
pub struct System {
    /// For a runtime that computes on the CPU.
    pub threads: Option<usize>,
}

impl System {
    #[cfg_attr(not(all(feature = "gpu", feature = "onnx")), allow(unused_variables))]
    pub fn open_as(&self, found: &Found, must_pass: bool) -> Result<Arc<dyn Accelerator>> {
        let Self { threads } = *self;
        match found.device {
            #[cfg(feature = "gpu")]
            Device::Gpu(..) => super::gpu::open(found, must_pass),
            #[cfg(feature = "onnx")]
            Device::Graph(..) => super::graph::open(found, threads, must_pass),
            other => Err(left_out(other)),
        }
    }
}

impl Shop for System {
    fn list(&self, name: Device) -> Result<Vec<Found>> {
        match name {
            #[cfg(feature = "gpu")]
            Device::Gpu(api, _) => super::gpu::list(api),
            #[cfg(feature = "onnx")]
            Device::Graph(api, unit) => super::graph::list(api, unit),
            other => Err(left_out(other)),
        }
    }

    fn open(&self, found: &Found) -> Result<Arc<dyn Accelerator>> {
        self.open_as(found, true)
    }

    fn is_likely(&self, api: Device) -> bool {
        match api {
            #[cfg(feature = "onnx")]
            Device::Graph(api, _) => super::graph::may_be_there(api),
            other => other != Device::Gpu(GpuApi::WebGpu, None),
        }
    }
}

fn left_out(device: Device) -> Error {
    let feature = if matches!(device, Device::Gpu(..)) { "gpu" } else { "onnx" };
    refusal(device.api(), format!("this build lacks the feature `{feature}`"))
}
