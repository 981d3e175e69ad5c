//! Flags that shape an answer, or change the model's own settings.

use crate::{CHAT, Folder, MODELS, Outcome, SKY, SKY_ANSWER, greedy, reported, vicugna};

#[test]
fn an_answer_keeps_to_a_schema_a_regular_expression_or_a_grammar() {
    let (folder, answer) = (Folder::new(), |flag, value: &str| greedy(&["-p", SKY, flag, value]).stdout());
    let schema = r#"{"type": "object", "properties": {"a": {"const": "щ"}}, "required": ["a"]}"#;
    for json in [answer("-j", schema), answer("-jf", &folder.write("schema.json", format!("\u{feff}{schema}\r\n")))] {
        assert_eq!(json.parse::<serde_json::Value>().unwrap(), serde_json::json!({ "a": "щ" }));
    }
    assert_eq!(answer("--regex", r"The sky is (green|blue)\."), "The sky is blue.\n");
    let grammar = "\u{feff}root ::= \"The sky is \" colour\r\ncolour ::= \"green\" | \"blue\"\r\n";
    assert_eq!(answer("--grammar-file", &folder.write("sky.gbnf", grammar)), "The sky is blue\n");

    // Before the model is looked for.
    vicugna(&["run", "absent.gguf", "-p", SKY, "--grammar", "root ::= (\"a\""]).fails(1, &["expected `)` in line 1"]);
    greedy(&["-p", SKY, "-j", "{"]).fails(2, &["--json-schema"]);
    greedy(&["-p", SKY, "-j", "{}", "--regex", "a"]).fails(2, &["--regex"]);
}

#[test]
fn a_shifting_context_is_reported() {
    let (_, report) = greedy(&["-p", SKY, "-c", "64", "-n", "100", "--ignore-eos", "--context-shift"]).both();
    assert!(reported(&report, "reply") == 100 && report.contains("dropped"), "{report}");
}

#[test]
fn overrides_reach_the_model_and_its_tokenizer() {
    let tokens = |keys: &str| {
        reported(&greedy(&["-p", "Hello", "-no-cnv", "-n", "1", "--override-kv", keys]).both().1, "prompt")
    };
    assert_eq!(tokens("tokenizer.ggml.add_bos_token=bool:true"), tokens("general.name=str:a:b") + 1);
    greedy(&["-p", SKY, "--override-kv", "a.b=int:1,llama.context_length=int:4"]).fails(1, &["context size of 4"]);
    greedy(&["-p", SKY, "--override-kv", "a=long:1"]).fails(2, &["int, float, bool or str"]);
    greedy(&["-p", SKY, "--rope-scale", "-3"]).fails(1, &["rope.scaling.factor"]);
}

/// The folder's own settings are checked against transformers elsewhere.
#[test]
fn rope_flags_do_what_the_same_settings_in_a_folder_do() {
    let (folder, text) = (Folder::new(), crate::fixture("text.txt"));
    for file in std::fs::read_dir(crate::CHAT_FOLDER).unwrap().map(Result::unwrap) {
        folder.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
    }
    let config = std::fs::read_to_string(folder.path("config.json")).unwrap();
    let perplexity = |model: &str, flags: &[&str]| {
        vicugna(&["perplexity", model, "-c", "64", "-f", text.to_str().unwrap()]).args(flags).stdout()
    };
    for rule in ["linear", "yarn"] {
        folder.write(
            "config.json",
            config.replace(r#""rope_type": "default""#, &format!(r#""rope_type": "{rule}", "factor": 4.0"#)),
        );
        let scaled = perplexity(CHAT, &["--rope-scaling", rule, "--rope-scale", "4"]);
        assert!(scaled == perplexity(&folder.path(""), &[]) && scaled != perplexity(CHAT, &[]));
        assert_eq!(perplexity(&folder.path(""), &["--rope-scaling", "none"]), perplexity(CHAT, &[]));
    }
    let (_, report) = greedy(&["-p", SKY, "-n", "1", "--rope-freq-scale", "0.5", "-c", "1024"]).both();
    assert!(!report.contains("warning"), "{report}");
}

#[test]
fn a_draft_model_must_share_the_vocabulary_and_changes_no_text() {
    assert_eq!(greedy(&["-p", SKY, "-md", crate::CHAT_FOLDER]).stdout(), SKY_ANSWER);
    greedy(&["-p", SKY, "-md", &format!("{MODELS}/embedder.gguf")]).fails(1, &["draft model", "cannot generate"]);
    assert_eq!(greedy(&["-p", SKY, "-md", "absent.gguf", "--spec-type", "none"]).stdout(), SKY_ANSWER);
}

#[cfg(target_os = "linux")]
#[test]
fn mlock_locks_the_weights_or_says_why_not() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    for repack in ["--repack", "--no-repack"] {
        let mut command = Command::new(crate::BINARY);
        let mut server = command
            .env_clear()
            .args(["serve", CHAT, "--port", "0", "--mlock", repack])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
        let log = String::from_iter(lines.take_while(|line| !line.contains("ready")));
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
        server.kill().and_then(|()| server.wait()).unwrap();
        let kibibytes: u64 = status.split_once("VmLck:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
        assert_eq!(kibibytes < 100, log.contains("cannot lock"), "{kibibytes} KiB: {log}");
    }
}
