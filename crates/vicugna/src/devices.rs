//! `vicugna devices`: what a model can run on, and whether it computes rightly.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use vicugna_api::{Device, Found, GpuApi, Kind, Speed, Verdict};

use crate::terminal;

/// List the devices that a model can run on
#[derive(Args, Default)]
pub struct Devices {
    /// Compare every op of each device with the reference, time each GPU, and print a report. It can take some minutes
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
        for found in vicugna_api::devices(self.device.unwrap_or_default()) {
            let found = match found {
                Ok(found) => found,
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
            // Without a name, the check is about what `auto` may take.
            let is_eligible = found.kind <= Kind::Cpu && !found.is(Device::Gpu(GpuApi::WebGpu, None));
            if self.check && found.problem.is_none() && (is_eligible || self.device.is_some()) {
                failed += check(&found).or_else(|error| terminal::print(format!("  FAILED  {error}\n")).map(|()| 1))?;
            }
        }
        ensure!(listed > 0, "there is no such device");
        ensure!(failed == 0, "{failed} checks failed");
        Ok(())
    }
}

/// Returns how many checks failed.
fn check(found: &Found) -> Result<usize> {
    let (start, mut failed) = (Instant::now(), 0);
    for (name, verdict) in found.check()? {
        failed += usize::from(matches!(verdict, Verdict::Failed(_)));
        terminal::print(match verdict {
            Verdict::Passed => format!("  ok      {name}\n"),
            Verdict::Uncovered => format!("  n/a     {name}\n"),
            Verdict::Failed(problem) => format!("  FAILED  {name}: {problem}\n"),
        })?;
    }
    terminal::print(format!("  {failed} failed, in {:.0?}\n", start.elapsed()))?;
    if let Some(Speed { width, layers, has_matrix_units, prompt, reply, reply_bytes, peak_bytes }) = found.speed()? {
        let (units, share) = (if has_matrix_units { "with" } else { "without" }, 100.0 * reply_bytes / peak_bytes);
        let [reply_rate, peak_rate] = [reply_bytes, peak_bytes].map(|bytes| bytes / 1e9);
        terminal::print(format!(
            "  speed of a Llama in Q4_0, with {layers} layers of width {width}:\n    \
             prompt  {prompt:.0} tokens/s, {units} matrix units\n    \
             reply   {reply:.1} tokens/s, which reads {reply_rate:.1} GB/s: {share:.0}% of the measured {peak_rate:.1} GB/s\n"
        ))?;
    }
    Ok(failed)
}
