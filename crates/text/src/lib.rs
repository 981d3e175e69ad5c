//! Between text and token ids: the tokenizer and the chat template of a model's file, and the way back to a stream of
//! text.
//!
//! ```
//! use vicugna_formats::Metadata;
//! use vicugna_text::{Chat, ChatTemplate, Detokenizer, Message, Tokenizer};
//!
//! let mut metadata = Metadata::default();
//! vicugna_text::import::add_tokenizer("tests/fixtures/qwen2".as_ref(), &mut metadata)?;
//! let tokenizer = Tokenizer::from_metadata(&metadata)?;
//! let template = ChatTemplate::from_metadata(&metadata)?;
//!
//! let prompt = template.encode(&tokenizer, &Chat::new(vec![Message::user("Hi 🦀")]))?;
//!
//! let mut detokenizer = Detokenizer::default().showing_control(true);
//! let text: String = prompt.iter().map(|&id| detokenizer.push(&tokenizer, id)).collect();
//! assert_eq!(text, "<|im_start|>user\nHi 🦀<|im_end|>\n<|im_start|>assistant\n");
//! # Ok::<(), vicugna_text::Error>(())
//! ```

mod calls;
mod chat;
mod detokenizer;
mod error;
mod grammar;
pub mod import;
mod infill;
mod keys;
mod ranking;
mod reasoning;
mod reply;
mod stop;
mod thoughts;
mod tokenizer;

pub use calls::{ToolChoice, Tools};
pub use chat::{Chat, ChatTemplate, MAX_TEMPLATE_STEPS, Message};
pub use detokenizer::Detokenizer;
pub use error::{Error, Result, Warning};
pub use grammar::{Grammar, Guide, Outline};
pub use infill::Infill;
pub use ranking::{Pair, RankingPrompt};
pub use reasoning::Thinking;
pub use reply::{Part, ReplyParser};
pub use stop::StopFilter;
pub use thoughts::Thoughts;
pub use tokenizer::{Encoding, Tokenizer};
