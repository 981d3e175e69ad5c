//! The checks that every back end must pass: each op agrees with the [`Reference`](crate::Reference), and a row's
//! bits do not depend on how it was scheduled.
//!
//! ```no_run
//! use vicugna_program::{Reference, conformance};
//!
//! let failures = conformance::failures(&Reference);
//! assert!(failures.is_empty(), "{failures:#?}");
//! ```

mod attention;
mod contract;
mod coverage;
mod ops;
mod prompts;
mod samples;
mod schedule;

pub use coverage::is_uncovered;
pub use prompts::quick;
pub use samples::{Precision, hybrid_model};
pub use schedule::{run_alone, run_shuffled, whole_step};

use crate::Backend;

pub type Outcome = Result<(), Box<dyn std::error::Error>>;
pub type Check = fn(&dyn Backend) -> Outcome;

/// With their names.
pub const CHECKS: [(&str, Check); 22] = [
    ("products in every format", ops::products),
    ("products of ordinary rows", ops::rounded_products),
    ("experts", ops::experts),
    ("products of prompts", prompts::products),
    ("experts of prompts", prompts::experts),
    ("attention of prompts", prompts::attention),
    ("replies beside a prompt", prompts::replies_beside),
    ("embeddings", ops::embeddings),
    ("norms, ropes and maps", ops::row_ops),
    ("attention", attention::grouped),
    ("latent attention", attention::latent),
    ("turned heads", attention::turned_heads),
    ("states and strengths", contract::states),
    ("causal convolution", ops::causal_conv),
    ("a delta net", ops::delta_net),
    ("a whole model", ops::whole_model),
    ("an encoder", ops::encoder),
    ("the same bits in any schedule", contract::schedules),
    ("a split program", contract::splits),
    ("candidates and steps in flight", contract::candidates),
    ("a broken sequence harms no other", contract::isolation),
    ("invalid steps", contract::invalid_steps),
];

/// Runs every check, and describes those that fail.
pub fn failures(backend: &dyn Backend) -> Vec<String> {
    CHECKS.iter().filter_map(|(name, check)| Some(format!("{name}: {}", check(backend).err()?))).collect()
}

/// Each value must be within `tolerance` of the expected one, relative to the root mean square of all.
fn close(what: impl std::fmt::Display, got: &[f32], expected: &[f32], tolerance: f32) -> Outcome {
    if got.len() != expected.len() {
        return Err(format!("{what}: {} values instead of {}", got.len(), expected.len()).into());
    }
    let size = (expected.iter().map(|x| x * x).sum::<f32>() / expected.len() as f32).sqrt();
    let within = |index: &usize| (got[*index] - expected[*index]).abs() <= tolerance * size;
    match (0..got.len()).find(|index| !within(index)) {
        Some(index) => Err(format!("{what}: value {index} is {} instead of {}", got[index], expected[index]).into()),
        None => Ok(()),
    }
}

fn same(what: impl std::fmt::Display, got: &[f32], expected: &[f32]) -> Outcome {
    close(what, got, expected, 0.0)
}
