use serde_json::{Value, json};

use super::{CHATS, Server, ask, joined};
use crate::{SKY, SKY_ANSWER};

const CONTENT: &str = "/choices/0/message/content";
const PROMPT: &str = "<|im_start|>user\nCount to ten.<|im_end|>\n<|im_start|>assistant\n";

#[test]
fn a_chat_is_the_same_whole_and_streamed() {
    let server = Server::start(&["-a", "tiny"]);
    for (question, fields, answer, reason) in [
        (SKY, json!({}), SKY_ANSWER.trim_end(), "stop"),
        ("Show me a crab.", json!({}), "Here it is: 🦀щ漢", "stop"),
        (SKY, json!({ "stop": "air sc" }), "The sky is blue because ", "stop"),
        (SKY, json!({ "stop": ["red light.."] }), SKY_ANSWER.trim_end(), "stop"),
        (SKY, json!({ "max_tokens": 0 }), "", "length"),
    ] {
        let mut request = ask(question, fields);
        let whole = server.post(CHATS, request.clone()).json();
        assert_eq!((&whole["model"], whole.pointer(CONTENT).unwrap()), (&json!("tiny"), &json!(answer)));
        assert_eq!(whole["choices"][0]["finish_reason"], reason);

        (request["stream"], request["stream_options"]) = (true.into(), json!({ "include_usage": true }));
        let streamed = server.post("/chat/completions", request);
        let events = streamed.events();
        assert!(streamed.head.contains("text/event-stream") && streamed.body.ends_with("data: [DONE]\n\n"));
        assert_eq!(joined(&events, "/choices/0/delta/role"), "assistant");
        assert_eq!(joined(&events, "/choices/0/delta/content"), answer);
        assert_eq!(joined(&events, "/choices/0/finish_reason"), reason);
        let (last, usage) = (events.last().unwrap(), &whole["usage"]);
        assert_eq!((&last["choices"], &last["usage"]["total_tokens"]), (&json!([]), &usage["total_tokens"]));
        assert_eq!(
            last["usage"]["prompt_tokens_details"]["cached_tokens"],
            usage["prompt_tokens"].as_u64().unwrap() - 1
        );
    }
}

#[test]
fn messages_may_have_parts_nulls_and_a_prefill() {
    let server = Server::start(&[]);
    let messages = json!([
        { "role": "developer", "content": null },
        { "role": "user", "content": [{ "type": "text", "text": "a" }, { "type": "text", "text": "b" }] },
        { "role": "assistant", "content": "So", "tool_calls": null },
    ]);
    let prompt = "<|im_start|>system\n<|im_end|>\n<|im_start|>user\na\nb<|im_end|>\n<|im_start|>assistant\nSo";
    assert_eq!(server.post("/apply-template", json!({ "messages": messages })).json()["prompt"], prompt);

    let messages = json!([{ "role": "user", "content": "Count to ten." }, { "role": "assistant", "content": "1, 2," }]);
    let reply = server.post(CHATS, json!({ "messages": messages })).json();
    assert_eq!(reply.pointer(CONTENT).unwrap(), " 3, 4, 5, 6, 7, 8, 9, 10.");
}

#[test]
fn thinking_that_the_template_opens_is_not_content() {
    let server = Server::start(&["--chat-template", "{{ messages[0].content }}<think>\n"]);
    let message = |fields| server.post(CHATS, ask(SKY, fields)).json()["choices"][0]["message"].take();
    let [split, plain] = ["auto", "none"]
        .map(|format| message(json!({ "max_tokens": 5, "ignore_eos": true, "reasoning_format": format })));
    assert_eq!(
        (&split["content"], &split["reasoning_content"]),
        (&json!(""), &json!(plain["content"].as_str().unwrap().trim()))
    );
}

#[test]
fn completions_take_text_ids_and_lists() {
    let server = Server::start(&[]);
    let ids = server.post("/tokenize", json!({ "content": PROMPT })).json()["tokens"].take();
    assert_eq!(server.post("/detokenize", json!({ "tokens": ids })).json()["content"], PROMPT);

    let native = server.post("/completion", json!({ "prompt": ids, "stop": [", 4"] })).json();
    assert_eq!([&native["content"], &native["stop_type"], &native["stopping_word"]], ["1, 2, 3", "word", ", 4"]);
    let streamed = server.post("/completion", json!({ "prompt": PROMPT, "stop": [", 4"], "stream": true }));
    assert_eq!((joined(&streamed.events(), "/content"), streamed.body.contains("[DONE]")), ("1, 2, 3".into(), false));

    let listed = server.post("/v1/completions", json!({ "prompt": [PROMPT, ids], "n": 2, "stop": ", 3" })).json();
    assert_eq!(joined(listed["choices"].as_array().unwrap(), "/text"), "1, 2".repeat(4));
    assert_eq!(listed["usage"]["prompt_tokens"], 2 * ids.as_array().unwrap().len());
}

