//! Runs the binary as a user would, on a tiny model that was trained to give a few fixed replies.

mod bench;
#[cfg(unix)]
mod chat;
mod compatibility;
mod devices;
mod files;
mod flags;
mod forms;
mod hub;
mod perplexity;
mod run;
mod serve;
mod tools;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_vicugna");
const CHAT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/tests/fixtures/chat.gguf");
const CHAT_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/tests/fixtures/chat");
const MODELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/tests/fixtures");
const NO_TOKENIZER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/tests/fixtures/qwen3.gguf");

const ON_THE_CPU: [(&str, &str); 2] = [("LLAMA_ARG_DEVICE", "cpu"), ("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))];

const SKY: &str = "Why is the sky blue?";
const SKY_ANSWER: &str = "The sky is blue because air scatters blue light more than red light.\n";

/// One of llama.cpp's outputs or inputs, which `fixtures/generate.sh` records.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Keeps the developer's variables, cache, network and GPU out of a test.
fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HF_HUB_OFFLINE", "1").env("HF_HOME", env!("CARGO_TARGET_TMPDIR"));
    command.envs(ON_THE_CPU);
    command
}

fn vicugna(words: &[&str]) -> Command {
    let mut command = isolated(BINARY);
    command.args(words);
    command
}

/// The tiny model, always taking the likeliest token.
fn greedy(words: &[&str]) -> Command {
    vicugna(&[&["run", CHAT, "--temp", "0"], words].concat())
}

trait Outcome {
    /// Standard output and standard error of a run that succeeds.
    fn both(&mut self) -> (String, String);

    fn stdout(&mut self) -> String {
        self.both().0
    }

    /// Asserts the exit status, that standard output is empty, and that the message has each of `words`.
    fn fails(&mut self, status: i32, words: &[&str]) -> String;
}

impl Outcome for Command {
    #[track_caller]
    fn both(&mut self) -> (String, String) {
        let output = self.assert().success().get_output().clone();
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    #[track_caller]
    fn fails(&mut self, status: i32, words: &[&str]) -> String {
        let message = String::from_utf8(self.assert().code(status).stdout("").get_output().stderr.clone()).unwrap();
        assert!(words.iter().all(|word| message.contains(word)), "expected {words:?} in: {message}");
        message
    }
}

/// A folder for a test's files.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }
}

/// The id of a text that is one token of the tiny model.
fn token(text: &str) -> u32 {
    let ids = vicugna(&["tokenize", CHAT, "--ids", "-p", text]).stdout();
    serde_json::from_str::<[u32; 1]>(&ids).unwrap()[0]
}

/// The number after `label` in the speed report.
fn reported(report: &str, label: &str) -> u64 {
    let (_, rest) = report.split_once(&format!("{label}: ")).unwrap();
    rest.split(' ').next().unwrap().parse().unwrap()
}
