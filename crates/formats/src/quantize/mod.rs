//! From `f32` to each format that we write.

mod grid;
mod lanes;
mod pack;
mod search;
mod tile;

use std::ops::Range;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use self::grid::Grid;
use self::lanes::LANES;
use self::pack::Block;
use crate::{Error, Format, Result, Tensor, Unstorable};

impl Format {
    /// Encodes whole blocks into `out`. The bytes are the same on every processor.
    ///
    /// Fails for a weight that is not finite or is too large, and for `Q2_K`, `Q3_K`, `MXFP4` and the `IQ` formats.
    ///
    /// # Panics
    /// If `out` is not exactly the size of `weights` in this format.
    pub fn quantize(self, weights: &[f32], out: &mut [u8]) -> Result<(), Unstorable> {
        assert_eq!(out.len(), self.row_bytes(weights.len()), "{} weights of {self}", weights.len());
        self.check(weights)?;
        match self {
            Self::F32 => floats(weights, out, f32::to_le_bytes),
            Self::F16 => halves(weights, out),
            Self::BF16 => floats(weights, out, |weight| bf16::from_f32(weight).to_le_bytes()),
            Self::Q4_0 => blocks::<32, 1, _>(&Grid::Q4_0, weights, out, pack::q4_0),
            Self::Q4_1 => blocks::<32, 1, _>(&Grid::Q4_1, weights, out, pack::q4_1),
            Self::Q5_0 => blocks::<32, 1, _>(&Grid::Q5_0, weights, out, pack::q5_0),
            Self::Q5_1 => blocks::<32, 1, _>(&Grid::Q5_1, weights, out, pack::q5_1),
            Self::Q8_0 => blocks::<32, 1, _>(&Grid::Q8_0, weights, out, pack::q8_0),
            Self::Q4_K => blocks::<32, 8, _>(&Grid::Q4_K, weights, out, pack::q4_k),
            Self::Q5_K => blocks::<32, 8, _>(&Grid::Q5_K, weights, out, pack::q5_k),
            Self::Q6_K => blocks::<16, 16, _>(&Grid::Q6_K, weights, out, pack::q6_k),
            _ => return Err(Unstorable::NoQuantizer(self)),
        }
        Ok(())
    }

    fn check(self, weights: &[f32]) -> Result<(), Unstorable> {
        let limit = match self {
            Self::F32 => f32::MAX,
            Self::BF16 => bf16::MAX.to_f32(),
            _ => f16::MAX.to_f32(),
        };
        let fits = |weight: &f32| weight.abs() <= limit;
        // A pass with no early exit vectorises.
        if weights.iter().fold(true, |all, weight| all & fits(weight)) {
            return Ok(());
        }
        let weight = *weights.iter().find(|weight| !fits(weight)).expect("one did not fit");
        Err(if weight.is_finite() { Unstorable::TooLarge(weight, self) } else { Unstorable::NotFinite(weight) })
    }
}

impl Tensor {
    /// Some rows in another format. In the tensor's own format, they are checked and copied.
    pub fn convert_rows(&self, rows: Range<usize>, format: Format) -> Result<Vec<u8>> {
        let (columns, row_bytes) = (self.columns(), format.row_bytes(self.columns()));
        let mut out = vec![0; rows.len() * row_bytes];
        // This many rows fill the search's lanes whatever their length, and stay in the cache.
        let mut buffer = vec![0.0; rows.len().min(LANES) * columns];
        for (first, out) in rows.step_by(LANES).zip(out.chunks_mut(LANES * row_bytes)) {
            let weights = &mut buffer[..out.len() / row_bytes * columns];
            for (row, weights) in (first..).zip(weights.chunks_exact_mut(columns)) {
                self.format().dequantize(self.row(row), weights);
            }
            let stored = if format == self.format() {
                (first..).zip(out.chunks_exact_mut(row_bytes)).for_each(|(row, to)| to.copy_from_slice(self.row(row)));
                Format::F32.check(weights)
            } else {
                format.quantize(weights, out)
            };
            stored.map_err(|cause| Error::Unstorable { tensor: self.name().to_owned(), cause })?;
        }
        Ok(out)
    }
}

fn floats<const BYTES: usize>(weights: &[f32], out: &mut [u8], encode: impl Fn(f32) -> [u8; BYTES]) {
    for (bytes, &weight) in out.as_chunks_mut().0.iter_mut().zip(weights) {
        *bytes = encode(weight);
    }
}

/// Goes through an aligned buffer, since only the slice conversion uses vector instructions.
fn halves(weights: &[f32], out: &mut [u8]) {
    let mut buffer = [f16::ZERO; 256];
    for (weights, pairs) in weights.chunks(buffer.len()).zip(out.as_chunks_mut().0.chunks_mut(buffer.len())) {
        buffer[..weights.len()].convert_from_f32_slice(weights);
        for (pair, value) in pairs.iter_mut().zip(buffer) {
            *pair = value.to_le_bytes();
        }
    }
}

/// Fills blocks of `GROUPS` groups of `GROUP` weights.
fn blocks<const GROUP: usize, const GROUPS: usize, const BYTES: usize>(
    grid: &Grid,
    weights: &[f32],
    out: &mut [u8],
    pack: impl Fn(Block, &mut [u8; BYTES]),
) {
    let tiles = weights.as_chunks::<GROUP>().0.chunks(LANES);
    for (groups, out) in tiles.zip(out.as_chunks_mut().0.chunks_mut(LANES / GROUPS)) {
        let choice = search::choose(grid, groups);
        for (first, out) in (0..LANES).step_by(GROUPS).zip(out) {
            let codes = choice.codes[first..][..GROUPS].as_flattened();
            let (scales, mins) = (&choice.scales[first..][..GROUPS], &choice.mins[first..][..GROUPS]);
            pack(Block { codes, d: choice.d[first], scales, m: choice.m[first], mins }, out);
        }
    }
}