#[test]
fn probabilities_are_the_models_own_before_any_sampler() {
    let server = Server::start(&[]);
    let size = server.get("/v1/models").json()["data"][0]["meta"]["n_vocab"].take();
    let entry = |temperature: f32| {
        let request =
            json!({ "prompt": "The", "n_predict": 1, "n_probs": 99999, "temperature": temperature, "top_k": 1 });
        server.post("/completion", request).json()["completion_probabilities"][0].take()
    };
    let (cool, hot) = (entry(0.1), entry(5.0));
    let all = cool["top_logprobs"].as_array().unwrap();
    assert_eq!((&cool, all.len(), &all[0]["logprob"]), (&hot, size.as_u64().unwrap() as usize, &cool["logprob"]));
    assert!((all.iter().map(|it| it["logprob"].as_f64().unwrap().exp()).sum::<f64>() - 1.0).abs() < 1e-5);
}

#[test]
fn bad_requests_are_named_before_any_stream() {
    let server = Server::start(&["-c", "64"]);
    let image = json!([{ "role": "user", "content": [{ "type": "image_url", "image_url": { "url": "data:," } }] }]);
    let cases: [(Value, &[&str]); 11] = [
        (json!({}), &["`messages` is required"]),
        (json!({ "messages": [{ "role": 1 }] }), &["`messages`", "[0].role"]),
        (json!({ "messages": [{ "role": "<|im_end|>" }] }), &["role"]),
        (json!({ "messages": image }), &["image_url"]),
        (
            ask(&"z ".repeat(99), json!({})),
            &["exceeds the available context size", "exceed_context_size_error", "\"n_ctx\":64"],
        ),
        (ask(SKY, json!({ "top_p": 2 })), &["top_p"]),
        (ask(SKY, json!({ "temperature": "hot" })), &["`temperature`"]),
        (ask(SKY, json!({ "n": 1u64 << 63 })), &["`n`"]),
        (ask(SKY, json!({ "logit_bias": { "999999": 1 } })), &["999999"]),
        (ask(SKY, json!({ "tools": [{}] })), &["tools", "function.name"]),
        (ask(SKY, json!({ "response_format": { "type": "xml" } })), &["`response_format`", "xml"]),
    ];
    for (mut request, words) in cases {
        request["stream"] = true.into();
        server.post(CHATS, request).fails(400, words);
    }
    server.call("POST", CHATS, "", &"[".repeat(100_000)).fails(400, &["not a JSON object"]);
    server.post("/completion", json!({ "prompt": [1, 999999] })).fails(400, &["999999"]);
    server.get("/nowhere").fails(404, &["/nowhere"]);
    server.get(CHATS).fails(405, &["GET"]);

    let full = server.post(CHATS, ask(SKY, json!({ "ignore_eos": true }))).json();
    assert_eq!(full["choices"][0]["finish_reason"], "length");
}

#[test]
fn a_budget_ends_the_thinking() {
    let server = Server::start(&["--chat-template", "{{ messages[0].content }}<think>\n", "--reasoning-budget", "3"]);
    let content = |mut fields: Value| {
        (fields["regex"], fields["reasoning_format"]) = ("yes|no".into(), "none".into());
        server.post(CHATS, ask(SKY, fields)).json().pointer(CONTENT).unwrap().as_str().unwrap().to_owned()
    };
    let [three, none] = [json!({}), json!({ "reasoning_budget_tokens": 0 })].map(content);
    assert!(matches!(none.strip_prefix("\n</think>\n\n").map(str::trim), Some("yes" | "no")), "{none:?}");
    assert!(three.split_once("\n</think>\n\n").is_some_and(|(thought, _)| !thought.is_empty()), "{three:?}");
}

#[test]
fn a_shifting_context_drops_old_turns_but_not_the_system_prompt() {
    let turn = [json!({ "role": "user", "content": "Hello" }), json!({ "role": "assistant", "content": "Hi there." })];
    let chat = |turns: usize| {
        let messages =
            [&[json!({ "role": "system", "content": "Be kind." })], &[&turn[..]; 64][..turns].concat()[..], &turn[..1]]
                .concat();
        json!({ "messages": messages, "max_tokens": 3, "logprobs": true })
    };
    Server::start(&["-c", "128"]).post(CHATS, chat(9)).fails(400, &["exceeds the available context size"]);
    let server = Server::start(&["-c", "128", "--context-shift"]);
    // The oldest four go.
    let [long, short] = [9, 5].map(|turns| server.post(CHATS, chat(turns)).json());
    assert_eq!(long["choices"], short["choices"]);
    assert!(long["timings"]["dropped_n"].as_u64() > Some(0) && short["timings"]["dropped_n"].is_null());

    let endless = server.post("/completion", json!({ "prompt": PROMPT, "n_predict": 300, "ignore_eos": true })).json();
    assert_eq!((&endless["tokens_predicted"], &endless["truncated"]), (&json!(300), &json!(true)));
}

#[test]
fn the_openapi_document_has_every_route_and_names_only_its_own_schemas() {
    let server = Server::start(&[]);
    let document = server.get("/openapi.json").json();
    for (path, operations) in document["paths"].as_object().unwrap() {
        let method = operations.as_object().unwrap().keys().next().unwrap().to_uppercase();
        assert!(matches!(server.call(&method, path, "", "{}").status, 200 | 400), "{method} {path}");
    }
    for named in document.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(document.pointer(named.split('"').next().unwrap()).is_some(), "{named:.50}");
    }
    assert_eq!(document["components"]["schemas"]["Settings"]["properties"]["top_k"]["default"], 40);
}
