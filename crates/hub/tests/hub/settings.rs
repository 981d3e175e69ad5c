//! Names and environment variables.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use vicugna_hub::{Error, Hub, ModelName, Options, Token};

fn options(variables: &[(&str, &str)], home: &Path) -> Options {
    let variable = |wanted: &str| variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.into());
    Options::from_variables(variable, Some(home.to_owned()))
}

#[test]
fn the_cache_is_the_first_that_is_set() {
    let home = TempDir::new().unwrap();
    let variables = [
        ("LLAMA_CACHE", "~/a"),
        ("HF_HUB_CACHE", "~/b"),
        ("HUGGINGFACE_HUB_CACHE", "~/c"),
        ("HF_HOME", "~/d"),
        ("XDG_CACHE_HOME", "~/e"),
        ("HF_HUB_CACHE", ""),
    ];
    let expected = ["a", "b", "c", "d/hub", "e/huggingface/hub", ".cache/huggingface/hub"];
    for (first, expected) in expected.into_iter().enumerate() {
        assert_eq!(options(&variables[first..], home.path()).cache, Some(home.path().join(expected)));
    }
    assert!(matches!(Hub::new(Options::from_variables(|_| None, None)), Err(Error::NoCache)));
}

#[test]
fn the_token_comes_from_the_environment_and_then_from_its_file() {
    let home = TempDir::new().unwrap();
    assert_eq!(options(&[("HF_HOME", "~")], home.path()).token, None);
    fs::write(home.path().join("token"), "\u{feff}saved\r\n").unwrap();
    assert_eq!(options(&[("HF_HOME", "~")], home.path()).token, Token::new("saved"));
    assert_eq!(options(&[("HF_HOME", "~"), ("HF_TOKEN", "set\n")], home.path()).token, Token::new("set"));
}

#[test]
fn offline_mode_is_spelt_as_for_huggingface_hub() {
    let home = TempDir::new().unwrap();
    for (value, offline) in [("1", true), ("True", true), ("ON", true), ("yes", true), ("0", false), ("", false)] {
        assert_eq!(options(&[("HF_HUB_OFFLINE", value)], home.path()).offline, offline, "{value}");
    }
}

#[test]
fn the_endpoint_must_be_a_web_address() {
    let home = TempDir::new().unwrap();
    let both = [("HF_ENDPOINT", "https://b.test"), ("MODEL_ENDPOINT", "https://a.test/")];
    assert_eq!(options(&both, home.path()).endpoint, "https://a.test/");
    for endpoint in ["a.test", "ftp://a.test", "https://"] {
        assert!(matches!(Hub::new(options(&[("HF_ENDPOINT", endpoint)], home.path())), Err(Error::Endpoint)));
    }
}

#[test]
fn a_name_is_owner_repo_and_an_optional_tag() {
    let name: ModelName = "Owner/repo-1.7B:q4_k_m\r\n".parse().unwrap();
    assert_eq!((name.repository(), name.quant()), ("Owner/repo-1.7B", Some("Q4_K_M")));
    for spelling in ["a/b@refs/pr/1:f16", "a/b:f16@refs/pr/1"] {
        assert_eq!(spelling.parse::<ModelName>().unwrap().to_string(), "a/b@refs/pr/1:F16");
    }
    for bad in [
        "",
        "repo",
        "a/",
        "a/b/c",
        "../b",
        "a/..",
        "a--b/c",
        "a/b:",
        "a/b:../c",
        "a/b?c",
        "C:/b",
        "a/b@",
        "a/b@../c",
        "a/b@c@d",
        "a/b:c@d:e",
    ] {
        assert!(matches!(bad.parse::<ModelName>(), Err(Error::Name { .. })), "{bad}");
    }
}
