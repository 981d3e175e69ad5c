//! How long a context the memory allows.

use std::fmt;

use vicugna_engine::SCORED_ROWS;
use vicugna_program::{PAGE_TOKENS, Program, RowSet};

use crate::{Error, Result};

/// For the tokenizer, the template, stacks and the program itself.
pub const OVERHEAD: u64 = 96 << 20;
/// A context worth having even if mapped weights must then be read from disk again.
pub const MODEST_CONTEXT: usize = 4096;

/// In bytes.
#[derive(Clone, Copy)]
pub struct Budget {
    /// What the process may take, less what a step works in.
    pub available: u64,
    pub weights: u64,
    /// The part of them that is copied. The rest are mapped, and can give way to the cache.
    pub copied: u64,
    /// One page in each pool without a window, and in each with one.
    pub page: u64,
    pub window_page: u64,
    /// The most pages that the latter need, however long the context.
    pub window_pages: usize,
}

impl Budget {
    /// The `trained` context, or as much as leaves the weights in memory and a quarter of the rest to others.
    pub fn fit(self, trained: usize) -> usize {
        let ample = self.tokens_in(self.spare() / 4 * 3);
        let modest = self.tokens_in(self.room() / 2).clamp(PAGE_TOKENS, MODEST_CONTEXT);
        trained.min(ample.max(modest))
    }

    /// The size of a full cache for `context` tokens, if there is room for it.
    pub fn check(self, context: usize) -> Result<u64> {
        let (needed, room) = (self.bytes([context.div_ceil(PAGE_TOKENS), self.window_pages]), self.room());
        if needed > room {
            return Err(Error::ContextTooLarge { context, needed, room, most: self.tokens_in(room) });
        }
        Ok(needed)
    }

    /// The pages for one `context`, or those `wanted` as far as half of the spare memory goes; and those of a window.
    pub fn pages(self, context: usize, wanted: u64) -> Result<[usize; 2]> {
        self.check(context)?;
        let spare = wanted.min(self.spare() / 2 / (self.page + self.window_page).max(1));
        Ok([context.div_ceil(PAGE_TOKENS), self.window_pages].map(|least| least.max(spare as usize)))
    }

    pub fn bytes(self, [pages, window_pages]: [usize; 2]) -> u64 {
        (pages as u64)
            .saturating_mul(self.page)
            .saturating_add((pages.min(window_pages) as u64).saturating_mul(self.window_page))
    }

    pub fn spare(self) -> u64 {
        self.available.saturating_sub(self.weights)
    }

    /// Whether there is room for all the weights, and for a cache of `context` tokens.
    pub fn holds(self, context: usize) -> bool {
        self.weights <= self.available && self.check(context).is_ok()
    }

    fn room(self) -> u64 {
        self.available.saturating_sub(self.copied)
    }

    fn tokens_in(self, bytes: u64) -> usize {
        let pages = match bytes.checked_sub(self.bytes([self.window_pages; 2])) {
            Some(rest) => rest / self.page.max(1) + self.window_pages as u64,
            None => bytes / (self.page + self.window_page),
        };
        usize::try_from(pages).unwrap_or(usize::MAX).saturating_mul(PAGE_TOKENS)
    }
}

/// An estimate of what the CPU's steps work in: a few of the widest values, and the logits.
pub fn working_bytes(program: &Program, step_rows: usize) -> u64 {
    let widest = program.shapes.iter().filter(|shape| shape.rows == RowSet::All).map(|shape| shape.width).max();
    let values = (step_rows as u64).saturating_mul(4 * widest.unwrap_or(0) as u64);
    let logits = (step_rows.min(SCORED_ROWS) * program.output_width()) as u64;
    values.saturating_add(logits).saturating_mul(size_of::<f32>() as u64)
}

/// A size, for messages.
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mebibytes = self.0 as f64 / f64::from(1 << 20);
        if mebibytes < 1024.0 { write!(f, "{mebibytes:.0} MiB") } else { write!(f, "{:.2} GiB", mebibytes / 1024.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Llama 3.2 1B in 2 GiB: 16 layers of 8 heads of 64 make 32 KiB a token, and so 1 MiB a page.
    const SMALL: Budget = Budget {
        available: 2048 << 20,
        weights: 800 << 20,
        copied: 800 << 20,
        page: 1 << 20,
        window_page: 0,
        window_pages: 0,
    };

    #[test]
    fn a_long_context_is_cut_to_three_quarters_of_the_spare_memory() {
        assert_eq!(SMALL.fit(131_072), 936 * 32);
        assert_eq!(SMALL.fit(8000), 8000);
        assert_eq!(SMALL.check(8000).unwrap(), 250 << 20);
    }

    #[test]
    fn windows_take_no_more_for_a_longer_context() {
        let windowed = Budget { window_page: 5 << 20, window_pages: 100, ..SMALL };
        assert_eq!(windowed.fit(131_072), (936 - 500) * 32);
        assert_eq!([320, 8000].map(|context| windowed.check(context).unwrap() >> 20), [60, 750]);
    }

    #[test]
    fn a_size_that_cannot_fit_is_refused_with_the_figures() {
        assert_eq!(
            SMALL.check(131_072).unwrap_err().to_string(),
            "a context of 131072 tokens needs 4.00 GiB for its cache, but only 1.22 GiB of memory is left for it: \
             at most 39936 tokens fit"
        );
        assert!(SMALL.check(39_936).is_ok() && SMALL.check(39_937).is_err() && SMALL.check(usize::MAX).is_err());
    }

    #[test]
    fn a_mapped_model_larger_than_memory_still_gets_a_context() {
        let huge = Budget { weights: 40 << 30, copied: 0, ..SMALL };
        assert_eq!(huge.fit(131_072), 4096);
        assert!(huge.check(4096).is_ok());
    }

    #[test]
    fn with_no_memory_even_the_fitted_context_is_refused() {
        let none = Budget { available: 0, ..SMALL };
        assert!(none.check(none.fit(131_072)).is_err());
    }
}
