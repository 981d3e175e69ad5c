//! The families of routes that generate text.

pub mod chat;
pub mod completions;
mod figures;
mod messages;
pub mod native;
pub mod openai;
