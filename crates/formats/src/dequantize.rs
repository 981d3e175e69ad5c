//! From each format to `f32`. Kernels and quantisers are tested against this.

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::Format;

impl Format {
    /// Decodes whole blocks into `out`.
    ///
    /// # Panics
    /// If `bytes` does not hold exactly `out.len()` weights.
    pub fn dequantize(self, bytes: &[u8], out: &mut [f32]) {
        assert_eq!(bytes.len(), self.row_bytes(out.len()), "{} weights of {self}", out.len());
        match self.coding() {
            Some(coding) => self.runs(bytes, |index, run| out.as_chunks_mut().0[index] = run.weights(&coding)),
            None if self == Self::F16 => halves(bytes, out),
            None if self == Self::F32 => each(bytes, out, f32::from_le_bytes),
            None => each(bytes, out, |pair| f32::from_bits(u32::from(u16::from_le_bytes(pair)) << 16)),
        }
    }
}

fn each<const BYTES: usize>(bytes: &[u8], out: &mut [f32], decode: impl Fn([u8; BYTES]) -> f32) {
    bytes.as_chunks().0.iter().zip(out).for_each(|(&bytes, weight)| *weight = decode(bytes));
}

/// Goes through an aligned buffer, since only the slice conversion uses vector instructions.
fn halves(bytes: &[u8], out: &mut [f32]) {
    let mut buffer = [f16::ZERO; 256];
    for (pairs, out) in bytes.as_chunks().0.chunks(buffer.len()).zip(out.chunks_mut(buffer.len())) {
        for (value, pair) in buffer.iter_mut().zip(pairs) {
            *value = f16::from_le_bytes(*pair);
        }
        buffer[..out.len()].convert_to_f32_slice(out);
    }
}
