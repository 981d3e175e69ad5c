//! Where a runtime's library may be.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// It imports nothing of the package, and does not look in the working folder.
const FIND_PACKAGE: &str = "import sys; sys.path = [path for path in sys.path if path]; import importlib.util as util; \
                            print(util.find_spec(sys.argv[1]).submodule_search_locations[0], end='')";

/// The bare name for the system's loader, and then the file in a `folder` of a package of the `python3` on the path.
pub fn candidates(stem: &str, package: &str, folder: &str) -> impl Iterator<Item = PathBuf> {
    let name = format!("{DLL_PREFIX}{stem}");
    let bare = PathBuf::from(format!("{name}{DLL_SUFFIX}"));
    let in_python = move || {
        let mut python = Command::new(if cfg!(windows) { "python" } else { "python3" });
        let output = python.args(["-X", "utf8", "-c", FIND_PACKAGE, package]).stdin(Stdio::null()).output().ok()?;
        let package = PathBuf::from(String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?);
        // Wheels put the version in the name.
        let mut files = package.join(folder).read_dir().ok()?.flatten().map(|entry| entry.path());
        files.find(|path| path.file_prefix().is_some_and(|own| *own == *name))
    };
    [bare].into_iter().chain(std::iter::once_with(in_python).flatten())
}
