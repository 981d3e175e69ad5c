//! Seeded weights, inputs and models.

use super::coverage::Coverage;
use crate::{Activation, Builder, DeltaNet, Gain, Pairing, Program, Projection, Rope, Route, Routing, Rows};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use vicugna_formats::{Format, Tensor};

pub const VOCABULARY: usize = 50;

pub struct Samples(StdRng);

impl Samples {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn values(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.0.random_range(-1.5..1.5)).collect()
    }

    /// Rows that survive rounding to 8 bits in runs of 32 or more. Some are all of the largest size, which tries
    /// a kernel's integer sums for overflow.
    pub fn exact_rows(&mut self, rows: usize, width: usize) -> Vec<f32> {
        let mut code = |row: usize, column: usize| match row % 5 {
            3 => 127,
            4 => -127,
            _ if column % 32 == row % 32 => 127,
            _ => self.0.random_range(-127..=127),
        };
        let step = |row: usize, column: usize| 1.0 / (32 << ((row + column / 256) % 3)) as f32;
        (0..rows * width).map(|at| code(at / width, at % width) as f32 * step(at / width, at % width)).collect()
    }

    pub fn vector(&mut self, width: usize) -> Tensor {
        Tensor::from_f32("vector", &[width], &self.values(width))
    }

    pub fn matrix(&mut self, format: Format, rows: usize, columns: usize) -> Tensor {
        let bytes = (0..rows).flat_map(|_| format.random_row(columns, self.0.random())).collect();
        Tensor::from_bytes("matrix", format, &[rows, columns], bytes).expect("whole rows")
    }

    /// Weights with biases, for each of `experts`.
    pub fn experts(&mut self, format: Format, experts: usize, rows: usize, columns: usize) -> Projection {
        let parts = (0..experts).map(|_| self.matrix(format, rows, columns)).collect();
        Projection::new(&Tensor::stack("experts", parts).expect("like parts"), Some(&self.vector(experts * rows)))
    }

    pub fn delta_net(
        &mut self,
        [key_heads, value_heads]: [usize; 2],
        [key_width, value_width]: [usize; 2],
    ) -> DeltaNet {
        let rates = self.values(value_heads).iter().map(|rate| -rate * rate).collect();
        DeltaNet { key_heads, key_width, value_width, rates, biases: self.values(value_heads).into() }
    }

    /// Rows of one repeated byte reach the largest and the smallest codes and scales of every block format.
    pub fn extreme_matrix(format: Format, columns: usize) -> Tensor {
        let fills = [0x00, 0xff, 0x7f, 0x80, 0x81];
        let row = |fill: u8| {
            let mut block = vec![fill; format.block_bytes()];
            // A fill of ones makes the f16 fields NaN, so find them by their effect and give them a small value.
            let mut values = vec![0.0; format.block_len()];
            match format {
                Format::MXFP4 => block[0] = 121,
                Format::IQ1_M => block[55] = fill & 15 | 0x10,
                _ => {}
            }
            for field in (0..block.len() - 1).step_by(2) {
                let mut probe = vec![0x11; block.len()];
                probe[field..field + 2].copy_from_slice(&half::f16::NAN.to_le_bytes());
                format.dequantize(&probe, &mut values);
                if values.iter().any(|value| value.is_nan()) {
                    block[field..field + 2].copy_from_slice(&half::f16::from_f32(0.01).to_le_bytes());
                }
            }
            block.repeat(columns / format.block_len())
        };
        let bytes = fills.into_iter().flat_map(row).collect();
        Tensor::from_bytes("extremes", format, &[fills.len(), columns], bytes).expect("whole rows")
    }
}

pub fn rope(head_width: usize, pairs: usize, pairing: Pairing) -> Rope {
    let frequencies = (0..pairs).map(|pair| 1e4f32.powf(-(pair as f32) / pairs as f32)).collect();
    Rope { head_width, pairing, frequencies, gain: Gain::constant(1.0) }
}

