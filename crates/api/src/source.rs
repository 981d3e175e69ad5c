//! From what a user typed to a path on this machine.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::hub::{self, Hub, ModelName, Part, Wanted};
use crate::models::quantize::{self, Recipe};
use crate::{Error, Result};

/// Where a model is.
///
/// ```no_run
/// use vicugna_api::{Model, Options, Source, hub};
///
/// let source = Source::guess("HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0")?;
/// let path = source.fetch(hub::Options::from_env(), &mut |progress| eprintln!("{progress:?}"))?;
/// let model = Model::open(path, &Options::default())?;
/// # Ok::<(), vicugna_api::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A GGUF file or a safetensors folder.
    Path(PathBuf),
    Repository(Wanted),
}

/// What [`Source::fetch`] is doing. A model that is already here reports nothing.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    Hub(hub::Progress<'a>),
    /// In weights.
    Quantizing {
        done: u64,
        total: u64,
    },
}

impl Source {
    /// A path if there is one of that name, and otherwise `owner/repo[@revision][:quant]`.
    ///
    /// A name that ends like a model's file, or lies in a folder that exists, is a mistyped path. It is refused here,
    /// and never sent to the hub.
    pub fn guess(text: impl AsRef<OsStr>) -> Result<Self> {
        let path = Path::new(&text);
        // Opening a path that cannot be looked at gives the real cause.
        if path.try_exists().unwrap_or_else(|error| error.kind() == std::io::ErrorKind::PermissionDenied) {
            return Ok(Self::Path(path.to_owned()));
        }
        let no_such_path = |hint| Err(Error::NoSuchPath { path: path.to_owned(), hint });
        let is_named_as_file =
            |ending: &OsStr| ["gguf", "safetensors"].iter().any(|it| ending.eq_ignore_ascii_case(it));
        if path.extension().is_some_and(is_named_as_file) {
            return no_such_path("");
        }
        match path.to_str().and_then(|name| name.parse::<ModelName>().ok()) {
            None => no_such_path(", and it is not of the form owner/repo[@revision][:quant]"),
            Some(name) if name.is_bare() && path.parent().is_some_and(Path::is_dir) => {
                no_such_path("; if you mean the repository of that name, give it with -hf")
            }
            Some(name) => Ok(Self::Repository(name.into())),
        }
    }

    /// Downloads what the cache lacks, and returns the file or folder to open.
    ///
    /// A quant tag on a safetensors repository is made once, and kept in the cache.
    pub fn fetch(&self, options: hub::Options, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf> {
        let wanted = match self {
            Self::Path(path) => return Ok(path.clone()),
            Self::Repository(wanted) => wanted,
        };
        let hub = Hub::new(options)?;
        let model =
            hub.find(wanted, &mut |event| progress(Progress::Hub(event))).map_err(|cause| not_found(wanted, cause))?;
        let Some(recipe) = model.quant_to_make().map(str::parse::<Recipe>).transpose()? else {
            return Ok(model.download(&mut |event| progress(Progress::Hub(event)))?);
        };
        // The two callbacks take turns.
        let progress = std::cell::RefCell::new(progress);
        model.quantize_once(&mut |event| progress.borrow_mut()(Progress::Hub(event)), |folder, output| {
            let report =
                |quantize::Progress { done, total }| progress.borrow_mut()(Progress::Quantizing { done, total });
            Ok(quantize::quantize(&crate::open(folder)?, recipe, output, quantize::Options::default(), report)?)
        })
    }
}

/// A bare `a/b` that the hub does not know may have been meant as a path.
fn not_found(Wanted { name, part }: &Wanted, cause: hub::Error) -> Error {
    let could_be_path = *part == Part::Model && name.is_bare() && !Path::new(name.repository()).exists();
    match cause {
        hub::Error::Denied { .. } | hub::Error::NotFound { .. } | hub::Error::NotCached { .. } if could_be_path => {
            Error::NoSuchModel { name: name.to_string(), cause: Box::new(cause) }
        }
        _ => cause.into(),
    }
}
