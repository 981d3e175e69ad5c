//! llama.cpp's flags that Vicugna lacks. Those that only tune its speed or its logs are accepted, and those that
//! would change the result are refused by name. A command's own flags are looked up first.

use std::ffi::{OsStr, OsString};

use super::on_or_off;

/// Accepted. Some take `on`, `off` or `0,1` in llama-bench or in newer releases.
const SWITCHES: &str = "-fa --flash-attn --mmap --no-mmap -mmp --mlock -dio --direct-io -ndio --no-direct-io \
    --jinja --warmup --no-warmup --perf --no-perf --swa-full -kvu --kv-unified -no-kvu --no-kv-unified \
    --no-context-shift -kvo --kv-offload -nkvo --no-kv-offload --op-offload -nopo --no-op-offload --no-host \
    -cmoe --cpu-moe -cb --cont-batching -nocb --no-cont-batching -bs --backend-sampling \
    --mmproj-auto --no-mmproj --no-mmproj-auto --simple-io -co --color --spec-default --skip-chat-parsing \
    -v --verbose --log-verbose --log-colors --log-prefix --no-log-prefix --log-timestamps --no-log-timestamps \
    --log-disable --no-escape --offline --metrics --slots --ui --webui --no-ui --no-webui";

/// Accepted, with the word that follows. Drafts are here because they never change the text.
const VALUES: &str = "-t --threads -tb --threads-batch -C --cpu-mask -Cr --cpu-range --cpu-strict --prio --poll \
    -Cb --cpu-mask-batch -Crb --cpu-range-batch --cpu-strict-batch --prio-batch --poll-batch --numa \
    -lm --load-mode -lzm --lazy-mode -ngl --gpu-layers --n-gpu-layers -sm --split-mode -ts --tensor-split \
    -mg --main-gpu -ot --override-tensor -ncmoe --n-cpu-moe -ncffn --n-cpu-ffn --moe-cache-mib \
    --moe-cache-cpu-share -fit --fit -fitt --fit-target -fitc --fit-ctx -np --parallel --keep -dt --defrag-thold \
    -ctxcp --ctx-checkpoints --swa-checkpoints -cram --cache-ram --max-buffer-size -s --seed \
    --threads-http --cache-reuse -sps --slot-prompt-similarity -lv --verbosity --log-verbosity \
    --spec-type -md --model-draft --spec-draft-model --spec-draft-n-max \
    --spec-draft-n-min --spec-draft-p-min --draft --draft-n --draft-max --draft-min --draft-n-min --draft-p-min \
    -ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl";

/// Refused, whatever follows.
const UNBUILT: &str = "--lora --lora-scaled --control-vector --control-vector-scaled --control-vector-layer-range \
    --override-kv --grammar --grammar-file -j --json-schema -jf --json-schema-file --image --audio --video \
    -bf --binary-file --prompt-cache --prompt-cache-all --prompt-cache-ro --in-prefix --in-prefix-bos --in-suffix \
    -sp --special -mli --multiline-input --no-jinja --verbose-prompt --check-tensors --log-file \
    -o --output --output-file --adaptive-target --adaptive-decay \
    --hellaswag --hellaswag-tasks --winogrande --winogrande-tasks --multiple-choice --multiple-choice-tasks \
    --embedding --reranking --rerank --pooling --spm-infill \
    --ssl-key-file --ssl-cert-file --slot-save-path --sleep-idle-seconds \
    --imatrix --include-weights --exclude-weights --pure --leave-output-tensor --output-tensor-type \
    --token-embedding-type --tensor-type --tensor-type-file --prune-layers --keep-split --dry-run";

/// Refused, as is the variable `LLAMA_ARG_` + the second column, unless the value is in the third.
const SETTINGS: [Unbuilt; 20] = [
    Unbuilt("-rpc --rpc", "RPC", ""),
    Unbuilt("-mu --model-url", "MODEL_URL", ""),
    Unbuilt("-dr --docker-repo", "DOCKER_REPO", ""),
    Unbuilt("-mm --mmproj", "MMPROJ", ""),
    Unbuilt("--context-shift", "CONTEXT_SHIFT", ""),
    Unbuilt("--rope-scaling", "ROPE_SCALING_TYPE", ""),
    Unbuilt("--rope-scale", "ROPE_SCALE", ""),
    Unbuilt("--rope-freq-base", "ROPE_FREQ_BASE", "0"),
    Unbuilt("--rope-freq-scale", "ROPE_FREQ_SCALE", "0"),
    Unbuilt("--yarn-orig-ctx", "YARN_ORIG_CTX", "0"),
    Unbuilt("--yarn-ext-factor", "YARN_EXT_FACTOR", "-1"),
    Unbuilt("--yarn-attn-factor", "YARN_ATTN_FACTOR", "-1"),
    Unbuilt("--yarn-beta-slow", "YARN_BETA_SLOW", "-1"),
    Unbuilt("--yarn-beta-fast", "YARN_BETA_FAST", "-1"),
    Unbuilt("-gan --grp-attn-n", "GRP_ATTN_N", "1"),
    Unbuilt("--reasoning-format", "THINK", "none auto"),
    Unbuilt("--reasoning-budget", "THINK_BUDGET", "-1"),
    Unbuilt("--reasoning-effort", "REASONING_EFFORT", "default"),
    Unbuilt("-embd --embeddings", "", "0"),
    Unbuilt("--ppl-stride", "", "0"),
];

pub enum Foreign {
    Switch,
    Value,
    Unbuilt(Unbuilt),
}

/// A flag's spellings, its variable, and the values that ask for what Vicugna does anyway.
#[derive(Clone, Copy)]
pub struct Unbuilt(&'static str, &'static str, &'static str);

impl Unbuilt {
    pub fn check(self, name: &str, value: Option<OsString>) -> Result<(), String> {
        let Self(_, _, harmless) = self;
        let value = value.unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        match harmless {
            _ if has(harmless, value.trim()) => Ok(()),
            "" => Err(format!("{name} is not built in Vicugna yet")),
            _ => Err(format!("{name} is not built in Vicugna yet, and can only be {}", harmless.replace(' ', " or "))),
        }
    }
}

pub fn find(flag: &str) -> Option<Foreign> {
    let unbuilt = SETTINGS.into_iter().chain([Unbuilt(UNBUILT, "", "")]).find(|unbuilt| has(unbuilt.0, flag));
    (has(SWITCHES, flag).then_some(Foreign::Switch))
        .or(has(VALUES, flag).then_some(Foreign::Value))
        .or(unbuilt.map(Foreign::Unbuilt))
}

/// Whether the word after one of [`SWITCHES`] belongs to it.
pub fn is_setting(word: &OsStr) -> bool {
    word.to_string_lossy().split(',').all(|part| matches!(part, "auto" | "-1") || on_or_off(part).is_ok())
}

/// Whether llama.cpp's variables and `config.ini` would change the command's result.
pub fn runs_a_model(command: &str) -> bool {
    matches!(command, "run" | "serve" | "perplexity")
}

pub fn check_variables(command: &str, read: impl Fn(&str) -> Option<OsString>) -> Result<(), String> {
    for setting in SETTINGS.into_iter().filter(|setting| !setting.1.is_empty() && runs_a_model(command)) {
        let name = format!("LLAMA_ARG_{}", setting.1);
        let is_off = |value: &OsString| setting.2.is_empty() && on_or_off(&value.to_string_lossy()) == Ok(false);
        if let Some(value) = read(&name).filter(|value| !is_off(value)) {
            setting.check(&name, Some(value))?;
        }
    }
    Ok(())
}

fn has(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
