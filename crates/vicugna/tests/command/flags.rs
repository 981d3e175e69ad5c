use crate::{CHAT, Outcome, SKY, SKY_ANSWER, greedy, reported, vicugna};

#[test]
fn flags_are_read_as_llama_cpp_reads_them() {
    let flags =
        ["-n", "2", "--n_predict", "-1", "--top_k=5", "-ub", "7", "-t", "-1", "-c", "0", "-p", "-hf", "-p", SKY];
    assert_eq!(greedy(&flags).stdout(), SKY_ANSWER);
    assert_eq!(greedy(&["--display-prompt", "-n", "0", "-p", "--help"]).stdout(), "--help\n");
    for command in ["cli", "client", "completion", "complete"] {
        assert_eq!(vicugna(&[command, "-m", CHAT, "--temp", "0", "-st", "-p", SKY]).stdout(), SKY_ANSWER);
    }
}

#[test]
fn tuning_flags_without_a_meaning_here_are_accepted() {
    let flags = "-fa -ngl 99 -fa on --no-mmap --mlock --jinja -tb 4 --draft-max 8 -dev none --spec-type none -v -fa";
    assert_eq!(vicugna(&["run", "--temp", "0", "-p", SKY]).args(flags.split(' ')).arg(CHAT).stdout(), SKY_ANSWER);
}

#[test]
fn flags_that_would_change_the_answer_are_refused_by_name() {
    greedy(&["-p", SKY, "-ctk", "q5_1"]).fails(2, &["q5_1", "f16"]);
    greedy(&["-p", SKY]).env("LLAMA_ARG_MMPROJ", "a").fails(2, &["LLAMA_ARG_MMPROJ"]);
    vicugna(&["bench", CHAT, "--rope-scale", "2"]).fails(2, &["--rope-scale", "not built"]);
    assert_eq!(greedy(&["-p", SKY]).env("LLAMA_ARG_CONTEXT_SHIFT", "0").stdout(), SKY_ANSWER);
}

#[test]
fn wrong_usage_exits_with_2() {
    greedy(&["-nt", "1"]).fails(2, &["-nt"]);
    greedy(&["--promt", "a"]).fails(2, &["--promt", "--prompt"]);
    greedy(&["-p"]).fails(2, &["-p needs a value"]);
    greedy(&["-m", CHAT, "-p", SKY]).fails(2, &["--model"]);
    vicugna(&["-hf", "owner/repo"]).fails(2, &["command"]);
    vicugna(&["rum"]).fails(2, &["run"]);
    vicugna(&[]).fails(2, &["Usage"]);
}

#[test]
fn variables_fill_in_what_is_not_typed() {
    let run = |words: &[&str]| {
        let mut command = vicugna(&[&["run", "-p", SKY], words].concat());
        command.envs([("LLAMA_ARG_TEMPERATURE", "0"), ("LLAMA_ARG_N_PREDICT", "3"), ("LLAMA_ARG_THREADS", "")]);
        command
    };
    assert_eq!(reported(&run(&[]).env("LLAMA_ARG_MODEL", CHAT).both().1, "reply"), 3);
    assert_eq!(run(&[CHAT, "-n", "-1"]).env("LLAMA_ARG_HF_REPO", "owner/repo").stdout(), SKY_ANSWER);
    run(&[CHAT]).env("LLAMA_ARG_CTX_SIZE", "many").fails(2, &["many", "LLAMA_ARG_CTX_SIZE"]);

    assert_eq!(run(&[CHAT]).env("LLAMA_ARG_SHOW_TIMINGS", "Disabled").both().1, "");
    assert_eq!(run(&[CHAT]).env("LLAMA_ARG_NO_SHOW_TIMINGS", "1").both().1, "");
    assert_ne!(run(&[CHAT, "--show-timings"]).env("LLAMA_ARG_NO_SHOW_TIMINGS", "1").both().1, "");
}

#[test]
fn help_shows_the_spellings_that_users_type() {
    for words in [["run", "--help"], ["run", "-h"], ["help", "run"]] {
        let help = vicugna(&words).stdout();
        for spelling in ["-hf, -hfr, --hf-repo MODEL", "-no-cnv", "-sys, --system-prompt", "[LLAMA_ARG_CTX_SIZE]"] {
            assert!(help.contains(spelling), "{spelling} is not in {help}");
        }
    }
    assert_eq!(vicugna(&["version"]).stdout(), concat!("vicugna ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[cfg(unix)]
#[test]
fn a_link_with_one_of_llama_cpps_names_is_that_command() {
    let folder = crate::Folder::new();
    let link = |name: &str| {
        std::os::unix::fs::symlink(crate::BINARY, folder.path(name)).unwrap();
        crate::isolated(folder.path(name))
    };
    for name in ["llama-cli", "llama-completion"] {
        assert_eq!(link(name).args(["-m", CHAT, "--temp", "0", "-p", SKY]).stdout(), SKY_ANSWER);
    }
    for command in ["bench", "quantize", "perplexity", "tokenize"] {
        let help = link(&format!("llama-{command}")).arg("--help").stdout();
        assert!(help.contains(&format!("vicugna {command}")), "{help}");
    }
}

#[test]
fn completions_have_the_flags_as_they_are_typed() {
    for shell in ["bash", "Zsh", "fish", "powershell", "elvish"] {
        let script = vicugna(&["completions", shell]).stdout();
        assert!(["perplexity", "ctx-size", "no-repack"].iter().all(|word| script.contains(word)), "{shell}");
        assert!(!script.contains("!--") && !script.contains("---"), "{shell}");
    }
}
