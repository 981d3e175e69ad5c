//! The combinations that the flags ask for, in llama-bench's order.

use std::ffi::OsString;
use std::fmt;

use anyhow::Result;
use vicugna_api::{CacheFormats, Device, Options, Placement};

use super::range::{MAX_TESTS, flatten};
use super::report::Column;
use super::{Bench, SettingFlags, TestFlags};
use crate::flags::model::{CacheType, STEP_ROWS};
use crate::flags::usage;

pub struct Plan {
    /// Each model's name, and its file if it is a repository's.
    pub models: Vec<(OsString, Option<String>)>,
    pub settings: Vec<Setting>,
    pub tests: Vec<Test>,
}

/// What takes a fresh load of the model to change.
#[derive(Clone)]
pub struct Setting {
    pub placement: Placement,
    pub repack: Option<bool>,
    pub batch: usize,
    pub ubatch: usize,
    /// Of keys, and of values.
    pub cache: [CacheType; 2],
    pub threads: Option<usize>,
}

/// What can follow another test on a loaded model.
#[derive(Clone, Copy)]
pub struct Test {
    pub prompt: usize,
    pub generated: usize,
    pub depth: usize,
}

/// llama.cpp's default for `-b`.
const BATCH: usize = 2048;

impl Setting {
    pub fn options(&self, context: usize) -> Options {
        Options {
            placement: self.placement.clone(),
            on_warning: Some(|warning| crate::terminal::warn(&[warning])),
            context: Some(context),
            threads: self.threads,
            step_rows: Some(self.batch.min(self.ubatch)),
            cache: CacheFormats { keys: self.cache[0].into(), values: self.cache[1].into() },
            repack: self.repack,
            ..Options::default()
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.prompt, self.generated) {
            (prompt, 0) => write!(formatter, "pp{prompt}")?,
            (0, generated) => write!(formatter, "tg{generated}")?,
            (prompt, generated) => write!(formatter, "pp{prompt}+tg{generated}")?,
        }
        if self.depth > 0 { write!(formatter, " @ d{}", self.depth) } else { Ok(()) }
    }
}

impl Plan {
    pub fn new(bench: &Bench) -> Result<Self> {
        let SettingFlags { model, hf_repo, hf_file, .. } = &bench.settings;
        if !hf_file.is_empty() && hf_file.len() != hf_repo.len() {
            return Err(usage("give one -hff for each -hf, or none"));
        }
        let mut models: Vec<_> = bench.names.iter().chain(model).map(|name| (name.clone(), None)).collect();
        models.extend(hf_repo.iter().enumerate().map(|(index, name)| (name.clone(), hf_file.get(index).cloned())));
        if models.is_empty() {
            return Err(usage("name a model with -m: a file, a folder or owner/repo[:quant]"));
        }
        Ok(Self { models, settings: settings(&bench.settings)?, tests: tests(&bench.tests)? })
    }

    /// The context that the longest test fills.
    pub fn context(&self) -> usize {
        self.tests.iter().map(|test| test.depth + test.prompt + test.generated).max().unwrap_or_default()
    }

    /// The threads, and each setting that is not always the default.
    pub fn columns(&self) -> Vec<Column> {
        let differs = |from_default: fn(&Setting) -> bool| self.settings.iter().any(from_default);
        let columns = [
            (true, ("threads", "n_threads", 7)),
            (differs(|setting| setting.batch != BATCH), ("n_batch", "n_batch", 7)),
            (differs(|setting| setting.ubatch != STEP_ROWS), ("n_ubatch", "n_ubatch", 8)),
            (differs(|setting| setting.cache[0] != CacheType::F16), ("type_k", "type_k", 6)),
            (differs(|setting| setting.cache[1] != CacheType::F16), ("type_v", "type_v", 6)),
            (
                differs(|setting| setting.placement.devices.iter().any(|&device| device != Device::Auto)),
                ("dev", "devices", 8),
            ),
            (
                self.settings.windows(2).any(|pair| pair[0].placement.gpu_layers != pair[1].placement.gpu_layers),
                ("ngl", "n_gpu_layers", 3),
            ),
            (differs(|setting| setting.placement.cpu_experts > 0), ("n_cpu_moe", "n_cpu_moe", 9)),
            (differs(|setting| !setting.placement.shares.is_empty()), ("ts", "tensor_split", 12)),
            (differs(|setting| !setting.placement.pins.is_empty()), ("ot", "tensor_buft_overrides", 21)),
            (differs(|setting| setting.repack.is_some()), ("rpk", "repack", 3)),
        ];
        columns.into_iter().filter_map(|(is_shown, column)| is_shown.then_some(column)).collect()
    }
}

