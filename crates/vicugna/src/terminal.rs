//! Standard output and standard error. Text from a model or its file never reaches a terminal as a command.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

/// Writes to standard output at once: exactly for a pipe or a file, and [`inert`] for a terminal.
pub fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        stdout.write_all(inert(&String::from_utf8_lossy(text.as_ref())).as_bytes())?;
    } else {
        stdout.write_all(text.as_ref())?;
    }
    stdout.flush()
}

/// Writes a line to standard error. Losing it is no reason to stop.
pub fn note(message: impl Display) {
    writeln!(io::stderr(), "{}", inert(&message.to_string())).ok();
}

pub fn warn(warnings: &[impl Display]) {
    warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
}

/// Replaces the characters that a terminal would obey, other than tab and line feed, with visible ones.
///
/// It looks at one character at a time, so a sequence that is split between tokens cannot slip through.
pub fn inert(text: &str) -> Cow<'_, str> {
    const CONTROL_PICTURES: u32 = 0x2400;
    let is_obeyed = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_obeyed) {
        return text.into();
    }
    let shown = |c| match c {
        '\r' => None,
        _ if !is_obeyed(c) => Some(c),
        ..' ' => char::from_u32(CONTROL_PICTURES + c as u32),
        _ => Some(char::REPLACEMENT_CHARACTER),
    };
    text.chars().filter_map(shown).collect()
}

/// Such as `138.10 MiB`.
pub fn size(bytes: u64) -> String {
    let mib = bytes as f64 / 1024.0 / 1024.0;
    if mib < 1024.0 { format!("{mib:.2} MiB") } else { format!("{:.2} GiB", mib / 1024.0) }
}

/// Lines of cells, each column as wide as its widest. A cell stays on its line, and a very long one is cut.
pub fn table(rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> String {
    const LONGEST: usize = 240;
    let cell = |text: String| {
        let kept: String = text.chars().take(LONGEST).collect();
        let cut = if kept.len() < text.len() { "..." } else { "" };
        inert(&kept).replace('\n', "\\n") + cut
    };
    let rows: Vec<Vec<_>> = rows.into_iter().map(|row| row.into_iter().map(cell).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(width));
    let line = |row: &Vec<String>| {
        let padded: String = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}

/// Such as `134.52 M`.
pub fn parameters(count: u64) -> String {
    let millions = count as f64 / 1e6;
    if millions < 1000.0 { format!("{millions:.2} M") } else { format!("{:.2} B", millions / 1000.0) }
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn escape_sequences_become_visible() {
        assert_eq!(inert("\x1b]52;c;aGk=\x07 \u{9b}2J\x08\x7f"), "␛]52;c;aGk=␇ \u{fffd}2J␈\u{fffd}");
    }

    #[test]
    fn a_carriage_return_cannot_overwrite_a_line() {
        assert_eq!(inert("rm -rf\rls\r\n"), "rm -rfls\n");
    }

    #[test]
    fn ordinary_text_is_untouched() {
        assert_eq!(inert("\t🦀щ漢\n"), "\t🦀щ漢\n");
    }
}
