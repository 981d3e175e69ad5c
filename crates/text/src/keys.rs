//! The GGUF keys that describe a tokenizer.

pub const MODEL: &str = "tokenizer.ggml.model";
pub const PRE: &str = "tokenizer.ggml.pre";
pub const TOKENS: &str = "tokenizer.ggml.tokens";
pub const TOKEN_TYPES: &str = "tokenizer.ggml.token_type";
pub const SCORES: &str = "tokenizer.ggml.scores";
pub const MERGES: &str = "tokenizer.ggml.merges";

pub const BOS: &str = "tokenizer.ggml.bos_token_id";
pub const EOS: &str = "tokenizer.ggml.eos_token_id";
pub const END_OF_TURN: &str = "tokenizer.ggml.eot_token_id";
pub const END_OF_MESSAGE: &str = "tokenizer.ggml.eom_token_id";
pub const UNKNOWN: &str = "tokenizer.ggml.unknown_token_id";
/// The misspelling is the format's.
pub const SEPARATOR: &str = "tokenizer.ggml.seperator_token_id";
pub const PADDING: &str = "tokenizer.ggml.padding_token_id";
pub const MASK: &str = "tokenizer.ggml.mask_token_id";
pub const INFILL_PREFIX: &str = "tokenizer.ggml.fim_pre_token_id";
pub const INFILL_SUFFIX: &str = "tokenizer.ggml.fim_suf_token_id";
pub const INFILL_MIDDLE: &str = "tokenizer.ggml.fim_mid_token_id";
pub const INFILL_PADDING: &str = "tokenizer.ggml.fim_pad_token_id";
pub const INFILL_REPOSITORY: &str = "tokenizer.ggml.fim_rep_token_id";
pub const INFILL_SEPARATOR: &str = "tokenizer.ggml.fim_sep_token_id";

pub const ADD_BOS: &str = "tokenizer.ggml.add_bos_token";
pub const ADD_EOS: &str = "tokenizer.ggml.add_eos_token";
pub const ADD_SPACE_PREFIX: &str = "tokenizer.ggml.add_space_prefix";
pub const PREPEND_SCHEME: &str = "tokenizer.ggml.metaspace.prepend_scheme";
pub const CLEAN_SPACES: &str = "tokenizer.ggml.clean_spaces";
pub const NFC: &str = "tokenizer.ggml.normalizer.nfc";
pub const LOWERCASE: &str = "tokenizer.ggml.normalizer.lowercase";
pub const STRIP_ACCENTS: &str = "tokenizer.ggml.normalizer.strip_accents";

/// The default template. Others are under this key, a dot and their name.
pub const CHAT_TEMPLATE: &str = "tokenizer.chat_template";
pub const CHAT_TEMPLATE_NAMES: &str = "tokenizer.chat_templates";
