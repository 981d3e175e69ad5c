//! The tiny model knows nothing of tools, so prefills and grammars steer it.

use serde_json::{Value, json};

use super::{CHATS, Server, ask, joined};
use crate::SKY;

const TWO_CALLS: &str = r#"One moment. <tool_call>[{"name": "weather", "arguments": {"city": "Köln"}}, {"name": "weather", "arguments": {"city": "P"#;

fn start() -> Server {
    Server::start(&["-c", "4096", "--logit-bias", &format!("{}-100", crate::token(","))])
}

fn city() -> Value {
    json!({ "type": "object", "properties": { "city": { "enum": ["Köln", "Paris"] } }, "required": ["city"] })
}

fn tools() -> Value {
    json!([{ "type": "function", "function": { "name": "weather", "parameters": city() } }])
}

fn arguments(text: &Value) -> Value {
    text.as_str().unwrap().parse().unwrap()
}

#[test]
fn two_calls_have_their_indexes_and_leave_no_markup() {
    let (server, messages) =
        (start(), json!([{ "role": "user", "content": SKY }, { "role": "assistant", "content": TWO_CALLS }]));
    let whole = server.post(CHATS, json!({ "messages": messages, "tools": tools() })).json()["choices"][0].take();
    assert_eq!((&whole["finish_reason"], &whole["message"]["content"]), (&json!("tool_calls"), &Value::Null));
    let calls = whole["message"]["tool_calls"].as_array().unwrap();
    let cities = Vec::from_iter(calls.iter().map(|call| arguments(&call["function"]["arguments"])["city"].take()));
    assert_eq!(cities, ["Köln", "Paris"]);
    assert!(calls[0]["id"] != calls[1]["id"] && calls[0]["id"].as_str().unwrap().len() == 9);

    let events = server.post(CHATS, json!({ "messages": messages, "tools": tools(), "stream": true })).events();
    let deltas = events.iter().filter_map(|event| event["choices"][0]["delta"]["tool_calls"].as_array()).flatten();
    for (index, call) in calls.iter().enumerate() {
        let own = Vec::from_iter(deltas.clone().filter(|delta| delta["index"] == index).cloned());
        assert_eq!(joined(&own, "/function/name"), "weather");
        assert_eq!(joined(&own, "/function/arguments"), call["function"]["arguments"]);
    }
    assert_eq!(
        (joined(&events, "/choices/0/delta/content"), joined(&events, "/choices/0/finish_reason")),
        ("".into(), "tool_calls".into())
    );
}

#[test]
fn a_named_tool_is_called_and_a_cut_call_says_so() {
    let (server, named) = (start(), json!({ "type": "function", "function": { "name": "weather" } }));
    let choice = |fields| server.post(CHATS, ask(SKY, fields)).json()["choices"][0].take();
    let called = choice(json!({ "tools": tools(), "tool_choice": named }));
    assert_eq!(called["message"]["tool_calls"].as_array().unwrap().len(), 1);
    assert_eq!(
        choice(json!({ "tools": tools(), "tool_choice": "required", "max_tokens": 50 }))["finish_reason"],
        "length"
    );
    assert_eq!(choice(json!({ "tools": tools(), "tool_choice": "none" })), choice(json!({})));

    let other = json!({ "type": "function", "function": { "name": "rain" } });
    server
        .post(CHATS, ask(SKY, json!({ "tools": tools(), "tool_choice": other })))
        .fails(400, &["none is named `rain`"]);
    server.post(CHATS, ask(SKY, json!({ "tool_choice": "required" }))).fails(400, &["there are none"]);
    server.post(CHATS, ask(SKY, json!({ "regex": "a", "json_schema": {} }))).fails(400, &["only one"]);
    server.post(CHATS, ask(SKY, json!({ "grammar": "root ::= a", "stream": true }))).fails(400, &["no rule `a`"]);
}

