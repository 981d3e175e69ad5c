//! `vicugna inspect`: what a model's file says about itself, even if the model cannot run here.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use clap::Args;
use serde_json::{Map, json};
use vicugna_api::formats::gguf::{self, Description, TensorInfo};
use vicugna_api::formats::{Tensor, Value};

use crate::flags::model::ModelFlags;
use crate::terminal::{self, print, table};

/// The summary's lines that come straight from metadata. `*` stands for the architecture.
const FACTS: [(&str, &str); 10] = [
    ("name", "general.name"),
    ("architecture", "general.architecture"),
    ("layers", "*.block_count"),
    ("width", "*.embedding_length"),
    ("heads", "*.attention.head_count"),
    ("key and value heads", "*.attention.head_count_kv"),
    ("experts", "*.expert_count"),
    ("context", "*.context_length"),
    ("tokenizer", "tokenizer.ggml.model"),
    ("pre-tokenizer", "tokenizer.ggml.pre"),
];

/// Show what a model's file holds
#[derive(Args)]
pub struct Inspect {
    /// List the metadata too, with long values cut short
    #[arg(long)]
    metadata: bool,
    /// List the tensors too, with their shapes outermost first
    #[arg(long)]
    tensors: bool,
    /// Print everything, in full, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
}

impl Inspect {
    pub fn execute(self) -> Result<()> {
        let path = self.model.fetch()?;
        let model = describe(&path)?;
        let obstacle = vicugna_api::open(&path)
            .map_err(anyhow::Error::from)
            .and_then(|checkpoint| Ok(vicugna_api::models::build(&checkpoint)?));
        let obstacle = obstacle.err().map(|error| error.to_string());
        if self.json {
            return Ok(print(format!("{:#}\n", to_json(&model, obstacle)))?);
        }
        let mut tables = vec![table(summary(&model, obstacle)), table(types(&model.tensors))];
        if self.metadata {
            let row = |(key, value): (&str, &Value)| [key.to_owned(), value.type_name(), value.to_string()];
            tables.push(table(model.metadata.iter().map(row)));
        }
        if self.tensors {
            tables.push(table(model.tensors.iter().map(|tensor| {
                [tensor.name.clone(), tensor.tensor_type.to_string(), format!("{:?}", tensor.shape), size([tensor])]
            })));
        }
        Ok(print(tables.join("\n"))?)
    }
}

/// A folder is described as the GGUF file that it would become.
fn describe(path: &Path) -> Result<Description> {
    if !path.is_dir() {
        return Ok(gguf::describe(path)?);
    }
    let checkpoint = vicugna_api::open(path)?;
    let info = |tensor: &Tensor| TensorInfo {
        name: tensor.name().to_owned(),
        tensor_type: tensor.format().into(),
        shape: tensor.shape().to_vec(),
        offset: 0,
        byte_len: Some(tensor.byte_len()),
    };
    let tensors = checkpoint.tensors().map(info).collect();
    Ok(Description { files: vec![path.to_owned()], metadata: checkpoint.metadata, tensors })
}

fn summary(model: &Description, obstacle: Option<String>) -> Vec<[String; 2]> {
    let metadata = &model.metadata;
    let architecture = metadata.value("general.architecture").map(Value::to_string).unwrap_or_default();
    let mut lines: Vec<_> = model.files.iter().map(|file| ("path", file.display().to_string())).collect();
    let fact = |&(label, key): &(_, &str)| Some((label, metadata.value(&key.replace('*', &architecture))?.to_string()));
    lines.extend(FACTS.iter().filter_map(fact));
    if let Some(Value::Array(tokens)) = metadata.value("tokenizer.ggml.tokens") {
        lines.push(("vocabulary", tokens.len().to_string()));
    }
    lines.extend([
        ("chat template", if metadata.contains("tokenizer.chat_template") { "yes" } else { "no" }.to_owned()),
        ("file type", file_type(model)),
        ("parameters", terminal::parameters(parameters(&model.tensors))),
        ("size", size(&model.tensors)),
        ("supported", obstacle.map_or("yes".to_owned(), |obstacle| format!("no: {obstacle}"))),
    ]);
    lines.into_iter().map(|(label, value)| [label.to_owned(), value]).collect()
}

fn types(tensors: &[TensorInfo]) -> Vec<[String; 3]> {
    let mut by_type = BTreeMap::<_, Vec<_>>::new();
    tensors.iter().for_each(|tensor| by_type.entry(tensor.tensor_type).or_default().push(tensor));
    let rows = by_type.into_iter().map(|(name, tensors)| [name.to_string(), tensors.len().to_string(), size(tensors)]);
    [["type", "tensors", "size"].map(String::from)].into_iter().chain(rows).collect()
}

fn file_type(model: &Description) -> String {
    gguf::file_type_name_of(&model.metadata, model.tensors.iter().map(|tensor| tensor.tensor_type))
}

fn parameters(tensors: &[TensorInfo]) -> u64 {
    tensors.iter().fold(0, |sum, tensor| sum.saturating_add(tensor.element_count() as u64))
}

fn bytes<'a>(tensors: impl IntoIterator<Item = &'a TensorInfo>) -> Option<u64> {
    tensors.into_iter().map(|tensor| tensor.byte_len.map(|len| len as u64)).sum()
}

fn size<'a>(tensors: impl IntoIterator<Item = &'a TensorInfo>) -> String {
    bytes(tensors).map_or("unknown".to_owned(), terminal::size)
}

fn to_json(model: &Description, obstacle: Option<String>) -> serde_json::Value {
    let tensor = |tensor: &TensorInfo| {
        let type_name = tensor.tensor_type.to_string();
        json!({"name": tensor.name, "type": type_name, "shape": tensor.shape, "bytes": tensor.byte_len})
    };
    json!({
        "files": model.files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>(),
        "file_type": file_type(model),
        "parameters": parameters(&model.tensors),
        "bytes": bytes(&model.tensors),
        "supported": obstacle.is_none(),
        "obstacle": obstacle,
        "metadata": model.metadata.iter().map(|(key, value)| (key.to_owned(), value_to_json(value))).collect::<Map<_, _>>(),
        "tensors": model.tensors.iter().map(tensor).collect::<Vec<_>>(),
    })
}

fn value_to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(|item| value_to_json(&item)).collect(),
        // Numbers and truth values display as JSON, but for NaN and the infinities, which become null.
        scalar => scalar.to_string().parse().unwrap_or_default(),
    }
}
