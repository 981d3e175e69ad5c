//! One layer of a model under construction.

use vicugna_formats::Tensor;
use vicugna_program::Rows;

use crate::Result;
use crate::matrix::Matrix;
use crate::net::Net;

/// Its tensors are named without their prefix and suffix: `attn_q` is `blk.7.attn_q.weight`.
pub struct Layer<'a> {
    pub net: &'a Net<'a>,
    pub index: usize,
}

impl<'a> Layer<'a> {
    pub fn linear(&self, name: &str, x: Rows<'a>, width: usize) -> Result<Rows<'a>> {
        self.net.linear(&self.full(name), x, width)
    }

    /// Projections whose weights are stored one after another, in one tensor.
    pub fn linears<const N: usize>(&self, name: &str, x: Rows<'a>, widths: [usize; N]) -> Result<[Rows<'a>; N]> {
        let (matrix, mut end) = (self.matrix(name, &[widths.iter().sum(), x.width()])?, 0);
        Ok(widths.map(|width| {
            end += width;
            matrix.part(|weight| weight.slice(end - width..end)).apply(x)
        }))
    }

    /// Projections, each with its name and width, that some files store as the one tensor `joined`.
    pub fn joined_or_apart<const N: usize>(
        &self,
        joined: &str,
        apart: [(&str, usize); N],
        x: Rows<'a>,
    ) -> Result<[Rows<'a>; N]> {
        if self.has(joined) {
            return self.linears(joined, x, apart.map(|(_, width)| width));
        }
        let mut results = [x; N];
        for (result, (name, width)) in results.iter_mut().zip(apart) {
            *result = self.linear(name, x, width)?;
        }
        Ok(results)
    }

    pub fn matrix(&self, name: &str, shape: &[usize]) -> Result<Matrix> {
        self.net.matrix(&self.full(name), shape)
    }

    pub fn weight(&self, name: &str, shape: &[usize]) -> Result<&'a Tensor> {
        self.net.tensor(&(self.full(name) + ".weight"), shape)
    }

    /// The numbers of a tensor that may be absent. Its `name` has its suffix.
    pub fn numbers(&self, name: &str, count: usize) -> Result<Option<Vec<f32>>> {
        Ok(self.net.optional(&self.full(name), &[count])?.map(Tensor::to_f32))
    }

    pub fn has(&self, name: &str) -> bool {
        self.net.has(&(self.full(name) + ".weight"))
    }

    pub fn layer_norm(&self, name: &str, x: Rows<'a>) -> Result<Rows<'a>> {
        self.net.layer_norm(&self.full(name), x)
    }

    pub fn rms_norm(&self, name: &str, x: Rows<'a>) -> Result<Rows<'a>> {
        self.net.rms_norm(&self.full(name), x)
    }

    /// Normalises each head by itself, all with the same weights.
    pub fn rms_norm_heads(&self, name: &str, x: Rows<'a>, head_width: usize) -> Result<Rows<'a>> {
        self.net.rms_norm_runs(&self.full(name), x, head_width)
    }

    /// Notes that `x` is this layer's output.
    pub fn output(&self, x: Rows<'a>) -> Rows<'a> {
        x.end_layer()
    }

    pub fn full(&self, name: &str) -> String {
        format!("blk.{}.{name}", self.index)
    }
}
