//! What lies on the disk.

use std::fs;

use vicugna_hub::Error;

use crate::mock::{Reply, content};
use crate::{FOLDER, MODEL, World, files_under};

#[test]
fn the_layout_is_that_of_huggingface_hub() {
    // From `echo hello | git hash-object --stdin` and `printf abc | sha256sum`.
    let hello = "ce013625030ba8dba906f756967f9e9ca394464a";
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let world = World::new(&[]);
    world.mock.put("config.json", "hello\n");
    world.mock.put("tokenizer.json", "hello\n");
    world.mock.put("model.safetensors", "abc");
    let snapshot = world.fetch().unwrap();
    assert_eq!(files_under(&world.repository().join("blobs")), [abc, hello]);
    assert_eq!(fs::read_to_string(world.repository().join("refs/main")).unwrap(), world.mock.commit());
    assert_eq!(fs::read_to_string(snapshot.join("tokenizer.json")).unwrap(), "hello\n");
    assert!(world.cache().join(format!(".locks/models--owner--repo/{abc}.lock")).is_file());
    #[cfg(unix)]
    assert_eq!(fs::read_link(snapshot.join("config.json")).unwrap(), *format!("../../blobs/{hello}"));
}

#[test]
fn a_snapshot_of_plain_files_is_used_as_it_is() {
    // As other programs leave it where there are no symbolic links.
    let mut world = World::new(&[MODEL]);
    fs::create_dir_all(world.snapshot()).unwrap();
    fs::write(world.snapshot().join(MODEL), content(MODEL)).unwrap();
    for offline in [true, false] {
        world.options.offline = offline;
        world.assert_fetches_model();
    }
    assert!(world.mock.offsets().is_empty());
}

#[test]
fn a_current_cache_costs_one_request() {
    let world = World::new(&FOLDER);
    let first = world.fetch().unwrap();
    let before = world.mock.requests().len();
    assert_eq!(world.fetch().unwrap(), first);
    assert_eq!(world.mock.requests().len(), before + 1);
}

#[test]
fn a_new_commit_brings_only_what_changed() {
    let world = World::new(&FOLDER);
    let old = world.fetch().unwrap();
    world.mock.put("config.json", "{}");
    let new = world.fetch().unwrap();
    assert_eq!(fs::read(new.join("config.json")).unwrap(), b"{}");
    assert_eq!(files_under(&new), files_under(&old));
    assert_eq!(world.mock.offsets().len(), FOLDER.len() + 1);
}

#[test]
fn a_deleted_or_shortened_blob_is_fetched_again() {
    let world = World::new(&[MODEL]);
    let blob = world.fetch().unwrap().canonicalize().unwrap();
    fs::write(&blob, "short").unwrap();
    world.assert_fetches_model();
    fs::remove_file(&blob).unwrap();
    world.assert_fetches_model();
}

#[test]
fn a_cache_that_cannot_be_written_is_named() {
    let world = World::new(&[MODEL]);
    fs::write(world.cache(), "a file").unwrap();
    assert!(matches!(world.fetch(), Err(Error::Io { path, .. }) if path.starts_with(world.cache())));
}

#[test]
fn paths_in_a_listing_cannot_leave_the_snapshot() {
    let world = World::new(&[]);
    let absolute = world.home.path().join("m.gguf");
    let climbing = ["../../../../m.gguf", "a/../../m.gguf", "..\\m.gguf", ".. /m.gguf", "C:m.gguf", "\x1b[2Jm.gguf"];
    for path in climbing.into_iter().chain(absolute.to_str()) {
        world.mock.put(path, "x");
        for file in [None, Some(path)] {
            assert!(matches!(world.download("", file), Err(Error::NoMatch { .. })), "{path}");
        }
    }
    assert!(files_under(world.home.path()).is_empty());
}

#[test]
fn paths_in_an_index_cannot_leave_the_snapshot() {
    let world = World::new(&[FOLDER[0], FOLDER[1], "../x.safetensors"]);
    world.mock.put("model.safetensors.index.json", r#"{"weight_map": {"x": "../x.safetensors"}}"#);
    assert!(matches!(world.fetch(), Err(Error::Incomplete { file, .. }) if file == "../x.safetensors"));
}

#[test]
fn a_commit_or_a_blob_must_be_named_by_a_hash() {
    for field in ["\"sha\":\"", "\"oid\":\""] {
        let world = World::new(&[MODEL]);
        world.mock.alter(move |_, reply| {
            Reply::ok(String::from_utf8(reply.body).unwrap().replace(field, &format!("{field}../../../")))
        });
        assert!(matches!(world.fetch(), Err(Error::Reply { .. } | Error::Denied { .. })));
        assert!(world.mock.offsets().is_empty());
        assert!(files_under(world.home.path()).iter().all(|file| file.starts_with("模型 é/")));
    }
}
