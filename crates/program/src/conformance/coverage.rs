//! A back end may cover only dense models. It then gets the same checks, less the ops and caches that it refuses.

use super::ops::on_rows;
use super::samples::{Precision, Samples, sample_model};
use crate::{Backend, CacheFormat, Error, Limits, Program};
use vicugna_formats::Format;

/// Whether a check ended because it is about an op that the back end refuses.
pub fn is_uncovered(error: &(dyn std::error::Error + 'static)) -> bool {
    matches!(error.downcast_ref(), Some(Error::Uncovered { .. }))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    All,
    Dense,
}

impl Coverage {
    pub fn of(backend: &dyn Backend) -> Self {
        let probe = on_rows(1, |_, x| x.causal_conv(&Samples::new(0).matrix(Format::F32, 1, 1)));
        let outcome = probe.and_then(|program| backend.compile(&program, Limits::default()));
        if matches!(outcome, Err(Error::Uncovered { .. })) { Self::Dense } else { Self::All }
    }

    pub fn model(self, precision: Precision) -> Program {
        sample_model(precision, self)
    }

    pub fn cache(self, wished: CacheFormat) -> CacheFormat {
        if self == Self::Dense && wished.is_quantized() { CacheFormat::F32 } else { wished }
    }
}
