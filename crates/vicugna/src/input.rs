//! Text from files, pipes and flags.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The most text that a file or a pipe may hold.
const MAX_BYTES: u64 = 64 << 20;

pub const BOM: char = '\u{feff}';

/// The exact text of a file, or of standard input for `-`.
pub fn read(path: &Path) -> Result<String> {
    if path == "-" {
        return decode(io::stdin().lock()).context("cannot read standard input");
    }
    File::open(path).map_err(Into::into).and_then(decode).with_context(|| format!("cannot read {}", path.display()))
}

/// The text of a file, whichever editor saved it: no byte order mark, line feeds only, and no final one.
pub fn read_clean(path: &Path) -> Result<String> {
    let mut text = read(path)?.trim_start_matches(BOM).replace("\r\n", "\n");
    if text.ends_with('\n') {
        text.pop();
    }
    Ok(text)
}

fn decode(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is longer than the limit of {} MiB", MAX_BYTES >> 20);
    String::from_utf8(bytes).context("it is not UTF-8 text")
}

/// Reads `\n`, `\r`, `\t`, `\'`, `\"`, `\\` and `\xNN` as llama.cpp does. Any other backslash stays.
pub fn unescape(text: &str) -> Result<String> {
    let hex = |digit: u8| char::from(digit).to_digit(16).map(|value| value as u8);
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    while let [first, ..] = *rest {
        let (byte, used) = match *rest {
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', same @ (b'\'' | b'"' | b'\\'), ..] => (same, 2),
            [b'\\', b'x', high, low, ..] if let (Some(high), Some(low)) = (hex(high), hex(low)) => (high << 4 | low, 4),
            _ => (first, 1),
        };
        bytes.push(byte);
        rest = &rest[used..];
    }
    String::from_utf8(bytes).context("cannot apply the text's \\x escapes (--no-escape leaves them as they are)")
}

#[cfg(test)]
mod tests {
    use super::{decode, io, unescape};

    #[test]
    fn escapes_are_those_of_llama_cpp() {
        assert_eq!(unescape(r#"a\nb\t\"\\n \xc3\xa9 \d \xZZ \x4\"#).unwrap(), "a\nb\t\"\\n é \\d \\xZZ \\x4\\");
        assert!(unescape(r"\xff").is_err());
    }

    #[test]
    fn endless_input_is_refused() {
        assert!(decode(io::repeat(b'y')).unwrap_err().to_string().contains("64 MiB"));
    }
}
