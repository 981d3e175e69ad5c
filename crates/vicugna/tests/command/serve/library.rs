use std::fs;

use serde_json::{Value, json};

use super::{Answer, CHATS, Server, ask};
use crate::{CHAT, Folder, MODELS, Outcome, SKY, SKY_ANSWER, vicugna};

fn library() -> Folder {
    let (folder, chat) = (Folder::new(), fs::read(CHAT).unwrap());
    for name in ["a.gguf", "b.GGUF", "c/model.gguf", "c/mmproj-F16.gguf", "big-00002-of-00002.gguf"] {
        folder.write(&format!("models/{name}"), &chat);
    }
    folder.write("models/broken.gguf", &chat[..1000]);
    folder.write("models/notes.txt", "");
    folder
}

fn names(server: &Server, status: &str) -> Vec<String> {
    let models = server.get("/v1/models").json()["data"].take();
    let chosen = models.as_array().unwrap().iter().filter(|model| model["status"]["value"] == status);
    chosen.map(|model| model["id"].as_str().unwrap().to_owned()).collect()
}

fn chat(server: &Server, model: &str) -> Answer {
    server.post(CHATS, ask(SKY, json!({ "model": model, "temperature": 0 })))
}

#[test]
fn models_load_on_first_use_and_the_least_recently_used_leaves() {
    let folder = library();
    // Each plans for a little over 100 MiB.
    for limit in [["--models-max", "2"], ["--models-memory", "250"]] {
        let server =
            Server::launch(&[&["--models-dir", &folder.path("models"), "-cram", "1"][..], &limit].concat(), &[]);
        assert_eq!(names(&server, "unloaded"), ["a", "b", "broken", "c"]);
        for model in ["a", "b", "a", "c"] {
            let reply = chat(&server, model).json();
            assert_eq!([&reply["model"], &reply["choices"][0]["message"]["content"]], [model, SKY_ANSWER.trim_end()]);
        }
        chat(&server, "broken").fails(500, &["broken.gguf"]);
        chat(&server, "../models/a").fails(400, &["there is no model"]);
        server.post(CHATS, ask(SKY, json!({}))).fails(400, &["`model` is required"]);
        server.get("/metrics?model=b").fails(400, &["not loaded"]);
        assert_eq!(names(&server, "loaded"), ["a", "c"]);
    }
}

#[test]
fn a_model_finishes_its_requests_before_it_gives_way() {
    let folder = library();
    let server = Server::launch(&["--models-dir", &folder.path("models"), "--models-max", "1"], &[]);
    let request = |index: usize| {
        ask(SKY, json!({ "model": (["a", "b", "c"][index % 3]), "seed": 1, "max_tokens": 200, "ignore_eos": true }))
    };
    let streams = Vec::from_iter((0..12).map(|index| server.send("POST", CHATS, "", &request(index).to_string())));
    let choices: Vec<Value> = streams.into_iter().map(|stream| Answer::read(stream).json()["choices"].take()).collect();
    assert!(choices.iter().all(|choice| *choice == choices[0]));
    assert_eq!(names(&server, "loaded").len(), 1);
}

#[test]
fn presets_give_each_model_its_flags_and_the_command_line_comes_first() {
    let folder = library();
    let presets = format!(
        "\u{feff}version = 1\r\n[*]\r\nc = 100 ; tokens\r\ntop-k = 5\r\nngl = 99\r\n\r\n[a]\r\nLLAMA_ARG_CTX_SIZE = 200\r\ntemp = 0.25\r\n\
         jinja = true\r\n\r\n[vectors]\r\nmodel = {MODELS}/chat.gguf\r\nembeddings = true\r\nload-on-startup = true\r\n"
    );
    let (models, presets) = (folder.path("models"), folder.write("presets.ini", presets));
    let server = Server::launch(
        &["--models-dir", &models, "--models-preset", &presets, "--temp", "0.5", "--no-models-autoload"],
        &[],
    );
    assert_eq!(names(&server, "loaded"), ["vectors"]);
    assert_eq!(server.post("/v1/embeddings", json!({ "model": "vectors", "input": "a" })).status, 200);
    chat(&server, "a").fails(400, &["not loaded"]);
    for (model, context) in [("a", 200), ("b", 100)] {
        server.post("/models/load", json!({ "model": model })).json();
        let settings = server.get(&format!("/props?model={model}")).json()["default_generation_settings"].take();
        assert_eq!(
            [&settings["n_ctx"], &settings["params"]["top_k"], &settings["params"]["temperature"]],
            [&json!(context), &json!(5), &json!(0.5)]
        );
        server.post("/models/unload", json!({ "model": model })).json();
    }
    assert_eq!(names(&server, "loaded"), ["vectors"]);

    for (entry, words) in
        [("tmp = 1", "no flag tmp"), ("c = many", "many"), ("mmproj = a", "not built"), ("api-key = k", "command line")]
    {
        let presets = folder.write("bad.ini", format!("[a]\n{entry}\n"));
        vicugna(&["serve", "--port", "0", "--models-preset", &presets]).fails(2, &["[a]", words]);
    }
    vicugna(&["serve", "--port", "0", "--models-dir", "absent"]).fails(1, &["absent"]);
}

#[test]
fn with_no_flags_it_serves_the_cache() {
    let (folder, commit) = (Folder::new(), "a".repeat(40));
    folder.write(&format!("hub/models--owner--tiny-GGUF/snapshots/{commit}/tiny-q8_0.gguf"), fs::read(CHAT).unwrap());
    for (repository, model) in [("tiny", "chat"), ("speech", "llama")] {
        for file in fs::read_dir(format!("{MODELS}/{model}")).unwrap().map(Result::unwrap) {
            folder.write(
                &format!("hub/models--owner--{repository}/snapshots/{commit}/{}", file.file_name().display()),
                fs::read(file.path()).unwrap(),
            );
        }
    }
    let server = Server::launch(&[], &[("HF_HOME", &folder.path(""))]);
    assert_eq!(names(&server, "unloaded"), ["owner/tiny", "owner/tiny-GGUF:Q8_0"]);
    for model in names(&server, "unloaded") {
        assert_eq!(chat(&server, &model).json()["choices"][0]["message"]["content"], SKY_ANSWER.trim_end());
    }
}
