//! An ONNX graph under construction. Values go by their names.

use std::cell::RefCell;

use super::proto::{self, Attribute, Dimension};
use crate::{Array, Dialect, Element};

const CONTRIBUTED: &str = "com.microsoft";

pub struct Graph {
    pub dialect: Dialect,
    proto: RefCell<proto::Graph>,
}

pub fn initializer(name: String, array: Array) -> proto::Tensor {
    let (dimensions, element) = (array.dimensions(), array.element as i32);
    proto::Tensor { name, dimensions, element, bytes: array.bytes, ..proto::Tensor::default() }
}

fn port(name: &str, element: Element, dimensions: &[Dimension]) -> proto::Port {
    let tensor = proto::TensorType { element: element as i32, shape: proto::Shape { dimensions: dimensions.to_vec() } };
    proto::Port { name: name.into(), kind: proto::Type { tensor } }
}

impl Graph {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, proto: RefCell::new(proto::Graph { name: "vicugna".into(), ..proto::Graph::default() }) }
    }

    pub fn finish(self) -> proto::Model {
        // Attention is an op from opset 23 on, which is too new for CANN's parser.
        let (ir_version, opsets) = match self.dialect {
            Dialect::Fused => (11, &[("", 23), (CONTRIBUTED, 1)][..]),
            Dialect::Plain => (7, &[("", 13)][..]),
        };
        let opsets = opsets.iter().map(|&(domain, version)| proto::Opset { domain: domain.into(), version }).collect();
        proto::Model { ir_version, opsets, graph: self.proto.into_inner() }
    }

    pub fn input(&self, name: &str, element: Element, dimensions: &[Dimension]) {
        self.proto.borrow_mut().inputs.push(port(name, element, dimensions));
    }

    pub fn output(&self, name: &str, value: &str, element: Element, dimensions: &[Dimension]) {
        self.op("Identity", &[value]);
        let mut proto = self.proto.borrow_mut();
        proto.nodes.last_mut().expect("just added").output = name.into();
        proto.outputs.push(port(name, element, dimensions));
    }

    pub fn op(&self, op: &str, inputs: &[&str]) -> String {
        self.op_with(op, inputs, &[])
    }

    pub fn op_with(&self, op: &str, inputs: &[&str], attributes: &[Attribute]) -> String {
        let nodes = &mut self.proto.borrow_mut().nodes;
        let name = format!("{op}{}", nodes.len());
        nodes.push(proto::Node {
            inputs: inputs.iter().map(|&input| input.into()).collect(),
            output: name.clone(),
            name: name.clone(),
            op: op.into(),
            attributes: attributes.to_vec(),
            domain: if op == "MatMulNBits" { CONTRIBUTED.into() } else { String::new() },
        });
        name
    }

    pub fn constant(&self, array: Array) -> String {
        let initializers = &mut self.proto.borrow_mut().initializers;
        initializers.push_mut(initializer(format!("constant{}", initializers.len()), array)).name.clone()
    }

    pub fn scalar(&self, value: f32) -> String {
        self.constant(Array::floats(&[], &[value]))
    }

    pub fn vector(&self, values: &[f32]) -> String {
        self.constant(Array::floats(&[values.len()], values))
    }

    pub fn integers(&self, values: &[i64]) -> String {
        self.constant(Array::integers(&[values.len()], values.iter().copied()))
    }

    pub fn add(&self, left: &str, right: &str) -> String {
        self.op("Add", &[left, right])
    }

    pub fn mul(&self, left: &str, right: &str) -> String {
        self.op("Mul", &[left, right])
    }

    pub fn clip(&self, x: &str, least: f32, most: f32) -> String {
        self.op("Clip", &[x, &self.scalar(least), &self.scalar(most)])
    }

    pub fn cast(&self, x: &str, to: Element) -> String {
        self.op_with("Cast", &[x], &[Attribute::of_integer("to", to as i64)])
    }

    /// The length that is `None` is whatever is left.
    pub fn reshape(&self, x: &str, shape: &[Option<usize>]) -> String {
        let shape = Vec::from_iter(shape.iter().map(|length| length.map_or(-1, |length| length as i64)));
        self.op("Reshape", &[x, &self.integers(&shape)])
    }

    pub fn transpose(&self, x: &str, order: &[i64]) -> String {
        self.op_with("Transpose", &[x], &[Attribute::of_integers("perm", order)])
    }

    pub fn gather(&self, x: &str, places: &str, axis: i64) -> String {
        self.op_with("Gather", &[x, places], &[Attribute::of_integer("axis", axis)])
    }

    /// Side by side.
    pub fn join(&self, parts: &[String]) -> String {
        let parts = Vec::from_iter(parts.iter().map(String::as_str));
        self.op_with("Concat", &parts, &[Attribute::of_integer("axis", 1)])
    }

    /// Along the last axis, which stays.
    pub fn reduce(&self, op: &str, x: &str) -> String {
        match self.dialect {
            Dialect::Fused => self.op(op, &[x, &self.integers(&[-1])]),
            Dialect::Plain => self.op_with(op, &[x], &[Attribute::of_integers("axes", &[-1])]),
        }
    }
}
