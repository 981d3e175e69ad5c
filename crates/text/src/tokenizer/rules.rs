//! The split rules of BPE, by their `tokenizer.ggml.pre` names. A new rule is one more row.

use super::patterns::*;

/// How a family of vocabularies cuts text into the words that merges stay within.
pub struct Rule {
    /// An imported tokenizer gets the first.
    pub names: &'static [&'static str],
    /// Each cuts the pieces that the one before left. They are spelled as in the publisher's `tokenizer.json`, which is
    /// how an import finds its row.
    pub patterns: &'static [&'static str],
    /// A word that is in the vocabulary is that token, whatever the merges would make of it.
    pub ignores_merges: bool,
    /// Holds if the file does not say.
    pub adds_bos: bool,
    /// Whether text is brought to Unicode's NFC first. Holds if the file does not say.
    pub composes: bool,
    /// Any further change to the text before it is cut.
    pub prepare: Option<fn(&str) -> String>,
    pub spelling: Spelling,
}

/// How tokens spell text.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// With a letter for each byte.
    Bytes,
    /// As it is, with the unknown token for what has none.
    Characters,
    /// With SentencePiece's sign for a space, and tokens such as `<0x0A>` for what has none.
    Spaces,
    /// The same, but white space only parts the words.
    Words,
}

const PLAIN: Rule = Rule {
    names: &[],
    patterns: &[],
    ignores_merges: false,
    adds_bos: false,
    composes: false,
    prepare: None,
    spelling: Spelling::Bytes,
};
const SPACES: Rule = Rule { patterns: &[LINES], spelling: Spelling::Spaces, ..PLAIN };

