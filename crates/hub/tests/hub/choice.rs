//! Which files a name stands for.

use vicugna_hub::Error;

use crate::{FOLDER, World, files_under};

const QUANTS: [&str; 8] = [
    "a-mmproj-Q4_K_M.gguf",
    "imatrix.gguf",
    "m-BF16.gguf",
    "m-F16.gguf",
    "m-IQ4_XS.gguf",
    "m-Q4_K_M.gguf",
    "m.q8_0.gguf",
    "preset.ini",
];
const SHARDS: [&str; 3] =
    ["Q6_K/m-Q6_K-00001-of-00003.gguf", "Q6_K/m-Q6_K-00002-of-00003.gguf", "Q6_K/m-Q6_K-00003-of-00003.gguf"];

fn assert_chooses(files: &[&str], tag: &str, file: Option<&str>, expected: &[&str]) {
    let world = World::new(files);
    assert_eq!(world.download(tag, file).unwrap(), world.snapshot().join(expected[0]));
    assert_eq!(files_under(&world.snapshot()), expected);
}

#[test]
fn a_tag_is_a_whole_word_in_any_case() {
    assert_chooses(&QUANTS, ":F16", None, &["m-F16.gguf"]);
    assert_chooses(&QUANTS, ":Q8_0", None, &["m.q8_0.gguf"]);
    assert_chooses(&QUANTS, ":iq4_xs", None, &["m-IQ4_XS.gguf"]);
}

#[test]
fn no_tag_means_q4_k_m_then_q8_0_then_the_first_model() {
    assert_chooses(&QUANTS, "", None, &["m-Q4_K_M.gguf"]);
    assert_chooses(&["m-BF16.gguf", "m-Q8_0.gguf"], "", None, &["m-Q8_0.gguf"]);
    assert_chooses(&QUANTS[..4], "", None, &["m-BF16.gguf"]);
}

#[test]
fn an_exact_file_overrides_the_tag() {
    assert_chooses(&QUANTS, ":Q8_0", Some("m-F16.gguf"), &["m-F16.gguf"]);
    assert_chooses(&["é #1?50%.gguf"], "", Some("é #1?50%.gguf"), &["é #1?50%.gguf"]);
}

#[test]
fn an_unmatched_tag_lists_the_models() {
    let world = World::new(&[&QUANTS[..3], &["m-Q4_K_M.gguf"], &SHARDS].concat());
    assert_eq!(
        world.download(":Q4_K", None).unwrap_err().to_string(),
        "owner/repo has no GGUF file tagged Q4_K; its models are:\n  \
         Q6_K/m-Q6_K-00001-of-00003.gguf\n  m-BF16.gguf\n  m-Q4_K_M.gguf"
    );
}

#[test]
fn a_split_brings_every_shard_and_opens_at_the_first() {
    let files = [&QUANTS[..], &SHARDS].concat();
    assert_chooses(&files, ":Q6_K", None, &SHARDS);
    assert_chooses(&files, "", Some(SHARDS[1]), &SHARDS);
}

#[test]
fn an_absent_shard_is_named_before_any_download() {
    let world = World::new(&[SHARDS[0], SHARDS[2]]);
    assert!(matches!(world.fetch(), Err(Error::Incomplete { file, .. }) if file == SHARDS[1]));
    assert!(world.mock.offsets().is_empty());
}

#[test]
fn a_safetensors_repository_brings_only_what_runs() {
    let others = ["chat_template.jinja", "README.md", "onnx/model.onnx", "pytorch_model.bin", "modeling.py"];
    let world = World::new(&[&FOLDER[..], &others].concat());
    assert_eq!(world.fetch().unwrap(), world.snapshot());
    let expected = ["chat_template.jinja", "config.json", "model.safetensors", "tokenizer.json"];
    assert_eq!(files_under(&world.snapshot()), expected);
}

#[test]
fn the_index_names_the_shards_of_safetensors() {
    let [config, tokenizer, _] = FOLDER;
    let index = "model.safetensors.index.json";
    let world = World::new(&[config, tokenizer, "a.safetensors", "b.safetensors", "consolidated.safetensors"]);
    world.mock.put(index, r#"{"weight_map": {"x": "a.safetensors", "y": "b.safetensors", "z": "a.safetensors"}}"#);
    assert_eq!(files_under(&world.fetch().unwrap()), ["a.safetensors", "b.safetensors", config, index, tokenizer]);
}

#[test]
fn a_repository_without_a_whole_model_says_what_it_lacks() {
    let failure = |files| World::new(files).failure();
    assert_eq!(failure(&["pytorch_model.bin"]), "owner/repo has no GGUF model and no model.safetensors");
    assert_eq!(failure(&FOLDER[1..]), "owner/repo lacks config.json, which the model needs");
}
