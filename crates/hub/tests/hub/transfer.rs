//! Bad connections and bad bytes.

use std::fs;
use std::time::Duration;

use vicugna_hub::{Error, Hub, Progress};

use crate::mock::{Reply, SIZE, content};
use crate::{MODEL, World, files_under};

const HALF: usize = SIZE / 2;

fn cut(length: usize) -> impl Fn(Reply) -> Reply {
    move |reply| Reply { cut: Some(length), ..reply }
}

/// A world in which an earlier run gave up half way.
fn interrupted() -> World {
    let world = World::new(&[MODEL]);
    world.mock.alter_files(usize::MAX, |reply| if reply.status == 200 { cut(HALF)(reply) } else { Reply::status(400) });
    assert!(matches!(world.fetch(), Err(Error::Status { status: 400, .. })));
    assert!(files_under(&world.snapshot()).is_empty());
    world.mock.alter(|_, reply| reply);
    world
}

#[test]
fn a_dropped_connection_resumes_and_progress_says_so() {
    let world = World::new(&[MODEL]);
    world.mock.alter_files(1, cut(HALF));
    let hub = Hub::new(world.options.clone()).unwrap();
    let (mut done_so_far, mut retried_at) = (0, Vec::new());
    let path = hub.find(&crate::model(""), &mut |_| {}).unwrap().download(&mut |progress| match progress {
        Progress::Downloading { file: MODEL, done, total } if done >= done_so_far && total == SIZE as u64 => {
            done_so_far = done;
        }
        Progress::Retrying { file: MODEL, .. } => retried_at.push(done_so_far),
        _ => panic!("unexpected {progress:?}"),
    });
    assert!(fs::read(path.unwrap()).unwrap() == content(MODEL));
    assert_eq!((done_so_far, retried_at), (SIZE as u64, vec![HALF as u64]));
    assert_eq!(world.mock.offsets(), [0, HALF]);
}

#[test]
fn a_silent_connection_counts_as_dropped() {
    let mut world = World::new(&[MODEL]);
    world.options.stall_timeout = Duration::from_secs(1);
    world.mock.alter_files(1, |reply| Reply { stall: true, ..cut(HALF)(reply) });
    world.assert_fetches_model();
    assert_eq!(world.mock.offsets().last(), Some(&HALF));
}

#[test]
fn retries_go_on_only_while_they_get_further() {
    let world = World::new(&[MODEL]);
    world.mock.alter_files(usize::MAX, cut(SIZE / 10));
    world.assert_fetches_model();

    let world = World::new(&[MODEL]);
    world.mock.alter_files(usize::MAX, cut(0));
    assert!(world.failure().contains("m-Q8_0.gguf was cut short"));
    assert_eq!(world.mock.offsets(), [0; 5]);
}

#[test]
fn a_later_run_resumes() {
    let world = interrupted();
    world.assert_fetches_model();
    assert_eq!(world.mock.offsets(), [0, HALF, HALF]);
}

#[test]
fn an_ignored_range_starts_the_file_again() {
    let world = interrupted();
    world.mock.alter_files(1, |_| Reply::ok(content(MODEL)));
    world.assert_fetches_model();
    assert_eq!(world.mock.offsets(), [0, HALF, HALF]);
}

#[test]
fn a_damaged_partial_file_is_replaced() {
    for length in [HALF, SIZE, SIZE + 1] {
        let world = interrupted();
        let blobs = world.repository().join("blobs");
        fs::write(blobs.join(&files_under(&blobs)[0]), vec![0; length]).unwrap();
        world.assert_fetches_model();
    }
}

#[test]
fn a_file_that_changed_on_the_hub_is_not_joined_to_its_old_start() {
    let world = interrupted();
    world.mock.put(MODEL, content("newer"));
    assert!(fs::read(world.fetch().unwrap()).unwrap() == content("newer"));
}

#[test]
fn wrong_bytes_never_get_a_name() {
    // The weights are named by SHA-256, and config.json by git's SHA-1.
    for (files, first) in [(&[MODEL][..], MODEL), (&crate::FOLDER, "config.json")] {
        let world = World::new(files);
        world.mock.alter_files(usize::MAX, |mut reply| {
            reply.body[HALF] ^= 1;
            reply
        });
        assert!(matches!(world.fetch(), Err(Error::Corrupt { file }) if file == first));
        assert!(files_under(&world.snapshot()).is_empty());
        assert!(files_under(&world.repository().join("blobs")).is_empty());
    }
}

#[test]
fn a_busy_hub_is_asked_again_when_it_says() {
    let mut world = World::new(&[MODEL]);
    world.options.retry_delay = crate::FOREVER;
    let mut busy = false;
    world.mock.alter(move |_, reply| {
        busy = !busy;
        if busy { Reply::status(429).with("Retry-After", 0) } else { reply }
    });
    world.assert_fetches_model();
}

#[test]
fn a_wait_of_more_than_five_minutes_is_reported_and_not_sat_out() {
    let world = World::new(&[MODEL]);
    world.mock.alter(|_, _| Reply::status(429).with("Retry-After", 301));
    assert!(world.failure().contains("127.0.0.1 answered with status 429; try again in 301 s"));
    assert_eq!(world.mock.requests().len(), 1);
}

#[test]
fn replies_that_are_not_the_hubs_are_errors() {
    let world = World::new(&[MODEL]);
    world.mock.alter(|_, _| Reply::ok("<html>Sign in to the hotel's network</html>"));
    assert!(matches!(world.fetch(), Err(Error::Reply { .. })));
    world.mock.alter(|request, _| Reply::status(302).with("Location", &request.target));
    assert!(world.failure().ends_with("it redirects too often"));
    world.mock.alter(|_, _| Reply::status(404));
    assert_eq!(world.failure(), "the hub has no owner/repo");
}
