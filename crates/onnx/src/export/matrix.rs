//! A matrix of weights in a graph: how it is stored there, and its product.

use half::f16;
use half::slice::HalfFloatSliceExt;
use vicugna_formats::{Coding, Format, Levels, RUN, Tensor};

use super::graph::{Graph, initializer};
use super::proto::{self, Attribute};
use crate::{Array, Dialect, Element};

/// The first of its initializers has its name.
const PARTS: [&str; 3] = ["", "_scales", "_zeros"];

pub struct Matrix {
    pub tensor: Tensor,
    name: String,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    AsStored(Element),
    Half,
    /// `w = scale (code - zero)`, which holds every quantised format's own levels. Without mins, `zero` is half the range.
    Blocks {
        coding: Coding,
        bits: usize,
        block: usize,
    },
}

impl Matrix {
    pub fn new(tensor: &Tensor, index: usize, dialect: Dialect) -> Self {
        let form = match (dialect, tensor.format(), tensor.format().coding()) {
            (Dialect::Plain, ..) => Form::Half,
            (_, _, Some(coding)) => {
                let bits = if coding.bits <= 4 && matches!(coding.levels, Levels::Around(_)) { 4 } else { 8 };
                Form::Blocks { coding, bits, block: RUN / coding.scales.max(1) }
            }
            (_, Format::F16, _) => Form::AsStored(Element::F16),
            (_, Format::BF16, _) => Form::AsStored(Element::BF16),
            _ => Form::AsStored(Element::F32),
        };
        Self { tensor: tensor.clone(), name: format!("matrix{index}"), form }
    }

    /// Once it is loaded.
    pub fn byte_len(&self) -> usize {
        let count = self.tensor.element_count();
        match self.form {
            Form::AsStored(_) => count * size_of::<f32>(),
            Form::Half => count * size_of::<f16>(),
            Form::Blocks { coding, bits, block } => {
                count * bits / 8 + count / block * size_of::<f32>() * (1 + usize::from(coding.has_mins))
            }
        }
    }

    pub fn product(&self, graph: &Graph, x: &str) -> String {
        let gemm = |x: &str, weights: &str| graph.op_with("Gemm", &[x, weights], &[Attribute::of_integer("transB", 1)]);
        match self.form {
            Form::AsStored(_) => gemm(x, &graph.cast(&self.name, Element::F32)),
            Form::Half => {
                // Some models' rows pass the range of an `f16`.
                let size = graph.op("Max", &[&graph.reduce("ReduceMax", &graph.op("Abs", &[x])), &graph.scalar(1e-4)]);
                let y = gemm(&graph.cast(&graph.op("Div", &[x, &size]), Element::F16), &self.name);
                graph.mul(&graph.cast(&y, Element::F32), &size)
            }
            Form::Blocks { coding, bits, block } => {
                let [codes, scales, zeros] = &PARTS.map(|part| format!("{}{part}", self.name));
                let sizes =
                    [("K", self.tensor.columns()), ("N", self.tensor.rows()), ("bits", bits), ("block_size", block)];
                let sizes = sizes.map(|(name, size)| Attribute::of_integer(name, size as i64));
                graph.op_with("MatMulNBits", &[x, codes, scales, zeros][..3 + usize::from(coding.has_mins)], &sizes)
            }
        }
    }

    pub fn initializers(&self) -> impl Iterator<Item = proto::Tensor> {
        let (tensor, shape) = (&self.tensor, vec![self.tensor.rows(), self.tensor.columns()]);
        let rows = (0..tensor.rows()).map(|row| tensor.row(row));
        let arrays = match self.form {
            Form::AsStored(element) => vec![Array { element, shape, bytes: Vec::from_iter(rows).concat() }],
            Form::Half => {
                let (mut wide, mut narrow, mut bytes) = (vec![0.0; shape[1]], vec![f16::ZERO; shape[1]], Vec::new());
                for row in rows {
                    tensor.format().dequantize(row, &mut wide);
                    narrow.convert_from_f32_slice(&wide);
                    bytes.extend_from_slice(bytemuck::cast_slice(&narrow));
                }
                vec![Array { element: Element::F16, shape, bytes }]
            }
            Form::Blocks { coding, bits, block } => blocks(tensor, &coding, bits, block),
        };
        arrays.into_iter().zip(PARTS).map(|(array, part)| initializer(format!("{}{part}", self.name), array))
    }
}

fn blocks(tensor: &Tensor, coding: &Coding, bits: usize, block: usize) -> Vec<Array> {
    let (mut bytes, mut all_scales, mut zeros) = (Vec::new(), Vec::new(), Vec::new());
    let middle = if coding.has_mins { 0 } else { 1u8 << (bits - 1) };
    for row in 0..tensor.rows() {
        tensor.format().runs(tensor.row(row), |_, run| {
            let [scales, offsets] = run.scales_and_offsets(coding);
            let mut codes = run.levels(coding).map(|level| middle.wrapping_add_signed(level));
            for ((codes, mut scale), offset) in codes.chunks_mut(block).zip(scales).zip(offsets) {
                if coding.has_mins && scale == 0.0 {
                    // No zero could give these weights, which are all the offset.
                    codes.fill(0);
                    scale = 1.0;
                }
                all_scales.push(scale);
                zeros.extend(coding.has_mins.then(|| -offset / scale));
            }
            if bits == 4 {
                bytes.extend(codes.as_chunks().0.iter().map(|[low, high]| low | high << 4));
            } else {
                bytes.extend(codes);
            }
        });
    }
    let [rows, blocks] = [tensor.rows(), tensor.columns() / block];
    let codes = Array { element: Element::U8, shape: vec![rows, blocks, block * bits / 8], bytes };
    let factors = [all_scales, zeros].into_iter().filter(|values| !values.is_empty());
    [codes].into_iter().chain(factors.map(|values| Array::floats(&[rows, blocks], &values))).collect()
}
