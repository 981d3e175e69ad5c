//! Web pages in a repository.

use std::fs;
use std::io::Write;

use crate::{MODEL, World, archive, files_under};

fn packed(members: &[(&str, &[u8])]) -> World {
    let (world, mut encoder) =
        (World::new(&[]), flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    encoder.write_all(&archive(members)).unwrap();
    world.mock.put("dist.tar.gz", encoder.finish().unwrap());
    world
}

#[test]
fn a_page_has_neither_the_models_nor_the_hidden_files_beside_it() {
    let mut world = World::new(&["index.html", "js/app.js", ".gitattributes", "js/.env", MODEL, "../outside.js"]);
    world.assert_fetches_model();
    for offline in [false, true] {
        world.options.offline = offline;
        assert_eq!(Vec::from_iter(world.page().unwrap().into_keys()), ["index.html", "js/app.js"]);
    }
    fs::remove_file(world.snapshot().join("js/app.js")).unwrap();
    assert!(world.page().unwrap_err().to_string().contains("js/app.js of owner/repo is not in the cache"));
}

#[test]
fn what_was_built_comes_before_its_source() {
    let world = World::new(&["index.html", "src/secret.ts", "dist/index.html", "dist/app.js"]);
    let page = world.page().unwrap();
    assert_eq!((page.len(), &page["app.js"]), (2, &world.snapshot().join("dist/app.js")));
    assert!(World::new(&[MODEL]).page().unwrap_err().to_string().contains("index.html"));
}

#[test]
fn an_archive_is_checked_and_unpacked() {
    let mut world = packed(&[("./dist/index.html", b"page"), ("dist/a/b.js", b"script")]);
    world.mock.put("dist.tar.gz.sha256", "0".repeat(64));
    assert!(world.page().unwrap_err().to_string().contains("does not have the hash"));
    let hash = vicugna_hub::sha256([world.snapshot().join("dist.tar.gz")]).unwrap();
    world.mock.put("dist.tar.gz.sha256", format!("{}  dist.tar.gz\r\n", hash.to_uppercase()));
    for offline in [false, true] {
        world.options.offline = offline;
        assert_eq!(fs::read(&world.page().unwrap()["a/b.js"]).unwrap(), b"script");
    }
}

#[test]
fn nothing_in_an_archive_is_written_outside_its_folder() {
    for (path, content) in [
        ("../../../../../a", &b"a"[..]),
        ("/a", b"a"),
        ("a/../../b", b"a"),
        ("a\\b", b"a"),
        ("a", b"->../../refs/main"),
    ] {
        let world = packed(&[("index.html", b"page"), (path, content)]);
        assert!(world.page().unwrap_err().to_string().contains("lies outside the page"), "{path}");
        assert!(
            files_under(world.home.path()).iter().all(|file| !file.ends_with("/a") && !file.contains("index.html"))
        );
    }
}
