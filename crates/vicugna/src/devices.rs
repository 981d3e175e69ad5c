//! `vicugna devices`: what a model can run on, and whether it computes rightly.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use vicugna_api::{Device, Error, Found};

use crate::terminal;

/// List the devices that a model can run on
#[derive(Args)]
pub struct Devices {
    /// Compare every op of each device with the reference, and print a report. It can take some minutes
    #[arg(long)]
    check: bool,
    /// Only this device, or those of this kind
    #[arg(long, alias = "-dev", value_name = "DEVICE")]
    device: Option<Device>,
}

impl Devices {
    pub fn execute(self) -> Result<()> {
        if self.check {
            terminal::print(format!(
                "{} on {} {}\n",
                crate::bench::BUILD,
                std::env::consts::OS,
                std::env::consts::ARCH
            ))?;
        }
        let (mut listed, mut failed) = (0, 0);
        for found in vicugna_api::devices() {
            let found = match found {
                Ok(found) if self.is_wanted(found.device) => found,
                Ok(_) => continue,
                Err(Error::Device { device: absent, .. }) if !self.is_about(absent) => continue,
                Err(error) => {
                    terminal::print(format!("{error}\n"))?;
                    continue;
                }
            };
            let problem = found.problem.as_ref().map(|problem| format!("; it cannot be used, since {problem}"));
            let memory = terminal::size(found.memory_bytes);
            terminal::print(format!(
                "{}: {memory}, {}{}\n",
                found.label(),
                found.details,
                problem.unwrap_or_default()
            ))?;
            listed += 1;
            if self.check && found.problem.is_none() {
                failed += check(&found)?;
            }
        }
        ensure!(listed > 0, "there is no such device");
        ensure!(failed == 0, "{failed} checks failed");
        Ok(())
    }

    /// `absent` names an API, and no index.
    fn is_about(&self, absent: Device) -> bool {
        self.is_wanted(absent) || matches!(self.device, Some(Device::Gpu(api, _)) if absent == Device::Gpu(api, None))
    }

    fn is_wanted(&self, device: Device) -> bool {
        match self.device {
            None | Some(Device::Auto) => true,
            Some(Device::Gpu(api, None)) => matches!(device, Device::Gpu(own, _) if own == api),
            Some(wanted) => wanted == device,
        }
    }
}

/// Returns how many checks failed.
fn check(found: &Found) -> Result<usize> {
    let (start, mut failed) = (Instant::now(), 0);
    for (name, problem) in found.check()? {
        failed += usize::from(problem.is_some());
        terminal::print(
            problem.map_or_else(|| format!("  ok      {name}\n"), |problem| format!("  FAILED  {name}: {problem}\n")),
        )?;
    }
    terminal::print(format!("  {failed} failed, in {:.0?}\n", start.elapsed()))?;
    Ok(failed)
}
