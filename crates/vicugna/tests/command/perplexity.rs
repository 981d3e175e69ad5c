use std::fs;

use crate::{CHAT, Folder, Outcome, fixture, vicugna};

fn perplexity(words: &[&str]) -> assert_cmd::Command {
    vicugna(&[&["perplexity", "-m", CHAT, "-c", "32", "-ctk", "f32", "-ctv", "f32"], words].concat())
}

fn path(name: &str) -> String {
    fixture(name).to_str().unwrap().to_owned()
}

/// The same words in the same order, and numbers that differ by little more than their last digit.
#[track_caller]
fn assert_agrees(ours: &str, llama_cpp: &str) {
    let words = |text: &str| -> Vec<String> {
        text.split([' ', '\n', ',', ']', '%']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
    };
    let expected = words(&fs::read_to_string(fixture(llama_cpp)).unwrap());
    assert_eq!(words(ours).len(), expected.len(), "{ours}");
    for (found, expected) in words(ours).into_iter().zip(expected) {
        if let (Ok(found), Ok(number)) = (found.parse::<f64>(), expected.parse::<f64>()) {
            let last_digit = expected.split_once('.').map_or(0.0, |(_, digits)| 0.1f64.powi(digits.len() as i32));
            assert!(
                (found - number).abs() <= 2e-4 * number.abs() + 5.0 * last_digit,
                "{found} is not {number} in {ours}"
            );
        } else {
            assert_eq!(found, expected, "{ours}");
        }
    }
}

#[test]
fn perplexity_agrees_with_llama_cpp() {
    let report = perplexity(&["-f", &path("text.txt"), "-t", "1"]).stdout();
    assert_agrees(&report, "perplexity.txt");
    let windows = format!("\u{feff}{}", fs::read_to_string(fixture("text.txt")).unwrap().replace('\n', "\r\n"));
    assert_eq!(perplexity(&["-f", "-", "-t", "3", "-ub", "5"]).write_stdin(windows).stdout(), report);
}

#[test]
fn divergence_from_llama_cpps_base_file_agrees_with_it() {
    assert_agrees(
        &perplexity(&["--kl-divergence-base", &path("q4_0.base"), "--kl-divergence"]).stdout(),
        "divergence.txt",
    );
}

#[test]
fn our_base_file_has_llama_cpps_layout_and_no_divergence_from_itself() {
    let folder = Folder::new();
    let base = folder.path("base");
    perplexity(&["-f", &path("text.txt"), "--chunks", "7", "--kl-divergence-base", &base]).stdout();
    let (ours, theirs) = (fs::read(&base).unwrap(), fs::read(fixture("q4_0.base")).unwrap());
    let header_and_text = ..20 + 4 * 7 * 32;
    assert_eq!((ours.len(), &ours[header_and_text]), (theirs.len(), &theirs[header_and_text]));

    let report = perplexity(&["--kl-divergence-base", &base, "--kl-divergence"]).stdout();
    let (_, maximum) = report.lines().find_map(|line| line.split_once("Maximum KLD:")).unwrap();
    assert!(maximum.trim().parse::<f64>().unwrap() < 2e-4 && report.contains("Same top p: 100.000"), "{report}");
}

#[test]
fn a_bad_base_file_is_refused_before_any_work() {
    let (folder, whole) = (Folder::new(), fs::read(fixture("q4_0.base")).unwrap());
    let with = |at: usize, number: u32| [&whole[..at], &number.to_le_bytes(), &whole[at + 4..]].concat();
    let damaged = [
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (whole[..10].to_vec(), "not made by"),
        (with(8, u32::MAX), "cut short"),
        (with(8, 0), "chunks of 0"),
        (with(12, 385), "385"),
        (with(16, u32::MAX), "cut short"),
        (with(20, 384), "outside the vocabulary"),
    ];
    for (bytes, cause) in damaged {
        let base = folder.write("damaged.base", bytes);
        perplexity(&["--kl-divergence-base", &base, "--kl-divergence"]).fails(1, &["damaged.base", cause]);
    }
}

#[test]
fn saving_a_base_never_overwrites_another_kind_of_file() {
    let (folder, text) = (Folder::new(), fs::read(fixture("text.txt")).unwrap());
    let copy = folder.write("text.txt", &text);
    perplexity(&["-f", &copy, "--kl-divergence-base", &copy]).fails(1, &["not a base file"]);
    assert_eq!(fs::read(copy).unwrap(), text);
}

#[test]
fn too_little_to_score_is_explained() {
    perplexity(&["-p", "Hello"]).fails(1, &["needs 64"]);
    perplexity(&[]).fails(2, &["--file"]);
    perplexity(&["--kl-divergence"]).fails(2, &["--kl-divergence-base"]);
    perplexity(&["-p", "Hello", "-c", "2"]).fails(2, &["--ctx-size"]);
}
