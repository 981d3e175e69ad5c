//! From one cache to another.

use std::fs;
use std::io::Read;

use serde_json::Value;
use vicugna_hub::{Error, Result};

use crate::mock::content;
use crate::{FOLDER, MODEL, World, archive, files_under, model, page};

fn source() -> (World, Vec<u8>) {
    let world = World::new(&[&FOLDER[..], &["index.html", "模型/é.js"]].concat());
    world.download("@v1", None).and_then(|_| world.page()).unwrap();
    let (chosen, mut bundle) =
        ([model("@v1"), page()].map(|wanted| world.store().locate(&wanted).unwrap()), Vec::new());
    world.store().export(&chosen, &mut bundle, &mut |_| {}).unwrap();
    (world, bundle)
}

fn import(world: &World, bundle: &[u8]) -> Result<Vec<String>> {
    world.store().import(bundle, &mut |_| {})
}

fn contents(world: &World) -> Vec<(String, Vec<u8>)> {
    let files =
        files_under(world.cache()).into_iter().filter(|file| !file.ends_with(".lock") && !file.contains("/trees/"));
    files.map(|file| (file.clone(), fs::read(world.cache().join(file)).unwrap())).collect()
}

#[test]
fn an_imported_cache_is_the_one_that_was_exported() {
    let ((source, bundle), mut target) = (source(), World::new(&[]));
    for _ in 0..2 {
        assert_eq!(import(&target, &bundle).unwrap(), ["owner/repo@v1", "--ui-from owner/repo"]);
        assert!(contents(&target) == contents(&source));
    }
    target.options.offline = true;
    assert_eq!(fs::read(&target.page().unwrap()["模型/é.js"]).unwrap(), content("模型/é.js"));
}

/// Later releases must still read it.
#[test]
fn a_bundle_of_version_1_is_read() {
    let (commit, mut world) = ("c".repeat(40), World::new(&[]));
    // From `printf abc | sha256sum`.
    let manifest = format!(
        r#"{{"format": "vicugna-bundle", "version": 1, "items": [{{"name": "n", "repository": "owner/repo", "revision": "main",
        "commit": "{commit}", "files": [{{"path": "repo-Q8_0.gguf", "size": 3, "kind": "quantized",
        "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}}]}}]}}"#
    );
    let member = format!("models--owner--repo/vicugna/{commit}/repo-Q8_0.gguf");
    import(&world, &archive(&[("./manifest.json", manifest.as_bytes()), (&member, b"abc")])).unwrap();
    world.options.offline = true;
    assert_eq!(world.listed(), ["R:Q8_0"]);
}

#[test]
fn a_damaged_bundle_changes_nothing() {
    let ((_, bundle), target) = (source(), World::new(&[MODEL]));
    target.fetch().unwrap();
    let before = contents(&target);
    for at in (0..bundle.len() - 3000).step_by(4099) {
        assert!(matches!(import(&target, &bundle[..at]), Err(Error::Bundle(_))), "cut at {at}");
    }
    let mut flipped = bundle.clone();
    flipped[bundle.len() - 9000] ^= 1;
    assert!(import(&target, &flipped).unwrap_err().to_string().contains("does not have its hash"));
    assert!(import(&target, &b"<html>".repeat(999)).unwrap_err().to_string().contains("no tar file"));
    assert!(contents(&target) == before);
}

#[test]
fn a_manifest_cannot_lead_out_of_the_cache() {
    let ((_, bundle), target, mut json) = (source(), World::new(&[]), Vec::new());
    tar::Archive::new(&bundle[..]).entries().unwrap().next().unwrap().unwrap().read_to_end(&mut json).unwrap();
    for (pointer, value, words) in [
        ("/version", Value::from(2), "version 2"),
        ("/items/0/files/0/path", "../../../../a".into(), "not allowed"),
        ("/items/0/repository", "../a".into(), "wrong repository"),
        ("/items/0/revision", "../../a".into(), "wrong repository"),
        ("/items/0/commit", "..".into(), "wrong repository"),
        ("/items/0/name", "unchanged".into(), r#""../a" is not as"#),
    ] {
        let mut manifest: Value = serde_json::from_slice(&json).unwrap();
        *manifest.pointer_mut(pointer).unwrap() = value;
        let refusal = import(&target, &archive(&[("manifest.json", manifest.to_string().as_bytes()), ("../a", b"a")]))
            .unwrap_err();
        assert!(refusal.to_string().contains(words), "{refusal}");
    }
    assert_eq!(files_under(target.home.path()).len(), 1);
}

#[test]
fn a_clash_with_the_last_file_undoes_all_before_it() {
    let ((source, bundle), target) = (source(), World::new(&[MODEL]));
    target.fetch().unwrap();
    let clash = target.repository().join("snapshots").join(source.mock.commit());
    fs::create_dir_all(&clash).and_then(|()| fs::write(clash.join("index.html"), "mine")).unwrap();
    let before = contents(&target);
    assert!(import(&target, &bundle).unwrap_err().to_string().contains("with other content"));
    assert!(contents(&target) == before);
}

#[test]
fn a_file_that_has_rotted_in_the_cache_is_not_exported() {
    for file in ["model.safetensors", "config.json"] {
        let (world, _) = source();
        fs::write(world.snapshot().join(file), content("other")).unwrap();
        let held = world.store().locate(&model("@v1")).unwrap();
        assert!(matches!(world.store().export(&[held], Vec::new(), &mut |_| {}), Err(Error::Damaged { .. })));
    }
}
