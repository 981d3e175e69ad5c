//! `MXFP4` as safetensors files have it: codes in `NAME_blocks` and exponents in `NAME_scales`, perhaps of another shard.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::mapping::Mapping;
use crate::{Checkpoint, Fault, Format, Tensor};

const CODES: &str = "_blocks";
const EXPONENTS: &str = "_scales";

#[derive(Default)]
pub struct Packed(BTreeMap<String, Part>);

struct Part {
    shape: Vec<usize>,
    mapping: Arc<Mapping>,
    bytes: Range<usize>,
}

impl Packed {
    pub fn takes(name: &str) -> bool {
        name.ends_with(CODES) || name.ends_with(EXPONENTS)
    }

    pub fn add(&mut self, name: String, shape: &[usize], mapping: &Arc<Mapping>, bytes: Range<usize>) {
        self.0.insert(name, Part { shape: shape.to_vec(), mapping: mapping.clone(), bytes });
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Copies each pair into a tensor `NAME`.
    pub fn join(mut self, checkpoint: &mut Checkpoint) -> Result<(), Fault> {
        while let Some((name, codes)) = self.0.pop_first() {
            let unpaired = || Fault::Invalid(format!("tensor `{name}` is not half of a pair in MXFP4"));
            let stem = name.strip_suffix(CODES).ok_or_else(unpaired)?;
            let exponents = self.0.remove(&format!("{stem}{EXPONENTS}"));
            let exponents =
                exponents.filter(|it| codes.shape.split_last() == Some((&16, &it.shape))).ok_or_else(unpaired)?;
            let mut bytes = Vec::with_capacity(17 * exponents.bytes.len());
            let blocks = codes.mapping[codes.bytes.clone()].as_chunks::<16>().0;
            for (&exponent, block) in exponents.mapping[exponents.bytes].iter().zip(blocks) {
                // Here a byte has two neighbours, and in GGUF two weights that are half a block apart.
                let code = |at: usize| block[at / 2] >> (at % 2 * 4) & 15;
                bytes.push(exponent);
                bytes.extend((0..16).map(|at| code(at) | code(16 + at) << 4));
            }
            codes.mapping.release(codes.bytes);
            let mut shape = exponents.shape;
            shape.last_mut().into_iter().for_each(|blocks| *blocks = blocks.saturating_mul(32));
            checkpoint.insert(Tensor::from_bytes(stem, Format::MXFP4, &shape, bytes)?);
        }
        Ok(())
    }
}
