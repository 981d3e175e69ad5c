use crate::{fits, outside_data, seeded, tokenizer};
use proptest::prelude::*;
use serde_json::{Value, from_value, json};
use vicugna_text::{Chat, ChatTemplate, Guide, Message, Outline, Part, ReplyParser, Thinking, ToolChoice, Tools};

const ARGUMENTS: &str = r#"{"city": "a \"}\" </tool_call>"}"#;

pub fn tool(name: &str, parameters: Value) -> Value {
    json!({ "type": "function", "function": { "name": name, "description": "Does it.", "parameters": parameters } })
}

fn chat() -> Chat {
    let city = json!({ "type": "object", "properties": { "city": { "type": "string", "description": "Where" } }, "required": ["city"] });
    let nothing = json!({ "type": "object", "properties": {} });
    Chat { tools: vec![tool("weather", city), tool("weather_now", nothing)], ..Chat::new(vec![Message::user("Hi")]) }
}

fn generic(mut chat: Chat) -> Tools {
    ChatTemplate::new("chatml").unwrap().adapt(&tokenizer("qwen2"), &mut chat).unwrap().unwrap()
}

pub fn called(calls: &[(&str, &str)]) -> Message {
    let call = |(name, arguments): &(&str, &str)| json!({ "id": null, "type": "function", "function": { "name": name, "arguments": arguments } });
    from_value(json!({ "role": "assistant", "content": "", "tool_calls": Vec::from_iter(calls.iter().map(call)) }))
        .unwrap()
}

fn parts(calls: &[(&str, &str)]) -> Vec<Part> {
    calls.iter().flat_map(|&(name, arguments)| [Part::Call(name.into()), Part::Arguments(arguments.into())]).collect()
}

