//! One test's result, as llama-bench's fields.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value};
use vicugna_api::formats::{Checkpoint, gguf};
use vicugna_api::{Device, Info, Placement};

use super::plan::{Setting, Test};
use crate::statistics::Moments;

pub const BUILD: &str = concat!("vicugna-", env!("CARGO_PKG_VERSION"), env!("VICUGNA_COMMIT"));

pub struct Record<'a> {
    pub path: &'a Path,
    pub checkpoint: &'a Checkpoint,
    /// Of the files that hold the weights.
    pub sha256: &'a str,
    pub info: &'a Info,
    pub setting: &'a Setting,
    pub test: Test,
    pub started: SystemTime,
    pub samples: Vec<Duration>,
}

impl Record<'_> {
    /// Tokens a second.
    pub fn speed(&self) -> Moments {
        self.speeds().collect()
    }

    fn speeds(&self) -> impl Iterator<Item = f64> {
        self.samples.iter().map(|time| (self.test.prompt + self.test.generated) as f64 / time.as_secs_f64())
    }

    /// Such as `llama 135M Q8_0`.
    fn model_type(&self) -> String {
        let millions = self.info.parameters as f64 / 1e6;
        let size = if millions < 1000.0 { format!("{millions:.0}M") } else { format!("{:.1}B", millions / 1000.0) };
        format!("{} {size} {}", self.info.family, gguf::file_type_name(self.checkpoint))
    }

    /// The settings are those that the test ran with, so a flag that has no meaning here leaves no trace.
    pub fn fields(&self) -> Map<String, Value> {
        let Self { info, setting, test, .. } = self;
        let nanoseconds: Moments = self.samples.iter().map(|time| time.as_nanos() as f64).collect();
        let [keys, values] = setting.cache.map(|cache| format!("{cache:?}").to_lowercase());
        let (setup, Placement { shares, pins, .. }) = (info.setup(), &setting.placement);
        let gpus = setup.devices.iter().filter(|found| found.device != Device::Cpu);
        let is_accelerated = setup.devices[0].device.is_accelerator();
        let list = |items: Vec<String>, separator: &str, none: &str| {
            Value::from(if items.is_empty() { none.into() } else { items.join(separator) })
        };
        let fields = [
            ("build_commit", BUILD.into()),
            ("build_number", 0.into()),
            ("cpu_info", vicugna_api::processor_name().into()),
            ("gpu_info", list(gpus.map(|found| found.name.clone()).collect(), ", ", "")),
            ("backends", setup.devices[0].device.api_name().into()),
            ("model_filename", self.path.to_string_lossy().into()),
            ("model_type", self.model_type().into()),
            ("model_size", info.weight_bytes.into()),
            ("model_n_params", info.parameters.into()),
            ("n_batch", setting.batch.into()),
            ("n_ubatch", setting.ubatch.into()),
            ("n_threads", info.threads.into()),
            ("cpu_mask", "0x0".into()),
            ("cpu_strict", false.into()),
            ("poll", 0.into()),
            ("type_k", keys.into()),
            ("type_v", values.into()),
            ("n_gpu_layers", setup.gpu_layers.into()),
            ("n_cpu_moe", setup.cpu_experts.into()),
            ("split_mode", if is_accelerated { "layer" } else { "none" }.into()),
            ("main_gpu", 0.into()),
            ("no_kv_offload", false.into()),
            ("flash_attn", 1.into()),
            ("devices", list(setup.devices.iter().map(|found| found.device.to_string()).collect(), "/", "")),
            (
                "tensor_split",
                list(
                    shares.iter().filter(|_| is_accelerated).map(|share| format!("{share:.2}")).collect(),
                    "/",
                    "0.00",
                ),
            ),
            (
                "tensor_buft_overrides",
                list(pins.iter().filter(|_| is_accelerated).map(ToString::to_string).collect(), ";", "none"),
            ),
            ("load_mode", "mmap".into()),
            ("lazy_mode", "auto".into()),
            ("embeddings", false.into()),
            ("no_op_offload", 0.into()),
            ("no_host", false.into()),
            ("repack", info.repacked.into()),
            ("fit_target", 0.into()),
            ("fit_min_ctx", 0.into()),
            ("n_prompt", test.prompt.into()),
            ("n_gen", test.generated.into()),
            ("n_depth", test.depth.into()),
            ("test_time", humantime::format_rfc3339_seconds(self.started).to_string().into()),
            ("avg_ns", (nanoseconds.mean() as u64).into()),
            ("stddev_ns", (nanoseconds.deviation() as u64).into()),
            ("avg_ts", self.speed().mean().into()),
            ("stddev_ts", self.speed().deviation().into()),
        ];
        fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// The fields that only JSON has: llama-bench's samples, and what tells whether two sites ran the same thing.
    pub fn details(&self) -> [(String, Value); 4] {
        let fields = [
            ("samples_ns", self.samples.iter().map(|time| time.as_nanos() as u64).collect()),
            ("samples_ts", self.speeds().collect()),
            ("model_sha256", self.sha256.into()),
            ("instruction_set", self.info.instruction_set.into()),
        ];
        fields.map(|(name, value)| (name.to_owned(), value))
    }
}
