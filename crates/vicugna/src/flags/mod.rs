//! Reads a command line as llama.cpp does, and hands it to clap as plain `--long=value` flags.
//!
//! A flag is declared once, on its field. Its `aliases` are written as the user types them (`-hf`, `--predict`), and
//! one that starts with `!` turns an `Option<bool>` off (`!--no-repack`). Its `env` names its variable.

mod adapters;
pub mod files;
mod foreign;
mod grammar;
mod help;
pub mod model;
pub mod overrides;
pub mod placement;
pub mod reply;
mod rewrite;
mod sampling;
mod spelling;
mod template;

use std::env;
use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgAction, Command, Parser, value_parser};

use files::FlagFile;
use rewrite::Rewriter;
use spelling::{Kind, spellings};

/// Parses `words`, whose first is the name that the program was started under.
///
/// They come before a `preset`, that before the variables, and those before `config.ini`.
pub fn parse<P: Parser>(words: impl IntoIterator<Item = OsString>, preset: &[(String, String)]) -> anyhow::Result<P> {
    let mut declared = P::command();
    declared.build();
    let mut words = words.into_iter();
    let linked = words.next().and_then(|program| linked_command(&declared, program.as_ref()));
    let first = linked.or_else(|| words.next());

    let mut plain = vec![OsString::from(declared.get_name())];
    plain.extend(first.clone());
    let mut variables = Vec::new();
    match first.as_ref().and_then(|name| declared.find_subcommand(name)) {
        Some(command) if command.get_name() != "help" => {
            let mut rewriter = Rewriter::new(command);
            rewriter.read_words(words)?;
            rewriter.read_entries(preset, false)?;
            variables = rewriter.read_variables(|name| env::var_os(name))?;
            for path in Vec::from_iter(files::configuration().filter(|_| foreign::runs_a_model(command.get_name())))
                .iter()
                .rev()
            {
                let in_file = |error| usage(format_args!("in {}: {}", path.display(), first_line(&error)));
                rewriter.read_entries(&FlagFile::read(path)?.shared, true).map_err(in_file)?;
            }
            plain.extend(rewriter.finish());
        }
        _ => match first.as_ref().and_then(|word| word.to_str()) {
            None | Some("-h" | "--help" | "-V" | "--version") => {}
            Some("version") => plain[1] = "--version".into(),
            Some(word) if word.starts_with('-') => {
                let message = "a command comes before the flags, as in `vicugna run -m MODEL`";
                return Err(declared.error(ErrorKind::MissingSubcommand, message).into());
            }
            Some(_) => plain.extend(words),
        },
    }

    let parser = P::command().mut_subcommands(|command| {
        let help = help::render(declared.find_subcommand(command.get_name()).expect("the two are one command"));
        command.override_help(help).args_override_self(true).mut_args(|arg| arg.env(None).alias(None))
    });
    let matches = parser.try_get_matches_from(plain).map_err(|error| blame_variable(error, &variables))?;
    Ok(P::from_arg_matches(&matches)?)
}

/// The command's flags as a user types them, as far as clap can tell of that: with their long spellings and their letters.
pub fn as_typed(command: Command) -> Command {
    command.mut_args(|arg| {
        let (kind, spellings) = (Kind::of(&arg), spellings(&arg));
        let longs = spellings.iter().filter_map(|spelling| spelling.text.strip_prefix("--"));
        let others = Vec::from_iter(longs.filter(|&long| Some(long) != arg.get_long()).map(str::to_owned));
        let arg = arg.alias(None).visible_aliases(others);
        if kind == Kind::Pair {
            arg.action(ArgAction::SetTrue).value_parser(value_parser!(bool)).num_args(0)
        } else {
            arg
        }
    })
}

/// The cause in one of clap's messages, without the usage.
pub fn first_line(error: &dyn std::fmt::Display) -> String {
    error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

/// `bench` for a program that was started as `llama-bench`.
fn linked_command(declared: &Command, program: &Path) -> Option<OsString> {
    let name = program.file_stem()?.to_str()?.to_ascii_lowercase();
    Some(declared.find_subcommand(name.strip_prefix("llama-")?)?.get_name().into())
}

/// Says so when the flag that clap complains of was never typed. `variables` pairs flags with their variables.
fn blame_variable(mut error: clap::Error, variables: &[(String, String)]) -> clap::Error {
    let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    if let Some((flag, variable)) = variables.iter().find(|(long, _)| flag.split(' ').next() == Some(long)) {
        let tip = format!("{flag} is set by the variable {variable}");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// Wrong usage that shows only after parsing. It ends the program with status 2.
pub fn usage(message: impl std::fmt::Display) -> anyhow::Error {
    clap::Error::raw(ErrorKind::InvalidValue, format!("{message}\n")).into()
}

/// For `value_parser`: a count that may be left to the program, which llama.cpp spells `-1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count(pub Option<usize>);

impl Count {
    /// For counts where zero too means "choose for me".
    pub fn positive(self) -> Option<usize> {
        self.0.filter(|&count| count > 0)
    }
}

impl std::str::FromStr for Count {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.trim().parse::<i32>()?.try_into().ok()))
    }
}

/// The words that llama.cpp takes for on and off.
pub fn on_or_off(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "on" | "true" | "enabled" | "yes" => Ok(true),
        "0" | "off" | "false" | "disabled" | "no" => Ok(false),
        _ => Err("it must be 1, on, true or enabled, or else 0, off, false or disabled"),
    }
}
