//! The `general.*` keys: what the model is, and how its publisher would have it sampled.

use std::path::Path;

use vicugna_formats::{Checkpoint, Format, Metadata, Tensor, Value};

use super::Config;
use crate::Result;
use crate::net::EMBEDDINGS;

/// Each key under `general.sampling`, and its spellings in `generation_config.json`.
type Sampling = (&'static str, &'static [&'static str]);

const WHOLE_NUMBERS: [Sampling; 3] =
    [("top_k", &["top_k"]), ("penalty_last_n", &["penalty_last_n"]), ("mirostat", &["mirostat"])];

const FRACTIONS: [Sampling; 8] = [
    ("top_p", &["top_p"]),
    ("min_p", &["min_p"]),
    ("xtc_probability", &["xtc_probability"]),
    ("xtc_threshold", &["xtc_threshold"]),
    ("temp", &["temperature"]),
    ("penalty_repeat", &["penalty_repeat", "repetition_penalty"]),
    ("mirostat_tau", &["mirostat_tau"]),
    ("mirostat_eta", &["mirostat_eta"]),
];

pub fn describe(folder: &Path, family: &str, weights: &Checkpoint) -> Result<Metadata> {
    let file_type: u32 = match weights.tensor(EMBEDDINGS)?.format() {
        _ if weights.tensors().any(|tensor| tensor.format() == Format::MXFP4) => 38,
        Format::F16 => 1,
        Format::BF16 => 32,
        _ => 0,
    };
    let mut metadata = Metadata::default();
    metadata.insert("general.architecture", family);
    metadata.insert("general.type", "model");
    metadata.insert("general.name", title(&name(folder)));
    metadata.insert("general.size_label", size_label(weights));
    metadata.insert("general.file_type", file_type);
    metadata.insert("general.quantization_version", 2u32);

    let generation = folder.join("generation_config.json");
    if generation.exists() {
        let config = Config::read(generation)?;
        add_sampling::<String>(&config, &[("sequence", &["sequence"])], &mut metadata)?;
        add_sampling::<i32>(&config, &WHOLE_NUMBERS, &mut metadata)?;
        add_sampling::<f32>(&config, &FRACTIONS, &mut metadata)?;
    }
    Ok(metadata)
}

fn add_sampling<T>(config: &Config, keys: &[Sampling], metadata: &mut Metadata) -> Result<()>
where
    T: serde::de::DeserializeOwned + Into<Value>,
{
    for (key, spellings) in keys {
        if let Some(value) = config.optional::<T>(config.spelling(spellings))? {
            metadata.insert(format!("general.sampling.{key}"), value);
        }
    }
    Ok(())
}

/// The folder's name, or the repository's for `models--OWNER--NAME/snapshots/COMMIT` in the Hugging Face cache.
fn name(folder: &Path) -> String {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
    let parts: Vec<_> = folder.iter().map(|part| part.to_string_lossy()).collect();
    match &parts[..] {
        [.., repository, snapshots, _] if snapshots == "snapshots" => repository.rsplit("--").next(),
        _ => parts.last().map(AsRef::as_ref),
    }
    .unwrap_or_default()
    .into()
}

/// `tiny-llama-1B` becomes `Tiny Llama 1B`.
fn title(name: &str) -> String {
    let capitalize = |word: &str| {
        let is_version = word.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        if is_version || word.contains(char::is_uppercase) || !word.starts_with(char::is_alphabetic) {
            return word.to_owned();
        }
        let pairs = " ".chars().chain(word.chars()).zip(word.chars());
        pairs
            .map(|(before, letter)| if before.is_alphabetic() { letter } else { letter.to_ascii_uppercase() })
            .collect()
    };
    name.split(['-', ' ']).filter(|word| !word.is_empty()).map(capitalize).collect::<Vec<_>>().join(" ")
}

/// At least two digits: `135M`, `1.7B`. A mixture is counted with one expert, as in `8x7B`.
fn size_label(weights: &Checkpoint) -> String {
    let experts = |tensor: &Tensor| {
        if let (true, &[experts, _, _]) = (tensor.name().contains("_exps."), tensor.shape()) { experts } else { 1 }
    };
    let count = weights.tensors().map(|tensor| tensor.element_count() / experts(tensor)).sum::<usize>() as f64;
    let times = weights.tensors().map(experts).max().filter(|&most| most > 1).map(|most| format!("{most}x"));
    let units = [(1e12, 'T'), (1e9, 'B'), (1e6, 'M')];
    let (unit, letter) = units.into_iter().find(|(unit, _)| count > *unit).unwrap_or((1e3, 'K'));
    let decimals = usize::from((count / unit).round() < 10.0);
    format!("{}{:.decimals$}{letter}", times.unwrap_or_default(), count / unit)
}
