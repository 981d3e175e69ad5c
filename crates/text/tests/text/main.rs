mod calls;
mod chats;
mod grammars;
mod prompts;
mod streams;
mod syntaxes;
mod tokens;

use std::path::{Path, PathBuf};
use vicugna_formats::Metadata;
use vicugna_text::{Encoding, Guide, Outline, Tokenizer};

const KINDS: [&str; 3] = ["qwen2", "llama3", "sentencepiece"];

fn metadata(kind: &str) -> Metadata {
    let mut metadata = Metadata::default();
    vicugna_text::import::add_tokenizer(&Path::new("tests/fixtures").join(kind), &mut metadata).unwrap();
    metadata
}

fn tokenizer(kind: &str) -> Tokenizer {
    Tokenizer::from_metadata(&metadata(kind)).unwrap()
}

fn fixture<T: serde::de::DeserializeOwned>(name: &str) -> T {
    serde_json::from_slice(&std::fs::read(Path::new("tests/fixtures").join(name)).unwrap()).unwrap()
}

/// A folder of llama.cpp's test data, if it is at hand.
fn outside_data(folder: &str) -> Option<PathBuf> {
    let data = std::env::var_os("VICUGNA_TEST_DATA");
    if data.is_none() {
        eprintln!("skipped: VICUGNA_TEST_DATA is not set");
    }
    Some(Path::new(&data?).join(folder))
}

fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    }
}

/// Whether a whole reply keeps to the outline. The check of one token and the mask of all must agree at each step.
fn fits(tokenizer: &Tokenizer, outline: &Outline, reply: &str) -> bool {
    let mut guide = Guide::new(tokenizer, outline).unwrap().unwrap();
    let (tokens, end) = (tokenizer.encode(reply, Encoding::PLAIN), tokenizer.end_tokens()[0]);
    tokens.into_iter().chain([end]).all(|token| {
        let (allows, mut logits) = (guide.allows(tokenizer, token).unwrap(), vec![0.0; tokenizer.len() + 5]);
        guide.forbid(tokenizer, &mut logits).unwrap();
        assert_eq!(allows, logits[token as usize] == 0.0, "{reply:?} at token {token}");
        allows && (token == end || guide.push(tokenizer, token).is_ok())
    })
}
