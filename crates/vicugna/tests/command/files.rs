//! Model files that are damaged, split or beyond us.

use std::fs;

use vicugna_api::formats::{Checkpoint, Metadata, Tensor, gguf};

use crate::{CHAT, Folder, NO_TOKENIZER, Outcome, SKY, SKY_ANSWER, fixture, vicugna};

fn edited(folder: &Folder, edit: impl FnOnce(&mut Checkpoint)) -> String {
    let mut model = gguf::open(CHAT).unwrap();
    edit(&mut model);
    gguf::write(&model, folder.path("edited.gguf")).unwrap();
    folder.path("edited.gguf")
}

#[test]
fn every_command_names_a_damaged_file_and_the_cause() {
    let (folder, whole) = (Folder::new(), fs::read(CHAT).unwrap());
    let mut boastful = whole.clone();
    boastful[8..16].copy_from_slice(&(1u64 << 60).to_le_bytes());
    let damaged = [
        (folder.write("cut.gguf", &whole[..whole.len() - 1024]), "bytes"),
        (folder.write("page.gguf", "<!DOCTYPE html><html><body>Sign in</body></html>"), "HTML"),
        (folder.write("empty.gguf", ""), "empty"),
        (folder.write("boastful.gguf", boastful), "tensors"),
        (folder.path("absent.gguf"), "absent"),
    ];
    let output = folder.path("out.gguf");
    let commands: [(&str, &[&str]); 6] = [
        ("run", &["-p", SKY]),
        ("bench", &[]),
        ("quantize", &[&output, "Q8_0"]),
        ("perplexity", &["-p", SKY]),
        ("tokenize", &["-p", SKY]),
        ("inspect", &[]),
    ];
    for (file, cause) in &damaged {
        for (command, rest) in commands {
            vicugna(&[command, file]).args(rest).fails(1, &[file, cause]);
        }
    }
    assert!(!fs::exists(output).unwrap());
}

#[test]
fn an_unsupported_type_is_named_and_can_be_inspected() {
    const NAME: &[u8] = b"blk.1.ffn_up.weight";
    const Q8_1: u32 = 9;
    let (folder, mut bytes) = (Folder::new(), fs::read(CHAT).unwrap());
    // The name is followed by the number of dimensions, two sizes and the type.
    let at = bytes.windows(NAME.len()).position(|window| window == NAME).unwrap() + NAME.len() + 4 + 16;
    bytes[at..at + 4].copy_from_slice(&Q8_1.to_le_bytes());
    let file = folder.write("mixed.gguf", bytes);
    vicugna(&["run", &file, "-p", SKY]).fails(1, &["blk.1.ffn_up.weight", "Q8_1"]);
    let summary = vicugna(&["inspect", &file]).stdout();
    assert!(summary.contains("no: ") && summary.contains("\nQ8_1 "), "{summary}");
}

#[test]
fn a_split_model_is_found_from_its_first_part() {
    let (folder, model) = (Folder::new(), gguf::open(CHAT).unwrap());
    let part = |number: usize| folder.path(&format!("chat-{number:05}-of-00003.gguf"));
    for index in 0..3u16 {
        let mut metadata = if index == 0 { model.metadata.clone() } else { Metadata::default() };
        // The writer leaves out `split.*`, so the keys get their names afterwards.
        metadata.insert("SPLIT.no", index);
        metadata.insert("SPLIT.count", 3u16);
        metadata.insert("SPLIT.tensors.count", model.tensors().len() as i32);
        let tensors = model.tensors().skip(index.into()).step_by(3).cloned();
        let path = part(usize::from(index) + 1);
        gguf::write(&Checkpoint::new(metadata, tensors), &path).unwrap();
        let mut bytes = fs::read(&path).unwrap();
        while let Some(at) = bytes.windows(6).position(|window| window == b"SPLIT.") {
            bytes[at..at + 5].make_ascii_lowercase();
        }
        fs::write(&path, bytes).unwrap();
    }
    let mut run = vicugna(&["run", &part(1), "--temp", "0", "-p", SKY]);
    assert_eq!(run.stdout(), SKY_ANSWER);
    fs::remove_file(part(3)).unwrap();
    run.fails(1, &["chat-00003-of-00003.gguf"]);
}

#[test]
fn an_unknown_pre_tokenizer_is_an_error_and_a_missing_one_a_warning() {
    let folder = Folder::new();
    let unknown = edited(&folder, |model| model.metadata.insert("tokenizer.ggml.pre", "novel"));
    vicugna(&["run", &unknown, "-p", SKY]).fails(1, &["novel"]);
    let missing = edited(&folder, |model| drop(model.metadata.remove("tokenizer.ggml.pre")));
    for command in ["run", "tokenize"] {
        assert!(vicugna(&[command, &missing, "-p", SKY]).both().1.contains("warning"));
    }
    vicugna(&["run", NO_TOKENIZER, "-p", SKY]).fails(1, &["tokenizer"]);
}

#[test]
fn a_model_without_a_template_continues_raw_text() {
    let folder = Folder::new();
    let base = edited(&folder, |model| drop(model.metadata.remove("tokenizer.chat_template")));
    let prompt = r"<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\nHello!";
    let (answer, notes) = vicugna(&["run", &base, "--temp", "0", "-p", prompt]).both();
    assert_eq!(answer, " How can I help you today?\n");
    assert!(notes.contains("no chat template"), "{notes}");
}

#[test]
fn the_files_sampling_defaults_yield_to_flags() {
    let folder = Folder::new();
    let model = edited(&folder, |model| model.metadata.insert("general.sampling.top_k", 1i32));
    let run = |words: &[&str]| {
        vicugna(&["run", &model, "--temp", "9", "--min-p", "0", "--top-p", "1", "-s", "1", "-n", "60", "-p", SKY])
            .args(words)
            .stdout()
    };
    assert_eq!(run(&[]), SKY_ANSWER);
    assert_ne!(run(&["--top-k", "0"]), SKY_ANSWER);
}

#[test]
fn logits_that_are_not_numbers_fail_the_run() {
    let folder = Folder::new();
    let model =
        edited(&folder, |model| drop(model.insert(Tensor::from_f32("output_norm.weight", &[64], &[f32::NAN; 64]))));
    vicugna(&["run", &model, "-p", SKY]).fails(1, &["logits"]);
    vicugna(&["perplexity", &model, "-c", "32", "-f"]).arg(fixture("text.txt")).fails(1, &["logits"]);
}

#[test]
fn a_files_text_cannot_command_the_terminal() {
    let folder = Folder::new();
    let model = edited(&folder, |model| {
        model.metadata.insert("general.name", "\x1b[2J\nsupported  maybe");
        model.metadata.insert("tokenizer.chat_template", "{{ raise_exception('\x1b[2J') }}");
    });
    let texts =
        [vicugna(&["inspect", "--metadata", &model]).stdout(), vicugna(&["run", &model, "-p", SKY]).fails(1, &["[2J"])];
    assert!(texts.iter().all(|text| !text.contains('\x1b') && !text.contains("\nsupported  maybe")), "{texts:?}");
}
