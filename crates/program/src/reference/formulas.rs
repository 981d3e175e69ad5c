//! The arithmetic of each op, with sums in f64.

use super::Matrix;
use crate::{Activation, CacheShape, CausalConv, Expr, Linear, Norm, Projection, Rope};
use vicugna_formats::Tensor;

pub fn row(tensor: &Tensor, index: usize) -> Vec<f32> {
    let mut values = vec![0.0; tensor.columns()];
    tensor.format().dequantize(tensor.row(index), &mut values);
    values
}

/// One matrix for each projection.
pub fn products(linear: &Linear, x: &Matrix) -> Vec<Matrix> {
    let x: Matrix = x.iter().map(|x| linear.norm.as_ref().map_or_else(|| x.clone(), |op| norm(op, x))).collect();
    let product = |Projection { weight, bias }: &Projection| {
        let mut y = vec![Vec::new(); x.len()];
        for index in 0..weight.rows() {
            let (weights, bias) = (row(weight, index), bias.as_ref().map_or(0.0, |bias| bias[index]));
            y.iter_mut().zip(&x).for_each(|(y, x)| y.push(dot(&weights, x) as f32 + bias));
        }
        y
    };
    linear.projections.iter().map(product).collect()
}

pub fn zip(left: &Matrix, right: &Matrix, join: impl Fn(f32, f32) -> f32) -> Matrix {
    left.iter().zip(right).map(|(left, right)| left.iter().zip(right).map(|(&l, &r)| join(l, r)).collect()).collect()
}

pub fn norm(norm: &Norm, x: &[f32]) -> Vec<f32> {
    let runs = x.chunks(norm.weight.len()).flat_map(|run| {
        let total: f64 = run.iter().copied().map(f64::from).sum();
        let mean = if norm.centers { (total / run.len() as f64) as f32 } else { 0.0 };
        let run: Vec<f32> = run.iter().map(|x| x - mean).collect();
        let size = (dot(&run, &run) / run.len() as f64 + f64::from(norm.epsilon)).sqrt() as f32;
        let bias = |column: usize| norm.bias.as_ref().map_or(0.0, |bias| bias[column]);
        run.into_iter().enumerate().map(move |(column, x)| x / size * norm.weight[column] + bias(column))
    });
    runs.collect()
}

pub fn rope(rope: &Rope, position: usize, x: &[f32]) -> Vec<f32> {
    let mut y = x.to_vec();
    for head in y.chunks_mut(rope.head_width) {
        for (pair, frequency) in rope.frequencies.iter().enumerate() {
            let ((sin, cos), (a, b)) = ((position as f32 * frequency).sin_cos(), rope.columns(pair));
            (head[a], head[b]) = (head[a] * cos - head[b] * sin, head[b] * cos + head[a] * sin);
        }
    }
    y
}

pub fn map(expr: &Expr, input: &impl Fn(usize) -> f32) -> f32 {
    match expr {
        Expr::Input(index) => input(*index),
        Expr::Constant(value) => *value,
        Expr::Add(left, right) => map(left, input) + map(right, input),
        Expr::Mul(left, right) => map(left, input) * map(right, input),
        Expr::Apply(activation, inner) => activate(*activation, map(inner, input)),
    }
}

pub fn activate(activation: Activation, x: f32) -> f32 {
    match activation {
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::Gelu => x * (1.0 + libm::erff(x / std::f32::consts::SQRT_2)) / 2.0,
        Activation::Tanh => x.tanh(),
    }
}

/// `seen` holds the key and the value of each visible position.
pub fn attend(cache: CacheShape, scale: f32, queries: &[f32], seen: &[[Vec<f32>; 2]]) -> Vec<f32> {
    let CacheShape { heads, key_width, value_width, .. } = cache;
    let group = queries.len() / key_width / heads;
    let outputs = queries.chunks(key_width).enumerate().flat_map(|(index, query)| {
        let head = index / group;
        let score = |[key, _]: &[Vec<f32>; 2]| dot(query, &key[head * key_width..]) * f64::from(scale);
        let largest = seen.iter().map(score).fold(f64::MIN, f64::max);
        let weights: Vec<f64> = seen.iter().map(|entry| (score(entry) - largest).exp()).collect();
        let total: f64 = weights.iter().sum();
        (head * value_width..(head + 1) * value_width).map(move |column| {
            let terms = weights.iter().zip(seen).map(|(weight, [_, value])| weight * f64::from(value[column]));
            (terms.sum::<f64>() / total) as f32
        })
    });
    outputs.collect()
}

/// `x` starts with the `taps - 1` rows that came before.
pub fn causal_conv(conv: &CausalConv, x: &[f32], width: usize) -> Matrix {
    let entry = |window: &[f32], column: usize| {
        let past: Vec<f32> = window[column..].iter().step_by(width).copied().collect();
        dot(&past, &conv.weight[column * conv.taps..]) as f32
    };
    let windows = x.windows(conv.taps * width).step_by(width);
    windows.map(|window| (0..width).map(|column| entry(window, column)).collect()).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}
