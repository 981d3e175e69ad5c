//! Rewrites of a program that all back ends share. None changes what it computes.

mod buffers;
mod fuse;
mod outliers;
mod prune;
mod split;

pub use buffers::{Buffers, overwritten_input};
pub use outliers::spread_outliers;
pub use split::{Part, split};

use crate::Program;

/// Computes no row that nobody reads, and folds norms, gates and residuals into the products beside them.
///
/// The ends of layers do not survive.
pub fn optimize(program: &Program) -> Program {
    let mut program = Program { layer_ends: Vec::new(), ..program.clone() };
    prune::narrow_to_wanted_rows(&mut program);
    fuse::fuse(&mut program);
    program
}
