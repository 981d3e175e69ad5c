//! The ways in which one flag can be typed.

use clap::Arg;

/// One way to type a flag.
pub struct Spelling {
    pub text: String,
    /// Whether this spelling turns the flag off.
    pub negates: bool,
}

/// Short spellings come first, and negations last.
pub fn spellings(arg: &Arg) -> Vec<Spelling> {
    let short = arg.get_short().map(|letter| format!("-{letter}"));
    let long = arg.get_long().map(|name| format!("--{name}"));
    let aliases = arg.get_all_aliases().unwrap_or_default().into_iter().map(str::to_owned);
    let spell = |text: String| Spelling { negates: text.starts_with('!'), text: text.replace('!', "") };
    let mut all: Vec<_> = short.into_iter().chain(long).chain(aliases).map(spell).collect();
    all.sort_by_key(|spelling| (spelling.negates, spelling.text.starts_with("--")));
    all
}

/// What follows a flag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Nothing.
    Switch,
    /// Nothing: one spelling turns it on and another off.
    Pair,
    /// The next word, whatever it looks like.
    Value,
}

impl Kind {
    pub fn of(arg: &Arg) -> Self {
        if spellings(arg).iter().any(|spelling| spelling.negates) {
            Self::Pair
        } else if arg.get_action().takes_values() {
            Self::Value
        } else {
            Self::Switch
        }
    }
}
