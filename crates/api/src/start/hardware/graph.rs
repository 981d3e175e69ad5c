//! The runtime behind each API that takes whole graphs.

use std::path::Path;
use std::sync::Arc;

use vicugna_onnx::ascend::Ascend;
use vicugna_onnx::openvino::{Description, OpenVino};
use vicugna_onnx::{Demands, Onnx};
use vicugna_program::{Limits, Program, conformance};

use super::{Accelerator, Found, Kind, Needs, cache_folder, refusal};
use crate::{Device, GraphApi, Result, Unit, available_memory, processor_name};

/// Looking for a runtime starts Python, which `auto` spares a machine with no such device.
pub fn may_be_there(api: GraphApi) -> bool {
    match api {
        GraphApi::Ascend => Ascend::count() > 0,
        GraphApi::OpenVino if cfg!(windows) => {
            // Intel's drivers bring Level Zero's loader.
            std::env::var_os("SystemRoot").is_some_and(|root| Path::new(&root).join("System32/ze_loader.dll").exists())
        }
        GraphApi::OpenVino => Path::new("/dev/accel").exists(),
    }
}

/// Ascend's stand-in on the CPU is listed only if it is `wanted`.
pub fn list(api: GraphApi, wanted: Option<Unit>) -> Result<Vec<Found>> {
    let found = |unit, name, kind, details: &str, memory: Option<u64>| Found {
        device: Device::Graph(api, Some(unit)),
        name,
        kind,
        details: format!("{details}, one sequence at a time"),
        memory_bytes: memory.unwrap_or_else(available_memory),
        problem: None,
    };
    let absent =
        |reason: &dyn std::fmt::Display, advice| refusal(Device::Graph(api, None), format!("{reason}; {advice}"));
    let cann = "install Huawei's driver and CANN toolkit, and `pip install onnxruntime-cann`";
    match api {
        GraphApi::OpenVino => {
            let all =
                OpenVino::devices().map_err(|error| absent(&error, "`pip install --no-deps openvino` installs it"))?;
            let mut all = Vec::from_iter(all.into_iter().filter_map(|Description { device, name, own_memory }| {
                let (unit, shared) = (Unit::named(&device)?, own_memory.is_none());
                let kind = if unit == Unit::Cpu {
                    Kind::Software
                } else if shared {
                    Kind::Integrated
                } else {
                    Kind::Discrete
                };
                Some(found(unit, name, kind, "OpenVINO", own_memory))
            }));
            all.sort_by_key(|found| found.kind);
            Ok(all)
        }
        GraphApi::Ascend if wanted == Some(Unit::Cpu) => {
            Ascend::open(None, None).map_err(|error| absent(&error, "`pip install onnxruntime` installs it"))?;
            Ok(vec![found(Unit::Cpu, processor_name(), Kind::Software, "onnxruntime's CPU provider", None)])
        }
        GraphApi::Ascend if Ascend::count() == 0 => Err(absent(&"there is no Ascend device", cann)),
        GraphApi::Ascend => {
            Ascend::open(Some(0), None).map_err(|error| absent(&error, cann))?;
            let own = |index| {
                found(Unit::Npu(index), "Ascend NPU".into(), Kind::Discrete, "onnxruntime's CANN provider", None)
            };
            Ok((0..Ascend::count()).map(own).collect())
        }
    }
}

/// Unless it `must_pass` its check, it is as the conformance suite needs it, with nothing from the disk.
pub fn open(found: &Found, threads: Option<usize>, must_pass: bool) -> Result<Arc<dyn Accelerator>> {
    let Device::Graph(api, Some(unit)) = found.device else { unreachable!("{} is not a listed device", found.device) };
    let cache = cache_folder("graphs").filter(|_| must_pass);
    let opened = match (api, unit) {
        (GraphApi::OpenVino, _) => OpenVino::open(&unit.to_string(), threads).map(|own| Onnx::new(own, cache)),
        (_, Unit::Npu(index)) => Ascend::open(Some(index), None).map(|own| Onnx::new(own, cache)),
        _ => Ascend::open(None, threads).map(|own| Onnx::new(own, cache)),
    };
    let backend = opened.map_err(|error| refusal(found.device, error))?;
    if must_pass {
        conformance::quick(&backend).map_err(|error| refusal(found.device, format!("it fails its check: {error}")))?;
    }
    Ok(Arc::new(backend))
}

impl Accelerator for Onnx {
    fn needs(&self, program: &Program, limits: Limits) -> Result<Needs, String> {
        let Demands { weight_bytes, page_bytes } = self.demands(program, limits).map_err(|error| error.to_string())?;
        Ok(Needs { weight_bytes, scratch_bytes: crate::memory::working_bytes(program, limits.rows), page_bytes })
    }

    fn free_bytes(&self) -> Option<u64> {
        None
    }

    fn holds_one_sequence(&self) -> bool {
        true
    }

    fn has_fixed_context(&self) -> bool {
        self.runtime().fixes_shapes()
    }
}
