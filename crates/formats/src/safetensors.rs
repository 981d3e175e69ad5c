//! Folders of safetensors files, as transformers saves them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};
use std::sync::Arc;

use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::mapping::Mapping;
use crate::mxfp4::Packed;
use crate::{Checkpoint, Fault, Format, Result, Tensor};

const SINGLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

#[derive(serde::Deserialize)]
struct Index {
    /// Each tensor's file.
    weight_map: BTreeMap<String, String>,
}

/// Maps `model.safetensors`, or else the shards that `model.safetensors.index.json` lists.
///
/// The tensors keep their own names, and the checkpoint has no metadata.
pub fn open(folder: impl AsRef<Path>) -> Result<Checkpoint> {
    let folder = folder.as_ref();
    let (single, index) = (folder.join(SINGLE), folder.join(INDEX));
    if single.exists() {
        open_file(single)
    } else if index.exists() {
        open_shards(folder, &index)
    } else {
        let absent = Fault::Invalid(format!("it holds neither {SINGLE} nor {INDEX}"));
        Err(folder.read_dir().map_or_else(Fault::Io, |_| absent).at(folder))
    }
}

/// Maps one file.
pub fn open_file(path: impl AsRef<Path>) -> Result<Checkpoint> {
    let (path, mut packed) = (path.as_ref(), Packed::default());
    let mut checkpoint = read(path, &mut packed)?;
    packed.join(&mut checkpoint).map_err(|fault| fault.at(path))?;
    Ok(checkpoint)
}

fn read(path: &Path, packed: &mut Packed) -> Result<Checkpoint> {
    Mapping::open(path, "safetensors").and_then(|mapping| parse(mapping, packed)).map_err(|fault| fault.at(path))
}

fn parse(mapping: Mapping, packed: &mut Packed) -> Result<Checkpoint, Fault> {
    let mapping = Arc::new(mapping);
    // The library checks that the tensors fill the file exactly, and refuses a header above 100 MB.
    let (header_len, header) = SafeTensors::read_metadata(&mapping).map_err(explain)?;
    let start = size_of::<u64>() + header_len;
    let mut checkpoint = Checkpoint::default();
    for name in header.offset_keys() {
        let info = header.info(&name).expect("the header lists its own tensors");
        let bytes = start + info.data_offsets.0..start + info.data_offsets.1;
        let format = match info.dtype {
            Dtype::F32 => Format::F32,
            Dtype::F16 => Format::F16,
            Dtype::BF16 => Format::BF16,
            // BERT's folders save the numbers 0, 1, 2, … beside the weights.
            Dtype::I64 if name.ends_with(".position_ids") => continue,
            Dtype::U8 if Packed::takes(&name) => {
                packed.add(name, &info.shape, &mapping, bytes);
                continue;
            }
            other => return Err(Fault::UnsupportedType { tensor: name, type_name: other.to_string() }),
        };
        checkpoint.insert(Tensor::mapped(&name, format, &info.shape, &mapping, bytes)?);
    }
    Ok(checkpoint)
}

fn explain(error: SafeTensorError) -> Fault {
    use SafeTensorError::{HeaderTooSmall, InvalidHeaderLength, MetadataIncompleteBuffer};
    Fault::Invalid(match error {
        HeaderTooSmall | InvalidHeaderLength | MetadataIncompleteBuffer => {
            "the file is cut short or damaged: its size is not the one that its header gives".to_owned()
        }
        other => format!("it is not a valid safetensors file: {other}"),
    })
}

fn open_shards(folder: &Path, index_path: &Path) -> Result<Checkpoint> {
    let index = read_index(index_path).map_err(|fault| fault.at(index_path))?;
    let (mut checkpoint, mut packed) = (Checkpoint::default(), Packed::default());
    for shard in index.weight_map.values().collect::<BTreeSet<_>>() {
        let path = folder.join(shard);
        for tensor in read(&path, &mut packed)?.tensors() {
            if checkpoint.insert(tensor.clone()).is_some() {
                return Err(Fault::Invalid(format!("tensor `{}` appears twice", tensor.name())).at(&path));
            }
        }
    }
    match index.weight_map.iter().find(|(name, _)| checkpoint.get(name).is_none() && !packed.has(name)) {
        Some((name, shard)) => {
            Err(Fault::Invalid(format!("it lacks tensor `{name}`, which {INDEX} puts there")).at(&folder.join(shard)))
        }
        None => packed.join(&mut checkpoint).map(|()| checkpoint).map_err(|fault| fault.at(folder)),
    }
}

fn read_index(path: &Path) -> Result<Index, Fault> {
    let file = Mapping::open(path, "JSON")?;
    let json = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file);
    let index: Index = serde_json::from_slice(json).map_err(|error| Fault::Invalid(error.to_string()))?;
    let stays_inside = |shard: &str| Path::new(shard).components().all(|part| matches!(part, Component::Normal(_)));
    match index.weight_map.values().find(|shard| !stays_inside(shard)) {
        Some(shard) => Err(Fault::Invalid(format!("the shard {shard:?} is not a file inside the model's folder"))),
        None => Ok(index),
    }
}
