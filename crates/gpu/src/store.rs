//! What is kept on disk for one device, driver and build: compiled kernels, and the verdict of the first check.
//!
//! All of it can be made again, so a file that is damaged or cannot be written is passed over.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_128;

#[derive(Clone, Default)]
pub struct Store {
    folder: Option<PathBuf>,
}

impl Store {
    pub fn new(root: Option<&Path>, device: &str) -> Self {
        Self { folder: root.map(|root| root.join(file_name(&format!("{} {device}", env!("KERNEL_SOURCE_HASH"))))) }
    }

    pub fn read(&self, key: &str) -> Option<Vec<u8>> {
        let file = fs::read(self.folder.as_ref()?.join(file_name(key))).ok()?;
        let (sum, bytes) = file.split_first_chunk()?;
        (*sum == xxh3_128(bytes).to_le_bytes()).then(|| bytes.to_vec())
    }

    pub fn write(&self, key: &str, bytes: &[u8]) {
        let write = |folder: &PathBuf| -> io::Result<()> {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&[&xxh3_128(bytes).to_le_bytes(), bytes].concat())?;
            file.persist(folder.join(file_name(key)))?;
            Ok(())
        };
        self.folder.as_ref().map(write);
    }
}

fn file_name(key: &str) -> String {
    format!("{:032x}", xxh3_128(key.as_bytes()))
}
