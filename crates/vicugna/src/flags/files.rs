//! Flags in INI files: the presets of `serve`, and llama.cpp's `config.ini`.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ini::{Ini, ParseOption};

use crate::input;

/// Flags without their dashes, or their variables, each with its value. A later one wins.
pub type Entries = Vec<(String, String)>;

pub struct FlagFile {
    /// Those under `[*]` or before any section.
    pub shared: Entries,
    pub sections: Vec<(String, Entries)>,
}

impl FlagFile {
    pub fn read(path: &Path) -> Result<Self> {
        // Values are paths and JSON, as they stand.
        let as_written = ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
        let ini = Ini::load_from_str_opt(&input::read_clean(path)?, as_written);
        let mut file = Self { shared: Vec::new(), sections: Vec::new() };
        for (name, entries) in &ini.with_context(|| format!("{} is not an INI file", path.display()))? {
            let entries =
                entries.iter().filter(|(key, _)| *key != "version").map(|(key, value)| (key.into(), value.into()));
            match name {
                None | Some("*" | "default") => file.shared.extend(entries),
                Some(name) => file.sections.push((name.to_owned(), entries.collect())),
            }
        }
        Ok(file)
    }
}

/// The system's `config.ini` and then the user's, where llama.cpp looks for them, if they are there.
pub fn configuration() -> impl Iterator<Item = PathBuf> {
    let folder = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    let folders = match cfg!(windows) {
        true => [folder("PROGRAMDATA"), folder("APPDATA")],
        false => [Some("/etc".into()), folder("XDG_CONFIG_HOME").or_else(|| Some(folder("HOME")?.join(".config")))],
    };
    folders.into_iter().flatten().map(|folder| folder.join("llama.cpp/config.ini")).filter(|path| path.exists())
}
