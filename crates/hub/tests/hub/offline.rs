//! Starting without the hub.

use std::fs;
use std::time::Duration;

use vicugna_hub::Error;

use crate::mock::Reply;
use crate::{FOLDER, MODEL, World};

#[test]
fn offline_mode_opens_no_connection() {
    for files in [&[MODEL][..], &FOLDER] {
        let mut world = World::new(files);
        let path = world.fetch().unwrap();
        let connections = world.mock.connections();
        world.options.offline = true;
        assert_eq!(world.fetch().unwrap(), path);
        assert!(world.download("", Some("other.gguf")).is_err());
        assert_eq!(world.mock.connections(), connections);
    }
}

#[test]
fn a_miss_names_what_is_missing() {
    let shards = ["m-Q6_K-00001-of-00002.gguf", "m-Q6_K-00002-of-00002.gguf"];
    let mut world = World::new(&[MODEL, shards[0], shards[1]]);
    let miss = |world: &mut World, tag, what: &str| {
        world.options.offline = true;
        let expected = format!(
            "{what} is not in the cache at {}, and offline mode is on. \
             Where the hub can be reached, `vicugna pull owner/repo{tag}` gets it",
            world.cache().display()
        );
        assert_eq!(world.download(tag, None).unwrap_err().to_string(), expected);
        world.options.offline = false;
    };
    miss(&mut world, ":Q8_0", "owner/repo:Q8_0");
    world.download(":Q6_K", None).unwrap();
    miss(&mut world, ":Q8_0", "m-Q8_0.gguf of owner/repo");
    fs::remove_file(world.snapshot().join(shards[1])).unwrap();
    miss(&mut world, ":Q6_K", "m-Q6_K-00002-of-00002.gguf of owner/repo");
}

#[test]
fn a_cached_model_starts_after_one_failed_request() {
    let world = World::new(&[MODEL]);
    world.assert_fetches_model();
    for status in [Reply::NONE.status, 200, 401, 404, 429, 503] {
        world.mock.alter(move |_, _| Reply::status(status));
        let before = world.mock.requests().len();
        world.assert_fetches_model();
        assert_eq!(world.mock.requests().len(), before + 1);
    }
}

#[test]
fn a_cached_model_does_not_wait_for_a_silent_hub() {
    let mut world = World::new(&[MODEL]);
    world.assert_fetches_model();
    world.options.update_timeout = Some(Duration::from_millis(50));
    world.mock.alter(|_, _| Reply { stall: true, ..Reply::NONE });
    world.assert_fetches_model();
    world.mock.alter(|_, reply| Reply { stall: true, cut: Some(1), ..reply });
    world.assert_fetches_model();
}

#[test]
fn a_cached_model_outlives_its_removal_from_the_hub() {
    let world = World::new(&[MODEL]);
    world.assert_fetches_model();
    world.mock.remove(MODEL);
    world.assert_fetches_model();
}

#[test]
fn a_failed_update_leaves_the_older_model_usable() {
    let mut world = World::new(&[MODEL]);
    world.assert_fetches_model();
    world.mock.put(MODEL, "newer");
    world.mock.alter_files(usize::MAX, |_| Reply::status(503));
    assert!(matches!(world.fetch(), Err(Error::Status { status: 503, .. })));
    world.options.offline = true;
    world.assert_fetches_model();
}

#[test]
fn an_absent_model_and_an_absent_hub_are_both_named() {
    let world = World::new(&[MODEL]);
    world.mock.alter(|_, _| Reply::NONE);
    let message = world.failure();
    assert!(message.starts_with("owner/repo is not in the cache"), "{message}");
    assert!(message.contains("the connection to 127.0.0.1 failed"), "{message}");
}

#[test]
fn one_who_wants_the_newest_hears_of_a_refusal() {
    let mut world = World::new(&[MODEL]);
    world.assert_fetches_model();
    world.options.update_timeout = None;
    world.mock.alter(|_, _| Reply::status(401));
    assert!(matches!(world.fetch(), Err(Error::Denied { .. })));
    world.options.offline = true;
    world.assert_fetches_model();
}
