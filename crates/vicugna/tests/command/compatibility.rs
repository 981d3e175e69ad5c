//! Every flag of llama.cpp that people rely on is built, accepted as having no meaning here, or refused by name.

use crate::{Folder, Outcome, SKY, greedy, reported, vicugna};

/// Each entry is a flag's spellings, with a value after `=` if it takes one.
const BUILT: &str = "-dev,--device=none -m,--model=absent.gguf -hf,--hf-repo=absent.gguf -hff,--hf-file=a.gguf -hft,--hf-token=t --offline \
    -ngl,--n-gpu-layers=all -sm,--split-mode=layer -ts,--tensor-split=1,1 -mg,--main-gpu=0 -ot,--override-tensor=exps=CPU \
    -cmoe,--cpu-moe -ncmoe,--n-cpu-moe=1 -fit,--fit=on -fitt,--fit-target=1024 --override-kv=a=int:1 --lora=a --lora-scaled=a:0.5 \
    -lm,--load-mode=mlock --mlock -c,--ctx-size=0 -n,--n-predict=-1 -b,--batch-size=2048 \
    -ub,--ubatch-size=512 -ctk,--cache-type-k,-ctv,--cache-type-v=f16 --context-shift --rope-scaling=yarn --rope-scale=2 \
    -t,--threads=-1 --chat-template=chatml --chat-template-file=absent.jinja --chat-template-kwargs={} -rea,--reasoning=auto \
    --reasoning-budget=9 --reasoning-effort=low --spec-type=ngram-mod -md,--spec-draft-model=absent.gguf \
    --spec-draft-n-max,--draft-max=3 -j,--json-schema={} --grammar=root::=. --grammar-file=absent.gbnf -s,--seed=-1 \
    --temp=0.8 --top-k=40 --top-p=.95 --min-p=.05 --repeat-penalty=1 --presence-penalty,--frequency-penalty=0";
const BUILT_FOR_SERVE: &str = "--host=127.0.0.1 --port=0 -np,--parallel=4 -a,--alias=a --api-key=k --api-key-file=absent.txt \
    --no-ui,--no-webui --embeddings --pooling=mean --reranking -cram,--cache-ram=8192 -to,--timeout=3600 --reasoning-format=none \
    --models-dir=absent --models-preset=absent.ini --models-max=4 --path=absent --api-prefix=/a";
const BUILT_FOR_RUN: &str = "-p,--prompt=a -f,--file=absent.txt -sys,--system-prompt=a -st,--single-turn -no-cnv";

const ACCEPTED: &str = "--no-mmproj -fa -fa,--flash-attn=auto --swa-full -tb,--threads-batch=2 \
    --numa=distribute --jinja -kvu,--kv-unified --metrics \
    -ctxcp,--ctx-checkpoints=32 --cache-reuse=256 -v --mmap,--no-mmap --draft-min=0";

const REFUSED: &str = "-mu,--model-url=a -mm,--mmproj=a --sleep-idle-seconds=9 --image=a";

fn each(list: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    list.split_whitespace().flat_map(|entry| {
        let (spellings, value) =
            entry.split_once('=').map_or((entry, None), |(spellings, value)| (spellings, Some(value)));
        spellings.split(',').map(move |flag| (flag, value))
    })
}

#[test]
fn each_flag_is_built_accepted_or_refused_by_name() {
    for (command, own) in [(["serve", "--port", "0"], BUILT_FOR_SERVE), (["run", "-p", "a"], BUILT_FOR_RUN)] {
        let help = vicugna(&[command[0], "--help"]).stdout();
        let entries = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        let listed = Vec::from_iter(
            entries.flat_map(|line| line.split([' ', ',']).take_while(|word| word.is_empty() || word.starts_with('-'))),
        );
        let start = |flag: &str, value: Option<&str>| {
            let model = match flag {
                "-m" | "--model" | "-hf" | "--hf-repo" | "--models-dir" | "--models-preset" => None,
                "-hff" | "--hf-file" => Some("absent/absent:Q8_0"),
                _ => Some("absent.gguf"),
            };
            vicugna(&Vec::from_iter(command.into_iter().chain(model).chain([flag]).chain(value)))
        };
        // Status 1 means that the flags were read, and that a file was then looked for.
        for (flag, value) in each(BUILT).chain(each(own)) {
            assert!(listed.contains(&flag), "{flag} is not in the help of {command:?}");
            start(flag, value).fails(1, &["absent"]);
        }
        for (flag, value) in each(ACCEPTED) {
            assert!(!listed.contains(&flag), "{flag} is built");
            start(flag, value).fails(1, &["absent.gguf"]);
        }
        for flag in ["-cl", "--cache-list"] {
            assert_eq!(start(flag, None).stdout(), vicugna(&["list"]).stdout());
        }
        assert!(start("--list-devices", None).stdout().starts_with("cpu "));
        for (flag, value) in each(REFUSED) {
            start(flag, value).fails(2, &[&format!("{flag} is not built")]);
        }
    }
}

#[cfg(unix)]
#[test]
fn config_ini_comes_after_the_command_line_and_the_variables() {
    let folder = Folder::new();
    let tokens = |flags: &[&str], variable| {
        let mut command = greedy(&[&["-p", SKY], flags].concat());
        reported(
            &command.env("XDG_CONFIG_HOME", folder.path("")).env("LLAMA_ARG_N_PREDICT", variable).both().1,
            "reply",
        )
    };
    folder.write("llama.cpp/config.ini", "port = 1\nngl = 99\n[*]\nn-predict = 2\n[other-model]\nn = 9\n");
    assert_eq!([tokens(&[], ""), tokens(&[], "3"), tokens(&["-n", "4"], "3")], [2, 3, 4]);
    folder.write("llama.cpp/config.ini", "mmproj = a.gguf\n");
    greedy(&["-p", SKY]).env("XDG_CONFIG_HOME", folder.path("")).fails(2, &["config.ini", "mmproj is not built"]);
}
