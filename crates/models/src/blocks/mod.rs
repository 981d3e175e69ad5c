//! The parts that families share.

mod attention;
mod delta_net;
mod guess;
mod latent;
mod mlp;
pub mod rope;

pub use attention::{
    Attention, KV_HEADS, MAX_HEAD_WIDTH, WINDOW_PATTERN, attention, encoder_attention, heads, periodic_window,
    sliding_window,
};
pub use delta_net::gated_delta_net;
pub use guess::guess;
pub use latent::{KEYS_AND_VALUES, latent_attention, split_keys_and_values};
pub use mlp::{EXPERTS, GATES_AND_UPS, ROUTER, experts, gated_mlp, hidden_width, mixture, mlp, routing, shared_expert};
