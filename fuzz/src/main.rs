//! Fuzzes the parser that `PARSER` names. `fuzz/run` builds and starts it.
#![no_main]

mod bundle;
mod calls;
mod gbnf;
mod gguf;

use std::sync::LazyLock;

use vicugna_text::Tokenizer;

static TOKENIZER: LazyLock<Tokenizer> = LazyLock::new(|| {
    let model = vicugna_formats::gguf::open("crates/models/tests/fixtures/chat.gguf").unwrap();
    Tokenizer::from_metadata(&model.metadata).unwrap()
});

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").unwrap_or_default().as_str() {
    "bundle" => bundle::import,
    "calls" => calls::parse,
    "gbnf" => gbnf::follow,
    "gguf" => gguf::load,
    other => panic!("there is no parser `{other}`"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
