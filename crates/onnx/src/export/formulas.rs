//! The ops that work on each row alone, as ONNX nodes.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use vicugna_program::{Activation, Expr, Norm, Rope};

use super::graph::Graph;

impl Graph {
    pub fn norm(&self, norm: &Norm, x: &str, width: usize) -> String {
        let run = norm.weight.len();
        let mut x = if run == width { x.into() } else { self.reshape(x, &[None, Some(run)]) };
        if norm.centers {
            x = self.op("Sub", &[&x, &self.reduce("ReduceMean", &x)]);
        }
        let squares = self.reduce("ReduceMean", &self.op("Pow", &[&x, &self.scalar(2.0)]));
        let factor = self.op("Reciprocal", &[&self.op("Sqrt", &[&self.add(&squares, &self.scalar(norm.epsilon))])]);
        let y = self.biased(self.mul(&self.mul(&x, &factor), &self.vector(&norm.weight)), norm.bias.as_deref());
        if run == width { y } else { self.reshape(&y, &[None, Some(width)]) }
    }

    pub fn biased(&self, x: String, bias: Option<&[f32]>) -> String {
        bias.map(|bias| self.add(&x, &self.vector(bias))).unwrap_or(x)
    }

    /// Each column takes the `cosines` of itself, and the `sines` of the other in its pair.
    pub fn rope(&self, rope: &Rope, x: &str, width: usize, cosines: &str, sines: &str) -> String {
        let mut others = Vec::from_iter(0..rope.head_width as i64);
        (0..rope.frequencies.len()).map(|pair| rope.columns(pair)).for_each(|(a, b)| others.swap(a, b));
        let x = self.reshape(x, &[None, Some(width / rope.head_width), Some(rope.head_width)]);
        let y = self.add(&self.mul(&x, cosines), &self.mul(&self.gather(&x, &self.integers(&others), 2), sines));
        self.reshape(&y, &[None, Some(width)])
    }

    pub fn map(&self, expr: &Expr, inputs: &[&str]) -> String {
        match expr {
            Expr::Input(index) => inputs[*index].into(),
            Expr::Constant(value) => self.scalar(*value),
            Expr::Add(left, right) => self.add(&self.map(left, inputs), &self.map(right, inputs)),
            Expr::Mul(left, right) => self.mul(&self.map(left, inputs), &self.map(right, inputs)),
            Expr::Apply(activation, inner) => self.activate(*activation, &self.map(inner, inputs)),
        }
    }

    pub fn activate(&self, activation: Activation, x: &str) -> String {
        let times = |x: &str, factor: f32| self.mul(x, &self.scalar(factor));
        let plus_one = |x: &str| self.add(x, &self.scalar(1.0));
        let gelu = |curve: &str| times(&self.mul(x, &plus_one(curve)), 0.5);
        match activation {
            Activation::Silu => self.mul(x, &self.op("Sigmoid", &[x])),
            Activation::Gelu => gelu(&self.op("Erf", &[&times(x, FRAC_1_SQRT_2)])),
            Activation::GeluTanh => {
                let cubic = self.mul(x, &plus_one(&times(&self.mul(x, x), 0.044_715)));
                gelu(&self.op("Tanh", &[&times(&cubic, FRAC_2_PI.sqrt())]))
            }
            Activation::Tanh => self.op("Tanh", &[x]),
            Activation::Sigmoid => self.op("Sigmoid", &[x]),
            Activation::CappedSwish => {
                let capped = self.clip(x, f32::MIN, Activation::CAP);
                self.mul(&capped, &self.op("Sigmoid", &[&times(&capped, Activation::SWISH_SLOPE)]))
            }
            Activation::CappedShift => plus_one(&self.clip(x, -Activation::CAP, Activation::CAP)),
        }
    }
}
