//! The hub client against a mock hub on loopback.

mod bundles;
mod cache;
mod choice;
mod mock;
mod offline;
mod pages;
mod processes;
mod quantize;
mod revisions;
mod settings;
mod store;
mod token;
mod transfer;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use vicugna_hub::{Hub, Options, Page, Part, Result, Store, Wanted};

use crate::mock::{Mock, REPOSITORY};

/// Longer than any test: what waits for it has hung.
const FOREVER: Duration = Duration::from_secs(3600);

const MODEL: &str = "m-Q8_0.gguf";
const FOLDER: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// A hub with one repository, and an empty cache.
struct World {
    mock: Mock,
    options: Options,
    home: TempDir,
}

impl World {
    fn new(files: &[&str]) -> Self {
        let (mock, home) = (Mock::new(files), TempDir::new().unwrap());
        Self { options: options(&mock.url(), &home.path().join("模型 é")), mock, home }
    }

    fn download(&self, suffix: &str, file: Option<&str>) -> Result<PathBuf> {
        let part = file.map_or(Part::Model, |file| Part::File(file.to_owned()));
        Hub::new(self.options.clone())?.find(&Wanted { part, ..model(suffix) }, &mut |_| {})?.download(&mut |_| {})
    }

    fn page(&self) -> Result<Page> {
        Hub::new(self.options.clone())?.find(&page(), &mut |_| {})?.page(&mut |_| {})
    }

    fn store(&self) -> Store {
        Store::new(&self.options).unwrap()
    }

    fn listed(&self) -> Vec<String> {
        self.store().list().iter().map(|held| held.wanted.to_string().replace(REPOSITORY, "R")).collect()
    }

    fn fetch(&self) -> Result<PathBuf> {
        self.download("", None)
    }

    fn failure(&self) -> String {
        self.fetch().unwrap_err().to_string()
    }

    fn cache(&self) -> &Path {
        self.options.cache.as_ref().unwrap()
    }

    fn repository(&self) -> PathBuf {
        self.cache().join("models--owner--repo")
    }

    fn snapshot(&self) -> PathBuf {
        self.repository().join("snapshots").join(self.mock.commit())
    }

    /// Fetches the repository's one model and checks every byte.
    fn assert_fetches_model(&self) {
        assert!(fs::read(self.fetch().unwrap()).unwrap() == mock::content(MODEL));
    }
}

/// `suffix` is empty, or starts with its `@` or its colon.
fn model(suffix: &str) -> Wanted {
    Wanted { name: format!("{REPOSITORY}{suffix}").parse().unwrap(), part: Part::Model }
}

fn page() -> Wanted {
    Wanted { part: Part::Page, ..model("") }
}

/// A tar file whose paths are written as they are. A content that starts with `->` is a symbolic link's target.
fn archive(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(path, content) in members {
        let (mut header, target) = (tar::Header::new_gnu(), content.strip_prefix(b"->"));
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(if target.is_some() { 0 } else { content.len() as u64 });
        if let Some(target) = target {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name_literal(target).unwrap();
        }
        header.set_cksum();
        builder.append(&header, if target.is_some() { &[] } else { content }).unwrap();
    }
    builder.into_inner().unwrap()
}

fn options(endpoint: &str, cache: &Path) -> Options {
    Options {
        endpoint: endpoint.to_owned(),
        cache: Some(cache.to_owned()),
        token: None,
        offline: false,
        use_proxy: false,
        stall_timeout: FOREVER,
        update_timeout: Some(FOREVER),
        retry_delay: Duration::ZERO,
    }
}

/// The files at any depth, in order, with `/` between the parts of a path.
fn files_under(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        if path.is_dir() {
            files.extend(files_under(&path).iter().map(|file| format!("{name}/{file}")));
        } else {
            files.push(name.to_owned());
        }
    }
    files.sort();
    files
}
