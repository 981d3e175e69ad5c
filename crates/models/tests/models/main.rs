//! The families against transformers and llama.cpp's converter, on the tiny models of `fixtures/generate.py`.

mod adapters;
mod fixtures;
mod import;
mod logits;
mod refusals;
mod schedules;
