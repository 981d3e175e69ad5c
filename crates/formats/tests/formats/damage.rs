use crate::{BLOCKS, fails};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::fs;
use vicugna_formats::{Checkpoint, Result, gguf};

fn open(bytes: &[u8]) -> Result<Checkpoint> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.gguf"), bytes).unwrap();
    gguf::open(folder.path().join("model.gguf"))
}

fn header(tensors: u64, keys: u64, rest: &[&[u8]]) -> Vec<u8> {
    [&b"GGUF\x03\0\0\0"[..], &tensors.to_le_bytes(), &keys.to_le_bytes(), &rest.concat()].concat()
}

const KEY: &[u8] = b"\x01\0\0\0\0\0\0\0k";

#[test]
fn what_a_failed_download_leaves_is_named() {
    fails(open(b""), &["model.gguf", "empty"]);
    fails(open(b"\xef\xbb\xbf\n<!DOCTYPE html><title>Sign in</title>"), &["model.gguf", "HTML"]);
    fails(open(b"version https://git-lfs.github.com/spec/v1\n"), &["git lfs pull"]);
    fails(open(b"PK\x03\x04 and so on"), &["not a GGUF file", "PK"]);
    fails(open(b"GGUF\0\0\0\x03"), &["big-endian"]);
    fails(open(b"GGUF\x04\0\0\0"), &["version 4"]);
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let whole = fs::read(BLOCKS).unwrap();
    for len in (1..whole.len()).step_by(97).chain([whole.len() - 1]) {
        fails(open(&whole[..len]), &["model.gguf", "cut short"]);
    }
}

#[test]
fn sizes_are_checked_against_the_file_before_anything_is_allocated() {
    let huge = &u64::MAX.to_le_bytes();
    fails(open(&header(u64::MAX, 0, &[])), &["cut short", "tensors"]);
    fails(open(&header(0, u64::MAX, &[])), &["cut short", "keys"]);
    fails(open(&header(0, 1, &[huge, &[0; 8]])), &["cut short", "name of key 1"]);
    for item_type in [6u32, 8, 9] {
        fails(open(&header(0, 1, &[KEY, &9u32.to_le_bytes(), &item_type.to_le_bytes(), huge])), &["cut short", "`k`"]);
    }
    fails(open(&header(1, 0, &[KEY, &2u32.to_le_bytes(), huge, huge, &[0; 12]])), &["`k`", "impossible shape"]);
}

#[test]
fn deep_nesting_is_refused() {
    let level = [&9u32.to_le_bytes()[..], &1u64.to_le_bytes()].concat();
    fails(open(&header(0, 1, &[KEY, &9u32.to_le_bytes(), &level.repeat(100_000)])), &["`k`", "limit of 8"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_header_gives_an_error_or_tensors_that_can_be_read(edits in prop::collection::vec((0..1600usize, any::<u8>()), 1..4)) {
        let mut bytes = fs::read(BLOCKS).unwrap();
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        match open(&bytes) {
            Ok(file) => prop_assert!(file.tensors().all(|tensor| tensor.to_f32().len() == tensor.element_count())),
            Err(error) => prop_assert!(error.to_string().contains("model.gguf")),
        }
    }
}
