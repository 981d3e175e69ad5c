//! Listing and removing.

use std::fs;

use vicugna_hub::{Error, Hub, Part, Result, Wanted};

use crate::mock::{Reply, SIZE};
use crate::{FOLDER, MODEL, World, files_under, model, page};

fn remove(world: &World, names: &[Wanted]) -> Result<u64> {
    Ok(world.store().remove(names, &mut |_| {})?.1 / SIZE as u64)
}

#[test]
fn only_what_is_named_goes() {
    let shards = ["m-F16-00001-of-00002.gguf", "m-F16-00002-of-00002.gguf"];
    let world = World::new(&[MODEL, "sub/other-Q8_0.gguf", shards[0], shards[1], "index.html"]);
    let other = Wanted { part: Part::File("sub/other-Q8_0.gguf".into()), ..model("") };
    [(":Q8_0", None), (":F16", None), ("", Some("sub/other-Q8_0.gguf"))]
        .into_iter()
        .for_each(|(tag, file)| drop(world.download(tag, file).unwrap()));
    world.page().unwrap();
    assert_eq!(world.listed(), ["R:F16", "R:Q8_0", "R -hff sub/other-Q8_0.gguf", "--ui-from R"]);

    for wrong in [&[model("")][..], &[model(":F16"), model(":Q4_0")], &[model("@v1:F16")]] {
        assert!(remove(&world, wrong).unwrap_err().to_string().contains("it has:\n  --ui-from owner/repo\n"));
    }
    assert_eq!(remove(&world, &[model(":f16"), other]).unwrap(), 3);
    assert_eq!(
        (world.listed(), files_under(&world.repository().join("blobs")).len()),
        (vec!["R:Q8_0".into(), "--ui-from R".into()], 2)
    );
    assert_eq!(remove(&world, &[model(""), page()]).unwrap(), 2);
    assert!(!world.repository().exists());
}

#[test]
fn a_blob_stays_while_another_revision_needs_it() {
    let mut world = World::new(&[MODEL]);
    world.download("@v1", None).unwrap();
    world.fetch().unwrap();
    assert!(matches!(remove(&world, &[model(":Q8_0")]), Err(Error::Shared { .. })));
    for readme in ["one", "two"] {
        world.mock.put("README.md", readme);
        world.fetch().unwrap();
    }
    assert_eq!(remove(&world, &[model(":Q8_0")]).unwrap(), 0);
    world.options.offline = true;
    assert_eq!(fs::read(world.download("@v1", None).unwrap()).unwrap().len(), SIZE);
    assert_eq!(files_under(&world.repository().join("refs")), ["v1"]);
    assert_eq!(remove(&world, &[model("@v1")]).unwrap(), 1);
}

#[test]
fn a_quantised_model_outlives_its_weights_and_a_page_keeps_what_it_shares() {
    let world = World::new(&[&FOLDER[..], &["index.html"]].concat());
    let hub = Hub::new(world.options.clone()).unwrap();
    let quantize = |_: &_, output: &std::path::Path| fs::write(output, [0; SIZE]).map_err(|_| Error::Offline);
    hub.find(&model(":Q8_0"), &mut |_| {}).unwrap().quantize_once(&mut |_| {}, quantize).unwrap();
    world.page().unwrap();
    assert_eq!(world.listed(), ["R", "R:Q8_0", "--ui-from R"]);
    assert_eq!(remove(&world, &[model("")]).unwrap(), 1);
    assert_eq!(world.listed(), ["R:Q8_0", "--ui-from R"]);
    assert_eq!([page(), model(":Q8_0")].map(|wanted| remove(&world, &[wanted]).unwrap()), [3, 1]);
    assert!(!world.repository().exists());
}

#[test]
fn an_unfinished_download_can_be_removed() {
    let world = World::new(&[MODEL]);
    world.mock.alter_files(usize::MAX, |reply| {
        if reply.status == 200 { Reply { cut: Some(500), ..reply } } else { Reply::status(503) }
    });
    world.fetch().unwrap_err();
    assert_eq!(world.store().remove(&[model("")], &mut |_| {}).unwrap().1, 500);
    assert!(!world.repository().exists());
}

#[cfg(unix)]
#[test]
fn what_a_users_own_link_leads_to_is_never_removed() {
    let world = World::new(&[]);
    let own = world.home.path().join("own.gguf");
    fs::write(&own, [0; SIZE]).and_then(|()| fs::create_dir_all(world.snapshot())).unwrap();
    std::os::unix::fs::symlink(&own, world.snapshot().join(MODEL)).unwrap();
    assert_eq!((remove(&world, &[model(":Q8_0")]).unwrap(), own.exists()), (0, true));
}
