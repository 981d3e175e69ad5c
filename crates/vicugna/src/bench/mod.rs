//! `vicugna bench`: llama-bench's tests, on the engine that `run` uses, with no tokenizer, sampling or prefix cache.

mod compare;
mod plan;
mod range;
mod record;
mod report;
mod timer;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use clap::Args;
use vicugna_api::{Device, Options, Pin, Runner};

use crate::flags::model::{CacheType, HubFlags};
use crate::flags::placement::{Layers, List, Share, SplitMode};
use crate::flags::{on_or_off, usage};
use crate::terminal::{self, note};
use plan::Plan;
use range::Range;
pub use record::BUILD;
use record::Record;
use report::{Format, Report};
use timer::Timer;

/// Time prompts and generation, as llama-bench does
///
/// The flags under Tests and Settings take lists (a,b) and may be repeated. Numbers also take ranges: 1-4, 0-512+128,
/// 16-256*2. Every combination is timed.
///
/// `vicugna bench compare A.json B.json` compares two reports of -o json or jsonl, its own or llama-bench's.
#[derive(Args)]
pub struct Bench {
    /// GGUF files, safetensors folders, or owner/repo[@revision][:quant] on the Hugging Face hub
    #[arg(value_name = "MODEL")]
    names: Vec<OsString>,
    /// How often each test is timed
    #[arg(short, long, value_name = "N", default_value = "5", value_parser = clap::value_parser!(u32).range(1..))]
    repetitions: u32,
    /// The format on standard output: md, csv, json, jsonl, sql or none
    #[arg(short, long, value_name = "FORMAT", default_value = "md", ignore_case = true)]
    output: Format,
    /// The format on standard error
    #[arg(long, alias = "-oe", value_name = "FORMAT", default_value = "none", ignore_case = true)]
    output_err: Format,
    /// Seconds of rest before each test
    #[arg(long, value_name = "SECONDS", default_value = "0")]
    delay: u32,
    /// Skip the untimed run before each test
    #[arg(long)]
    no_warmup: bool,
    /// Report each repetition on standard error
    #[arg(long)]
    progress: bool,
    /// The same as `vicugna devices`
    #[arg(long)]
    pub list_devices: bool,
    #[command(flatten)]
    hub: HubFlags,
    #[command(flatten)]
    tests: TestFlags,
    #[command(flatten)]
    settings: SettingFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Tests")]
struct TestFlags {
    /// Tokens of prompt; 0 omits the test
    #[arg(short = 'p', long, value_name = "N", value_delimiter = ',', default_value = "512")]
    n_prompt: Vec<Range>,
    /// Tokens to generate; 0 omits the test
    #[arg(short = 'n', long, value_name = "N", value_delimiter = ',', default_value = "128")]
    n_gen: Vec<Range>,
    /// A prompt and then generation, timed together
    #[arg(long, alias = "-pg", value_name = "PP,TG", value_parser = range::pair)]
    prompt_gen: Vec<(usize, usize)>,
    /// Tokens that are in the context before the test starts
    #[arg(short = 'd', long, value_name = "N", value_delimiter = ',', default_value = "0")]
    n_depth: Vec<Range>,
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
struct SettingFlags {
    /// The same as MODEL
    #[arg(short, long, value_delimiter = ',')]
    model: Vec<OsString>,
    /// The same as MODEL
    #[arg(long, aliases = ["-hf", "-hfr"], value_name = "MODEL", value_delimiter = ',')]
    hf_repo: Vec<OsString>,
    /// The exact GGUF file in each -hf repository
    #[arg(long, alias = "-hff", value_name = "FILE", value_delimiter = ',', requires = "hf_repo")]
    hf_file: Vec<String>,
    /// auto, cpu, or a device as `vicugna devices` names it; a/b uses two together
    #[arg(long, alias = "-dev", value_delimiter = ',')]
    device: Vec<List<Device>>,
    /// The most layers on GPUs [default: as many as fit]
    #[arg(long, alias = "-ngl", value_name = "N", value_delimiter = ',', value_parser = layers)]
    n_gpu_layers: Vec<List<Layers>>,
    /// The layers whose experts stay on the CPU
    #[arg(long, alias = "-ncmoe", value_name = "N", value_delimiter = ',')]
    n_cpu_moe: Vec<Range>,
    /// mpi shares the layers among the ranks of mpiexec, and the others change nothing
    #[arg(long, alias = "-sm", value_name = "MODE", value_delimiter = ',', ignore_case = true)]
    split_mode: Vec<SplitMode>,
    /// How GPUs or ranks share the layers, such as 3/1
    #[arg(long, alias = "-ts", value_name = "SHARES", value_delimiter = ',')]
    tensor_split: Vec<List<Share>>,
    /// Put matrices on a device, such as exps=CPU; a;b applies both
    #[arg(long, alias = "-ot", value_name = "PATTERN=DEVICE", value_delimiter = ',', value_parser = pins)]
    override_tensor: Vec<List<Pin>>,
    /// Threads [default: the cores that this process may use]
    #[arg(short, long, value_name = "N", value_delimiter = ',')]
    threads: Vec<Range>,
    /// The most tokens in a step
    #[arg(long, alias = "-ub", value_name = "N", value_delimiter = ',', default_value = "512")]
    ubatch_size: Vec<Range>,
    /// A second limit on the tokens in a step
    #[arg(short, long, value_name = "N", value_delimiter = ',', default_value = "2048")]
    batch_size: Vec<Range>,
    /// The format of cached keys
    #[arg(long, alias = "-ctk", value_name = "TYPE", value_delimiter = ',', default_value = "f16", ignore_case = true)]
    cache_type_k: Vec<CacheType>,
    /// The format of cached values
    #[arg(long, alias = "-ctv", value_name = "TYPE", value_delimiter = ',', default_value = "f16", ignore_case = true)]
    cache_type_v: Vec<CacheType>,
    /// 1 lays the weights out in memory for speed, and 0 reads them from the file [default: 1 if they fit]
    #[arg(long, value_name = "0|1", value_delimiter = ',', value_parser = on_or_off)]
    repack: Vec<bool>,
}

fn layers(text: &str) -> Result<List<Layers>, String> {
    let range = || Ok(range::flatten(&[text.parse::<Range>()?]).into_iter().map(|count| Layers(Some(count))).collect());
    text.parse().map_or_else(|_| range(), |layers| Ok(vec![layers])).map(List)
}

fn pins(text: &str) -> Result<List<Pin>, String> {
    text.split(';').filter(|pin| *pin != "none").map(str::parse).collect::<Result<_, _>>().map(List)
}

impl Bench {
    pub fn execute(self) -> Result<()> {
        if let [first, reports @ ..] = &self.names[..]
            && first == "compare"
        {
            let [a, b] = reports else { return Err(usage("`bench compare` takes two reports")) };
            return compare::run([a, b].map(Path::new));
        }
        let plan = Plan::new(&self)?;
        // Every model is found before any is timed, so that a misspelt name does not waste an hour.
        let fetch = |(name, file): &(OsString, Option<String>)| self.hub.fetch(name, file.as_deref());
        let paths = plan.models.iter().map(fetch).collect::<Result<Vec<_>>>()?;
        let ranks = crate::ranks::join(self.settings.split_mode.contains(&SplitMode::Mpi))?;
        let options = |setting: &plan::Setting| Options { ranks, ..setting.options(plan.context()) };
        if ranks.is_some_and(|ranks| !ranks.is_leader()) {
            let mut loads = paths.iter().flat_map(|path| plan.settings.iter().map(move |setting| (path, setting)));
            return loads.try_for_each(|(path, setting)| crate::ranks::has_followed(path, &options(setting)).map(drop));
        }
        let [mut out, mut err] = [self.output, self.output_err].map(|format| Report::new(format, plan.columns()));
        let print = |out: String, err: String| {
            io::stderr().write_all(terminal::inert(&err).as_bytes()).ok();
            terminal::print(out)
        };
        let outcome = paths.iter().try_for_each(|path| {
            let checkpoint = vicugna_api::open(path)?;
            let sha256 = &vicugna_api::hub::sha256(checkpoint.files())?;
            for setting in &plan.settings {
                let runner = Runner::new(&checkpoint, &options(setting))?;
                terminal::warn(runner.warnings());
                let mut timer = Timer::new(runner);
                for &test in &plan.tests {
                    thread::sleep(Duration::from_secs(self.delay.into()));
                    let started = SystemTime::now();
                    let samples = self.repeat(&mut timer, test)?;
                    let record = Record {
                        path,
                        checkpoint: &checkpoint,
                        sha256,
                        info: timer.info(),
                        setting,
                        test,
                        started,
                        samples,
                    };
                    print(out.row(&record), err.row(&record))?;
                }
            }
            Ok(())
        });
        // The results before a failure are still a whole document.
        print(out.end(), err.end())?;
        outcome
    }

    fn repeat(&self, timer: &mut Timer, test: plan::Test) -> Result<Vec<Duration>> {
        if !self.no_warmup {
            timer.time(plan::Test { generated: test.generated.min(1), ..test })?;
        }
        let repetition = |number| {
            let time = timer.time(test)?;
            if self.progress {
                note(format_args!("{test}: run {number} of {} took {time:.3?}", self.repetitions));
            }
            Ok(time)
        };
        (1..=self.repetitions).map(repetition).collect()
    }
}
