//! A query and a document as one prompt, for a model that judges them.

use vicugna_formats::Metadata;

use crate::chat::quote::{quote, unquote};
use crate::{Chat, ChatTemplate, Encoding, Error, Message, Result, Tokenizer, keys};

/// The words that Qwen3's rerankers were trained with.
const SYSTEM: &str = "Judge whether the Document meets the requirements based on the Query and the Instruct provided. \
                      Note that the answer can only be \"yes\" or \"no\".";
const INSTRUCTION: &str = "Given a web search query, retrieve relevant passages that answer the query";

pub struct Pair {
    pub tokens: Vec<u32>,
    /// For an encoder, where the document starts.
    pub second_text: Option<usize>,
}

/// How a decoder is asked.
pub struct RankingPrompt {
    /// The model's own text around `{query}` and `{document}`.
    form: Option<String>,
}

impl Pair {
    /// `[CLS] query [SEP] document [SEP]`.
    pub fn for_encoder(tokenizer: &Tokenizer, query: &str, document: &str) -> Self {
        let mut tokens = tokenizer.encode(query, Encoding::TEXT);
        let second_text = Some(tokens.len());
        tokens.extend(tokenizer.encode_verbatim(document).into_iter().chain(tokenizer.eos()));
        Self { tokens, second_text }
    }
}

impl RankingPrompt {
    pub fn from_metadata(metadata: &Metadata) -> Result<Self> {
        Ok(Self { form: metadata.optional::<&str>(&format!("{}.rerank", keys::CHAT_TEMPLATE))?.map(String::from) })
    }

    /// The tokens for "yes" and "no".
    pub fn verdicts(tokenizer: &Tokenizer) -> Result<[u32; 2]> {
        let ids = ["yes", "no"].map(|word| tokenizer.encode_verbatim(word));
        let [[yes], [no]] = [&ids[0][..], &ids[1][..]] else { return Err(Error::NoVerdict) };
        Ok([*yes, *no])
    }

    pub fn encode(&self, tokenizer: &Tokenizer, template: &ChatTemplate, query: &str, document: &str) -> Result<Pair> {
        let tokens = if let Some(form) = &self.form {
            let [query, document] = [query, document].map(|text| quote(text, &tokenizer.control_and_markers));
            let filled =
                Vec::from_iter(form.split("{query}").map(|part| part.replace("{document}", &document))).join(&query);
            tokenizer.encode_parts(tokenizer.control_and_markers.split(&filled), unquote)
        } else {
            let question = format!("<Instruct>: {INSTRUCTION}\n<Query>: {query}\n<Document>: {document}");
            let mut chat = Chat::new(vec![Message::system(SYSTEM), Message::user(question)]);
            chat.variables.insert("enable_thinking".into(), false.into());
            template.encode(tokenizer, &chat)?
        };
        Ok(Pair { tokens, second_text: None })
    }
}
