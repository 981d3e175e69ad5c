//! A web page in a repository: which files make it up, and how a packed one is unpacked.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::cache::files_under;
use crate::name::stays_inside;
use crate::{Error, ModelName, Result, sha256};

const INDEX: &str = "index.html";
const BUILT: &str = "dist/";
/// As llama.cpp publishes its page.
const ARCHIVE: &str = "dist.tar.gz";
const CHECKSUM: &str = "dist.tar.gz.sha256";
const MOST_FILES: usize = 10_000;
pub(crate) const MOST_BYTES: u64 = 512 << 20;
/// A page needs no key, so the models beside it must not become part of it.
const WEIGHTS: [&str; 8] =
    [".gguf", ".safetensors", ".safetensors.index.json", ".bin", ".pt", ".pth", ".ckpt", ".onnx"];

/// A page's files, each by its path in the page.
pub type Page = BTreeMap<String, PathBuf>;

pub(crate) struct PageFiles {
    /// The index or the archive is last, so a snapshot that has it has the rest.
    pub files: Vec<String>,
    /// What the page's paths start with. `None` if it is packed.
    folder: Option<&'static str>,
}

impl PageFiles {
    /// What was built comes before what may be its source.
    pub fn choose(name: &ModelName, paths: &[String]) -> Result<Self> {
        let has = |file: &str| paths.iter().any(|path| path == file);
        let folder = match (has(&format!("{BUILT}{INDEX}")), has(ARCHIVE), has(INDEX)) {
            (true, ..) => BUILT,
            (_, true, _) => {
                let files = [CHECKSUM, ARCHIVE].into_iter().filter(|file| has(file)).map(String::from).collect();
                return Ok(Self { files, folder: None });
            }
            (.., true) => "",
            _ => return Err(fault(name, format_args!("it has none of {BUILT}{INDEX}, {ARCHIVE} and {INDEX}"))),
        };
        let mut files =
            Vec::from_iter(paths.iter().filter(|path| path.strip_prefix(folder).is_some_and(is_public)).cloned());
        if files.len() > MOST_FILES {
            return Err(fault(name, format_args!("it has more than {MOST_FILES} files")));
        }
        files.sort_by_key(|file| file.strip_prefix(folder) == Some(INDEX));
        Ok(Self { files, folder: Some(folder) })
    }

    /// The page, if its files are served as they lie in the snapshot.
    pub fn plain(&self, snapshot: &Path) -> Option<Page> {
        let start = self.folder?.len();
        Some(self.files.iter().map(|file| (file[start..].to_owned(), snapshot.join(file))).collect())
    }
}

/// Unpacks a snapshot's archive into the new folder `target`. It makes plain files only.
pub(crate) fn unpack(name: &ModelName, snapshot: &Path, target: &Path) -> Result<()> {
    if let Ok(listed) = fs::read_to_string(snapshot.join(CHECKSUM))
        && !listed.trim_start_matches('\u{feff}').to_ascii_lowercase().starts_with(&sha256([snapshot.join(ARCHIVE)])?)
    {
        return Err(fault(name, format_args!("{ARCHIVE} does not have the hash in {CHECKSUM}")));
    }
    extract(&snapshot.join(ARCHIVE), target).map_err(|cause| fault(name, format_args!("{ARCHIVE}: {cause:.200}")))?;
    unpacked(target).map(drop).ok_or_else(|| fault(name, format_args!("{ARCHIVE} has no {INDEX}")))
}

fn extract(archive: &Path, target: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?).take(MOST_BYTES));
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        let (path, kind) = (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), entry.header().entry_type());
        let path = path.trim_start_matches("./");
        if count >= MOST_FILES || entry.raw_file_position().saturating_add(entry.size()) > MOST_BYTES {
            return Err(io::Error::other(format!("it holds more than {MOST_FILES} files or {} MiB", MOST_BYTES >> 20)));
        } else if kind.is_dir() || kind.is_pax_global_extensions() {
            continue;
        } else if !kind.is_file() || !stays_inside(path) {
            return Err(io::Error::other(format!("{path:?} is a link, or lies outside the page")));
        }
        let file = target.join(path);
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut output = File::create(file)?;
        io::copy(&mut entry, &mut output)?;
        output.sync_all()?;
    }
    Ok(())
}

/// The page in an unpacked folder: at its top, or in `dist`.
pub(crate) fn unpacked(folder: &Path) -> Option<Page> {
    let root = [folder.to_owned(), folder.join(BUILT)].into_iter().find(|root| root.join(INDEX).is_file())?;
    Some(
        files_under(&root)
            .into_iter()
            .filter(|path| is_public(path))
            .map(|path| (path.clone(), root.join(path)))
            .collect(),
    )
}

fn is_public(path: &str) -> bool {
    let lower = path.to_ascii_lowercase();
    !path.split('/').any(|part| part.starts_with('.')) && !WEIGHTS.iter().any(|ending| lower.ends_with(ending))
}

pub(crate) fn fault(name: &ModelName, cause: impl ToString) -> Error {
    Error::Page { repository: name.repository().to_owned(), cause: cause.to_string() }
}
