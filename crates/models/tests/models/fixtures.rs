//! The tiny models, and ways to alter them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use vicugna_formats::Checkpoint;

/// The models that come with transformers' logits.
pub const NAMES: [&str; 22] = [
    "llama",
    "llama3",
    "mistral",
    "qwen2",
    "qwen3",
    "yarn",
    "mixtral",
    "qwen3moe",
    "gemma3",
    "granite",
    "mistral3",
    "phi3",
    "phi4",
    "lfm2",
    "gemma4",
    "gemma4moe",
    "gptoss",
    "gptoss-mxfp4",
    "deepseek2",
    "glm",
    "qwen35",
    "qwen35moe",
];

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The model as llama.cpp's converter wrote it.
pub fn converted(name: &str) -> Checkpoint {
    vicugna_models::open(path(&format!("{name}.gguf"))).unwrap()
}

pub fn imported(name: &str) -> Checkpoint {
    vicugna_models::open(path(name)).unwrap()
}

/// A copy of a folder, with these keys of its `config.json` removed and those of `changes` set.
pub fn edited(name: &str, removed: &[&str], changes: Value) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in ["model.safetensors", "generation_config.json"] {
        fs::copy(path(name).join(file), folder.path().join(file)).unwrap();
    }
    let mut config: serde_json::Map<_, _> =
        serde_json::from_slice(&fs::read(path(name).join("config.json")).unwrap()).unwrap();
    config.retain(|key, _| !removed.contains(&key.as_str()));
    config.extend(changes.as_object().unwrap().clone());
    fs::write(folder.path().join("config.json"), Value::from(config).to_string()).unwrap();
    folder
}

/// Rewrites the header of a folder's weights.
pub fn edit_header(folder: &Path, edit: impl FnOnce(&str) -> String) {
    let path = folder.join("model.safetensors");
    let bytes = fs::read(&path).unwrap();
    let (length, rest) = bytes.split_first_chunk().unwrap();
    let (header, weights) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let header = edit(str::from_utf8(header).unwrap());
    fs::write(path, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), weights].concat()).unwrap();
}

#[track_caller]
pub fn assert_refused<T>(result: vicugna_models::Result<T>, words: &str) {
    let Err(error) = result else { panic!("accepted, but expected: {words}") };
    assert!(error.to_string().contains(words), "{error}\nexpected: {words}");
}
