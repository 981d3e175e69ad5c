//! Turns the words after a command's name, the variables and the entries of files into `--long=value` flags.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::iter::Peekable;

use clap::error::ErrorKind;
use clap::{Arg, Command, Error};

use super::foreign::{self, Foreign};
use super::on_or_off;
use super::spelling::{Kind, spellings};

pub struct Rewriter<'a> {
    command: &'a Command,
    flags: Vec<OsString>,
    positionals: Vec<OsString>,
    /// What is set already, which no weaker source may override.
    typed: Vec<&'a Arg>,
}

impl<'a> Rewriter<'a> {
    pub fn new(command: &'a Command) -> Self {
        Self { command, flags: Vec::new(), positionals: Vec::new(), typed: Vec::new() }
    }

    pub fn read_words(&mut self, words: impl Iterator<Item = OsString>) -> Result<(), Error> {
        let mut words = words.peekable();
        while let Some(word) = words.next() {
            match word.to_str() {
                Some("--") => self.positionals.extend(&mut words),
                Some(flag) if flag.starts_with('-') && flag != "-" => self.read_flag(flag, &mut words)?,
                _ => self.positionals.push(word),
            }
        }
        self.typed.extend(self.command.get_positionals().take(self.positionals.len()));
        Ok(())
    }

    fn read_flag(&mut self, word: &str, rest: &mut Peekable<impl Iterator<Item = OsString>>) -> Result<(), Error> {
        let (name, joined) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value.into())));
        let name = if name.starts_with("--") { name.replace('_', "-") } else { name.to_owned() };
        let own = self.find(&name);
        let missing = || self.error(format_args!("{name} needs a value"));
        if let Some((arg, negates)) = own {
            match Kind::of(arg) {
                Kind::Value => self.set(arg, &joined.or_else(|| rest.next()).ok_or_else(missing)?),
                _ if joined.is_some() => return Err(self.error(format_args!("{name} takes no value"))),
                _ => self.turn(arg, !negates),
            }
            self.typed.push(arg);
            return Ok(());
        }
        match foreign::find(&name) {
            Some(Foreign::Switch) => drop(rest.next_if(|next| joined.is_none() && foreign::is_setting(next))),
            Some(Foreign::Value) => drop(joined.or_else(|| rest.next()).ok_or_else(missing)?),
            Some(Foreign::Unbuilt(flag)) => {
                flag.check(&name, joined.or_else(|| rest.next())).map_err(|why| self.error(why))?
            }
            // For a long flag clap suggests the nearest one.
            None if name.starts_with("--") => self.flags.push(name.into()),
            None => {
                // What follows the letters may be a value that lost its space, such as a token.
                let letters = name.split(|c: char| !c.is_alphanumeric() && c != '-').next().unwrap_or_default();
                return Err(self.error(format_args!("there is no flag {letters}")));
            }
        }
        Ok(())
    }

    /// The command's own flag of this spelling, and whether that turns it off.
    fn find(&self, name: &str) -> Option<(&'a Arg, bool)> {
        self.command.get_arguments().find_map(|arg| {
            spellings(arg).iter().find(|spelling| spelling.text == name).map(|spelling| (arg, spelling.negates))
        })
    }

    fn is_set(&self, arg: &Arg) -> bool {
        let rivals = self.command.get_arg_conflicts_with(arg);
        self.typed.iter().any(|typed| *typed == arg || rivals.contains(typed))
    }

    /// Fills in what is not set yet. A file that `is_shared` between commands may hold the flags of others.
    pub fn read_entries(&mut self, entries: &[(String, String)], is_shared: bool) -> Result<(), Error> {
        for (key, value) in entries.iter().rev() {
            let plain =
                key.trim_start_matches("LLAMA_ARG_").trim_start_matches('-').to_ascii_lowercase().replace('_', "-");
            let names = [format!("-{key}"), format!("--{plain}")];
            let by_variable = self.command.get_arguments().find(|arg| arg.get_env() == Some(key.as_ref()));
            let own = by_variable.map(|arg| (arg, false)).or_else(|| names.iter().find_map(|name| self.find(name)));
            match (own, names.iter().find_map(|name| foreign::find(name))) {
                (Some((arg, _)), _) if self.is_set(arg) => {}
                (Some((arg, negates)), _) => {
                    match Kind::of(arg) {
                        Kind::Value => self.set(arg, value.as_ref()),
                        _ => {
                            let on = on_or_off(value)
                                .map_err(|why| self.error(format_args!("{key} is not valid: {why}")))?;
                            self.turn(arg, on != negates);
                        }
                    }
                    self.typed.push(arg);
                }
                (None, Some(Foreign::Unbuilt(flag))) if on_or_off(value) != Ok(false) => {
                    flag.check(key, Some(value.into())).map_err(|why| self.error(why))?;
                }
                (None, None) if !is_shared => return Err(self.error(format_args!("there is no flag {key}"))),
                (None, _) => {}
            }
        }
        Ok(())
    }

    /// Fills in what is not set yet. Returns each flag that it set, with the variable that set it.
    pub fn read_variables(&mut self, read: impl Fn(&str) -> Option<OsString>) -> Result<Vec<(String, String)>, Error> {
        let read = |name: &str| read(name).filter(|value| !value.is_empty());
        let (mut used, mut found) = (Vec::new(), Vec::new());
        for arg in self.command.get_arguments() {
            let Some(name) = arg.get_env().and_then(OsStr::to_str).filter(|_| !self.is_set(arg)) else { continue };
            let setting = |name: &str| {
                let parsed = read(name).map(|value| on_or_off(&value.to_string_lossy())).transpose();
                parsed.map_err(|why| self.error(format_args!("{name} is not valid: {why}")))
            };
            if Kind::of(arg) == Kind::Value {
                let Some(value) = read(name) else { continue };
                self.set(arg, &value);
                used.push((long(arg), name.to_owned()));
            } else if setting(&name.replace("LLAMA_ARG_", "LLAMA_ARG_NO_"))? == Some(true) {
                self.turn(arg, false);
            } else if let Some(on) = setting(name)? {
                self.turn(arg, on);
            } else {
                continue;
            }
            found.push(arg);
        }
        self.typed.extend(found);
        let is_own = |name: &str| self.command.get_arguments().any(|arg| arg.get_env() == Some(name.as_ref()));
        foreign::check_variables(self.command.get_name(), |name| read(name).filter(|_| !is_own(name)))
            .map_err(|why| self.error(why))?;
        Ok(used)
    }

    pub fn finish(self) -> impl Iterator<Item = OsString> {
        let separator = (!self.positionals.is_empty()).then(|| "--".into());
        self.flags.into_iter().chain(separator).chain(self.positionals)
    }

    fn set(&mut self, arg: &Arg, value: &OsStr) {
        self.flags.push([long(arg).as_ref(), value].join(OsStr::new("=")));
    }

    fn turn(&mut self, arg: &Arg, on: bool) {
        match Kind::of(arg) {
            Kind::Pair => self.set(arg, on.to_string().as_ref()),
            _ => self.flags.extend(on.then(|| long(arg).into())),
        }
    }

    fn error(&self, message: impl Display) -> Error {
        self.command.clone().error(ErrorKind::InvalidValue, message)
    }
}

fn long(arg: &Arg) -> String {
    format!("--{}", arg.get_long().expect("every flag has a long name"))
}