/// What a template writes for past calls is what its model was trained to reply.
#[test]
fn calls_as_a_template_writes_them_fit_the_grammar_and_parse_back() {
    let Some(folder) = outside_data("templates") else { return };
    let (tokenizer, both) = (tokenizer("qwen2"), [("weather", ARGUMENTS), ("weather_now", "{}")]);
    for (file, start, end, count) in [
        ("Qwen-Qwen2.5-7B-Instruct", "assistant\n", "<|im_end|>", 2),
        ("Qwen-Qwen3-0.6B", "</think>\n\n", "<|im_end|>", 2),
        ("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "assistant\n", "<|im_end|>", 2),
        ("mistralai-Mistral-Nemo-Instruct-2407", "[/INST]", "</s>", 2),
        ("meta-llama-Llama-3.1-8B-Instruct", "assistant<|end_header_id|>\n\n", "<|eot_id|>", 1),
        ("Qwen3-Coder", "assistant\n", "<|im_end|>", 2),
        ("Qwen3.5-4B", "</think>\n\n", "<|im_end|>", 2),
        ("GLM-4.7-Flash", "</think>", "<|user|>", 2),
        ("google-gemma-4-31B-it", "model\n", "<|tool_response>", 2),
        ("openai-gpt-oss-120b", "<|start|>assistant", "<|call|>", 1),
    ] {
        let template =
            ChatTemplate::new(&std::fs::read_to_string(folder.join(format!("{file}.jinja"))).unwrap()).unwrap();
        let mut chat = Chat { add_generation_prompt: false, ..chat() };
        chat.messages.push(called(&both[..count]));
        let tools = template.adapt(&tokenizer, &mut chat).unwrap().unwrap();
        let prompt = template.render(&tokenizer, &chat).unwrap();

        let reply = prompt.rsplit_once(start).and_then(|(_, rest)| rest.split(end).next()).expect(&prompt);
        let outline = Outline { tools: Some(&tools), ..Outline::default() };
        assert!(fits(&tokenizer, &outline, reply), "{file}: {reply}");
        assert_eq!(ReplyParser::new(&outline).parse(reply), parts(&both[..count]), "{file}");
        assert!(
            !fits(&tokenizer, &outline, &reply.replace("city", "town")) && fits(&tokenizer, &outline, "{\"a\": 1}"),
            "{file}"
        );
    }
}

#[test]
fn the_choice_of_tools_is_enforced() {
    let call = |names: &[&str]| {
        let calls = names.iter().map(|name| format!(r#"{{"name": "{name}", "arguments": {{}}}}"#));
        format!("<tool_call>[{}]</tool_call>", Vec::from_iter(calls).join(", "))
    };
    let (one, two, tokenizer) = (call(&["weather_now"]), call(&["weather_now"; 2]), tokenizer("qwen2"));
    let replies =
        ["", "Sunny.", &format!("Wait.\n{one}"), &one, &two, &call(&["weather"]), &call(&["rain"]), "a <tool_call> b"];
    for (tool_choice, parallel_calls, expected) in [
        (ToolChoice::Auto, true, [1, 1, 1, 1, 1, 0, 0, 0]),
        (ToolChoice::Auto, false, [1, 1, 1, 1, 0, 0, 0, 0]),
        (ToolChoice::Required, true, [0, 0, 0, 1, 1, 0, 0, 0]),
        (ToolChoice::Named("weather_now".into()), true, [0, 0, 0, 1, 0, 0, 0, 0]),
        (ToolChoice::Named("weather".into()), true, [0; 8]),
    ] {
        let tools = generic(Chat { tool_choice, parallel_calls, ..chat() });
        let outline = Outline { tools: Some(&tools), ..Outline::default() };
        assert_eq!(replies.map(|reply| fits(&tokenizer, &outline, reply) as u8), expected, "{tools:?}");
    }
    let tools = generic(chat());
    let outline = Outline { tools: Some(&tools), thinking: Thinking::Maybe, ..Outline::default() };
    assert!(fits(&tokenizer, &outline, &format!("<think>Use <tool_call>?</think>\n\n{one}")));
}

#[test]
fn a_template_without_tools_gets_them_as_text() {
    let (tokenizer, template, mut chat) = (tokenizer("qwen2"), ChatTemplate::new("chatml").unwrap(), chat());
    let results = ["Rain", "Noon"].map(|text| Message::new("tool", text));
    chat.messages
        .extend([called(&[("weather", "{\"city\":\"Köln\"}"), ("weather_now", "{")])].into_iter().chain(results));
    template.adapt(&tokenizer, &mut chat).unwrap();
    assert!(chat.messages[0].text().unwrap().contains(r#"{"type": "function", "function": {"name": "weather_now""#));
    let calls = r#"<tool_call>[{"name": "weather", "arguments": {"city": "Köln"}}, {"name": "weather_now", "arguments": "{"}]</tool_call>"#;
    let results = "The tool weather returned:\nRain\n\nThe tool weather_now returned:\nNoon\n\n\
                   Tell me the answer in plain text, unless a different call is still needed.";
    assert_eq!(chat.messages[1..], [Message::user("Hi"), Message::assistant(calls), Message::user(results)]);
}

#[test]
fn only_a_strict_tool_needs_a_schema_that_can_be_enforced() {
    let mut odd = tool("odd", json!({ "properties": { "a": { "type": "string", "pattern": "(?<=a)b" } } }));
    let guide = |tool: &Value| {
        let tools = generic(Chat { tools: vec![tool.clone()], ..chat() });
        Guide::new(&tokenizer("qwen2"), &Outline { tools: Some(&tools), ..Outline::default() }).map(drop)
    };
    guide(&odd).unwrap();
    odd["function"]["strict"] = true.into();
    assert!(guide(&odd).unwrap_err().to_string().contains("the parameters of `odd`"));
}

#[test]
fn late_system_turns_are_folded_in_only_where_a_template_would_lose_them() {
    let messages = [
        ("system", "A"),
        ("system", "B"),
        ("user", "C"),
        ("system", "D"),
        ("assistant", "E"),
        ("system", "F"),
        ("user", "G"),
    ];
    let adapted = |source| {
        let mut chat = Chat::new(messages.map(|(role, text)| Message::new(role, text)).to_vec());
        ChatTemplate::new(source).unwrap().adapt(&tokenizer("qwen2"), &mut chat).unwrap();
        chat.messages
    };
    assert_eq!(adapted("chatml").len(), messages.len());
    let strict = "{% for m in messages %}{{ raise_exception('No') if m.role == 'system' and not loop.first else m.content }}{% endfor %}";
    assert_eq!(
        adapted(strict),
        [Message::system("A\n\nB"), Message::user("C\n\nD"), Message::assistant("E"), Message::user("F\n\nG")]
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_reply_parses_alike_however_it_is_cut(cuts in prop::collection::vec(1..9usize, 200)) {
        let tools = generic(chat());
        let mut parser = ReplyParser::new(&Outline { tools: Some(&tools), thinking: Thinking::Maybe, ..Outline::default() });
        let calls = format!(r#"{{"name": "weather", "arguments": {ARGUMENTS}}}, {{"name": "weather_now", "arguments": {{}}}}"#);
        let reply = format!("<think>a <tool_call> b</think>\nOne <tool> moment.\n\n<tool_call>[{calls}]</tool_call>");
        let (mut rest, mut joined) = (reply.as_str(), Vec::new());
        for cut in cuts {
            let piece;
            (piece, rest) = rest.split_at(cut.min(rest.len()));
            parser.push(piece).into_iter().for_each(|part| part.append_to(&mut joined));
        }
        let start = vec![Part::Reasoning("a <tool_call> b".into()), Part::Content("One <tool> moment.".into())];
        prop_assert_eq!(parser.finish(), []);
        prop_assert_eq!(joined, [start, parts(&[("weather", ARGUMENTS), ("weather_now", "{}")])].concat());
    }
}
