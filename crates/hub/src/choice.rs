//! Which of a repository's files make up the model. The same rules run on the hub's listing and on a cached snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::Deserialize;

use crate::error::at;
use crate::page::PageFiles;
use crate::{Error, ModelName, Part, Result, Wanted};

/// Tried in order when the name has no tag, as in llama.cpp.
const DEFAULT_QUANTS: [&str; 2] = ["Q4_K_M", "Q8_0"];
/// Marks of GGUF files that accompany a model.
const COMPANIONS: [&str; 6] = ["mmproj", "imatrix", "mtp-", "dflash-", "eagle3-", "dspark-"];

const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const TOKENIZERS: [&str; 3] = ["tokenizer.json", "tokenizer.model", "vocab.json"];
const SETTINGS: [&str; 9] = [
    "modules.json",
    "1_Pooling/config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "chat_template.jinja",
    "chat_template.json",
];

/// Files in the order of download.
pub(crate) enum Choice {
    /// One file, or all shards of a split.
    Gguf(Vec<String>),
    /// Ends with the weights or their index, so a snapshot that has its weights has the rest.
    Safetensors(Vec<String>),
    Page(PageFiles),
}

impl Choice {
    /// Chooses among `paths`, which are sorted.
    pub fn new(Wanted { name, part }: &Wanted, paths: &[String]) -> Result<Self> {
        let file = match part {
            Part::Page => return PageFiles::choose(name, paths).map(Self::Page),
            Part::File(file) => Some(file.as_str()),
            Part::Model => None,
        };
        let models: Vec<&String> = paths.iter().filter(|path| is_gguf_model(path)).collect();
        let tagged = |quant| models.iter().copied().find(|path| has_tag(path, quant));
        let (chosen, wanted) = match (file, name.quant()) {
            (Some(file), _) => (paths.iter().find(|path| *path == file && is_gguf(path)), format!("GGUF file {file}")),
            (None, _) if models.is_empty() => return safetensors_files(name, paths).map(Self::Safetensors),
            (None, Some(quant)) => (tagged(quant), format!("GGUF file tagged {quant}")),
            (None, None) => (DEFAULT_QUANTS.into_iter().find_map(tagged).or(Some(models[0])), String::new()),
        };
        let chosen = chosen.ok_or_else(|| {
            let first_shards = models.iter().filter(|path| starts_a_model(path));
            no_match(name, wanted, first_shards.map(ToString::to_string).collect())
        })?;
        let shards = Shard::of(chosen).map_or_else(|| vec![chosen.clone()], |shard| shard.siblings());
        require(name, shards, paths).map(Self::Gguf)
    }

    pub fn files(&self) -> &[String] {
        let (Self::Gguf(files) | Self::Safetensors(files) | Self::Page(PageFiles { files, .. })) = self;
        files
    }

    /// The weight files that the chosen index names. The index must be in `snapshot` by now.
    ///
    /// Shards are not told by their names, since repositories number them in several ways and keep duplicates.
    pub fn indexed_files(&self, name: &ModelName, snapshot: &Path, paths: &[String]) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }
        if !matches!(self, Self::Safetensors(files) if files.iter().any(|file| file == INDEX)) {
            return Ok(Vec::new());
        }
        let path = snapshot.join(INDEX);
        let read = || Ok(serde_json::from_str::<Index>(fs::read_to_string(&path)?.trim_start_matches('\u{feff}'))?);
        let shards: BTreeSet<String> = read().map_err(at(&path))?.weight_map.into_values().collect();
        require(name, shards.into_iter().collect(), paths)
    }
}

fn safetensors_files(name: &ModelName, paths: &[String]) -> Result<Vec<String>> {
    let has = |file: &&str| contains(paths, file);
    let weights = [WEIGHTS, INDEX].into_iter().find(has);
    let weights = weights.ok_or_else(|| no_match(name, format!("GGUF model and no {WEIGHTS}"), Vec::new()))?;
    let tokenizer = TOKENIZERS.into_iter().find(has).unwrap_or(TOKENIZERS[0]);
    let others = TOKENIZERS.into_iter().chain(SETTINGS).filter(|file| has(file) && *file != tokenizer);
    require(name, [CONFIG, tokenizer].into_iter().chain(others).chain([weights]).map(str::to_owned).collect(), paths)
}

fn require(name: &ModelName, files: Vec<String>, paths: &[String]) -> Result<Vec<String>> {
    match files.iter().find(|file| !contains(paths, file)) {
        Some(file) => Err(Error::Incomplete { repository: name.repository().to_owned(), file: file.clone() }),
        None => Ok(files),
    }
}

fn contains(paths: &[String], file: &str) -> bool {
    paths.binary_search_by(|path| path.as_str().cmp(file)).is_ok()
}

fn no_match(name: &ModelName, wanted: String, available: Vec<String>) -> Error {
    Error::NoMatch { repository: name.repository().to_owned(), wanted, available }
}

fn is_gguf(path: &str) -> bool {
    path.to_ascii_lowercase().ends_with(".gguf")
}

/// Whether a file's name is that of a GGUF model or its first shard, and not of a companion such as `mmproj`.
pub fn starts_a_model(path: &str) -> bool {
    is_gguf_model(path) && Shard::of(path).is_none_or(|shard| shard.number == 1)
}

fn is_gguf_model(path: &str) -> bool {
    let file_name = path.rsplit('/').next().unwrap_or(path);
    is_gguf(path) && !COMPANIONS.iter().any(|mark| file_name.contains(mark))
}

/// The last word of a model's GGUF file, which is its quant tag by custom.
pub(crate) fn last_word(path: &str) -> Option<&str> {
    let stem = Shard::of(path).map(|shard| shard.stem).or_else(|| Some(path.rsplit_once('.')?.0));
    stem.filter(|_| is_gguf_model(path))?.rsplit(['-', '.', '/']).next()
}

/// Whether `quant` is a whole word of `path`, so that F16 does not match BF16, nor Q4_K match Q4_K_M.
fn has_tag(path: &str, quant: &str) -> bool {
    let path = path.to_ascii_uppercase();
    path.match_indices(quant).any(|(start, _)| {
        (start == 0 || path[..start].ends_with(['-', '.', '/'])) && path[start + quant.len()..].starts_with(['-', '.'])
    })
}

/// `STEM-00002-of-00005.gguf`.
struct Shard<'a> {
    stem: &'a str,
    number: u32,
    count: u32,
    extension: &'a str,
}

impl<'a> Shard<'a> {
    fn of(path: &'a str) -> Option<Self> {
        let five_digits = |text: &str| text.parse().ok().filter(|&number| text.len() == 5 && number > 0);
        let (rest, extension) = path.rsplit_once('.')?;
        let (rest, count) = rest.rsplit_once("-of-")?;
        let (stem, number) = rest.rsplit_once('-')?;
        Some(Self { stem, number: five_digits(number)?, count: five_digits(count)?, extension })
    }

    fn siblings(&self) -> Vec<String> {
        let Self { stem, count, extension, .. } = self;
        (1..=*count).map(|number| format!("{stem}-{number:05}-of-{count:05}.{extension}")).collect()
    }
}
