//! The families of routes that generate text.

mod blocks;
pub mod chat;
pub mod completions;
mod conversation;
mod figures;
pub mod messages;
pub mod native;
pub mod openai;
pub mod responses;
