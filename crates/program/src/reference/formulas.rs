//! The arithmetic of each op, with sums in f64.

use super::Matrix;
use crate::{
    Activation, Attend, CACHE_BLOCK, CacheFormat, CacheShape, CausalConv, DeltaNet, Expr, Finish, Linear, Norm,
    Projection, Rope,
};
use half::f16;
use vicugna_formats::Tensor;

pub fn row(tensor: &Tensor, index: usize) -> Vec<f32> {
    let mut values = vec![0.0; tensor.columns()];
    tensor.format().dequantize(tensor.row(index), &mut values);
    values
}

/// One matrix for each output. `inputs` are the op's.
pub fn linear(linear: &Linear, inputs: &[&Matrix]) -> Vec<Matrix> {
    let products = products(linear, inputs[0]);
    vec![match linear.finish {
        Finish::Separate => return products,
        Finish::Residual => zip(inputs[1], &products[0], |x, p| x + p),
        Finish::Activate(activation) => zip(&products[0], &products[0], |p, _| activate(activation, p)),
        Finish::Gate(first, second) => zip(&products[0], &products[1], |gate, up| {
            activate(first, gate) * second.map_or(up, |second| activate(second, up))
        }),
    }]
}

pub fn expert_linear(experts: &[Linear], x: &[f32], route: Option<&[f32]>) -> Vec<f32> {
    let inputs = x.chunks(experts[0].projections[0].weight.columns()).cycle();
    let named =
        |route: &[f32]| Vec::from_iter(route[..route.len() / 2].iter().map(|&expert| &experts[expert as usize]));
    let chosen = route.map_or_else(|| experts.iter().collect(), named).into_iter().zip(inputs);
    chosen.flat_map(|(expert, x)| linear(expert, &[&vec![x.to_vec()]]).concat().concat()).collect()
}

pub fn combine(x: &[f32], route: &[f32]) -> Vec<f32> {
    let weights = &route[route.len() / 2..];
    let width = x.len() / weights.len();
    (0..width).map(|column| dot(weights, &Vec::from_iter(x[column..].iter().step_by(width).copied())) as f32).collect()
}

fn products(linear: &Linear, x: &Matrix) -> Vec<Matrix> {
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

fn zip(left: &Matrix, right: &Matrix, join: impl Fn(f32, f32) -> f32) -> Matrix {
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
    let (mut y, gain) = (x.to_vec(), rope.gain.at(position));
    for head in y.chunks_mut(rope.head_width) {
        for (pair, frequency) in rope.frequencies.iter().enumerate() {
            let ((sin, cos), (a, b)) = ((position as f32 * frequency).sin_cos(), rope.columns(pair));
            (head[a], head[b]) = (gain * (head[a] * cos - head[b] * sin), gain * (head[b] * cos + head[a] * sin));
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
        Activation::GeluTanh => {
            x * (1.0 + (std::f32::consts::FRAC_2_PI.sqrt() * (x + 0.044_715 * x.powi(3))).tanh()) / 2.0
        }
        Activation::Tanh => x.tanh(),
        Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Activation::CappedSwish => {
            let capped = x.clamp(f32::MIN, Activation::CAP);
            capped * activate(Activation::Sigmoid, Activation::SWISH_SLOPE * capped)
        }
        Activation::CappedShift => x.clamp(-Activation::CAP, Activation::CAP) + 1.0,
    }
}

pub fn hadamard(run: usize, x: &[f32]) -> Vec<f32> {
    let signs = |row: usize| Vec::from_iter((0..run).map(|column| (-1f32).powi((row & column).count_ones() as i32)));
    x.chunks(run).flat_map(|x| (0..run).map(move |row| (dot(&signs(row), x) / (run as f64).sqrt()) as f32)).collect()
}

/// One head's key or value, as it comes back from the cache.
pub fn as_stored(format: CacheFormat, x: &[f32]) -> Vec<f32> {
    let in_range = x.iter().map(|x| x.clamp(f16::MIN.to_f32(), f16::MAX.to_f32()));
    let rounded = |block: &[f32]| {
        let (codes, scale) = format.round(&std::array::from_fn(|at| block.get(at).copied().unwrap_or(0.0)));
        codes.map(|code| scale.to_f32() * f32::from(code))
    };
    match format {
        CacheFormat::F32 => x.to_vec(),
        CacheFormat::F16 => in_range.map(|x| f16::from_f32(x).to_f32()).collect(),
        CacheFormat::Q8_0 | CacheFormat::Q4_0 => {
            Vec::from_iter(in_range).chunks(CACHE_BLOCK).flat_map(rounded).take(x.len()).collect()
        }
    }
}

/// `seen` holds the key and the value of each visible position.
pub fn attend(cache: CacheShape, op: &Attend, queries: &[f32], seen: &[[Vec<f32>; 2]]) -> Vec<f32> {
    let CacheShape { heads, key_width, value_width, .. } = cache;
    let group = queries.len() / key_width / heads;
    let outputs = queries.chunks(key_width).enumerate().flat_map(|(index, query)| {
        let head = index / group;
        let score = |[key, _]: &[Vec<f32>; 2]| dot(query, &key[head * key_width..]) * f64::from(op.scale);
        let largest = seen.iter().map(score).fold(f64::MIN, f64::max);
        let weights: Vec<f64> = seen.iter().map(|entry| (score(entry) - largest).exp()).collect();
        let sink = op.sinks.as_ref().map_or(0.0, |sinks| (f64::from(sinks[index]) - largest).exp());
        let total = weights.iter().sum::<f64>() + sink;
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

/// `row` is the op's three inputs, one after another. A head's matrix has a run of `key_width` for each column of values.
pub fn delta_net(net: &DeltaNet, state: &mut [f32], row: &[f32]) -> Vec<f32> {
    let (a, b) = row[net.input_width()..].split_at(net.value_heads());
    let unit = |start: usize| {
        let x = &row[start..][..net.key_width];
        Vec::from_iter(x.iter().map(|entry| entry / (dot(x, x) as f32 + DeltaNet::EPSILON).sqrt()))
    };
    let entry = |(index, column): (usize, &mut [f32])| {
        let head = index / net.value_width;
        let [query, key, value] = net.columns(head);
        let (query, key, value) = (unit(query), unit(key), row[value + index % net.value_width]);
        column.iter_mut().for_each(|entry| *entry *= net.decay(head, a[head]));
        let change = (value - dot(&key, column) as f32) * activate(Activation::Sigmoid, b[head]);
        column.iter_mut().zip(key).for_each(|(entry, key)| *entry += key * change);
        dot(&query, column) as f32 / (net.key_width as f32).sqrt()
    };
    state.chunks_mut(net.key_width).enumerate().map(entry).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}
