//! Intel's OpenVINO, for its NPUs, its GPUs and any CPU.

mod api;

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::sync::Arc;

use crate::{Array, Dialect, Element, Error, Result, Runtime, Session};
use api::{Context, Core, Request, Tensor};

#[derive(Clone)]
pub struct OpenVino {
    core: &'static Core,
    device: String,
    threads: Option<usize>,
    context: Option<Arc<Context>>,
    /// An NPU needs it.
    pub fixes_shapes: bool,
}

pub struct Description {
    /// Such as `CPU`, `GPU.1` or `NPU`.
    pub device: String,
    pub name: String,
    /// That of a discrete GPU.
    pub own_memory: Option<u64>,
}

impl OpenVino {
    pub fn devices() -> Result<Vec<Description>> {
        let core = Core::get()?;
        let describe = |device: String| {
            let is_discrete = core.property(&device, "DEVICE_TYPE").is_ok_and(|kind| kind == "discrete");
            let own_memory =
                core.property(&device, "GPU_DEVICE_TOTAL_MEM_SIZE").ok().and_then(|size| size.parse().ok());
            let name = core.property(&device, "FULL_DEVICE_NAME")?.trim().into();
            Ok(Description { device, name, own_memory: own_memory.filter(|_| is_discrete) })
        };
        core.devices()?.into_iter().map(describe).collect()
    }

    /// The `threads` are for a CPU.
    pub fn open(device: &str, threads: Option<usize>) -> Result<Self> {
        let (core, is_cpu) = (Core::get()?, device == "CPU");
        let context = (!is_cpu).then(|| core.context(device).map(Arc::new)).transpose()?;
        Ok(Self {
            core,
            device: device.into(),
            threads: threads.filter(|_| is_cpu),
            context,
            fixes_shapes: device.starts_with("NPU"),
        })
    }

    fn is_npu(&self) -> bool {
        self.device.starts_with("NPU")
    }

    fn compile(&self, graph: &Path, shapes: &Shapes) -> Result<Request> {
        let text = |path: Option<&Path>| {
            let text = path.and_then(Path::to_str).map(String::from);
            text.ok_or_else(|| Error::Runtime(format!("the path {} is not Unicode", graph.display())))
        };
        let mut properties = vec![("CACHE_DIR", text(graph.parent())?)];
        // Left alone, GPUs and some CPUs would round every value to 16 bits, which some models overflow.
        properties.extend((!self.is_npu()).then(|| ("INFERENCE_PRECISION_HINT", "f32".into())));
        properties.extend(self.threads.map(|threads| ("INFERENCE_NUM_THREADS", threads.to_string())));
        // In 2026.5, this optimisation crashes on some graphs of fixed shapes.
        properties.extend((self.device == "CPU" && self.fixes_shapes).then(|| ("SNIPPETS_MODE", "DISABLE".into())));
        self.core.compile(&text(Some(graph))?, &self.device, &properties, shapes)
    }

    fn allocate(&self, element: Element, dimensions: &[i64]) -> Result<Tensor> {
        match &self.context {
            None => Tensor::on_host(element, dimensions),
            Some(context) if self.is_npu() => context.shared(element, dimensions),
            Some(context) => context.on_device(element, dimensions),
        }
    }
}

impl Runtime for OpenVino {
    fn name(&self) -> &'static str {
        "OpenVINO"
    }

    fn dialect(&self) -> Dialect {
        Dialect::Fused
    }

    fn fixes_shapes(&self) -> bool {
        self.fixes_shapes
    }

    fn is_narrow(&self) -> bool {
        self.is_npu()
    }

    fn load(&self, graph: &Path) -> Result<Box<dyn Session>> {
        let mut requests = HashMap::new();
        if !self.fixes_shapes {
            requests.insert(Shapes::new(), self.compile(graph, &Shapes::new())?);
        }
        Ok(Box::new(Loaded { runtime: self.clone(), graph: graph.into(), requests, pasts: Vec::new() }))
    }
}

/// Of each input, by its name. Empty where they are not fixed.
type Shapes = Vec<(String, Vec<i64>)>;

struct Loaded {
    runtime: OpenVino,
    graph: Box<Path>,
    requests: HashMap<Shapes, Request>,
    pasts: Vec<Past>,
}

struct Past {
    dimensions: Vec<i64>,
    /// The host's, which the next run reads in place of the device's.
    given: Option<Tensor>,
    /// The past and the present, which change places.
    pair: [Tensor; 2],
}

impl Session for Loaded {
    fn set_past(&mut self, past: Vec<Array>) -> Result<()> {
        let mut old = std::mem::take(&mut self.pasts).into_iter();
        for array in past {
            let dimensions = array.dimensions();
            let allocate = || self.runtime.allocate(array.element, &dimensions);
            let pair = match old.next().filter(|old| old.dimensions == dimensions) {
                Some(old) => old.pair,
                None => [allocate()?, allocate()?],
            };
            self.pasts.push(Past { dimensions, given: Some(Tensor::of(&array)?), pair });
        }
        Ok(())
    }

    fn run(&mut self, inputs: &[Array], outputs: usize) -> Result<Vec<Vec<f32>>> {
        let mut shapes = Shapes::new();
        if self.runtime.fixes_shapes {
            shapes.extend(inputs.iter().enumerate().map(|(index, own)| (format!("input{index}"), own.dimensions())));
            shapes.extend(
                self.pasts.iter().enumerate().map(|(index, own)| (format!("past{index}"), own.dimensions.clone())),
            );
        }
        let request = match self.requests.entry(shapes) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let request = self.runtime.compile(&self.graph, place.key())?;
                place.insert(request)
            }
        };
        for (index, input) in inputs.iter().enumerate() {
            request.set(&format!("input{index}"), &Tensor::of(input)?)?;
        }
        for (index, Past { given, pair, .. }) in self.pasts.iter_mut().enumerate() {
            request.set(&format!("past{index}"), given.take().as_ref().unwrap_or(&pair[0]))?;
            request.set(&format!("present{index}"), &pair[1])?;
            pair.reverse();
        }
        request.infer()?;
        (0..outputs).map(|index| request.floats(&format!("output{index}"))).collect()
    }
}
