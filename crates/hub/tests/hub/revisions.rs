//! Branches, tags and commits.

use std::fs;

use crate::{MODEL, World};

#[test]
fn offline_each_revision_gets_its_own_files_and_never_anothers() {
    let mut world = World::new(&[]);
    let mut pinned = String::new();
    for revision in ["@refs/pr/1", "@COMMIT", "@v1", "@v1"] {
        world.mock.put(MODEL, format!("{revision} {}", world.mock.commit()));
        pinned = if revision == "@COMMIT" { format!("@{}", world.mock.commit()) } else { pinned };
        world.download(&revision.replace("@COMMIT", &pinned), None).unwrap();
    }
    assert_eq!(world.download("@v2", None).unwrap_err().to_string(), "the hub has no owner/repo@v2");
    assert_eq!(fs::read_to_string(world.repository().join("refs/v1")).unwrap(), world.mock.commit());
    let requests = world.mock.requests().len();
    world.download(&pinned, None).unwrap();
    assert_eq!(world.mock.requests().len(), requests);

    world.options.offline = true;
    for (revision, start, last) in [("@refs/pr/1", "@refs", '0'), (&pinned, "@COMMIT", '1'), ("@v1", "@v1", '3')] {
        let content = fs::read_to_string(world.download(revision, None).unwrap()).unwrap();
        assert!(content.starts_with(start) && content.ends_with(last), "{revision}: {content}");
    }
    assert!(world.failure().contains("`vicugna pull owner/repo` gets it"));
}

#[test]
fn a_commit_that_gains_a_tag_still_stands_in_for_the_main_branch() {
    let mut world = World::new(&[MODEL, "m-F16.gguf"]);
    let old = world.download(":Q8_0", None).unwrap();
    world.download("@v1:Q8_0", None).unwrap();
    world.mock.put("README.md", "new");
    world.download(":F16", None).unwrap();
    world.options.offline = true;
    assert_eq!(world.download(":Q8_0", None).unwrap(), old);
}
