use crate::{KINDS, fixture, outside_data, tokenizer};
use std::fs;
use vicugna_formats::gguf;
use vicugna_text::{Encoding, Tokenizer};

#[test]
fn an_imported_tokenizer_gives_the_publishers_ids() {
    for (kind, text, ids) in fixture::<Vec<(String, String, Vec<u32>)>>("ids.json") {
        assert_eq!(tokenizer(&kind).encode(&text, Encoding::PROMPT), ids, "{kind}: {text:?}");
    }
}

#[test]
fn every_published_vocabulary_gives_the_expected_ids() {
    let Some(folder) = outside_data("vocab") else { return };
    for name in ["bert-bge", "deepseek-coder", "gpt-2", "llama-bpe", "llama-spm", "qwen2", "starcoder"] {
        let file = |ending| folder.join(format!("ggml-vocab-{name}.gguf{ending}"));
        let tokenizer = Tokenizer::from_metadata(&gguf::describe(file("")).unwrap().metadata).unwrap();
        let [texts, ids] = [".inp", ".out"].map(|ending| fs::read_to_string(file(ending)).unwrap());
        let texts: Vec<_> = texts.split_terminator("\n__ggml_vocab_test__\n").collect();
        assert!(texts.len() > 40 && texts.len() == ids.lines().count());
        for (text, ids) in texts.into_iter().zip(ids.lines()) {
            let ids: Vec<u32> = ids.split_whitespace().map(|id| id.parse().unwrap()).collect();
            assert_eq!(tokenizer.encode(text, Encoding::PLAIN), ids, "{name}: {text:?}");
        }
    }
}

#[test]
fn one_very_long_word_comes_back_whole() {
    for (kind, letter) in KINDS.into_iter().zip(["l", " ", "3"]) {
        let (tokenizer, text) = (tokenizer(kind), letter.repeat(100_000));
        assert!(tokenizer.decode(&tokenizer.encode(&text, Encoding::PLAIN)) == text, "{kind}");
    }
}

#[test]
fn the_end_of_a_turn_ends_a_reply_as_eos_does() {
    for tokenizer in KINDS.map(tokenizer) {
        assert_eq!(tokenizer.end_tokens(), ["</s>", "<|im_end|>"].map(|name| tokenizer.id(name).unwrap()));
    }
}

#[test]
fn every_split_rule_cuts_as_llama_cpp_does() {
    let file = gguf::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/splits.gguf")).unwrap().metadata;
    let rules = Vec::from_iter(file.iter().filter_map(|(key, _)| key.strip_prefix("expected.")));
    let differs = |rule: &&&str| {
        let mut metadata = file.clone();
        metadata.insert("tokenizer.ggml.pre", **rule);
        let ids = Tokenizer::from_metadata(&metadata).unwrap().encode(file.get("text").unwrap(), Encoding::PLAIN);
        ids != file.get::<Vec<u32>>(&format!("expected.{rule}")).unwrap()
    };
    assert!(rules.len() > 95);
    assert_eq!(Vec::from_iter(rules.iter().filter(differs)), [&""; 0]);
}
