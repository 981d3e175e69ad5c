use crate::{fits, outside_data, tokenizer};
use serde_json::json;
use vicugna_text::{Encoding, Grammar, Guide, Outline, Thinking};

#[track_caller]
fn assert_language(grammar: Grammar, inside: &[&str], outside: &[&str]) {
    let (tokenizer, outline) = (tokenizer("qwen2"), Outline { grammar: Some(&grammar), ..Outline::default() });
    grammar.check().unwrap();
    for (texts, expected) in [(inside, true), (outside, false)] {
        texts.iter().for_each(|text| assert_eq!(fits(&tokenizer, &outline, text), expected, "{text:?} in {grammar:?}"));
    }
}

fn gbnf(source: &str) -> Grammar {
    Grammar::Gbnf(source.into())
}

#[test]
fn a_schema_bounds_white_space_and_ends_at_the_closing_brace() {
    let properties = json!({ "n": { "type": "integer", "maximum": 9 }, "s": { "type": "string", "format": "path" } });
    assert_language(
        Grammar::JsonSchema(json!({ "type": "object", "properties": properties, "required": ["n"] })),
        &[r#"{"n":1}"#, "{\n  \"n\": 9,\n  \"s\": \"щ\\u00e9\"\n}"],
        &["{}", r#"{"n":10}"#, r#"{"n":1,"other":2}"#, "{\"n\":1}\n", "{\n\n\n\"n\":1}", r#"{"n":1"#],
    );
    let part = |name: &str| json!({ "properties": { name: { "const": 1 } }, "required": [name] });
    assert_language(
        Grammar::JsonSchema(json!({ "allOf": [part("a"), part("b")] })),
        &[r#"{"a":1,"b":1}"#],
        &[r#"{"a":1}"#],
    );
}

#[test]
fn a_regular_expression_matches_the_whole_reply() {
    assert_language(Grammar::Regex(r"(a|b/c)+\d?".into()), &["a", "ab/c7"], &["", "a77", "xa"]);
    assert_language(Grammar::Regex("^(yes|no)$".into()), &["no"], &["nope"]);
}

#[test]
fn gbnf_has_no_greedy_lexer() {
    let regular =
        "\u{feff}# A comment\r\nroot ::= word \"ab\" [^a-z\\]]{1,2} |\r\n  \"\\u0449\"\r\nword ::= [a-z]*\r\n";
    assert_language(gbnf(regular), &["ab1", "abab12", "щ"], &["ab", "ab]", "ab123"]);
    let recursive = "root ::= [a-z]* \"ab\" ( \"(\" root \")\" )? | \"true\" \"!\" |\nunused ::= \"\"";
    assert_language(gbnf(&recursive.replace(" |\n", "\n")), &["ab", "truab(abab)", "true!"], &["true", "ab()"]);
    assert_language(gbnf("root ::= | \"a\"{2,} . \"\""), &["", "aa\n", "aaaa"], &["a", "aa"]);
    assert_language(gbnf("root ::= <think> !</think>* </think> \"a\""), &["<think>hm</think>a"], &["a", "<think>a"]);
}

#[test]
fn the_grammars_of_llama_cpp_hold() {
    let Some(folder) = outside_data("grammars") else { return };
    for (name, inside, outside) in [
        ("arithmetic", "a+1 = (b*2)\n\n", "a+=1\n"),
        ("c", "int f(int x){returned = 1;return x+1;/* a * b */}", "int f(){return}"),
        ("chess", "1. e4 e5\n2. Nf3 O-O+\n", "1. e9 e5\n"),
        ("english", "Hello, world", "Привет"),
        ("japanese", "漢 ぁ", "a"),
        ("json", "{\"a\": [1.5e3, {\"b\": null}], \"c\": \"\\n\"}", "{\"a\": 01}"),
        ("json_arr", "[\n{\"a\": true},\n2]", "{}"),
        ("list", "- one\n- two\n", "- one"),
    ] {
        assert_language(
            gbnf(&std::fs::read_to_string(folder.join(format!("{name}.gbnf"))).unwrap()),
            &[inside],
            &[outside],
        );
    }
}

#[test]
fn a_faulty_grammar_is_refused_with_its_cause() {
    let deep = (0..40).fold(json!({}), |inner, _| json!({ "properties": { "a": inner } }));
    let chain = String::from_iter((0..10_000).map(|n| format!("r{n} ::= r{}\n", n + 1)));
    for (grammar, words) in [
        (gbnf("start ::= \"a\""), "no rule `root`"),
        (gbnf("root ::= \"a\"\nb ::= (\"a\""), "expected `)` in line 2"),
        (gbnf("root ::= \"\\q\""), "unknown escape"),
        (gbnf("root ::= \"a\"{9999}"), "2000"),
        (gbnf(&format!("root ::= {}", "(".repeat(99_999))), "24 levels"),
        (gbnf(&format!("root ::= \"a\"{}", "*".repeat(99_999))), "24 levels"),
        (gbnf(&chain), "10000 rules"),
        (Grammar::Regex("a(".into()), "unclosed group"),
        (Grammar::Regex("a".repeat(2 << 20)), "1 MiB"),
        (Grammar::JsonSchema(json!({ "type": "text" })), "Invalid type: text"),
        (Grammar::JsonSchema(json!({ "type": "array", "uniqueItems": true })), "uniqueItems"),
        (Grammar::JsonSchema(json!({ "$ref": "http://localhost:1/schema" })), "JSON schema"),
        (Grammar::JsonSchema(deep), "64 levels"),
    ] {
        let message = grammar.check().unwrap_err().to_string();
        assert!(message.contains(words) && !message.contains("x-guidance"), "{message}");
    }
}

#[test]
fn the_longest_chain_of_rules_compiles() {
    let chain = String::from_iter((0..9_990).map(|n| format!("r{n} ::= r{} | \"b\"\n", n + 1)));
    let grammar = gbnf(&format!("root ::= r0\n{chain}r9990 ::= \"a\""));
    let outcome = Guide::new(&tokenizer("qwen2"), &Outline { grammar: Some(&grammar), ..Outline::default() });
    assert!(
        outcome.map_or_else(|error| error.to_string().contains("the grammar cannot be used"), |guide| guide.is_some())
    );
}

#[test]
fn thinking_is_free_and_the_answer_is_not() {
    let (tokenizer, grammar) = (tokenizer("qwen2"), Grammar::Regex("[0-9]+".into()));
    let fit = |thinking, prefill, reply| {
        fits(&tokenizer, &Outline { grammar: Some(&grammar), thinking, prefill, ..Outline::default() }, reply)
    };
    assert!(fit(Thinking::Maybe, "", "<think>\nHm.</think>\n\n42") && fit(Thinking::Maybe, "", "42"));
    assert!(fit(Thinking::Begun, "", "Hm.</think>42") && fit(Thinking::No, "4", ""));
    assert!(!fit(Thinking::Begun, "", "42") && !fit(Thinking::No, "", "<think></think>42"));
    assert!(!fit(Thinking::Maybe, "", "<think></think>a</think>42"));
}

#[test]
fn a_budget_closes_the_thinking_after_a_whole_character() {
    let tokenizer = tokenizer("qwen2");
    let fit = |thinking, budget, reply| {
        fits(&tokenizer, &Outline { thinking, reasoning_budget: Some(budget), ..Outline::default() }, reply)
    };
    let budget = tokenizer.encode("abc", Encoding::PLAIN).len();
    assert!(fit(Thinking::Maybe, budget, "<think>abc\n</think>\n\nmore than the budget"));
    assert!(fit(Thinking::Maybe, 99, "<think>abc</think>Yes") && fit(Thinking::Maybe, 0, "Yes"));
    assert!(fit(Thinking::Begun, 1, "🦀\n</think>\n\n") && fit(Thinking::Begun, 0, "\n</think>\n\nYes"));
    assert!(!fit(Thinking::Maybe, budget, "<think>abc d\n</think>\n\n"));
}
