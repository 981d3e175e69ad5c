//! Recognises a tokenizer by the steps that `tokenizer.json` lists, and refuses one that GGUF's keys cannot express.

use serde_json::Value;
use vicugna_formats::Metadata;

use super::description::{Description, steps};
use crate::keys;
use crate::tokenizer::patterns::{DIGIT, DIGITS, GPT2};
use crate::tokenizer::rules::{RULES, Spelling};
use crate::tokenizer::sentencepiece::SPACE;

#[derive(Clone, Copy, PartialEq)]
pub enum Scheme {
    ByteLevel,
    SentencePiece,
    WordPiece,
}

/// Writes the tokenizer's kind and its rules for normalising and splitting. The error is the problem in words.
pub fn recognize(description: &Description, metadata: &mut Metadata) -> Result<Scheme, String> {
    let model = &description.model;
    let has_affix = [&model.continuing_subword_prefix, &model.end_of_word_suffix]
        .into_iter()
        .flatten()
        .any(|affix| !affix.is_empty());
    let is_byte_level = steps(&description.pre_tokenizer).iter().any(|step| step["type"] == "ByteLevel");
    match model.kind.as_deref().unwrap_or(if model.merges.is_empty() { "WordPiece" } else { "BPE" }) {
        "BPE" if has_affix => Err("BPE with a prefix or suffix on its pieces is not supported".to_owned()),
        "BPE" if is_byte_level => byte_level(description, metadata).map(|()| Scheme::ByteLevel),
        "BPE" if model.byte_fallback => sentencepiece(description, metadata).map(|()| Scheme::SentencePiece),
        "BPE" => Err("BPE that is not byte-level and has no byte fallback is not supported".to_owned()),
        "WordPiece" => wordpiece(description, metadata).map(|()| Scheme::WordPiece),
        other => Err(format!("its model is {other}, and only BPE and WordPiece are supported")),
    }
}

fn byte_level(description: &Description, metadata: &mut Metadata) -> Result<(), String> {
    let mut patterns = Vec::new();
    for step in steps(&description.pre_tokenizer) {
        match (step["type"].as_str(), step["pattern"]["Regex"].as_str()) {
            (Some("Split"), Some(pattern)) if isolates_matches(step) => {
                patterns.push(pattern.replace('\r', r"\r").replace('\n', r"\n"));
            }
            (Some("Digits"), _) if step["individual_digits"] == true => patterns.push(DIGIT.to_owned()),
            (Some("Digits"), _) => patterns.push(DIGITS.to_owned()),
            (Some("ByteLevel"), _) if step["add_prefix_space"] != true => {
                patterns.extend((step["use_regex"] != false).then(|| GPT2.to_owned()));
            }
            _ => return Err(unsupported("pre-tokenizer", step)),
        }
    }
    let ignores_merges = description.model.ignore_merges;
    let rule = RULES.iter().find(|rule| {
        rule.spelling == Spelling::Bytes && rule.patterns == patterns && rule.ignores_merges == ignores_merges
    });
    let rule = rule.ok_or_else(|| {
        format!("its split rule is unknown: `{}`, with ignore_merges {ignores_merges}", patterns.join("`, then `"))
    })?;

    let normalizers = steps(&description.normalizer);
    if let Some(step) = normalizers.iter().find(|step| step["type"] != "NFC") {
        return Err(unsupported("normalizer", step));
    }
    metadata.insert(keys::MODEL, "gpt2");
    metadata.insert(keys::PRE, rule.names[0]);
    if rule.composes || !normalizers.is_empty() {
        metadata.insert(keys::NFC, !normalizers.is_empty());
    }
    Ok(())
}

/// Keeping only the matches is the same thing for the known patterns, which match every character.
fn isolates_matches(split: &Value) -> bool {
    split["behavior"] == "Isolated" || (split["behavior"] == "Removed" && split["invert"] == true)
}

fn sentencepiece(description: &Description, metadata: &mut Metadata) -> Result<(), String> {
    let mut prefixes_space = false;
    for step in steps(&description.normalizer) {
        match step["type"].as_str() {
            Some("Prepend") if step["prepend"] == SPACE => prefixes_space = true,
            Some("Replace") if step["pattern"]["String"] == " " && step["content"] == SPACE => {}
            _ => return Err(unsupported("normalizer", step)),
        }
    }
    for step in steps(&description.pre_tokenizer) {
        match step["type"].as_str() {
            Some("Metaspace") if step["replacement"] == SPACE && step["split"] != true => {
                let default = if step["add_prefix_space"] == false { "never" } else { "always" };
                let scheme = step["prepend_scheme"].as_str().unwrap_or(default);
                prefixes_space |= scheme != "never";
                metadata.insert(keys::PREPEND_SCHEME, scheme);
            }
            // Gemma splits at spaces, of which its normalizer has left none.
            Some("Split") if step["pattern"]["String"] == " " && !description.normalizer.is_null() => {}
            _ => return Err(unsupported("pre-tokenizer", step)),
        }
    }
    metadata.insert(keys::MODEL, "llama");
    metadata.insert(keys::PRE, "default");
    metadata.insert(keys::ADD_SPACE_PREFIX, prefixes_space);
    Ok(())
}

fn wordpiece(description: &Description, metadata: &mut Metadata) -> Result<(), String> {
    let Description { normalizer, pre_tokenizer, .. } = description;
    if normalizer["type"] != "BertNormalizer" {
        return Err(unsupported("normalizer", normalizer));
    }
    if pre_tokenizer["type"] != "BertPreTokenizer" {
        return Err(unsupported("pre-tokenizer", pre_tokenizer));
    }
    metadata.insert(keys::MODEL, "bert");
    metadata.insert(keys::PRE, "default");
    for (key, field) in [(keys::LOWERCASE, "lowercase"), (keys::STRIP_ACCENTS, "strip_accents")] {
        if let Some(flag) = normalizer[field].as_bool() {
            metadata.insert(key, flag);
        }
    }
    Ok(())
}

fn unsupported(stage: &str, step: &Value) -> String {
    format!("its {stage} is not supported: {:.200}", step.to_string())
}
