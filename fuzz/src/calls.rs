//! The input is a byte for the syntax, one for the size of the pieces, and a reply. It must parse alike whole and in pieces.

use std::sync::LazyLock;

use serde_json::json;
use vicugna_text::{Chat, ChatTemplate, Message, Outline, ReplyParser, Thinking, Thoughts, Tools};

use crate::TOKENIZER;

/// What a template must show to be recognised: how a call starts, and how thinking does.
const SYNTAXES: [[&str; 2]; 10] = [
    ["<tool_call>\n{\"name\": \"NAME\", \"arguments\": ", "<think></think>"],
    ["[TOOL_CALLS][{\"name\": \"NAME\", \"arguments\": ", "[THINK][/THINK]"],
    ["[TOOL_CALLS]NAME[ARGS]", "[THINK][/THINK]"],
    ["{\"name\": \"NAME\", \"parameters\": ", "<think></think>"],
    ["<tool_call>\n<function=NAME>\n<parameter=", "<think></think>"],
    ["<tool_call>NAME<arg_key>", "<think></think>"],
    ["<|tool_call>call:NAME{", "<|channel>thought<channel|>"],
    ["<|tool_call_start|>[NAME(", "<think></think>"],
    [
        " to=functions.NAME<|channel|>commentary json<|message|>",
        "<|channel|>analysis<|message|><|end|><|channel|>final<|message|>",
    ],
    ["", "<think></think>"],
];

static MODELS: LazyLock<[(Tools, &Thoughts); 10]> = LazyLock::new(|| {
    let properties =
        json!({ "s": { "type": "string" }, "n": { "type": "number" }, "a": { "type": ["array", "string"] } });
    let tool = json!({ "type": "function", "function": { "name": "f", "parameters": { "properties": properties } } });
    SYNTAXES.map(|[start, thinking]| {
        let call = start.replace("NAME", "{% endraw %}{{ tools[0].function.name }}{% raw %}");
        let template = ChatTemplate::new(&format!("{{# {thinking} #}}{{% raw %}}{call}{{% endraw %}}")).unwrap();
        let mut chat = Chat { tools: vec![tool.clone()], ..Chat::new(vec![Message::user("Hi")]) };
        (template.adapt(&TOKENIZER, &mut chat).unwrap().unwrap(), template.thoughts().unwrap())
    })
});

pub fn parse(bytes: &[u8]) {
    let [syntax, size, reply @ ..] = bytes else { return };
    let ((tools, thoughts), reply) =
        (&MODELS[usize::from(syntax.wrapping_sub(b'0')) % MODELS.len()], String::from_utf8_lossy(reply));
    let outline = Outline { thoughts, thinking: Thinking::Maybe, tools: Some(tools), ..Outline::default() };
    let (mut parser, mut parts) = (ReplyParser::new(&outline), Vec::new());
    for piece in Vec::from_iter(reply.chars()).chunks(usize::from(size % 8) + 1) {
        parser.push(&String::from_iter(piece)).into_iter().for_each(|part| part.append_to(&mut parts));
    }
    parser.finish().into_iter().for_each(|part| part.append_to(&mut parts));
    assert_eq!(parts, ReplyParser::new(&outline).parse(&reply), "{reply:?}");
}
