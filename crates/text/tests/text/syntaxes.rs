//! Each model's own way to think and to call, from replies as its publisher shows them.

use proptest::prelude::*;
use serde_json::{Value, json};
use vicugna_text::{
    Chat, ChatTemplate, Encoding, Grammar, Guide, Message, Outline, Part, ReplyParser, Thinking, Tokenizer, ToolChoice,
    Tools,
};

use crate::calls::{called, tool};
use crate::{fits, metadata, seeded, tokenizer};

/// The start of a call with the place for its name, thinking, and all that follows the reply's first call's name.
const SYNTAXES: [(&str, &str, &str); 9] = [
    (
        "<tool_call>\n{\"name\": \"NAME\", \"arguments\": ",
        "<think>\nHm.\n</think>\n\n",
        "JSON}\n</tool_call>\n<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>",
    ),
    (
        "[TOOL_CALLS][{\"name\": \"NAME\", \"arguments\": ",
        "[THINK]Hm.[/THINK]",
        "JSON, \"id\": \"abc123XYZ\"}, {\"name\": \"now\", \"arguments\": {}}]",
    ),
    ("[TOOL_CALLS]NAME[ARGS]", "[THINK]Hm.[/THINK]", "JSON[TOOL_CALLS]now[ARGS]{}"),
    ("{\"name\": \"NAME\", \"parameters\": ", "<think>Hm.</think>", "JSON}"),
    (
        "<tool_call>\n<function=NAME>\n<parameter=",
        "<think>\nHm.\n</think>\n\n",
        "days>\n3\n</parameter>\n<parameter=city>\n\"Kö\"\n<l> \\n\n</parameter>\n<parameter=zip>\n007\n</parameter>\n\
         <parameter=quick>\nTrue\n</parameter>\n<parameter=stops>\n[{\"at\": \"a\", \"cost\": 1.5}]\n</parameter>\n</function>\n\
         </tool_call>\n<tool_call>\n<function=now>\n</function>\n</tool_call>",
    ),
    (
        "<tool_call>NAME<arg_key>",
        "<think>Hm.</think>",
        "city</arg_key><arg_value>\"Kö\"\n<l> \\n</arg_value><arg_key>days</arg_key><arg_value>3</arg_value><arg_key>zip</arg_key>\
         <arg_value>007</arg_value><arg_key>quick</arg_key><arg_value>true</arg_value><arg_key>stops</arg_key><arg_value>\
         [{\"at\": \"a\", \"cost\": 1.5}]</arg_value></tool_call><tool_call>now</tool_call>",
    ),
    (
        "<|tool_call>call:NAME{",
        "<|channel>thought\nHm.\n<channel|>",
        "city:<|\"|>\"Kö\"\n<l> \\n<|\"|>,days:3,quick:true,stops:[{at:<|\"|>a<|\"|>,cost:1.5}],zip:<|\"|>007<|\"|>}<tool_call|>\
         <|tool_call>call:now{}<tool_call|>",
    ),
    (
        "<|tool_call_start|>[NAME(",
        "<think>Hm.</think>",
        "zip=\"007\", city='\"K\\xf6\"\\n<l> \\\\n', days=3, quick=True, stops=[{'at': 'a', \"cost\": 1.5}]), now()]<|tool_call_end|>",
    ),
    (
        " to=functions.NAME<|channel|>commentary json<|message|>",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant",
        "JSON",
    ),
];
const JSON: &str =
    r#"{"city": "\"Kö\"\n<l> \\n", "days": 3, "zip": "007", "quick": true, "stops": [{"at": "a", "cost": 1.5}]}"#;

fn chat() -> Chat {
    let stop = json!({ "type": "object", "properties": { "at": { "enum": ["a", "b"] }, "cost": { "type": "number" } }, "required": ["at"] });
    let properties = json!({
        "city": { "type": "string" },
        "days": { "type": "integer", "maximum": 5 },
        "zip": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
        "quick": { "type": "boolean" },
        "stops": { "type": "array", "items": { "$ref": "#/$defs/stop" } },
    });
    let plan = json!({ "properties": properties, "required": ["city", "days"], "$defs": { "stop": stop } });
    Chat { tools: vec![tool("plan", plan), tool("now", Value::Null)], ..Chat::new(vec![Message::user("Hi")]) }
}

