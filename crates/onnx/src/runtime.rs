//! What a runtime does for the back end.

use std::path::Path;

use crate::Result;

pub trait Runtime: Send + Sync {
    fn name(&self) -> &'static str;
    fn dialect(&self) -> Dialect;
    /// Whether the device compiles each set of shapes apart, with its own copy of the weights.
    fn fixes_shapes(&self) -> bool;
    /// Whether it multiplies in `f16`.
    fn is_narrow(&self) -> bool;
    /// What it compiles may be kept beside the graph.
    fn load(&self, graph: &Path) -> Result<Box<dyn Session>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Weights of 4 or 8 bits, and attention as one op.
    Fused,
    /// Weights in `f16`, and only ops that onnxruntime's CANN provider takes.
    Plain,
}

/// A loaded graph. It reads `input0`, `past0` and so on, and writes `output0`, `present0` and so on.
pub trait Session: Send {
    fn set_past(&mut self, past: Vec<Array>) -> Result<()>;
    /// Returns this many outputs. The present stays on the device, as the next run's past.
    fn run(&mut self, inputs: &[Array], outputs: usize) -> Result<Vec<Vec<f32>>>;
}

/// With ONNX's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F32 = 1,
    U8 = 2,
    I64 = 7,
    F16 = 10,
    BF16 = 16,
}

impl Element {
    pub fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::I64 => 8,
        }
    }
}

/// The bytes are in the host's order. Both runtimes are little-endian only, as ONNX is.
pub struct Array {
    pub element: Element,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Array {
    pub fn floats(shape: &[usize], values: &[f32]) -> Self {
        Self { element: Element::F32, shape: shape.to_vec(), bytes: bytemuck::cast_slice(values).to_vec() }
    }

    pub fn integers(shape: &[usize], values: impl IntoIterator<Item = i64>) -> Self {
        let bytes = values.into_iter().flat_map(i64::to_ne_bytes).collect();
        Self { element: Element::I64, shape: shape.to_vec(), bytes }
    }

    pub fn dimensions(&self) -> Vec<i64> {
        self.shape.iter().map(|&length| length as i64).collect()
    }
}
