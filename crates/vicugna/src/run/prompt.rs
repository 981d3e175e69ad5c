//! Gathers the prompt from `-p`, `-f` and a pipe.

use std::io::{self, BufRead, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use crate::flags::usage;
use crate::input;
use crate::terminal::note;

/// How long a pipe has to show that it adds to `-p`. One that a parent process merely left open never will.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct PromptFlags {
    /// The prompt. The text of -f or of a pipe follows it, after a blank line
    #[arg(short, long, value_name = "TEXT")]
    prompt: Option<String>,
    /// A file that holds the prompt, or - for standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The system prompt
    #[arg(long, alias = "-sys", value_name = "TEXT", overrides_with = "system_prompt_file")]
    system_prompt: Option<String>,
    /// A file that holds the system prompt
    #[arg(long, alias = "-sysf", value_name = "FILE")]
    system_prompt_file: Option<PathBuf>,
    /// Read \n, \r, \t, \', \", \\ and \xNN as escapes [default: in -p and -r, but not in files or pipes]
    #[arg(short, long, alias = "!--no-escape")]
    escape: Option<bool>,
}

impl PromptFlags {
    /// `None` if there is no prompt, and a person at a terminal to type one.
    pub fn read(&self) -> Result<Option<String>> {
        let standard_input = Path::new("-");
        let mut paths: Vec<_> = self.file.as_deref().into_iter().collect();
        let has_flag = self.prompt.is_some() || self.file.is_some();
        if !io::stdin().is_terminal() && !paths.contains(&standard_input) && (!has_flag || pipe_answers()) {
            paths.push(standard_input);
        }
        if !has_flag && paths.is_empty() {
            return Ok(None);
        }
        let mut parts = vec![self.typed(self.prompt.as_deref().unwrap_or_default())?];
        for path in paths {
            let text = input::read_clean(path)?;
            parts.push(if self.escape == Some(true) { input::unescape(&text)? } else { text });
        }
        parts.retain(|part| !part.is_empty());
        if parts.is_empty() {
            return Err(usage("the prompt is empty; give one with -p, -f or a pipe, or chat in a terminal"));
        }
        Ok(Some(parts.join("\n\n")))
    }

    pub fn system(&self) -> Result<Option<String>> {
        Ok(self.system_prompt_file.as_deref().map(input::read_clean).transpose()?.or(self.system_prompt.clone()))
    }

    /// The meaning of a text that was typed on the command line.
    pub fn typed(&self, text: &str) -> Result<String> {
        if self.escape == Some(false) { Ok(text.to_owned()) } else { input::unescape(text) }
    }
}

/// Whether standard input yields a byte, or its end, in time. The byte stays in its buffer.
fn pipe_answers() -> bool {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(io::stdin().lock().fill_buf().is_ok()));
    receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| {
        note(format_args!("standard input was silent for {PATIENCE:?} and is left out; `-f -` waits for it"));
        false
    })
}
