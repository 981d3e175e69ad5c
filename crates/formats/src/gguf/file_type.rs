//! The name of a model's mix of types, as llama.cpp prints it.

use std::collections::BTreeMap;

use super::TensorType;
use crate::{Checkpoint, Metadata};

/// Each `general.file_type`, its name, and the tensor type from which it is guessed when a file lacks the key.
const FILE_TYPES: [(u32, &str, &str); 37] = [
    (0, "all F32", "F32"),
    (1, "F16", "F16"),
    (2, "Q4_0", "Q4_0"),
    (3, "Q4_1", "Q4_1"),
    (7, "Q8_0", "Q8_0"),
    (8, "Q5_0", "Q5_0"),
    (9, "Q5_1", "Q5_1"),
    (10, "Q2_K - Medium", "Q2_K"),
    (11, "Q3_K - Small", ""),
    (12, "Q3_K - Medium", "Q3_K"),
    (13, "Q3_K - Large", ""),
    (14, "Q4_K - Small", ""),
    (15, "Q4_K - Medium", "Q4_K"),
    (16, "Q5_K - Small", ""),
    (17, "Q5_K - Medium", "Q5_K"),
    (18, "Q6_K", "Q6_K"),
    (19, "IQ2_XXS - 2.0625 bpw", "IQ2_XXS"),
    (20, "IQ2_XS - 2.3125 bpw", "IQ2_XS"),
    (21, "Q2_K - Small", ""),
    (22, "IQ3_XS - 3.3 bpw", ""),
    (23, "IQ3_XXS - 3.0625 bpw", "IQ3_XXS"),
    (24, "IQ1_S - 1.5625 bpw", "IQ1_S"),
    (25, "IQ4_NL - 4.5 bpw", "IQ4_NL"),
    (26, "IQ3_S - 3.4375 bpw", "IQ3_S"),
    (27, "IQ3_S mix - 3.66 bpw", ""),
    (28, "IQ2_S - 2.5 bpw", "IQ2_S"),
    (29, "IQ2_M - 2.7 bpw", ""),
    (30, "IQ4_XS - 4.25 bpw", "IQ4_XS"),
    (31, "IQ1_M - 1.75 bpw", "IQ1_M"),
    (32, "BF16", "BF16"),
    (36, "TQ1_0 - 1.69 bpw ternary", "TQ1_0"),
    (37, "TQ2_0 - 2.06 bpw ternary", "TQ2_0"),
    (38, "MXFP4 MoE", "MXFP4"),
    (39, "NVFP4", "NVFP4"),
    (40, "Q1_0", "Q1_0"),
    (41, "Q2_0", "Q2_0"),
    (42, "F8_E4M3", "F8_E4M3"),
];

/// Such as `Q4_K - Medium`, or `(guessed) F16` for a model that does not state its `general.file_type`.
pub fn file_type_name(checkpoint: &Checkpoint) -> String {
    file_type_name_of(&checkpoint.metadata, checkpoint.tensors().map(|tensor| tensor.format().into()))
}

/// As [`file_type_name`], from the parts of a [`Description`](super::Description).
pub fn file_type_name_of(metadata: &Metadata, tensor_types: impl IntoIterator<Item = TensorType>) -> String {
    const UNKNOWN: &str = "unknown, may not work";
    if let Ok(stated) = metadata.get::<u32>("general.file_type") {
        return FILE_TYPES.iter().find(|entry| entry.0 == stated).map_or(UNKNOWN, |entry| entry.1).to_owned();
    }
    let mut counts = BTreeMap::new();
    for tensor_type in tensor_types {
        *counts.entry(tensor_type).or_insert(0usize) += 1;
    }
    let commonest = counts.into_iter().max_by_key(|&(_, count)| count).map(|(found, _)| found.to_string());
    let guess = FILE_TYPES.iter().find(|entry| Some(entry.2) == commonest.as_deref());
    format!("(guessed) {}", guess.map_or(UNKNOWN, |entry| entry.1))
}
