//! A delta net's settings, and its heads of values in GGUF's order.
//!
//! transformers keeps together the heads that share a key. GGUF has the first for each key, then the second.

use std::num::NonZeroU16;

use vicugna_formats::Tensor;

use super::Import;
use crate::Result;

impl Import {
    pub fn delta_nets(&mut self) -> Result<()> {
        let count = |key| self.config.get::<NonZeroU16>(key).map(|count| usize::from(count.get()));
        let (key_heads, heads) = (count("linear_num_key_heads")?, count("linear_num_value_heads")?);
        let (key_width, value_width) = (count("linear_key_head_dim")?, count("linear_value_head_dim")?);
        if !heads.is_multiple_of(key_heads) {
            return Err(self.config.error("`linear_num_value_heads` is no multiple of `linear_num_key_heads`"));
        }
        let settings = [
            ("ssm.conv_kernel", count("linear_conv_kernel_dim")?),
            ("ssm.state_size", key_width),
            ("ssm.group_count", key_heads),
            ("ssm.time_step_rank", heads),
            ("ssm.inner_size", heads * value_width),
        ];
        settings.into_iter().for_each(|(key, count)| self.set(key, count as u32));

        // For `len` entries that end with the heads, where each comes from. Another length is left for `build` to refuse.
        let order = |len: usize, before: usize, width: usize| {
            let source = |head: usize| head % key_heads * (heads / key_heads) + head / key_heads;
            let own = (0..heads * width).map(|at| before + source(at / width) * width + at % width);
            (len == before + heads * width).then(|| Vec::from_iter((0..before).chain(own)))
        };
        for tensor in Vec::from_iter(self.checkpoint.tensors().cloned()) {
            let rows =
                |before, width| {
                    Some(tensor.clone().with_row_order(
                        order(tensor.rows(), before, width)?.into_iter().map(|row| row as u32).collect(),
                    ))
                };
            let columns = |width| order(tensor.columns(), 0, width).map(|order| with_columns(&tensor, &order));
            let changed = match tensor.name().split('.').nth(2) {
                Some("attn_qkv" | "ssm_conv1d") => rows(2 * key_heads * key_width, value_width),
                Some("attn_gate") => rows(0, value_width),
                Some("ssm_alpha" | "ssm_beta") => rows(0, 1),
                Some("ssm_dt") => columns(1),
                // transformers keeps the logarithm.
                Some("ssm_a") => columns(1).map(|logs| super::tensors::mapped(&logs, |log| -log.exp())),
                Some("ssm_out") if heads > key_heads => columns(value_width),
                _ => None,
            };
            changed.into_iter().for_each(|tensor| drop(self.checkpoint.insert(tensor)));
        }
        Ok(())
    }
}

/// A copy of a tensor of floats, whose column `i` is its column `order[i]`.
fn with_columns(tensor: &Tensor, order: &[usize]) -> Tensor {
    let (size, mut bytes) = (tensor.format().block_bytes(), Vec::with_capacity(tensor.byte_len()));
    for row in (0..tensor.rows()).map(|row| tensor.row(row)) {
        order.iter().for_each(|column| bytes.extend_from_slice(&row[column * size..][..size]));
    }
    tensor.release_rows(0..tensor.rows());
    Tensor::from_bytes(tensor.name(), tensor.format(), tensor.shape(), bytes).expect("as many bytes as before")
}
