//! A file that appears under its name only once it is whole.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

/// Dropped before [`commit`](Self::commit), it leaves nothing behind and the destination as it was.
pub struct PendingFile {
    pub file: File,
    /// `None` while the file has no name at all, so that not even a killed process leaves one.
    temporary: Option<TempPath>,
    destination: PathBuf,
}

impl PendingFile {
    pub fn create(destination: &Path) -> io::Result<Self> {
        // Renaming would replace a device such as /dev/null, and would fail on a folder only after all the work.
        if fs::metadata(destination).is_ok_and(|status| !status.is_file()) {
            return Err(io::Error::other("it exists and is not a regular file"));
        }
        let destination = std::path::absolute(destination)?;
        if let Some(file) = nameless::create(folder_of(&destination)) {
            return Ok(Self { file, temporary: None, destination });
        }
        let (file, temporary) = beside(&destination, |path| File::create_new(path))?.into_parts();
        Ok(Self { file, temporary: Some(temporary), destination })
    }

    pub fn commit(self) -> io::Result<()> {
        self.file.sync_all()?;
        let temporary = match self.temporary {
            Some(temporary) => temporary,
            None => beside(&self.destination, |path| nameless::link(&self.file, path))?.into_temp_path(),
        };
        Ok(temporary.persist(&self.destination)?)
    }
}

fn folder_of(absolute: &Path) -> &Path {
    absolute.parent().unwrap_or(absolute)
}

fn beside<T>(destination: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".vicugna-").suffix(".partial").make_in(folder_of(destination), make)
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, io};

    const OPEN_FILES: &str = "/proc/self/fd";

    /// `None` where the file system has no such files, or they could not be given a name.
    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?;
        Path::new(OPEN_FILES).is_dir().then(|| file.into())
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, format!("{OPEN_FILES}/{}", file.as_raw_fd()), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::{File, Path, io};

    pub fn create(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