#[derive(Clone, Copy, Debug)]
pub enum Precision {
    /// Narrow, with f32 weights: results can be compared closely.
    Float,
    /// Every format, with several in each fused product.
    Mixed,
}

/// A small model with every op: full attention, windowed attention and a convolution, each followed by a gated MLP,
/// and experts and a delta net before the last.
pub fn hybrid_model(precision: Precision) -> Program {
    sample_model(precision, Coverage::All)
}

pub fn sample_model(precision: Precision, coverage: Coverage) -> Program {
    let (width, formats) = match precision {
        Precision::Float => (32, &[Format::F32][..]),
        Precision::Mixed => (256, &Format::ALL[..]),
    };
    let net = Builder::new();
    let mut model = Hybrid { samples: Samples::new(7), formats, next_format: 0 };
    let mut x = net.embed(&model.samples.matrix(Format::F16, VOCABULARY, width)) * 16.0;
    for layer in 0..3 {
        let h = model.norm(x, width);
        let is_hybrid = layer == 1 && coverage == Coverage::All;
        let mixed = if is_hybrid {
            h.causal_conv(&model.samples.matrix(Format::F32, width, 4)) * 8.0
        } else {
            model.attention(&net, h, (layer == 2).then_some(40))
        };
        x = x + model.linear(mixed, width);
        let h = model.norm(x, width);
        let gated = model.linear(h, width).activate(Activation::Silu) * model.linear(h, width);
        x = x + model.linear(gated, width);
        if is_hybrid {
            x = x + model.experts(x);
            let (delta, h) = (model.samples.delta_net([1, 2], [8, width / 2]), model.norm(x, width));
            let [mixed, a, b] = [delta.input_width(), 2, 2].map(|width| model.linear(h, width));
            x = x + mixed.delta_net(delta, a, b);
        }
        x = x.end_layer();
    }
    let h = model.norm(x, width);
    net.finish(model.linear(h, VOCABULARY)).expect("shapes that agree")
}

struct Hybrid<'a> {
    samples: Samples,
    formats: &'a [Format],
    next_format: usize,
}

impl Hybrid<'_> {
    fn linear<'n>(&mut self, x: Rows<'n>, width: usize) -> Rows<'n> {
        self.next_format += 1;
        let weight = self.samples.matrix(self.formats[self.next_format % self.formats.len()], width, x.width());
        x.linear(&weight, self.next_format.is_multiple_of(2).then(|| self.samples.vector(width)).as_ref())
    }

    fn experts<'n>(&mut self, x: Rows<'n>) -> Rows<'n> {
        let (width, h) = (x.width(), self.norm(x, x.width()));
        // With all three chosen, rounding can change their order, but not the sum.
        let route = Route::new(h.linear(&self.samples.matrix(Format::F32, 3, width), None), Routing::plain(3, 3));
        let [gate, up, down] = [1, 2, 3].map(|back| {
            self.samples.experts(self.formats[self.formats.len().saturating_sub(back + 2)], 3, width, width)
        });
        route.combine(route.linear(route.gated(h, (Activation::Silu, None), gate, up), down))
    }

    fn norm<'n>(&mut self, x: Rows<'n>, width: usize) -> Rows<'n> {
        x.rms_norm(&self.samples.vector(width), 1e-5)
    }

    fn attention<'n>(&mut self, net: &Builder, h: Rows<'n>, window: Option<usize>) -> Rows<'n> {
        let (width, head) = (h.width(), h.width() / 4);
        let [queries, keys, values] = [width, width / 2, width / 2].map(|width| self.linear(h, width));
        let [queries, keys] = [queries, keys].map(|x| self.norm(x, head).rope(&rope(head, head / 2, Pairing::Halves)));
        queries.attend(net.cache(keys, values, 2, window), (head as f32).powf(-0.5))
    }
}
