//! The split rules of byte-level BPE, by their `tokenizer.ggml.pre` names. A new rule is one more row.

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
}

/// What a `Digits` step does in `tokenizer.json`, with `individual_digits` and without.
pub const DIGIT: &str = r"\p{N}";
pub const DIGITS: &str = r"\p{N}+";
/// What a `ByteLevel` step does.
pub const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";

const LLAMA3: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN2: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN35: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}",
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const GPT4O: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const DEEPSEEK3: [&str; 3] = [
    r"\p{N}{1,3}",
    "[\u{4E00}-\u{9FA5}\u{3040}-\u{309F}\u{30A0}-\u{30FF}]+",
    concat!(
        r##"[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"##,
        "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ),
];
const BLOOM: &str = r" ?[^(\s|.,!?…。，、।۔،)]+";
const IDEOGRAPHS: &str = "[\u{4E00}-\u{9FA5}\u{0800}-\u{4E00}\u{AC00}-\u{D7FF}]+";

const PLAIN: Rule = Rule { names: &[], patterns: &[], ignores_merges: false, adds_bos: false, composes: false };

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
    Rule { names: &["laguna"], patterns: &[r"[^\n]+|[\n]+", QWEN2], ..PLAIN },
    Rule { names: &["qwen35"], patterns: &[QWEN35], composes: true, ..PLAIN },
    Rule { names: &["tekken", "pixtral"], patterns: &[TEKKEN], ignores_merges: true, adds_bos: true, ..PLAIN },
    Rule { names: &["gpt-4o", "llama4", "kanana2", "talkie", "minimax-m2"], patterns: &[GPT4O], ..PLAIN },
    Rule { names: &["granite-embed-multi-97m", "inkling2"], patterns: &[GPT4O], ignores_merges: true, ..PLAIN },
    Rule { names: &["bloom", "poro-chat", "gpt3-finnish"], patterns: &[BLOOM], ..PLAIN },
    Rule { names: &["viking"], patterns: &[BLOOM, DIGIT], ..PLAIN },
    Rule { names: &["deepseek-v3", "hunyuan-dense", "joyai-llm", "hy_v4"], patterns: &DEEPSEEK3, ..PLAIN },
    Rule { names: &["deepseek-coder"], patterns: &[r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", IDEOGRAPHS, DIGIT], ..PLAIN },
    Rule { names: &["falcon"], patterns: &[r"[\p{P}\$\+<=>\^~\|`]+", GPT2, "[0-9][0-9][0-9]"], ..PLAIN },
];

pub fn named(name: &str) -> Option<&'static Rule> {
    RULES.iter().find(|rule| rule.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

/// All names, for an error message.
pub fn names() -> String {
    RULES.iter().flat_map(|rule| rule.names).copied().collect::<Vec<_>>().join(", ")
}
