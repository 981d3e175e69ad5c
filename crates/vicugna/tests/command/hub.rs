use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use crate::{CHAT_FOLDER, Folder, Outcome, SKY, SKY_ANSWER, vicugna};

const SECRET: &str = "hf_DoNotPrintMe";

/// A cache that holds the tiny model's safetensors as the default model's repository.
fn cache() -> Folder {
    let (cache, commit) = (Folder::new(), "a".repeat(40));
    let repository = "hub/models--HuggingFaceTB--SmolLM2-360M-Instruct";
    cache.write(&format!("{repository}/refs/main"), &commit);
    for file in fs::read_dir(CHAT_FOLDER).unwrap().map(Result::unwrap) {
        let name = format!("{repository}/snapshots/{commit}/{}", file.file_name().display());
        cache.write(&name, fs::read(file.path()).unwrap());
    }
    cache
}

#[test]
fn the_default_model_is_quantised_once() {
    let cache = cache();
    let run = || vicugna(&["run", "--temp", "0", "-p", SKY]).env("HF_HOME", cache.path("")).both();
    let (first, second) = (run(), run());
    assert_eq!((first.0.as_str(), second.0.as_str()), (SKY_ANSWER, SKY_ANSWER));
    assert!(first.1.contains("quantising") && !second.1.contains("quantising"), "{first:?} {second:?}");

    let path =
        vicugna(&["get", "-hf", "HuggingFaceTB/SmolLM2-360M-Instruct:q8_0"]).env("HF_HOME", cache.path("")).stdout();
    assert!(vicugna(&["inspect", path.trim_end()]).stdout().contains("Q8_0"));
}

#[test]
fn offline_opens_no_connection_and_names_what_is_missing() {
    let hub = TcpListener::bind("127.0.0.1:0").unwrap();
    hub.set_nonblocking(true).unwrap();
    let mut command = vicugna(&["run", "-hf", "owner/repo", "-hff", "wanted.gguf", "--offline", "-p", SKY]);
    command.env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", format!("http://{}", hub.local_addr().unwrap()));
    command.fails(1, &["offline", "`vicugna pull owner/repo -hff wanted.gguf`"]);
    assert!(hub.accept().is_err());
}

#[test]
fn the_token_reaches_the_hub_and_is_never_printed() {
    let hub = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", hub.local_addr().unwrap());
    let server = thread::spawn(move || {
        let (mut stream, _) = hub.accept().unwrap();
        let head: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        stream.write_all(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n").unwrap();
        head.concat()
    });
    let mut refused = vicugna(&["run", "owner/repo", "-hft", SECRET, "-p", SKY]);
    let messages = [
        refused.env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", endpoint).fails(1, &["gated"]),
        vicugna(&["run", "--help"]).env("HF_TOKEN", SECRET).stdout(),
        vicugna(&["run", &format!("--hf-tokn={SECRET}")]).fails(2, &["--hf-token"]),
        vicugna(&["run", "--hf-tokn", SECRET]).fails(2, &["--hf-token"]),
        vicugna(&["run", &format!("-hft{SECRET}")]).fails(2, &["-hft"]),
        vicugna(&["-hft", SECRET, "run"]).fails(2, &[]),
    ];
    assert!(server.join().unwrap().contains(&format!("Bearer {SECRET}")));
    assert!(messages.iter().all(|message| !message.contains("DoNotPrintMe")), "{messages:?}");
}
