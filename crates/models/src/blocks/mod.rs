//! The parts that families share.

mod attention;
mod mlp;
pub mod rope;

pub use attention::{
    Attention, KV_HEADS, WINDOW_PATTERN, attention, encoder_attention, periodic_window, sliding_window,
};
pub use mlp::{EXPERTS, ROUTER, gated_mlp, hidden_width, mixture, mlp};
