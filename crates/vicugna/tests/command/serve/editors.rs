use serde_json::json;

use super::Server;

#[test]
fn an_editor_warms_the_cache_and_gets_its_completion() {
    let mut request = json!({
        "input_prefix": "user\nCount to ten.",
        "input_suffix": "\n",
        "input_extra": [{ "filename": "a.py", "text": "pass" }],
        "samplers": ["top_k", "top_p", "infill"],
        "max_tokens": -1,
        "n_predict": 0,
        "n_indent": 0,
        "t_max_predict_ms": 1000,
        "response_fields": ["content", "prompt", "timings/cache_n", "absent"],
    });
    Server::start(&[]).post("/infill", request.clone()).fails(501, &["filling in the middle"]);

    // The tiny model has no such tokens, so its three special ones stand in.
    let keys = ["pre_token_id=int:1", "suf_token_id=int:2", "mid_token_id=int:0"]
        .map(|key| format!("tokenizer.ggml.fim_{key}"));
    let server = Server::start(&["--override-kv", &keys.join(",")]);
    let prompt = "\n\n--- snippet ---\n\npass<|im_start|>user\nCount to ten.<|im_end|>\n<|endoftext|>";
    assert_eq!(
        server.post("/infill", request.clone()).json(),
        json!({ "content": "", "prompt": prompt, "timings/cache_n": 0 })
    );
    request["n_predict"] = 8.into();
    assert!(server.post("/infill", request).json()["timings/cache_n"].as_u64() > Some(20));
}

#[test]
fn a_completion_ends_with_its_block() {
    let request = json!({ "prompt": "The", "regex": "a\n  b\n c", "n_indent": 2 });
    let reply = Server::start(&[]).post("/completion", request).json();
    assert_eq!([&reply["content"], &reply["stop_type"]], ["a\n  b\n ", "limit"]);
}
