//! The flags that name things in the cache.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use vicugna_api::Source;
use vicugna_api::hub::{self, ModelName, Part, Wanted};

use crate::flags::{model, usage};

#[derive(Args)]
pub struct Selection {
    /// Models, as owner/repo[@revision][:quant]
    #[arg(value_name = "MODEL")]
    names: Vec<ModelName>,
    /// The same as MODEL
    #[arg(long, aliases = ["-hf", "-hfr", "-m", "--model"], value_name = "MODEL")]
    hf_repo: Vec<ModelName>,
    /// The exact GGUF file in the repository, if only one is named
    #[arg(long, alias = "-hff", value_name = "FILE")]
    hf_file: Option<String>,
    /// The page of this repository
    #[arg(long, value_name = "owner/repo[@revision]")]
    ui_from: Vec<ModelName>,
}

impl Selection {
    pub fn wanted(&self) -> Result<Vec<Wanted>> {
        let mut all = Vec::from_iter(self.names.iter().chain(&self.hf_repo).cloned().map(Wanted::from));
        match (&self.hf_file, &mut all[..]) {
            (Some(file), [only]) => only.part = Part::File(file.clone()),
            (Some(_), _) => return Err(usage("-hff needs exactly one repository")),
            (None, _) => {}
        }
        all.extend(self.ui_from.iter().map(|name| Wanted { name: name.clone(), part: Part::Page }));
        Ok(all)
    }

    pub fn required(&self) -> Result<Vec<Wanted>> {
        Some(self.wanted()?)
            .filter(|all| !all.is_empty())
            .ok_or_else(|| usage("name a model, or a page with --ui-from"))
    }
}

/// Brings it into the cache. Returns a model's file or folder, or a page's index.
pub fn fetch(wanted: &Wanted, options: hub::Options) -> Result<PathBuf> {
    match wanted.part {
        Part::Page => Ok(model::fetch_page(&wanted.name, options)?.remove("index.html").unwrap_or_default()),
        _ => model::fetch(&Source::Repository(wanted.clone()), options),
    }
}