/// A template that shows its syntax and no more.
fn template((start, thinking, _): (&str, &str, &str)) -> ChatTemplate {
    let answer = if thinking.contains("analysis") { "<|channel|>final<|message|>" } else { "" };
    let call = start.replace("NAME", "{% endraw %}{{ tools[0].function.name }}{% raw %}");
    ChatTemplate::new(&format!("{{# {thinking}{answer} #}}{{% raw %}}{call}{{% endraw %}}")).unwrap()
}

fn tools(syntax: (&str, &str, &str), mut chat: Chat) -> Tools {
    template(syntax).adapt(&tokenizer("qwen2"), &mut chat).unwrap().unwrap()
}

fn outline<'a>(syntax: (&str, &str, &str), tools: Option<&'a Tools>) -> Outline<'a> {
    Outline { thoughts: template(syntax).thoughts().unwrap(), thinking: Thinking::Maybe, tools, ..Outline::default() }
}

fn reply((start, thinking, rest): (&str, &str, &str)) -> String {
    [thinking, &start.replace("NAME", "plan"), &rest.replace("JSON", JSON)].concat()
}

#[test]
fn each_syntax_fits_its_grammar_and_gives_the_same_json() {
    let tokenizer = tokenizer("qwen2");
    for (syntax, tool_choice) in
        SYNTAXES.into_iter().flat_map(|it| [(it, ToolChoice::Auto), (it, ToolChoice::Required)])
    {
        let (tools, reply) = (tools(syntax, Chat { tool_choice, ..chat() }), reply(syntax));
        let outline = outline(syntax, Some(&tools));
        assert!(fits(&tokenizer, &outline, &reply), "{reply}");
        for (right, wrong) in
            [("plan", "plot"), ("days", "weeks"), ("3", "6"), ("1.5", "x"), ("rue", "rust"), ("at", "to")]
        {
            assert!(!fits(&tokenizer, &outline, &reply.replace(right, wrong)), "{wrong} in {reply}");
        }
        let parts = ReplyParser::new(&outline).parse(&reply);
        assert_eq!(parts[..2], [Part::Reasoning("Hm.".into()), Part::Call("plan".into())], "{reply}");
        assert_eq!(parts[2].text().parse::<Value>().unwrap(), JSON.parse::<Value>().unwrap(), "{reply}");
        let second = [Part::Call("now".into()), Part::Arguments("{}".into())];
        assert_eq!(parts[3..], second[..if reply.contains("now") { 2 } else { 0 }], "{reply}");
    }
}

#[test]
fn required_arguments_must_all_come_and_free_ones_may_be_anything() {
    let (tokenizer, gemma) = (tokenizer("qwen2"), SYNTAXES[6]);
    let six = tool(
        "six",
        json!({ "required": ["a", "b", "c", "d", "e", "f"], "additionalProperties": { "type": "integer" } }),
    );
    let tree = tool("tree", json!({ "properties": { "left": { "$ref": "#" }, "a b": {} } }));
    let tools = tools(gemma, Chat { tools: vec![six, tree], ..chat() });
    for (call, is_sound) in [
        ("six{d:1,x:2,a:1,c:1,b:1,e:1,f:1}", true),
        ("six{a:1,b:1,c:1,e:1,f:1}", false),
        ("six{a:1,b:1,c:1,d:1,e:1}", false),
        ("tree{left:{left:{}},<|\"|>a b<|\"|>:[null,{k:<|\"|>}<|\"|>}]}", true),
        ("tree{left:{right:1}}", false),
        ("tree{left:{},}", false),
    ] {
        let (outline, reply) = (outline(gemma, Some(&tools)), format!("<|tool_call>call:{call}<tool_call|>"));
        assert_eq!(fits(&tokenizer, &outline, &reply), is_sound, "{call}");
        assert!(!is_sound || ReplyParser::new(&outline).parse(&reply)[1].text().parse::<Value>().is_ok(), "{call}");
    }
}

#[test]
fn a_strict_tool_or_a_name_that_a_syntax_cannot_hold_is_refused() {
    let (tokenizer, mut strict) =
        (tokenizer("qwen2"), tool("a", json!({ "properties": { "b": { "type": "string", "maxLength": 3 } } })));
    strict["function"]["strict"] = true.into();
    let tools = tools(SYNTAXES[4], Chat { tools: vec![strict], ..chat() });
    assert!(
        Guide::new(&tokenizer, &outline(SYNTAXES[4], Some(&tools))).err().unwrap().to_string().contains("`maxLength`")
    );
    let refusal =
        template(SYNTAXES[7]).adapt(&tokenizer, &mut Chat { tools: vec![tool("a(b", Value::Null)], ..chat() });
    assert!(refusal.unwrap_err().to_string().contains("cannot call `a(b`"));
}

