//! The hub client against a mock hub on loopback.

mod cache;
mod choice;
mod mock;
mod offline;
mod processes;
mod quantize;
mod settings;
mod token;
mod transfer;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use vicugna_hub::{Hub, Options, Result};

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

    /// `tag` is empty, or starts with its colon.
    fn download(&self, tag: &str, file: Option<&str>) -> Result<PathBuf> {
        Hub::new(self.options.clone())?.find(&format!("{REPOSITORY}{tag}").parse()?, file)?.download(&mut |_| {})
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

fn options(endpoint: &str, cache: &Path) -> Options {
    Options {
        endpoint: endpoint.to_owned(),
        cache: Some(cache.to_owned()),
        token: None,
        offline: false,
        use_proxy: false,
        stall_timeout: FOREVER,
        update_timeout: FOREVER,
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
