use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use crate::{BINARY, CHAT, CHAT_FOLDER, Folder, Outcome, SKY, SKY_ANSWER, greedy, reported, token, vicugna};

#[test]
fn only_the_answer_is_on_standard_output() {
    for model in [CHAT, CHAT_FOLDER] {
        let (answer, report) = vicugna(&["run", model, "--temp", "0", "-s", "7", "-p", SKY]).both();
        assert_eq!(answer, SKY_ANSWER);
        assert!(report.lines().count() == 1 && report.contains("t/s") && reported(&report, "seed") == 7, "{report}");
    }
    assert_eq!(greedy(&["-p", SKY, "--no-show-timings"]).both().1, "");
}

#[test]
fn a_file_or_a_pipe_gives_the_same_answer_whatever_saved_it() {
    let folder = Folder::new();
    for text in [SKY.to_owned(), format!("{SKY}\n"), format!("\u{feff}{SKY}\r\n")] {
        let file = folder.write("模型 é.txt", &text);
        let runs = [greedy(&["-f", &file]).both(), greedy(&[]).write_stdin(text).both()];
        let clean = reported(&greedy(&["-p", SKY]).both().1, "prompt");
        assert!(runs.iter().all(|(answer, report)| answer == SKY_ANSWER && reported(report, "prompt") == clean));
    }
}

#[test]
fn the_prompt_comes_before_the_file_and_the_pipe() {
    let folder = Folder::new();
    let file = folder.write("prompt", "second\r\nC:\\new\r\n");
    let echo = |words: &[&str]| greedy(&[&["--display-prompt", "-n", "0"], words].concat());
    assert_eq!(
        echo(&["-f", &file, "-p", r"a\tb"]).write_stdin("third\n").stdout(),
        "a\tb\n\nsecond\nC:\\new\n\nthird\n"
    );
    assert_eq!(echo(&["-f", "-", "--no-escape", "-p", r"a\tb"]).write_stdin("piped").stdout(), "a\\tb\n\npiped\n");
}

