//! The tokens that end a reply. A file often declares only one of them, so the rest are known by name, as in llama.cpp.

use vicugna_formats::Metadata;

use super::vocabulary::{Kind, Vocabulary};
use crate::{Result, keys};

const KEYS: [&str; 6] = [
    keys::EOS,
    keys::END_OF_TURN,
    keys::END_OF_MESSAGE,
    keys::INFILL_PADDING,
    keys::INFILL_REPOSITORY,
    keys::INFILL_SEPARATOR,
];

#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    // The end of a text.
    "<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "<｜end▁of▁sentence｜>",
    // The end of a turn.
    "<|im_end|>", "<|ifm|im_end|>", "<|eot_id|>", "<|eot|>", "<|end|>", "<|return|>", "<|flush|>", "<end_of_turn>",
    "<end_of_utterance>", "<turn|>", "<EOT>", "_<EOT>", "[EOT]", "[e~[",
    // A tool is to answer.
    "<|eom_id|>", "<|call|>", "<|calls|>", "<|tool_response>",
    // An infill has run into padding or the next file.
    "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>",
    "<reponame>", "<|file_sep|>",
];

/// The ids in rising order.
pub fn find(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Vec<u32>> {
    let has = |name| vocabulary.id(name).is_some();
    let is_end = |name, id| match name {
        // Qwen and Gemma have it as the HTML tag.
        "</s>" => vocabulary.kind(id) == Kind::Control,
        // In the Harmony format it ends one channel, and the reply goes on in the next.
        "<|end|>" => !((has("<|call|>") || has("<|calls|>")) && (has("<|return|>") || has("<|flush|>"))),
        _ => true,
    };
    let mut ends: Vec<u32> =
        NAMES.iter().filter_map(|&name| vocabulary.id(name).filter(|&id| is_end(name, id))).collect();
    for key in KEYS {
        ends.extend(vocabulary.declared(metadata, key)?);
    }
    ends.sort_unstable();
    ends.dedup();
    Ok(ends)
}
