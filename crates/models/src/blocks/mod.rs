//! The parts that families share.

mod attention;
mod mlp;
pub mod rope;

pub use attention::{Attention, attention, encoder_attention, sliding_window};
pub use mlp::{gated_mlp, mlp};
