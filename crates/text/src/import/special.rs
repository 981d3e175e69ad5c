//! Which tokens start and end a text, from the several files that may say so.

use serde_json::Value;
use vicugna_formats::{Metadata, Strings};

use super::Settings;
use super::description::{Description, steps};
use crate::tokenizer::ends;
use crate::{Result, keys};

/// Each key, with the roles in transformers that fill it, best first.
const ROLES: [(&str, &[&str]); 6] = [
    (keys::BOS, &["bos", "cls"]),
    (keys::EOS, &["eos", "sep"]),
    (keys::UNKNOWN, &["unk"]),
    (keys::SEPARATOR, &["sep"]),
    (keys::PADDING, &["pad"]),
    (keys::MASK, &["mask"]),
];

/// Reads the tokens that are already in `metadata`, and adds the special ones' ids.
pub fn write(description: &Description, settings: &Settings, metadata: &mut Metadata) -> Result<()> {
    let names: &Strings = metadata.get(keys::TOKENS)?;
    let id_of = |name: &str| names.iter().position(|other| other == name).map(|id| id as u32);
    let named = |role: &str| {
        let entries = [&settings.tokenizer, &settings.special_tokens].map(|file| &file[format!("{role}_token")]);
        entries.into_iter().find_map(|entry| id_of(entry.as_str().or(entry["content"].as_str())?))
    };
    let numbered = |role: &str| {
        let key = format!("{role}_token_id");
        let entries = [settings.model(&key), &settings.generation[&key]];
        let ids = entries.into_iter().flat_map(|entry| entry.as_array().map_or(std::slice::from_ref(entry), |ids| ids));
        ids.filter_map(Value::as_u64).filter(|&id| id < names.len() as u64).map(|id| id as u32).collect::<Vec<_>>()
    };
    let declared = |roles: &[&str]| {
        let by_name = roles.iter().find_map(|role| named(role));
        by_name.or_else(|| roles.iter().find_map(|role| numbered(role).first().copied()))
    };

    let mut ids: Vec<_> = ROLES.iter().filter_map(|&(key, roles)| Some((key, declared(roles)?))).collect();
    let [first, last] = framing(&description.post_processor).map(|name| name.and_then(id_of));
    ids.extend([(keys::BOS, first), (keys::EOS, last)].into_iter().filter_map(|(key, id)| Some((key, id?))));

    // GGUF has two more keys for the ends that are neither EOS nor known by name.
    let eos = last.or(declared(&["eos", "sep"]));
    let mut others: Vec<_> = named("eos").into_iter().chain(numbered("eos")).collect();
    others.retain(|&id| Some(id) != eos && !ends::NAMES.contains(&&names[id as usize]));
    others.sort_unstable();
    others.dedup();
    ids.extend([keys::END_OF_TURN, keys::END_OF_MESSAGE].into_iter().zip(others));

    ids.into_iter().for_each(|(key, id)| metadata.insert(key, id));
    let has_processor = !description.post_processor.is_null();
    for (key, token, field) in [(keys::ADD_BOS, first, "add_bos_token"), (keys::ADD_EOS, last, "add_eos_token")] {
        metadata.insert(key, if has_processor { token.is_some() } else { settings.tokenizer[field] == true });
    }
    if let Some(flag) = settings.tokenizer["clean_up_tokenization_spaces"].as_bool() {
        metadata.insert(keys::CLEAN_SPACES, flag);
    }
    Ok(())
}

/// The names of the tokens that the post-processor puts before and after a text.
fn framing(post_processor: &Value) -> [Option<&str>; 2] {
    let frame = steps(post_processor).into_iter().find_map(|step| match step["single"].as_array() {
        Some(parts) => Some([parts.first()?, parts.last()?].map(|part| part["SpecialToken"]["id"].as_str())),
        None => step.get("cls").map(|first| [first[0].as_str(), step["sep"][0].as_str()]),
    });
    frame.unwrap_or_default()
}