fn settings(flags: &SettingFlags) -> Result<Vec<Setting>> {
    let [batches, ubatches, threads] =
        [&flags.batch_size, &flags.ubatch_size, &flags.threads].map(|list| flatten(list));
    if [&batches, &ubatches, &threads].iter().any(|counts| counts.contains(&0)) {
        return Err(usage("-b, -ub and -t must be at least 1"));
    }
    let layers = Vec::from_iter(flags.n_gpu_layers.iter().flat_map(|list| &list.0).map(|layers| layers.0));
    let places = sweep(vec![Placement::default()], &layers, |place, gpu_layers| Placement { gpu_layers, ..place })?;
    let places = sweep(places, &flatten(&flags.n_cpu_moe), |place, cpu_experts| Placement { cpu_experts, ..place })?;
    let places = sweep(places, &flags.device, |place, list| Placement { devices: list.0, ..place })?;
    let places = sweep(places, &flags.tensor_split, |place, list| Placement { shares: list.shares(), ..place })?;
    let places = sweep(places, &flags.override_tensor, |place, list| Placement { pins: list.0, ..place })?;
    let usual = |placement| Setting {
        placement,
        repack: None,
        batch: BATCH,
        ubatch: STEP_ROWS,
        cache: [CacheType::F16; 2],
        threads: None,
    };
    let all = places.into_iter().map(usual).collect();
    let all = sweep(all, &flags.repack, |setting, on| Setting { repack: Some(on), ..setting })?;
    let all = sweep(all, &batches, |setting, batch| Setting { batch, ..setting })?;
    let all = sweep(all, &ubatches, |setting, ubatch| Setting { ubatch, ..setting })?;
    let all = sweep(all, &flags.cache_type_k, |setting, keys| Setting { cache: [keys, setting.cache[1]], ..setting })?;
    let all =
        sweep(all, &flags.cache_type_v, |setting, values| Setting { cache: [setting.cache[0], values], ..setting })?;
    sweep(all, &threads, |setting, threads| Setting { threads: Some(threads), ..setting })
}

fn tests(flags: &TestFlags) -> Result<Vec<Test>> {
    let prompts = flatten(&flags.n_prompt).into_iter().map(|prompt| (prompt, 0));
    let generations = flatten(&flags.n_gen).into_iter().map(|generated| (0, generated));
    let sizes: Vec<_> =
        prompts.chain(generations).chain(flags.prompt_gen.clone()).filter(|&pair| pair != (0, 0)).collect();
    if sizes.is_empty() {
        return Err(usage("there is nothing to time, since -p and -n are both 0"));
    }
    let depths = flatten(&flags.n_depth).into_iter().map(|depth| Test { prompt: 0, generated: 0, depth });
    sweep(depths.collect(), &sizes, |test, (prompt, generated)| Test { prompt, generated, ..test })
}

/// Each of `all` with each of `values`, or `all` as it is if there are none.
fn sweep<T: Clone, V: Clone>(all: Vec<T>, values: &[V], with: fn(T, V) -> T) -> Result<Vec<T>> {
    match all.len() * values.len() {
        0 => Ok(all),
        1..=MAX_TESTS => {
            Ok(all.iter().flat_map(|one| values.iter().map(move |value| with(one.clone(), value.clone()))).collect())
        }
        _ => Err(usage(format_args!("the lists make more than {MAX_TESTS} combinations"))),
    }
}
