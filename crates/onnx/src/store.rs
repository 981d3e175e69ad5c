//! Where graphs are written. A runtime keeps what it compiles beside each, and all of it can be made again.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;

use crate::export::{Export, GRAPH_FILE};
use crate::{Result, Runtime, Session};

/// Dropping it removes a graph that is not cached.
pub type Folder = Option<TempDir>;

/// A `cache` that cannot be written, or whose graph does not load, is passed over.
pub fn load(runtime: &dyn Runtime, export: &Export, cache: Option<&Path>) -> Result<(Box<dyn Session>, Folder)> {
    if let Some(cache) = cache {
        let folder = cache.join(format!("{:032x}", export.hash()));
        if folder.exists() {
            match runtime.load(&folder.join(GRAPH_FILE)) {
                Ok(session) => return Ok((session, None)),
                Err(_) => _ = fs::remove_dir_all(&folder),
            }
        }
        if keep(export, cache, &folder).is_ok() {
            let session = runtime.load(&folder.join(GRAPH_FILE)).inspect_err(|_| _ = fs::remove_dir_all(&folder));
            return Ok((session?, None));
        }
    }
    let folder = written(export, &std::env::temp_dir())?;
    Ok((runtime.load(&folder.path().join(GRAPH_FILE))?, Some(folder)))
}

/// The folder gets its name only once it is whole on the disk.
fn keep(export: &Export, cache: &Path, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(cache)?;
    let draft = written(export, cache)?;
    fs::read_dir(draft.path())?.try_for_each(|entry| File::options().write(true).open(entry?.path())?.sync_all())?;
    fs::rename(draft.path(), folder)
}

fn written(export: &Export, parent: &Path) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    // The weights may be private.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.prefix("draft").tempdir_in(parent)?;
    export.write(folder.path())?;
    Ok(folder)
}
