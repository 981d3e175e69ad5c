//! Rewrites of a program that all back ends share. None changes what it computes.

mod buffers;
mod cut;
mod fuse;
mod outliers;
mod prune;

pub use buffers::{Buffers, overwritten_input};
pub use cut::cut;
pub use outliers::spread_outliers;

use crate::Program;

/// Computes no row that nobody reads, and folds norms, gates and residuals into the products beside them.
///
/// Marks do not survive, so [`cut`] comes first.
pub fn optimize(program: &Program) -> Program {
    let mut program = Program { marks: Vec::new(), ..program.clone() };
    prune::narrow_to_wanted_rows(&mut program);
    fuse::fuse(&mut program);
    program
}