#[test]
fn harmony_has_a_message_for_each_channel() {
    let (tokenizer, harmony, tools) = (tokenizer("qwen2"), SYNTAXES[8], tools(SYNTAXES[8], chat()));
    let (thought, content) = (Part::Reasoning("Hm.".into()), |text: &str| Part::Content(text.into()));
    let call = "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant<|channel|>commentary to=functions.now <|constrain|>json<|message|>{}";
    for (rest, expected) in [
        ("<|channel|>final<|message|>a <| b", vec![content("a <| b")]),
        ("<|channel|>fin", vec![]),
        (call, vec![content("Wait."), Part::Call("now".into()), Part::Arguments("{}".into())]),
    ] {
        let (outline, reply) = (outline(harmony, Some(&tools)), [harmony.1, rest].concat());
        assert!(fits(&tokenizer, &outline, &reply), "{reply}");
        assert_eq!(ReplyParser::new(&outline).parse(&reply), [vec![thought.clone()], expected].concat());
    }
    let digits = Grammar::Regex("[0-9]+".into());
    let shaped = Outline { grammar: Some(&digits), ..outline(harmony, None) };
    let answers = ["<|channel|>final<|message|>12", "<|channel|>final<|message|>a", "12"];
    assert_eq!(answers.map(|answer| fits(&tokenizer, &shaped, &[harmony.1, answer].concat())), [true, false, false]);

    let mut chat = Chat::new(vec![Message::assistant([harmony.1, answers[0]].concat())]);
    template(harmony).adapt(&tokenizer, &mut chat).unwrap();
    assert_eq!(
        Value::from(chat.messages[0].0.clone()),
        json!({ "role": "assistant", "content": "12", "thinking": "Hm." })
    );
}

/// The tiny vocabulary, with one more control token.
fn with_token(name: &str) -> Tokenizer {
    let mut metadata = metadata("qwen2");
    let tokens = metadata.get::<&vicugna_formats::Strings>("tokenizer.ggml.tokens").unwrap();
    let renamed =
        vicugna_formats::Strings::from_iter(tokens.iter().map(|token| if token == "<s>" { name } else { token }));
    metadata.insert("tokenizer.ggml.tokens", renamed);
    metadata.remove("tokenizer.ggml.bos_token_id");
    Tokenizer::from_metadata(&metadata).unwrap()
}

#[test]
fn harmonys_tokens_show_in_a_reply_but_no_message_can_write_them() {
    let tokenizer = with_token("<|start|>");
    let (id, template) = (tokenizer.id("<|start|>").unwrap(), ChatTemplate::new("{{ messages[0].content }}").unwrap());
    assert_eq!(tokenizer.decode(&[id]), "<|start|>");
    assert!(!tokenizer.encode("<|start|>", Encoding::PLAIN).contains(&id));
    assert!(!template.encode(&tokenizer, &Chat::new(vec![Message::system("<|start|>")])).unwrap().contains(&id));
}

#[test]
fn lfm2s_calls_go_into_the_content_if_its_template_leaves_them_out() {
    let mut chat = Chat { messages: vec![called(&[("plan", r#"{"city": "a", "days": 3}"#), ("now", "{}")])], ..chat() };
    ChatTemplate::new("{{ tools | tojson }}").unwrap().adapt(&with_token("<|tool_call_start|>"), &mut chat).unwrap();
    assert_eq!(
        chat.messages,
        [Message::assistant(r#"<|tool_call_start|>[plan(city="a", days=3), now()]<|tool_call_end|>"#)]
    );
}

proptest! {
    #![proptest_config(seeded())]

    /// Also when the reply ends early.
    #[test]
    fn every_syntax_parses_alike_however_it_is_cut(cuts in prop::collection::vec(1..9usize, 10..120)) {
        for syntax in SYNTAXES {
            let (tools, reply) = (tools(syntax, chat()), reply(syntax));
            let mut parser = ReplyParser::new(&outline(syntax, Some(&tools)));
            let (whole, mut rest, mut joined) = (parser.clone(), reply.as_str(), Vec::new());
            for &cut in &cuts {
                let piece;
                (piece, rest) = rest.split_at(rest.ceil_char_boundary(cut));
                parser.push(piece).into_iter().for_each(|part| part.append_to(&mut joined));
            }
            parser.finish().into_iter().for_each(|part| part.append_to(&mut joined));
            prop_assert_eq!(joined, whole.parse(&reply[..reply.len() - rest.len()]));
        }
    }
}