pub const RULES: &[Rule] = &[
    Rule { names: &["default"], patterns: &[r"[\p{P}\$\+<=>\^~\|]+", GPT2, DIGITS, "[0-9][0-9][0-9]"], ..PLAIN },
    Rule {
        names: &[
            "gpt-2",
            "phi-2",
            "gigachat",
            "mellum",
            "exaone4",
            "a.x-4.0",
            "modern-bert",
            "jais",
            "trillion",
            "granite-docling",
            "jina-es",
            "jina-de",
            "jina-v2-es",
            "jina-v2-de",
            "jina-v1-en",
            "jina-v2-code",
            "roberta-bpe",
        ],
        patterns: &[GPT2],
        ..PLAIN
    },
    Rule { names: &["olmo", "mpt"], patterns: &[GPT2], composes: true, ..PLAIN },
    Rule {
        names: &["smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b", "mellum2"],
        patterns: &[DIGIT, GPT2],
        ..PLAIN
    },
    Rule {
        names: &["llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "lfm2", "midm-2.0", "jina-v5-nano"],
        patterns: &[LLAMA3],
        ignores_merges: true,
        adds_bos: true,
        ..PLAIN
    },
    Rule { names: &["smaug-bpe", "dbrx", "chatglm-bpe"], patterns: &[LLAMA3], ..PLAIN },
    Rule { names: &["glm4", "glm5"], patterns: &[LLAMA3], ignores_merges: true, ..PLAIN },
    Rule { names: &["qwen2", "deepseek-r1-qwen"], patterns: &[QWEN2], composes: true, ..PLAIN },
    Rule {
        names: &["stablelm2", "hunyuan", "solar-open", "megrez", "grok-2", "kormo", "f2llmv2", "domyn-edge"],
        patterns: &[QWEN2],
        ..PLAIN
    },
    Rule { names: &["laguna"], patterns: &[LINES, QWEN2], ..PLAIN },
    Rule { names: &["qwen35"], patterns: &[QWEN35], composes: true, ..PLAIN },
    Rule { names: &["tekken", "pixtral"], patterns: &[TEKKEN], ignores_merges: true, adds_bos: true, ..PLAIN },
    Rule { names: &["gpt-4o", "llama4", "kanana2", "talkie", "minimax-m2"], patterns: &[GPT4O], ..PLAIN },
    Rule { names: &["granite-embed-multi-97m", "inkling2"], patterns: &[GPT4O], ignores_merges: true, ..PLAIN },
    Rule { names: &["bloom", "poro-chat", "gpt3-finnish"], patterns: &[BLOOM], ..PLAIN },
    Rule { names: &["viking"], patterns: &[BLOOM, DIGIT], ..PLAIN },
    Rule { names: &["deepseek-v3", "hunyuan-dense", "joyai-llm", "hy_v4"], patterns: &DEEPSEEK3, ..PLAIN },
    Rule { names: &["deepseek-coder"], patterns: &[r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", IDEOGRAPHS, DIGIT], ..PLAIN },
    Rule { names: &["falcon"], patterns: &[r"[\p{P}\$\+<=>\^~\|`]+", GPT2, "[0-9][0-9][0-9]"], ..PLAIN },
    Rule { names: &["deepseek-llm"], patterns: &DEEPSEEK_LLM, ..PLAIN },
    Rule { names: &["flint"], patterns: &[DEEPSEEK3[0], DEEPSEEK3[1], FLINT], ..PLAIN },
    Rule { names: &["spark2_5"], patterns: &[DEEPSEEK3[0], DEEPSEEK3[1], SPARK, DIGIT], ..PLAIN },
    Rule { names: &["afmoe"], patterns: &[THREES, AFMOE_SCRIPTS, DEEPSEEK3[2]], ..PLAIN },
    Rule { names: &["minicpm5"], patterns: &[DEEPSEEK3[0], MINICPM5], ignores_merges: true, ..PLAIN },
    Rule { names: &["youtu"], patterns: &[YOUTU_SCRIPTS, YOUTU], ignores_merges: true, ..PLAIN },
    Rule { names: &["bailingmoe", "bailingmoe2", "llada-moe"], patterns: &[BAILING], ..PLAIN },
    Rule { names: &["seed-coder"], patterns: &[SEED_CODER], ..PLAIN },
    Rule { names: &["exaone-moe"], patterns: &[EXAONE_MOE], ..PLAIN },
    Rule { names: &["k2-horizon"], patterns: &[K2_HORIZON], ..PLAIN },
    Rule { names: &["kimi-k2"], patterns: &[KIMI_K2], ..PLAIN },
    Rule { names: &["jais-2"], patterns: &[JAIS2], ..PLAIN },
    Rule { names: &["ufakzeka"], patterns: &[UFAKZEKA], ..PLAIN },
    Rule { names: &["zonos3"], patterns: &[ZONOS3], ..PLAIN },
    Rule { names: &["superbpe"], patterns: &[THREES], ..PLAIN },
    Rule { names: &["tiny_aya", "cohere2moe"], patterns: &[THREES, GPT4O], ..PLAIN },
    Rule { names: &["chameleon"], patterns: &CHAMELEON, adds_bos: true, ..PLAIN },
    Rule {
        names: &["tekken-num3"],
        patterns: &[TEKKEN_NUMBERS, THREES],
        ignores_merges: true,
        adds_bos: true,
        ..PLAIN
    },
    Rule {
        names: &["nemotron-3.5-embed"],
        patterns: &[TEKKEN],
        ignores_merges: true,
        adds_bos: true,
        prepare: Some(|text| text.replace("[\u{200C}", "[").replace("<\u{200C}", "<")),
        ..PLAIN
    },
    Rule { names: &["gemma4", "granite-embed-multi-311m"], adds_bos: true, ..SPACES },
    Rule { names: &["sarvam-moe", "domyn-small"], ..SPACES },
    Rule { names: &["mmbert"], patterns: &[LINES, " [^ ]*"], prepare: Some(space_before_lines), ..SPACES },
    Rule { names: &["whitespace"], patterns: &[r"\S+"], spelling: Spelling::Words, ..PLAIN },
    Rule {
        names: &["soprano"],
        patterns: &[DIGIT, r"\s+|[\p{L}\p{N}_]+|[^\p{L}\p{N}_\s]+"],
        prepare: Some(lower_with_single_spaces),
        spelling: Spelling::Characters,
        ..PLAIN
    },
];

fn space_before_lines(text: &str) -> String {
    text.split_inclusive('\n').flat_map(|line| [if line.starts_with([' ', '\n']) { "" } else { " " }, line]).collect()
}

fn lower_with_single_spaces(text: &str) -> String {
    let mut letters = Vec::from_iter(text.chars().map(|letter| if letter.is_whitespace() { ' ' } else { letter }));
    letters.dedup_by(|next, last| (*next, *last) == (' ', ' '));
    letters.into_iter().flat_map(char::to_lowercase).collect()
}

pub fn named(name: &str) -> Option<&'static Rule> {
    RULES.iter().find(|rule| rule.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

/// All names, for an error message.
pub fn names() -> String {
    RULES.iter().flat_map(|rule| rule.names).copied().collect::<Vec<_>>().join(", ")
}
