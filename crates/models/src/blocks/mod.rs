//! The parts that families share.

mod attention;
mod delta_net;
mod mlp;
pub mod rope;

pub use attention::{
    Attention, KV_HEADS, WINDOW_PATTERN, attention, encoder_attention, periodic_window, sliding_window,
};
pub use delta_net::gated_delta_net;
pub use mlp::{EXPERTS, GATES_AND_UPS, ROUTER, gated_mlp, hidden_width, mixture, mlp, shared_expert};
