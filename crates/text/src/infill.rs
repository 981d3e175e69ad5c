//! Prompts for filling in the middle of a file, in the repository form of Qwen2.5-Coder and StarCoder2.

use vicugna_formats::Metadata;

use crate::tokenizer::vocabulary::Vocabulary;
use crate::{Error, Result, Tokenizer, keys};

/// The most tokens around the cursor, three quarters of them before it. They are new with each key stroke.
const WINDOW: usize = 2048;
/// The room for the reply is fixed, since editors warm the cache with a request for none.
const REPLY: usize = 512;

/// The keys that name each token, and its names where none does.
#[rustfmt::skip]
const TOKENS: [(&[&str], &str); 5] = [
    (&[keys::INFILL_PREFIX, "tokenizer.ggml.prefix_token_id"],
     "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> <|code_prefix|> <|prefix|>"),
    (&[keys::INFILL_SUFFIX, "tokenizer.ggml.suffix_token_id"],
     "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> <|code_suffix|> <|suffix|>"),
    (&[keys::INFILL_MIDDLE, "tokenizer.ggml.middle_token_id"],
     "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> <|code_middle|> <|middle|>"),
    (&[keys::INFILL_REPOSITORY], "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>"),
    (&[keys::INFILL_SEPARATOR], "<|file_sep|>"),
];

#[derive(Clone, Copy)]
pub struct InfillTokens {
    prefix: u32,
    suffix: u32,
    middle: u32,
    repository: Option<u32>,
    file: Option<u32>,
}

impl InfillTokens {
    pub fn find(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Option<Self>> {
        let mut ids = [None; 5];
        for (id, (keys, names)) in ids.iter_mut().zip(TOKENS) {
            for key in keys {
                *id = id.or(vocabulary.declared(metadata, key)?);
            }
            *id = id.or_else(|| names.split(' ').find_map(|name| vocabulary.id(name)));
        }
        let [Some(prefix), Some(suffix), Some(middle), repository, file] = ids else { return Ok(None) };
        Ok(Some(Self { prefix, suffix, middle, repository, file }))
    }
}

/// A place in a file. All of it is text: the name of a token in it is not that token.
#[derive(Clone, Debug, Default)]
pub struct Infill {
    pub before: String,
    /// What is typed of the cursor's line, which follows `before`.
    pub line: String,
    pub after: String,
    /// Parts of other files, each with its file's name. Later ones matter more.
    pub others: Vec<(String, String)>,
}

impl Infill {
    /// A prompt that leaves some of the `context` for the reply. What lies farthest from the cursor is left out.
    pub fn encode(&self, tokenizer: &Tokenizer, context: usize) -> Result<Vec<u32>> {
        let (tokens, encode) = (tokenizer.infill.ok_or(Error::NoInfill)?, |text: &str| tokenizer.encode_verbatim(text));
        let heading = |token: u32, name: &str| [vec![token], encode(&format!("{name}\n"))].concat();
        let mut others = tokens.repository.map(|token| heading(token, "myproject")).unwrap_or_default();
        for (name, text) in &self.others {
            others.extend(tokens.file.map_or_else(|| encode("\n\n--- snippet ---\n\n"), |token| heading(token, name)));
            others.extend(encode(text));
        }
        others.extend(tokens.file.map(|token| heading(token, "filename")).unwrap_or_default());

        let room = context - REPLY.min(context / 4);
        let (window, [before, line, after]) =
            (WINDOW.min(room), [&self.before, &self.line, &self.after].map(|text| encode(text)));
        let after = &after[..after.len().min((window / 4).saturating_sub(2 + line.len()))];
        let near = [&[tokens.prefix], last(&before, window / 4 * 3), &line, &[tokens.suffix], after, &[tokens.middle]]
            .concat();
        // A cut that does not move with the cursor keeps them in the cache, but a small context has no room to spare.
        let taken = if room > 2 * WINDOW { WINDOW.max(near.len()) } else { near.len() };
        let mut prompt = [last(&others, room.saturating_sub(taken)), &near].concat();
        tokenizer.add_bos(&mut prompt);
        Ok(prompt)
    }
}

fn last(tokens: &[u32], count: usize) -> &[u32] {
    &tokens[tokens.len().saturating_sub(count)..]
}
