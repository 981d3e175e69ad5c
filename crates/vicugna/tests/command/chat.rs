//! The chat, in a terminal of the test's own.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Child;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use pty_process::Size;
use pty_process::blocking::{Command, Pty};

use crate::{BINARY, CHAT, Folder, SKY, SKY_ANSWER, token};

/// Only a hang takes this long.
const GIVE_UP: Duration = Duration::from_secs(60);

struct Terminal {
    child: Child,
    keyboard: Arc<Pty>,
    screen: mpsc::Receiver<u8>,
}

impl Terminal {
    fn open(home: &Folder, words: &[&str]) -> Self {
        let (pty, program_side) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(24, 200)).unwrap();
        let command = Command::new(BINARY).env_clear().env("TERM", "xterm").env("HOME", home.path(""));
        let child = command.args(["run", CHAT, "--temp", "0"]).args(words).spawn(program_side).unwrap();
        let (keyboard, (sender, screen)) = (Arc::new(pty), mpsc::channel());
        let pty = keyboard.clone();
        thread::spawn(move || {
            std::io::BufReader::new(&*pty).bytes().map_while(Result::ok).try_for_each(|byte| sender.send(byte))
        });
        Self { child, keyboard, screen }
    }

    /// What appears up to and including `text`.
    #[track_caller]
    fn expect(&self, text: &str) -> String {
        let mut seen = Vec::new();
        while !seen.ends_with(text.as_bytes()) {
            let Ok(byte) = self.screen.recv_timeout(GIVE_UP) else {
                panic!("expected {text:?} after {:?}", String::from_utf8_lossy(&seen));
            };
            seen.push(byte);
        }
        String::from_utf8_lossy(&seen).into_owned()
    }

    fn press(&self, keys: &str) {
        (&*self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn say(&self, line: &str, reply: &str) {
        // The editor turns on bracketed paste once it has the terminal, and then draws its prompt.
        self.expect("\x1b[?2004h");
        self.press(&format!("{line}\r"));
        self.expect(reply);
    }

    fn leave(mut self) {
        self.expect("\x1b[?2004h");
        self.press("\x04");
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[test]
fn a_chat_remembers_its_turns_until_it_is_cleared() {
    let home = Folder::new();
    let terminal = Terminal::open(&home, &[]);
    terminal.say("My name is Ada.", "Nice to meet you.");
    terminal.say("What is my name?", "Your name is Ada.");
    terminal.say("/regen", "Your name is Ada.");
    terminal.say("/clear", "anew");
    terminal.say("What is my name?", "You have not told me.");
    terminal.leave();
}

#[test]
fn the_history_is_private_and_outlives_the_chat() {
    let home = Folder::new();
    let terminal = Terminal::open(&home, &[]);
    terminal.say(SKY, SKY_ANSWER.trim());
    terminal.say(" a secret", "seed");
    terminal.leave();
    let terminal = Terminal::open(&home, &["--no-history"]);
    terminal.say("Hello", "How can I help");
    terminal.leave();

    let mode = |path| fs::metadata(home.path(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!([".local/state/vicugna", ".local/state/vicugna/history"].map(mode), [0o700, 0o600]);
    const UP: &str = "\x1b[A";
    Terminal::open(&home, &[]).say(UP, SKY_ANSWER.trim());
}

#[test]
fn ctrl_c_stops_the_reply_and_not_the_chat() {
    let home = Folder::new();
    let endless = format!("{}+99", token("x"));
    let terminal = Terminal::open(&home, &["-c", "100000", "-l", &endless]);
    for _ in 0..2 {
        terminal.say("Hello", "xxx");
        terminal.press("\x03");
        assert!(!terminal.expect("seed").contains("full"));
    }
    terminal.leave();
}

#[test]
fn a_message_that_does_not_fit_spoils_only_its_own_turn() {
    let home = Folder::new();
    let terminal = Terminal::open(&home, &["-c", "64"]);
    terminal.say(&"z".repeat(100), "/clear");
    terminal.say(SKY, SKY_ANSWER.trim());
    terminal.leave();
}

#[test]
fn a_reply_cannot_command_the_terminal() {
    let home = Folder::new();
    let escape = format!("{}+99", token(r"\x1b"));
    let mut terminal = Terminal::open(&home, &["-p", "Hello", "-n", "2", "-l", &escape]);
    let screen = terminal.expect("seed");
    assert!(screen.starts_with("␛␛\r\n"), "{screen:?}");
    assert!(terminal.child.wait().unwrap().success());
}
