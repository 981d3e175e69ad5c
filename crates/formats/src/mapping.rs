//! Files mapped into memory.
#![allow(unsafe_code, reason = "mapping a file")]

use std::fs;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};

use memmap2::Mmap;

use crate::Fault;

/// A whole file, read only.
pub(crate) struct Mapping {
    map: Mmap,
    path: PathBuf,
}

impl Mapping {
    /// Maps a file that should be of the given `kind`, and refuses what a failed download leaves in its place.
    pub fn open(path: &Path, kind: &'static str) -> Result<Self, Fault> {
        // Asked before opening, since opening a named pipe waits for its writer.
        let status = fs::metadata(path)?;
        if !status.is_file() {
            return Err(Fault::OtherKind(if status.is_dir() { "a folder" } else { "a pipe or a device" }, kind));
        }
        if status.len() == 0 {
            return Err(Fault::Empty);
        }
        // SAFETY: sound while no other program changes the file in place, which is the price of mapping a model.
        // Our own writer replaces files by renaming, and so leaves mapped ones intact.
        let map = unsafe { Mmap::map(&fs::File::open(path)?)? };
        match impostor(&map) {
            Some(found) => Err(Fault::OtherKind(found, kind)),
            None => Ok(Self { map, path: path.to_owned() }),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads the file into memory, and keeps it there.
    pub fn lock(&self) -> std::io::Result<()> {
        #[cfg(unix)]
        return self.map.lock();
        #[cfg(not(unix))]
        Err(std::io::ErrorKind::Unsupported.into())
    }

    /// Drops the pages that hold `bytes` from resident memory. They are read again when touched.
    pub fn release(&self, bytes: Range<usize>) {
        assert!(bytes.end <= self.len());
        #[cfg(unix)]
        {
            // Touching a byte can map this much around it, which would otherwise pile up between released ranges.
            const HUGE_PAGE: usize = 2 << 20;
            let bytes = bytes.start / HUGE_PAGE * HUGE_PAGE..bytes.end.next_multiple_of(HUGE_PAGE).min(self.len());
            // SAFETY: the mapping is shared, read only and backed by a file, so its contents stay the same.
            // This is only advice, so a refusal is harmless.
            let _ = unsafe {
                self.map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, bytes.start, bytes.len())
            };
        }
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map
    }
}

fn impostor(bytes: &[u8]) -> Option<&'static str> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]).to_ascii_lowercase();
    let head = head.trim_start_matches('\u{feff}').trim_start();
    if head.starts_with("<!doctype") || head.starts_with("<html") {
        Some("an HTML page")
    } else if head.starts_with("version https://git-lfs") {
        Some("a Git LFS pointer (`git lfs pull` fetches the real file)")
    } else {
        None
    }
}