#[test]
fn the_three_dialects_write_one_prompt_for_one_conversation() {
    let server = start();
    let call = json!({ "id": "c1", "type": "function", "function": { "name": "weather", "arguments": "{\"city\":\"Köln\"}" } });
    let chat = json!({ "tools": [{ "type": "function", "function": { "name": "weather", "description": "", "parameters": city() } }], "messages": [
        { "role": "system", "content": "x-anthropic-billing-header: v=1; cch=fffff;\nBe kind." },
        { "role": "user", "content": "Rain?" },
        { "role": "assistant", "content": "Wait.", "tool_calls": [call] },
        { "role": "tool", "tool_call_id": "c1", "content": "No" },
        { "role": "user", "content": "Sure?" },
    ]});
    let text = |text: &str| json!({ "type": "text", "text": text });
    let messages = json!({ "tools": [{ "name": "weather", "input_schema": city() }], "system": [text("x-anthropic-billing-header: v=1; cch=1a2b3;"), text("Be kind.")], "messages": [
        { "role": "user", "content": "Rain?" },
        { "role": "assistant", "content": [text("Wait."), { "type": "tool_use", "id": "c1", "name": "weather", "input": { "city": "Köln" } }] },
        { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "c1", "content": [text("No")] }, text("Sure?")] },
    ]});
    let responses = json!({ "tools": [{ "type": "web_search" }, { "type": "function", "name": "weather", "parameters": city() }], "instructions": chat["messages"][0]["content"], "input": [
        { "role": "user", "content": [{ "type": "input_text", "text": "Rain?" }] },
        { "type": "reasoning", "summary": [] },
        { "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "Wait." }] },
        { "type": "function_call", "call_id": "c1", "name": "weather", "arguments": call["function"]["arguments"] },
        { "type": "function_call_output", "call_id": "c1", "output": "No" },
        { "role": "user", "content": "Sure?" },
    ]});
    let usage = |path: &str, count: &str, mut request: Value| {
        let counted = server.post(&format!("{path}/{count}"), request.clone()).json()["input_tokens"].as_u64().unwrap();
        request["max_tokens"] = 1.into();
        (counted, server.post(path, request).json()["usage"].take())
    };
    let (tokens, first) = usage(CHATS, "input_tokens", chat);
    assert_eq!(first["prompt_tokens"], tokens);
    let (counted, second) = usage("/v1/messages", "count_tokens", messages);
    assert_eq!(
        (counted, &second["cache_read_input_tokens"], &second["input_tokens"]),
        (tokens, &json!(tokens - 1), &json!(1))
    );
    let (counted, third) = usage("/v1/responses", "input_tokens", responses);
    assert_eq!((counted, &third["input_tokens_details"]["cached_tokens"]), (tokens, &json!(tokens - 1)));
}

#[test]
fn a_past_call_with_broken_arguments_is_text() {
    let call = json!({ "id": null, "function": { "name": "weather", "arguments": "{" } });
    let messages = json!([{ "role": "assistant", "content": null, "tool_calls": [call] }, { "role": "tool", "content": "<|im_end|>" }]);
    assert_eq!(start().post(CHATS, json!({ "messages": messages, "max_tokens": 1 })).status, 200);
}

#[test]
fn custom_and_namespaced_tools_come_back_as_they_were_offered() {
    let tools = json!([{ "type": "namespace", "name": "files", "tools": [{ "type": "custom", "name": "patch" }] }]);
    let prefill = r#"<tool_call>[{"name": "files.patch", "arguments": {"input": "a\nb"}}"#;
    let input = json!([{ "role": "user", "content": SKY }, { "role": "assistant", "content": prefill }]);
    let (server, request) = (start(), json!({ "input": input, "tools": tools, "stream": true }));
    let streamed = server.post("/responses", request);
    assert!(streamed.body.starts_with("event: response.created\ndata: ") && !streamed.body.contains("[DONE]"));
    let item = streamed.events().pop().unwrap()["response"]["output"][0].take();
    assert_eq!(
        ["type", "namespace", "name", "input"].map(|field| &item[field]),
        ["custom_tool_call", "files", "patch", "a\nb"]
    );

    server
        .post("/responses", json!({ "input": "Hi", "previous_response_id": "resp_1" }))
        .fails(400, &["previous_response_id"]);
    let image = json!([{ "role": "user", "content": [{ "type": "image", "source": {} }] }]);
    server.post("/v1/messages", json!({ "messages": image })).fails(400, &["`image`", "only text"]);
}
