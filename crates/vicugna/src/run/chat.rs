//! The chat in a terminal: line editing, history, and Ctrl-C to stop a reply.

use std::fs::DirBuilder;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::{env, io};

use anyhow::Result;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use signal_hook::consts::SIGINT;
use vicugna_api::Finish;

use super::conversation::Conversation;
use crate::terminal::{self, note};

const HELP: &str = "\
/clear   start a new conversation
/regen   answer the last message again
/exit    leave, as Ctrl-D does
Ctrl-C stops a reply. A line that ends in \\ goes on in the next. One that starts with a space stays out of the history.";

/// The status of a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

pub struct Options {
    pub single_turn: bool,
    pub history: bool,
}

pub fn run(conversation: &mut Conversation, options: Options) -> Result<()> {
    let mut keyboard = Keyboard::new(history_file().filter(|_| options.history))?;
    let interrupt = conversation.settings.interrupt.clone();
    // A second Ctrl-C, before the reply has heeded the first, ends the program.
    signal_hook::flag::register_conditional_shutdown(SIGINT, INTERRUPTED, interrupt.clone())?;
    signal_hook::flag::register(SIGINT, interrupt.clone())?;

    let info = conversation.model.info();
    note(format_args!(
        "{}, {} parameters, {} tokens of context, on {}\nCtrl-C stops a reply, Ctrl-D leaves, /help says more.",
        info.family,
        terminal::parameters(info.parameters),
        info.context,
        info.setup(),
    ));
    while let Some(message) = keyboard.message()? {
        let mut prompt = None;
        match message.trim() {
            "" => {}
            "/exit" | "/quit" | "/bye" => break,
            "/help" | "/?" => note(HELP),
            "/clear" => {
                conversation.turns.clear();
                note("the conversation starts anew");
            }
            "/regen" if conversation.turns.is_empty() => note("there is nothing to answer again"),
            "/regen" => prompt = conversation.turns.pop().map(|(question, _)| question),
            _ => prompt = Some(message),
        }
        let Some(prompt) = prompt else { continue };
        interrupt.store(false, Ordering::Relaxed);
        match conversation.answer(&prompt) {
            outcome if options.single_turn => return outcome.map(drop),
            Ok(Finish::ContextFull) => note("/clear starts a new conversation"),
            Ok(_) => {}
            // Standard output is gone. Anything else, such as a message too long for the context, spoils one turn.
            Err(error) if error.is::<io::Error>() => return Err(error),
            Err(error) => {
                note(format_args!("error: {error:#}\nThe message was not kept. /clear starts a new conversation."))
            }
        }
    }
    Ok(())
}

struct Keyboard {
    editor: DefaultEditor,
    history: Option<PathBuf>,
}

impl Keyboard {
    fn new(history: Option<PathBuf>) -> Result<Self> {
        // With standard output redirected, only the replies go there.
        let config =
            Config::builder().behavior(Behavior::PreferTerm).history_ignore_space(true).max_history_size(1000)?;
        let mut editor = DefaultEditor::with_config(config.build())?;
        if let Some(file) = &history {
            // There is none on the first run.
            editor.load_history(file).ok();
        }
        Ok(Self { editor, history })
    }

    /// The next message, or `None` when the user leaves.
    fn message(&mut self) -> Result<Option<String>> {
        let mut message = String::new();
        note("");
        loop {
            match self.editor.readline(if message.is_empty() { "> " } else { ". " }) {
                Ok(ref line) if let Some(start) = line.strip_suffix('\\') => message += &format!("{start}\n"),
                Ok(line) => {
                    message += &line;
                    self.remember(&message);
                    return Ok(Some(message));
                }
                Err(ReadlineError::Interrupted) => {
                    note("Ctrl-D or /exit leaves");
                    message.clear();
                }
                Err(ReadlineError::Eof) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn remember(&mut self, message: &str) {
        self.editor.add_history_entry(message).ok();
        if let Some(file) = self.history.take() {
            match append_history(&mut self.editor, &file) {
                Ok(()) => self.history = Some(file),
                Err(error) => terminal::warn(&[format!("cannot keep the history in {}: {error}", file.display())]),
            }
        }
    }
}

/// The folder is for its owner alone, and rustyline makes the file so too.
fn append_history(editor: &mut DefaultEditor, file: &Path) -> rustyline::Result<()> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(file.with_file_name(""))?;
    editor.append_history(file)
}

fn history_file() -> Option<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(state.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("vicugna/history"))
}
