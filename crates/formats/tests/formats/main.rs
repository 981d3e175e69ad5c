mod blocks;
mod damage;
mod folders;

const BLOCKS: &str = "tests/fixtures/blocks.gguf";

#[track_caller]
fn fails<T>(result: vicugna_formats::Result<T>, expected: &[&str]) {
    let message = result.err().expect("an error").to_string();
    assert!(expected.iter().all(|part| message.contains(part)), "expected {expected:?} in: {message}");
}