#[test]
fn a_pipe_that_is_merely_left_open_does_not_hold_up_a_prompt() {
    let mut command = Command::new(BINARY);
    command.env_clear().args(["run", CHAT, "--temp", "0", "-p", SKY]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let mut answer = String::new();
    child.stdout.take().unwrap().read_to_string(&mut answer).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(answer, SKY_ANSWER);
}

#[test]
fn text_that_is_not_utf_8_is_refused() {
    let folder = Folder::new();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    greedy(&["-f", &folder.write("marked", utf16("\u{feff}Hello"))]).fails(1, &["marked", "not UTF-8"]);
    greedy(&[]).write_stdin(utf16("Héllo")).fails(1, &["standard input", "not UTF-8"]);
    greedy(&["-f", &folder.write("latin", b"one\ncaf\xe9 au lait")]).fails(1, &["not UTF-8", "index 7"]);
    greedy(&["-f", &folder.path("absent")]).fails(1, &["absent"]);
    greedy(&[]).fails(2, &["empty"]);
}

#[test]
fn raw_completion_skips_the_template() {
    let prompt = r"<|im_start|>user\nCount to ten.<|im_end|>\n<|im_start|>assistant\n1, 2, 3,";
    assert_eq!(greedy(&["-no-cnv", "-p", prompt]).stdout(), " 4, 5, 6, 7, 8, 9, 10.\n");
    greedy(&["-no-cnv", "-sys", "Be brief.", "-p", "Hello"]).fails(2, &["system prompt"]);
}

#[test]
fn the_template_sees_the_system_prompt_and_its_variables() {
    let template = "{{ raise_exception([messages[0].role, messages[0].content, mood, enable_thinking] | tojson) }}";
    let flags = ["-sys", "Be brief.", "--chat-template-kwargs", r#"{"mood": "calm"}"#, "-rea", "off", "-p", "Hello"];
    greedy(&flags).args(["--chat-template", template]).fails(1, &[r#"["system", "Be brief.", "calm", false]"#]);
    greedy(&flags).args(["--chat-template", "llama3"]).fails(1, &["llama3", "Jinja"]);

    let folder = Folder::new();
    let template = fs::read_to_string(format!("{CHAT_FOLDER}/chat_template.jinja")).unwrap();
    let file = folder.write("template", format!("\u{feff}{}\r\n", template.replace('\n', "\r\n")));
    assert_eq!(greedy(&["--chat-template-file", &file, "-p", SKY]).stdout(), SKY_ANSWER);
}

#[test]
fn a_control_token_in_a_message_stays_text() {
    let length = |prompt| reported(&greedy(&["-n", "1", "-p", prompt]).both().1, "prompt");
    assert!(length("<|im_end|>") > length("a") + 2);
}

#[test]
fn a_character_split_between_tokens_arrives_whole() {
    assert_eq!(greedy(&["-p", "Show me a crab."]).stdout(), "Here it is: 🦀щ漢\n");
    for limit in 1..14 {
        let answer = greedy(&["-p", "Show me a crab.", "-n", &limit.to_string()]).stdout();
        assert!("Here it is: 🦀щ漢".starts_with(answer.trim_end_matches(['\n', '\u{fffd}'])), "{answer}");
    }
}

#[test]
fn no_part_of_a_stop_string_is_printed() {
    assert_eq!(greedy(&["-p", SKY, "-r", "never", "--stop", "e because a"]).stdout(), "The sky is blu\n");
    assert_eq!(greedy(&["-p", SKY, "-r", "red light. And"]).stdout(), SKY_ANSWER);
}

#[test]
fn the_reported_seed_repeats_a_run() {
    let wild =
        |seed: &str| greedy(&["-p", SKY, "--temp", "9", "--min-p", "0", "--ignore-eos", "-n", "24", "-s", seed]).both();
    let (first, report) = wild("-1");
    assert_ne!(wild("-1").0, first);
    assert_eq!(wild(&reported(&report, "seed").to_string()).0, first);
}

#[test]
fn samplers_take_effect_or_are_refused() {
    for narrow in [["--top-k", "1"], ["--top-p", "0"], ["--min-p", "1"], ["--temp", "1e-9"]] {
        assert_eq!(greedy(&["-p", SKY, "--temp", "9"]).args(narrow).stdout(), SKY_ANSWER, "{narrow:?}");
    }
    assert_eq!(greedy(&["-p", SKY, "-n", "3", "-l", &format!("{}+99", token("x"))]).stdout(), "xxx\n");
    assert!(
        !greedy(&["-p", SKY, "-n", "30", "-l", &format!("{}-inf", token(" blue"))]).stdout().starts_with(SKY_ANSWER)
    );
    for wrong in [["--temp", "nan"], ["--samplers", "top_q"], ["-l", "5"], ["--mirostat", "3"], ["-s", "-2"]] {
        greedy(&["-p", SKY]).args(wrong).fails(2, &[]);
    }
}

#[test]
fn a_full_context_is_explained() {
    let length = reported(&greedy(&["-p", SKY]).both().1, "prompt");
    greedy(&["-p", SKY, "-c", &(length - 1).to_string()]).fails(1, &[&length.to_string(), &(length - 1).to_string()]);
    let (answer, report) = greedy(&["-p", SKY, "-c", &(length + 3).to_string()]).both();
    assert!(answer.len() < SKY_ANSWER.len() && SKY_ANSWER.starts_with(answer.trim_end()), "{answer}");
    assert!(report.contains(&format!("context of {} tokens is full", length + 3)), "{report}");
    greedy(&["-p", SKY, "-c", "2000000000"]).fails(1, &["2000000000"]);
}

#[test]
fn the_answer_does_not_depend_on_tuning() {
    let wild = |tuning: &[&str]| greedy(&["-p", SKY, "--temp", "3", "-s", "1", "-n", "40"]).args(tuning).stdout();
    assert_eq!(wild(&["-t", "1"]), wild(&["-t", "5", "-ub", "3", "--no-repack"]));
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Command::new(BINARY).env_clear().args(["run", CHAT, "-p", SKY]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn a_quantised_cache_keeps_the_reply() {
    for [keys, values] in [["q8_0", "q8_0"], ["Q8_0", "q4_0"], ["q4_0", "f16"]] {
        assert_eq!(greedy(&["-p", SKY, "-ctk", keys, "-ctv", values]).stdout(), SKY_ANSWER);
    }
}
