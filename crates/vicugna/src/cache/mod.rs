//! The commands that look after the cache: `pull`, `list` and `rm`, and `export` and `import` in `bundle`.

pub mod bundle;
mod selection;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use vicugna_api::hub::{self, Held, Kind, Store};

use crate::flags::model::HubFlags;
use crate::progress::Bar;
use crate::terminal::{self, print};
use selection::Selection;

/// Fetch models or a page into the cache, and print their paths
///
/// Unlike the other commands, it fails if the hub cannot say whether a cached model is current.
#[derive(Args)]
pub struct Pull {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    hub: HubFlags,
}

impl Pull {
    pub fn execute(self) -> Result<()> {
        let options = hub::Options { update_timeout: None, ..self.hub.options() };
        for wanted in self.selection.required()? {
            print([selection::fetch(&wanted, options.clone())?.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
        }
        Ok(())
    }
}

/// List the models and pages in the cache
#[derive(Args, Default)]
pub struct List {
    /// Print JSON, with each one's path and whole commit
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn execute(self) -> Result<()> {
        let all = store()?.list();
        if self.json {
            let entry = |held: &Held| {
                let (name, path, kind) = (held.wanted.to_string(), held.path.to_string_lossy(), kind_name(held.kind));
                json!({ "name": name, "kind": kind, "bytes": held.bytes(), "commit": held.commit, "superseded": held.is_superseded, "path": path })
            };
            return Ok(print(format!("{:#}\n", Value::from_iter(all.iter().map(entry))))?);
        }
        let row = |held: &Held| {
            let commit = format!("{:.12}{}", held.commit, if held.is_superseded { " (older)" } else { "" });
            [held.wanted.to_string(), kind_name(held.kind).to_owned(), terminal::size(held.bytes()), commit]
        };
        let heading = ["name", "kind", "size", "commit"].map(String::from);
        Ok(print(terminal::table([heading].into_iter().chain(all.iter().map(row))))?)
    }
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Gguf => "gguf",
        Kind::Safetensors => "safetensors",
        Kind::Quantized => "quantised here",
        Kind::Page => "page",
        Kind::Unfinished => "unfinished",
    }
}

/// Remove models or a page from the cache, by the names that `list` shows
#[derive(Args)]
pub struct Remove {
    #[command(flatten)]
    selection: Selection,
}

impl Remove {
    pub fn execute(self) -> Result<()> {
        let mut bar = Bar::default();
        let (removed, freed) = store()?.remove(&self.selection.required()?, &mut |progress| bar.show_hub(progress))?;
        let lines = removed.iter().map(|held| format!("removed {} ({})\n", held.wanted, kind_name(held.kind)));
        Ok(print(format!("{}freed {}\n", String::from_iter(lines), terminal::size(freed)))?)
    }
}

fn store() -> Result<Store> {
    Ok(Store::new(&hub::Options::from_env())?)
}
