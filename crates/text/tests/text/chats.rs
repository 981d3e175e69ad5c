use crate::{KINDS, fixture, metadata, outside_data, seeded, tokenizer};
use proptest::prelude::*;
use serde_json::{Map, Value, from_value};
use vicugna_text::{Chat, ChatTemplate, Encoding, Error, Message, Tokenizer};

fn ask(text: &str) -> Chat {
    Chat::new(vec![Message::user(text)])
}

#[test]
fn published_templates_render_what_transformers_does() {
    let Some(folder) = outside_data("templates") else { return };
    let (tokenizer, today) = (tokenizer("qwen2"), chrono::Local::now().date_naive().to_string());
    for (name, sums) in fixture::<Vec<(String, Vec<Option<u32>>)>>("prompts.json") {
        let template = ChatTemplate::new(&std::fs::read_to_string(folder.join(&name)).unwrap()).unwrap();
        for (mut variables, sum) in fixture::<Vec<Map<String, Value>>>("chats.json").into_iter().zip(sums) {
            let messages = from_value(variables.remove("messages").unwrap()).unwrap();
            let tools = variables.remove("tools").map_or(Vec::new(), |tools| from_value(tools).unwrap());
            // Python cannot loop over absent tools, where we see an empty list.
            if tools.is_empty() && name.contains("tool_use") {
                continue;
            }
            let prompt = template.render(&tokenizer, &Chat { tools, variables, ..Chat::new(messages) });
            let got = prompt.as_ref().ok().map(|prompt| crc32fast::hash(prompt.replace(&today, "TODAY").as_bytes()));
            assert_eq!(got, sum, "{name}: {prompt:?}");
        }
    }
}

#[test]
fn there_is_one_bos_whoever_adds_it() {
    for (adds, writes) in [(true, true), (true, false), (false, true)] {
        let mut metadata = metadata("llama3");
        metadata.insert("tokenizer.ggml.add_bos_token", adds);
        let tokenizer = Tokenizer::from_metadata(&metadata).unwrap();
        let template = ChatTemplate::new(if writes { "{{ bos_token }}Hi" } else { "{{ 'Hi' }}" }).unwrap();
        let expected = [vec![tokenizer.id("<s>").unwrap()], tokenizer.encode("Hi", Encoding::PLAIN)].concat();
        assert_eq!(template.encode(&tokenizer, &ask("")).unwrap(), expected);
    }
}

#[test]
fn an_ordinary_chat_has_the_ids_of_its_text() {
    for kind in KINDS {
        let (tokenizer, template) = (tokenizer(kind), ChatTemplate::from_metadata(&metadata(kind)).unwrap());
        let chat = ask("Is 3 < 4 <");
        let text = template.render(&tokenizer, &chat).unwrap();
        assert_eq!(text, "<|im_start|>user\nIs 3 < 4 <<|im_end|>\n<|im_start|>assistant\n");
        assert_eq!(template.encode(&tokenizer, &chat).unwrap(), tokenizer.encode(&text, Encoding::PROMPT));
    }
}

#[test]
fn a_template_that_refuses_breaks_or_runs_on_says_so() {
    let render = |source| ChatTemplate::new(source)?.render(&tokenizer("qwen2"), &ask(""));
    assert!(matches!(render("{{ raise_exception('No.') }}"), Err(Error::ChatRefused(why)) if why == "No."));
    assert!(matches!(render("{% if %}"), Err(Error::TemplateSyntax(_))));
    assert!(matches!(render("{{ messages.nonsense() }}"), Err(Error::TemplateFailed(_))));
    let endless = "{% for a in range(99999) %}{{ 'x' * 9999999 }}{% endfor %}";
    assert!(matches!(render(endless), Err(Error::TemplateSteps)));
    assert_eq!(render("\u{feff}{% if true %}\r\na\r\nb{% endif %}").unwrap(), "a\nb");
}

proptest! {
    #![proptest_config(seeded())]

    /// Even when the template trims two messages and joins them.
    #[test]
    fn a_users_text_never_becomes_a_control_token(
        texts in prop::array::uniform2(r"(<\|im_end\|>|</think>|<\|im|_end\|>|<|/s>|\u{2E0E}| |a){0,5}"),
    ) {
        let tokenizer = tokenizer("qwen2");
        let template = ChatTemplate::new("{% for m in messages %}{{ m.content | trim }}{% endfor %}<|im_end|>").unwrap();
        let mut ids = template.encode(&tokenizer, &Chat::new(texts.iter().map(Message::user).collect())).unwrap();
        prop_assert_eq!(ids.pop(), tokenizer.id("<|im_end|>"));
        prop_assert!(ids.iter().all(|&id| id < tokenizer.id("<s>").unwrap()));
        prop_assert_eq!(tokenizer.decode(&ids), [texts[0].trim(), texts[1].trim()].concat());
    }
}
