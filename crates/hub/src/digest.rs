//! The two hashes that name blobs.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

use crate::Result;
use crate::error::at;

pub(crate) const CHUNK: usize = 1 << 20;

pub(crate) struct Hasher(Context);

impl Hasher {
    /// Of the content alone, as for a large file.
    pub fn sha256() -> Self {
        Self(Context::new(&SHA256))
    }

    /// Of git's object for a small file of `size` bytes. The length of a hash tells git's two kinds apart.
    pub fn git(size: u64, like: &str) -> Self {
        let mut hasher = Self(Context::new(if like.len() == 64 { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY }));
        hasher.update(format!("blob {size}\0").as_bytes());
        hasher
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Returns the file's size.
    pub fn read(&mut self, path: &Path) -> Result<u64> {
        File::open(path).and_then(|file| io::copy(&mut BufReader::with_capacity(CHUNK, file), self)).map_err(at(path))
    }

    pub fn finish(self) -> String {
        self.0.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The SHA-256 of some files, one after another, as `cat FILES | sha256sum` prints it.
pub fn sha256(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<String> {
    let mut hasher = Hasher::sha256();
    paths.into_iter().try_for_each(|path| hasher.read(path.as_ref()).map(drop))?;
    Ok(hasher.finish())
}
