use serde_json::{Value, json};
use vicugna_api::formats::{Checkpoint, Format, Tensor, gguf};

use super::{CHATS, Server, ask};
use crate::{Folder, Outcome, SKY, SKY_ANSWER, greedy};

/// An adapter that spoils the tiny model's replies.
fn adapter(folder: &Folder) -> String {
    let random = |(side, shape): (&str, [usize; 2])| {
        let (name, bytes) =
            (format!("blk.0.attn_v.weight.lora_{side}"), Format::F16.random_row(shape[0] * shape[1], 1));
        Tensor::from_bytes(&name, Format::F16, &shape, bytes).unwrap()
    };
    let mut adapter = Checkpoint::new(Default::default(), [("a", [4, 64]), ("b", [32, 4])].map(random));
    adapter.metadata.insert("general.architecture", "llama");
    adapter.metadata.insert("adapter.type", "lora");
    adapter.metadata.insert("adapter.lora.alpha", 900f32);
    gguf::write(&adapter, folder.path("lora.gguf")).unwrap();
    folder.path("lora.gguf")
}

#[test]
fn each_request_has_its_own_strengths_and_its_own_cache() {
    let folder = Folder::new();
    let (path, flags) = (adapter(&folder), ["-p", SKY, "-n", "40"]);
    let server = Server::start(&["--lora", &path, "--lora-init-without-apply", "-n", "40"]);
    let reply = |lora: Value| {
        let answer = server.post(CHATS, ask(SKY, json!({ "lora": lora }))).json();
        (
            answer["choices"][0]["message"]["content"].as_str().unwrap().trim().to_owned(),
            answer["timings"]["cache_n"] != 0,
        )
    };
    let (plain, half) = (SKY_ANSWER.trim().to_owned(), json!([{ "id": 0, "scale": 0.5 }]));
    let spoilt = greedy(&[&flags[..], &["--lora-scaled", &format!("{path}:0.5")]].concat()).stdout().trim().to_owned();
    assert_ne!(spoilt, plain);
    assert_eq!([reply(Value::Null), reply(half.clone())], [(plain.clone(), false), (spoilt.clone(), false)]);

    server.post("/lora-adapters", half).json();
    assert_eq!(server.get("/lora-adapters").json(), json!([{ "id": 0, "path": path, "scale": 0.5 }]));
    assert_eq!([reply(json!([])), reply(json!([{ "id": 0 }]))], [(spoilt, true), (plain, true)]);
    server.post(CHATS, ask(SKY, json!({ "lora": [{ "id": 1, "scale": 1 }] }))).fails(400, &["no `lora` adapter 1"]);
    server.post("/lora-adapters", json!({})).fails(400, &["not a list"]);

    let whole = std::fs::read(&path).unwrap();
    greedy(&["-p", SKY, "--lora", &folder.write("short.gguf", &whole[..whole.len() - 100])]).fails(1, &["short.gguf"]);
}
