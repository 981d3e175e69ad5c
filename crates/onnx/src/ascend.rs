//! Huawei's Ascend, through onnxruntime's CANN provider. Its CPU provider runs the same graphs through the same code.
#![allow(unsafe_code, reason = "the runtime's buffers, and the process state that it reads")]

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;
use std::{panic, thread};

use ort::environment::Environment;
use ort::ep::cann::PrecisionMode;
use ort::ep::{CANN, ExecutionProvider};
use ort::memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType};
use ort::session::builder::GraphOptimizationLevel;
use ort::value::{DynTensor, DynValue, TensorElementType};

use crate::{Array, Dialect, Element, Error, Result, Runtime, Session, libraries};

#[derive(Clone, Copy)]
pub struct Ascend {
    environment: &'static Environment,
    /// `None` is the CPU provider.
    device: Option<i32>,
    threads: Option<usize>,
}

impl<T> From<ort::Error<T>> for Error {
    fn from(error: ort::Error<T>) -> Self {
        Self::Runtime(error.to_string())
    }
}

fn environment() -> Result<&'static Environment> {
    static ENVIRONMENT: LazyLock<Result<Environment, String>> = LazyLock::new(|| {
        // SAFETY: the standard library's own readers take a lock, and no library that we load reads variables meanwhile.
        // Nothing else stops the event that onnxruntime sends as it starts.
        unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
        let mut paths = libraries::candidates("onnxruntime", "onnxruntime", "capi");
        let builder =
            paths.find_map(|path| ort::init_from(path).ok()).ok_or("there is no onnxruntime 1.20 or later")?;
        builder.with_telemetry(false).build().map_err(|error| error.to_string())
    });
    ENVIRONMENT.as_ref().map_err(|reason| Error::Absent(reason.clone()))
}

impl Ascend {
    /// Of the devices that the driver shows. It loads nothing.
    pub fn count() -> usize {
        let files = Path::new("/dev").read_dir().into_iter().flatten().flatten();
        let numbers = files.filter_map(|file| file.file_name().to_str()?.strip_prefix("davinci")?.parse::<u32>().ok());
        numbers.count()
    }

    /// No `device` is the CPU provider, with these `threads`.
    pub fn open(device: Option<usize>, threads: Option<usize>) -> Result<Self> {
        let environment = environment()?;
        if device.is_some() && !CANN::is_available()? {
            return Err(Error::Absent("this onnxruntime lacks the CANN provider".into()));
        }
        Ok(Self { environment, device: device.map(|index| index as i32), threads })
    }

    fn memory(&self) -> Result<MemoryInfo<'static>> {
        let (kind, index) = self.device.map_or((AllocationDevice::CPU, 0), |index| (AllocationDevice::CANN, index));
        Ok(MemoryInfo::new(kind, index, AllocatorType::Device, MemoryType::Default)?)
    }
}

impl Runtime for Ascend {
    fn name(&self) -> &'static str {
        "Ascend"
    }

    fn dialect(&self) -> Dialect {
        Dialect::Plain
    }

    fn fixes_shapes(&self) -> bool {
        true
    }

    fn is_narrow(&self) -> bool {
        true
    }

    fn load(&self, graph: &Path) -> Result<Box<dyn Session>> {
        let folder = graph.parent().expect("a graph is in a folder");
        // The runtime's own rewrites could bring in ops that CANN lacks.
        let mut builder = ort::session::Session::builder(self.environment)?
            .with_optimization_level(GraphOptimizationLevel::Disable)?;
        if let Some(index) = self.device {
            let provider = CANN::default()
                .with_device_id(index)
                .with_cann_graph(true)
                .with_precision_mode(PrecisionMode::AllowFP32ToFP16)
                .with_dump_om_model(in_folder(folder, |is_there| is_there));
            builder = builder.with_execution_providers([provider.build().error_on_failure()])?;
        } else if let Some(threads) = self.threads {
            builder = builder.with_intra_threads(threads)?;
        }
        let session = builder.commit_from_file(graph)?;
        Ok(Box::new(Loaded {
            runtime: *self,
            session,
            folder: folder.into(),
            compiled: HashSet::new(),
            pasts: Vec::new(),
        }))
    }
}

/// The CANN provider keeps compiled graphs in the working folder, so `work` gets a thread with one of its own, where the
/// system allows that.
fn in_folder<T: Send>(folder: &Path, work: impl FnOnce(bool) -> T + Send) -> T {
    let enter = || {
        // SAFETY: only the working folder and the mask are unshared, and no file descriptors.
        #[cfg(target_os = "linux")]
        let is_own = unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::FS) }.is_ok();
        #[cfg(not(target_os = "linux"))]
        let is_own = false;
        work(is_own && std::env::set_current_dir(folder).is_ok())
    };
    thread::scope(|scope| scope.spawn(enter).join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
}

fn value(array: &Array) -> Result<DynValue> {
    let kind = match array.element {
        Element::F32 => TensorElementType::Float32,
        Element::U8 => TensorElementType::Uint8,
        Element::I64 => TensorElementType::Int64,
        Element::F16 => TensorElementType::Float16,
        Element::BF16 => TensorElementType::Bfloat16,
    };
    let mut tensor = DynTensor::new(&Allocator::default(), kind, array.dimensions())?;
    assert_eq!(array.bytes.len(), array.shape.iter().product::<usize>() * array.element.size());
    // SAFETY: the tensor is in the host's memory, and has the array's size.
    unsafe { tensor.data_ptr_mut().cast::<u8>().copy_from(array.bytes.as_ptr(), array.bytes.len()) };
    Ok(tensor.into_dyn())
}

struct Loaded {
    runtime: Ascend,
    session: ort::session::Session,
    folder: Box<Path>,
    /// The shapes of the inputs of earlier runs.
    compiled: HashSet<Vec<Vec<usize>>>,
    pasts: Vec<DynValue>,
}

impl Loaded {
    fn infer(&mut self, inputs: &[Array], outputs: usize) -> Result<Vec<Vec<f32>>> {
        let mut binding = self.session.create_binding()?;
        let (device, host) = (self.runtime.memory()?, Ascend { device: None, ..self.runtime }.memory()?);
        for (index, input) in inputs.iter().enumerate() {
            binding.bind_input(format!("input{index}"), &value(input)?)?;
        }
        for (index, past) in self.pasts.iter().enumerate() {
            binding.bind_input(format!("past{index}"), past)?;
            binding.bind_output_to_device(format!("present{index}"), &device)?;
        }
        (0..outputs).try_for_each(|index| binding.bind_output_to_device(format!("output{index}"), &host))?;
        binding.synchronize_inputs()?;
        let mut results = self.session.run_binding(&binding)?;
        binding.synchronize_outputs()?;
        for (index, past) in self.pasts.iter_mut().enumerate() {
            *past = results.remove(format!("present{index}")).expect("it is bound");
        }
        (0..outputs).map(|index| Ok(results[format!("output{index}")].try_extract_tensor()?.1.to_vec())).collect()
    }
}

impl Session for Loaded {
    fn set_past(&mut self, past: Vec<Array>) -> Result<()> {
        self.pasts = past.iter().map(value).collect::<Result<_>>()?;
        Ok(())
    }

    fn run(&mut self, inputs: &[Array], outputs: usize) -> Result<Vec<Vec<f32>>> {
        if self.compiled.insert(inputs.iter().map(|input| input.shape.clone()).collect()) {
            in_folder(&self.folder.clone(), |_| self.infer(inputs, outputs))
        } else {
            self.infer(inputs, outputs)
        }
    }
}
