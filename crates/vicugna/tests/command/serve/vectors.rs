use serde_json::{Value, json};

use super::{CHATS, Server, ask};
use crate::{CHAT, Folder, MODELS, Outcome, SKY, vicugna};

/// Texts, with what sentence-transformers and transformers make of them.
fn expected() -> Value {
    std::fs::read_to_string(format!("{MODELS}/encoders.json")).unwrap().parse().unwrap()
}

fn serve(name: &str, flags: &[&str]) -> Server {
    Server::launch(&[&[&*format!("{MODELS}/{name}"), "-ctk", "f32", "-ctv", "f32"], flags].concat(), &[])
}

#[track_caller]
fn assert_close(ours: &Value, theirs: &Value) {
    let [ours, theirs] = [ours, theirs].map(|list| serde_json::from_value::<Vec<f64>>(list.clone()).unwrap());
    assert!(
        ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-4),
        "{ours:?}\n{theirs:?}"
    );
}

#[test]
fn an_encoder_gives_the_vectors_of_sentence_transformers_alone_or_among_many() {
    let expected = expected();
    for (name, key) in
        [("embedder", "vectors"), ("embedder.gguf", "vectors"), ("nomic", "nomic"), ("nomic.gguf", "nomic")]
    {
        let (server, texts) = (serve(name, &["-ub", "8"]), expected["texts"].as_array().unwrap());
        let many = server.post("/v1/embeddings", json!({ "input": ([&texts[..]; 100].concat()) })).json();
        for (index, text) in texts.iter().enumerate() {
            let alone = server.post("/embedding", json!({ "content": text })).json()[0]["embedding"][0].take();
            assert_close(&alone, &expected[key][index]);
            assert_eq!([&many["data"][index]["embedding"], &many["data"][297 + index]["embedding"]], [&alone; 2]);
        }
    }
}

#[test]
fn a_decoder_gives_the_states_of_transformers_in_each_pooling() {
    let expected = expected();
    let request = json!({ "input": expected["texts"][2], "embd_normalize": -1 });
    for (flags, pooling) in
        [(&["--embeddings"][..], "last"), (&["--pooling", "mean"], "mean"), (&["--pooling", "CLS"], "cls")]
    {
        let server = serve("chat.gguf", &[flags, &["-ub", "8"]].concat());
        let [cold, cached] =
            [0, 1].map(|_| server.post("/v1/embeddings", request.clone()).json()["data"][0]["embedding"].take());
        assert_close(&cold, &expected["chat"][pooling]);
        assert_eq!(cold, cached);
    }
    let server = serve("chat.gguf", &["--pooling", "none"]);
    let rows = server.post("/embeddings", request.clone()).json()[0]["embedding"].take();
    assert_close(rows.as_array().unwrap().last().unwrap(), &expected["chat"]["last"]);
    server.post("/v1/embeddings", request).fails(400, &["/embeddings"]);
}

#[test]
fn a_cross_encoder_gives_the_scores_of_sentence_transformers() {
    let (expected, folder) = (expected(), Folder::new());
    vicugna(&["quantize", &format!("{MODELS}/ranker"), &folder.path("ranker.gguf"), "F32"]).stdout();
    for model in [format!("{MODELS}/ranker"), folder.path("ranker.gguf")] {
        let server = Server::launch(&[&model, "-ctk", "f32", "-ctv", "f32"], &[]);
        let mut results =
            server.post("/rerank", json!({ "query": expected["query"], "texts": expected["texts"] })).json();
        let results = results.as_array_mut().unwrap();
        assert!(results.is_sorted_by(|a, b| a["score"].as_f64() >= b["score"].as_f64()));
        let best = server
            .post("/v1/rerank", json!({ "query": expected["query"], "documents": expected["texts"], "top_n": 1 }))
            .json();
        assert_eq!(best["results"], json!([{ "index": results[0]["index"], "relevance_score": results[0]["score"] }]));
        results.sort_by_key(|result| result["index"].as_u64());
        assert_close(&results.iter().map(|result| result["score"].clone()).collect(), &expected["scores"]);
    }
    vicugna(&["serve", &format!("{MODELS}/ranker.gguf"), "--port", "0"]).fails(1, &["pooler", "vicugna quantize"]);
}

#[test]
fn what_a_model_cannot_do_is_named() {
    let (chat, encoder) = (Server::start(&[]), serve("embedder.gguf", &["-c", "8192"]));
    chat.post("/v1/embeddings", json!({ "input": "a" })).fails(501, &["cannot embed", "--embeddings"]);
    encoder.post("/completion", json!({ "prompt": "a" })).fails(501, &["cannot generate"]);
    encoder.post(CHATS, ask(SKY, json!({}))).fails(501, &["cannot generate"]);
    encoder.post("/rerank", json!({ "query": "a", "documents": ["b"] })).fails(501, &["cannot rank"]);
    Server::launch(&[CHAT, "--reranking"], &[])
        .post("/rerank", json!({ "query": "a", "documents": ["b"] }))
        .fails(400, &["yes"]);
    vicugna(&["run", &format!("{MODELS}/embedder"), "-p", SKY]).fails(1, &["cannot generate"]);

    let embed = |request| encoder.post("/v1/embeddings", request);
    assert_eq!(embed(json!({ "input": "a ".repeat(94) })).json()["usage"]["prompt_tokens"], 96);
    embed(json!({ "input": ["a", "a ".repeat(95)] }))
        .fails(400, &["97 tokens exceeds the available context size of 96"]);
    embed(json!({ "input": [] })).fails(400, &["1 to 2048"]);
    embed(json!({ "input": vec!["a"; 2049] })).fails(400, &["1 to 2048"]);
    embed(json!({ "input": "a", "dimensions": 33 })).fails(400, &["1 to 32"]);
}
