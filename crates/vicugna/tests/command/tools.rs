//! `tokenize`, `quantize` and `inspect`.

use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Value, json};

use crate::{CHAT, CHAT_FOLDER, Folder, Outcome, SKY, SKY_ANSWER, fixture, vicugna};

fn inspect(model: &str) -> Value {
    vicugna(&["inspect", "--json", model]).stdout().parse().unwrap()
}

#[test]
fn tokenize_prints_the_bytes_that_llama_tokenize_prints() {
    for model in [CHAT, CHAT_FOLDER] {
        let mut command = vicugna(&["tokenize", "-m", model, "--show-count", "--log-disable", "-f"]);
        command.arg(fixture("text.txt")).assert().success().stdout(fs::read(fixture("tokens.txt")).unwrap());
    }
}

#[test]
fn tokenize_reads_escapes_and_control_tokens_unless_told_not_to() {
    let ids =
        |words: &[&str], input: &str| vicugna(&["tokenize", CHAT, "--ids"]).args(words).write_stdin(input).stdout();
    assert_eq!(ids(&["-p", r"<|im_end|>\n"], ""), "[2, 201]\n");
    assert_eq!(ids(&["--stdin"], "<|im_end|>\n"), "[2, 201]\n");
    assert_eq!(ids(&["--stdin"], ""), "[]\n");
    assert!(!ids(&["--no-escape", "-p", r"\n"], "").contains("201"));
    assert!(ids(&["--no-parse-special", "-p", "<|im_end|>"], "").contains(", "));
    vicugna(&["tokenize", CHAT]).fails(2, &["--prompt", "--stdin"]);
}

#[test]
fn tokenize_gives_a_published_vocabularys_ids() {
    let Some(data) = env::var_os("VICUGNA_TEST_DATA") else {
        return eprintln!("skipped: VICUGNA_TEST_DATA is not set");
    };
    let file = |suffix| PathBuf::from(&data).join(format!("vocab/ggml-vocab-llama-spm.gguf{suffix}"));
    let [texts, ids] = [".inp", ".out"].map(|suffix| fs::read_to_string(file(suffix)).unwrap());
    let (text, ids) = texts.split_terminator("\n__ggml_vocab_test__\n").zip(ids.lines()).last().unwrap();
    let ids = ids.trim().replace(' ', ", ");
    let tokenize = |words: &[&str]| {
        let mut command = vicugna(&["tokenize", "--stdin", "--ids", "--no-escape", "--no-parse-special"]);
        command.arg(file("")).args(words).write_stdin(text).stdout()
    };
    assert_eq!((tokenize(&["--no-bos"]), tokenize(&[])), (format!("[{ids}]\n"), format!("[1, {ids}]\n")));
}

#[test]
fn quantize_takes_llama_quantizes_forms_and_the_result_runs() {
    let folder = Folder::new();
    let (input, output) = (folder.write("in/chat.gguf", fs::read(CHAT).unwrap()), folder.path("模型 é.gguf"));
    let forms: [(&[&str], _, _); 5] = [
        (&[&input, &output, "q8_0"], output.clone(), "Q8_0"),
        (&[CHAT_FOLDER, &output, "Q4_K_M", "2"], output.clone(), "Q4_K - Medium"),
        (&[&input, "Q6_K"], folder.path("in/ggml-model-Q6_K.gguf"), "Q6_K"),
        (&[&input, "2", "1"], folder.path("in/ggml-model-Q4_0.gguf"), "Q4_0"),
        (&[CHAT_FOLDER, "Q5_K_M"], folder.path("ggml-model-Q5_K_M.gguf"), "Q5_K - Medium"),
    ];
    for (words, written, file_type) in forms {
        vicugna(&["quantize"]).args(words).current_dir(folder.path("")).stdout();
        assert_eq!(inspect(&written)["file_type"], file_type);
        assert_eq!(vicugna(&["run", &written, "--temp", "0", "-p", SKY]).stdout(), SKY_ANSWER, "{file_type}");
    }
}

#[test]
fn quantize_refuses_what_would_do_harm() {
    let folder = Folder::new();
    let (first, second) = (folder.path("first.gguf"), folder.path("second.gguf"));
    vicugna(&["quantize", CHAT, &first, "Q9_Z"]).fails(2, &["Q9_Z", "Q4_K_M"]);
    vicugna(&["quantize", "--imatrix", "a", CHAT, &first, "Q8_0"]).fails(2, &["--imatrix"]);
    vicugna(&["quantize", CHAT, &first, "Q8_0"]).stdout();
    vicugna(&["quantize", &first, &first, "Q8_0"]).fails(1, &["input"]);
    vicugna(&["quantize", &first, &second, "Q4_0"]).fails(1, &["--allow-requantize"]);
    vicugna(&["quantize", "--allow-requantize", &first, &second, "Q4_0"]).stdout();
    assert_eq!(inspect(&second)["file_type"], "Q4_0");
}

#[test]
fn inspect_describes_a_file_and_a_folder_alike() {
    for model in [CHAT, CHAT_FOLDER] {
        let json = inspect(model);
        assert_eq!((&json["supported"], &json["metadata"]["llama.block_count"]), (&json!(true), &json!(2)));
        assert_eq!(json["metadata"]["tokenizer.ggml.tokens"].as_array().unwrap().len(), 384);
        let embedding = json!({"name": "token_embd.weight", "type": "BF16", "shape": [384, 64], "bytes": 384 * 64 * 2});
        assert!(json["tensors"].as_array().unwrap().contains(&embedding));

        let text = vicugna(&["inspect", model, "--metadata", "--tensors"]).stdout();
        let lines: Vec<_> = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        for line in
            ["context 512", "supported yes", "llama.block_count u32 2", "token_embd.weight BF16 [384, 64] 0.05 MiB"]
        {
            assert!(lines.iter().any(|found| found == line), "{line} is not in {text}");
        }
    }
}
