//! The list of tokens, with their types and their merges or scores.

use std::collections::HashMap;

use vicugna_formats::{Metadata, Strings};

use super::description::Description;
use super::scheme::Scheme;
use crate::keys;
use crate::tokenizer::sentencepiece::SPACE;
use crate::tokenizer::vocabulary::{named_byte, token_type};

/// Sixteen times the largest published vocabulary. It bounds what a wrong id or size can make us allocate.
pub const MAX_TOKENS: usize = 1 << 22;

/// Writes at least `size` tokens, filling the gaps with unused ones. The error is the problem in words.
pub fn write(description: &Description, scheme: Scheme, size: usize, metadata: &mut Metadata) -> Result<(), String> {
    let Description { model, added_tokens, .. } = description;
    let ids = model.vocab.0.iter().map(|(_, id)| *id).chain(added_tokens.iter().map(|token| token.id));
    let size = size.max(ids.max().ok_or("it has no tokens")? as usize + 1);
    if size > MAX_TOKENS {
        return Err(format!("the vocabulary would have {size} tokens, and the limit is {MAX_TOKENS}"));
    }

    let mut tokens = vec![("", token_type::UNUSED); size];
    for (name, id) in &model.vocab.0 {
        let is_byte = scheme == Scheme::SentencePiece && named_byte(name).is_some();
        tokens[*id as usize] = (name, if is_byte { token_type::BYTE } else { token_type::NORMAL });
    }
    for token in added_tokens {
        let token_type = match &token.content {
            name if scheme == Scheme::SentencePiece && model.unk_token.as_ref() == Some(name) => token_type::UNKNOWN,
            name if token.special || looks_special(name) => token_type::CONTROL,
            _ => token_type::USER_DEFINED,
        };
        tokens[token.id as usize] = (&token.content, token_type);
    }

    let mut names = Strings::default();
    for (id, &(name, token_type)) in tokens.iter().enumerate() {
        match token_type {
            token_type::UNUSED => names.push(&format!("[PAD{id}]")),
            token_type::USER_DEFINED => names.push(&name.replace(SPACE, " ")),
            token_type::NORMAL if scheme == Scheme::WordPiece => {
                names.push(name.strip_prefix("##").unwrap_or(&[SPACE, name].concat()));
            }
            _ => names.push(name),
        }
    }
    metadata.insert(keys::TOKENS, names);
    metadata.insert(keys::TOKEN_TYPES, tokens.iter().map(|&(_, token_type)| token_type).collect::<Vec<_>>());

    let merges = model.merges.iter().map(|merge| merge.0.as_str());
    match scheme {
        Scheme::ByteLevel => metadata.insert(keys::MERGES, Strings::from_iter(merges)),
        Scheme::SentencePiece => metadata.insert(keys::SCORES, scores(&tokens, merges)),
        Scheme::WordPiece => {}
    }
    Ok(())
}

/// Publishers forget to flag some control tokens. These are the ones that llama.cpp's converter corrects.
fn looks_special(name: &str) -> bool {
    let between = |(start, end)| name.starts_with(start) && name.ends_with(end);
    ["<pad>", "<mask>", "<2mass>", "[@BOS@]"].contains(&name)
        || [("<|", "|>"), ("<｜", "｜>"), ("<unused", ">")].into_iter().any(between)
}

/// The merges were listed in the order of SentencePiece's scores, so a token's first merge gives its place back.
fn scores<'a>(tokens: &[(&str, i32)], merges: impl ExactSizeIterator<Item = &'a str>) -> Vec<f32> {
    let last = merges.len();
    let mut ranks = HashMap::with_capacity(last);
    for (rank, merge) in merges.enumerate() {
        ranks.entry(merge.replacen(' ', "", 1)).or_insert(rank);
    }
    tokens.iter().map(|&(name, _)| -(*ranks.get(name).unwrap_or(&last) as f32)).collect()
}
