//! Tries devices in turn, from the best GPU to the CPU: at the load, and again if one is lost.

use std::sync::{Arc, Mutex, PoisonError};
use std::vec;

use vicugna_engine::Engine;

use super::hardware::{Found, Hardware, Shop, refusal};
use super::layout::Layout;
use super::sketch::Sketch;
use crate::{Device, Error, Options, Placement, Result, Setup, Warning};

#[derive(Clone)]
pub struct Search {
    pub sketch: Sketch,
    /// With no GPU.
    pub host: Hardware,
    shop: Arc<dyn Shop>,
    wishes: Placement,
    /// The GPUs of each may share a model.
    teams: vec::IntoIter<Vec<Found>>,
    /// Whether the user chose the devices, so that no other may take over.
    is_named: bool,
    on_warning: Option<fn(&Warning)>,
}

impl Search {
    pub fn new(sketch: Sketch, options: &Options, shop: Arc<dyn Shop>, warnings: &mut Vec<Warning>) -> Result<Self> {
        let (mut wishes, mut host) = (options.placement.clone(), Hardware::host(options)?);
        if options.ranks.is_some() {
            // They are those of the ranks.
            wishes.shares.clear();
        }
        let named = Vec::from_iter(wishes.devices.iter().copied().filter(|device| device.is_accelerator()));
        let is_auto = wishes.devices.iter().all(|&device| device == Device::Auto);
        let is_wanted = wishes.gpu_layers != Some(0) || wishes.pins.iter().any(|pin| pin.device != Device::Cpu);
        let mut teams = match is_auto {
            true if is_wanted => shop.teams(warnings),
            false if is_wanted && !named.is_empty() => vec![shop.team(&named)?],
            _ => Vec::new(),
        };
        if is_auto && is_wanted && teams.is_empty() {
            host.found.details += ", and no usable GPU (`vicugna devices` tells why)";
        }
        if let Some(place) = wishes.only_gpu.filter(|_| !teams.is_empty()) {
            let (best, count) = (teams[0][0].device, teams[0].len());
            teams = teams.iter().filter_map(|team| Some(vec![in_order(team, &wishes).get(place)?.clone()])).collect();
            if teams.is_empty() {
                return Err(refusal(best, format!("GPU {place} is asked for, but there are only {count}, from 0 on")));
            }
        }
        let is_idle = |pin: &&crate::Pin| {
            !teams.is_empty() && !sketch.program.matrices().any(|matrix| pin.matches(matrix.name()))
        };
        warnings.extend(wishes.pins.iter().filter(is_idle).map(|pin| Warning::IdlePin(pin.to_string())));
        Ok(Self {
            sketch,
            host,
            shop,
            wishes,
            teams: teams.into_iter(),
            is_named: !is_auto,
            on_warning: options.on_warning,
        })
    }

    /// The free bytes of the best devices that can be opened.
    pub fn room(&self) -> u64 {
        let of_team = |team: &Vec<Found>| {
            let mut hardware = self.host.clone();
            team.iter().for_each(|found| _ = self.shop.open(found).map(|own| hardware.add(found, own, &self.wishes)));
            hardware.gpus.iter().map(|gpu| gpu.room).reduce(u64::saturating_add)
        };
        self.teams.as_slice().iter().find_map(of_team).unwrap_or(self.host.room)
    }

    /// On the best of the devices that are left.
    pub fn lay_out(&mut self, warnings: &mut Vec<Warning>) -> Result<Layout> {
        while let Some(team) = self.teams.next() {
            match self.on_team(&team, warnings) {
                Ok(Some(layout)) => return Ok(layout),
                Ok(None) => {}
                Err(error) => self.skip(team[0].device, error, warnings)?,
            }
        }
        Layout::new(&self.sketch, self.host.clone(), &self.wishes)
    }

    /// Takes on GPUs until the model has room, since each costs a step some time. `None` if none can be opened.
    fn on_team(&self, team: &[Found], warnings: &mut Vec<Warning>) -> Result<Option<Layout>> {
        let Placement { devices, shares, pins, .. } = &self.wishes;
        let takes_all = devices.len() > 1 || !shares.is_empty() || pins.iter().any(|pin| pin.device != Device::Cpu);
        let (mut hardware, team) =
            (self.host.clone(), if takes_all { in_order(team, &self.wishes) } else { team.to_vec() });
        for (place, found) in team.iter().enumerate() {
            match self.shop.open(found) {
                Ok(backend) => hardware.add(found, backend, &self.wishes),
                Err(error) => self.skip(found.device, error, warnings)?,
            }
            if !takes_all
                && place + 1 < team.len()
                && !hardware.gpus.is_empty()
                && let Some(layout) =
                    Layout::new(&self.sketch, hardware.clone(), &self.wishes).ok().filter(|own| !own.is_cramped())
            {
                return Ok(Some(layout));
            }
        }
        (!hardware.gpus.is_empty()).then(|| Layout::new(&self.sketch, hardware, &self.wishes)).transpose()
    }

    fn skip(&self, device: Device, error: Error, warnings: &mut Vec<Warning>) -> Result<()> {
        let (device, reason) = match error {
            Error::Device { device, reason } => (device, reason),
            Error::Engine(error) => (device, error.to_string()),
            other if self.is_named => return Err(other),
            other => (device, other.to_string()),
        };
        if self.is_named {
            return Err(Error::Device { device, reason });
        }
        warnings.push(Warning::DeviceSkipped { device, reason });
        Ok(())
    }

    /// Starts `layout`, or puts the next that starts in its place. `setup` follows the model from device to device.
    pub fn start(
        mut self,
        layout: &mut Layout,
        share_prefixes: bool,
        setup: Arc<Mutex<Setup>>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Engine> {
        let (mut engine, device) = loop {
            let device = layout.setup.devices[0].device;
            match layout.start(share_prefixes) {
                Ok(engine) => break (engine, device),
                Err(error @ Error::Engine(crate::engine::Error::Backend(_))) if device != Device::Cpu => {
                    self.skip(device, error, warnings)?
                }
                Err(error) => return Err(error),
            }
            *layout = self.lay_out(warnings)?;
        };
        *setup.lock().unwrap_or_else(PoisonError::into_inner) = layout.setup.clone();
        if device != Device::Cpu && !self.is_named {
            self.sketch.asked = Some(layout.context);
            engine.on_failure(move |error| {
                let (mut warnings, tell) =
                    (vec![Warning::DeviceSkipped { device, reason: error.to_string() }], self.on_warning);
                let next = self
                    .lay_out(&mut warnings)
                    .and_then(|mut next| self.start(&mut next, share_prefixes, setup, &mut warnings));
                let next = next.map_err(|error| {
                    warnings.push(Warning::DeviceSkipped { device: Device::Cpu, reason: error.to_string() })
                });
                warnings.iter().for_each(tell.unwrap_or(|_| {}));
                next.ok()
            });
        }
        Ok(engine)
    }
}

/// The order that shares and places refer to: that of the user's list, or else that of the devices' numbers.
fn in_order(team: &[Found], wishes: &Placement) -> Vec<Found> {
    let mut team = team.to_vec();
    if wishes.devices.len() <= 1 {
        team.sort_by_key(|found| if let Device::Gpu(_, index) = found.device { index } else { None });
    }
    team
}
