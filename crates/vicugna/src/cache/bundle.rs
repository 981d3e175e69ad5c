//! `vicugna export` and `vicugna import`: the way to a machine without a network.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use vicugna_api::formats::PendingFile;
use vicugna_api::hub::{self, Kind};

use super::selection::{self, Selection};
use super::store;
use crate::flags::model::HubFlags;
use crate::flags::usage;
use crate::progress::Bar;
use crate::terminal::{self, note, print};

/// Write models and pages as one tar file, for `import` on another machine
///
/// What the cache lacks is fetched first.
#[derive(Args)]
pub struct Export {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also everything that the cache holds
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    hub: HubFlags,
}

impl Export {
    pub fn execute(self) -> Result<()> {
        let (store, is_piped) = (store()?, self.output == *"-");
        if is_piped && io::stdout().is_terminal() {
            return Err(usage("a bundle is not written to a terminal"));
        }
        let cannot_write = || format!("cannot write {}", self.output.display());
        let file = (!is_piped).then(|| PendingFile::create(&self.output)).transpose().with_context(cannot_write)?;
        let mut chosen = Vec::new();
        for wanted in if self.all { self.selection.wanted()? } else { self.selection.required()? } {
            // What has been tried here is what travels, so a cached model is not updated.
            let fetched = |_| selection::fetch(&wanted, self.hub.options()).and_then(|_| Ok(store.locate(&wanted)?));
            chosen.push(store.locate(&wanted).or_else(fetched)?);
        }
        if self.all {
            chosen.extend(store.list().into_iter().filter(|held| !held.is_superseded && held.kind != Kind::Unfinished));
        }

        let mut bar = Bar::default();
        let mut report = |progress: hub::Progress| bar.show_hub(progress);
        match file {
            None => store.export(&chosen, io::stdout().lock(), &mut report)?,
            Some(pending) => {
                store.export(&chosen, &pending.file, &mut report)?;
                pending.commit().with_context(cannot_write)?;
            }
        }
        drop(bar);
        chosen
            .iter()
            .for_each(|held| note(format_args!("exported {} ({})", held.wanted, terminal::size(held.bytes()))));
        Ok(())
    }
}

/// Check a file that `export` wrote, and add all of it to the cache, or nothing
#[derive(Args)]
pub struct Import {
    /// The file, or - for standard input
    file: PathBuf,
}

impl Import {
    pub fn execute(self) -> Result<()> {
        let input: Box<dyn io::Read> = match self.file == *"-" {
            true => Box::new(io::stdin().lock()),
            false => Box::new(File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?),
        };
        let mut bar = Bar::default();
        let names = store()?.import(input, &mut |progress| bar.show_hub(progress))?;
        drop(bar);
        Ok(print(String::from_iter(names.iter().map(|name| format!("imported {name}\n"))))?)
    }
}
