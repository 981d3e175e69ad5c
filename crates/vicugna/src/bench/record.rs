//! One test's result, as llama-bench's fields.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value};
use vicugna_api::Info;
use vicugna_api::formats::{Checkpoint, gguf};

use super::plan::{Setting, Test};
use crate::statistics::Moments;

pub const BUILD: &str = concat!("vicugna-", env!("CARGO_PKG_VERSION"), env!("VICUGNA_COMMIT"));

pub struct Record<'a> {
    pub path: &'a Path,
    pub checkpoint: &'a Checkpoint,
    /// Of the files that hold the weights.
    pub sha256: &'a str,
    pub info: &'a Info,
    pub setting: Setting,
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
        let gpu = if let vicugna_api::Device::Gpu(api, _) = info.device.device { Some(api) } else { None };
        let fields = [
            ("build_commit", BUILD.into()),
            ("build_number", 0.into()),
            ("cpu_info", vicugna_api::processor_name().into()),
            ("gpu_info", gpu.map_or("", |_| &info.device.name).into()),
            ("backends", gpu.map_or("CPU", |api| api.name()).into()),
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
            ("n_gpu_layers", gpu.map_or(0, |_| -1).into()),
            ("n_cpu_moe", 0.into()),
            ("split_mode", "none".into()),
            ("main_gpu", 0.into()),
            ("no_kv_offload", false.into()),
            ("flash_attn", 1.into()),
            ("devices", info.device.device.to_string().into()),
            ("tensor_split", "0.00".into()),
            ("tensor_buft_overrides", "none".into()),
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
