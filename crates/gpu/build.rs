//! Hashes the source that kernels are made from, so that no build uses another's from the disk.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn add(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        fs::read(path)?.hash(hasher);
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| add(entry, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    env!("CARGO_PKG_VERSION").hash(&mut hasher);
    // A published crate lacks its neighbours, and its version stands for them.
    for path in ["Cargo.toml", "src", "../formats/src", "../program/src"]
        .map(Path::new)
        .into_iter()
        .filter(|path| path.exists())
    {
        add(path, &mut hasher)?;
        println!("cargo::rerun-if-changed={}", path.display());
    }
    println!("cargo::rustc-env=KERNEL_SOURCE_HASH={:016x}", hasher.finish());
    Ok(())
}
