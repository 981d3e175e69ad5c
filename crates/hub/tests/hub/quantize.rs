//! A tag on a safetensors repository.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use vicugna_hub::{Hub, Progress};

use crate::{FOLDER, MODEL, World, files_under};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn get(world: &World, tag: &str, quantize: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<PathBuf> {
    let hub = Hub::new(world.options.clone())?;
    hub.find(&crate::model(tag), &mut |_| {})?.quantize_once(&mut |_| {}, quantize)
}

fn writing(text: &str) -> impl FnOnce(&Path, &Path) -> Result<()> {
    move |folder, output| {
        assert_eq!(files_under(folder).len(), FOLDER.len());
        Ok(fs::write(output, text)?)
    }
}

fn never(_: &Path, _: &Path) -> Result<()> {
    panic!("nothing is left to quantise")
}

#[test]
fn each_tag_is_made_once() {
    let world = World::new(&FOLDER);
    let eight = get(&world, ":Q8_0", writing("eight")).unwrap();
    let four = get(&world, ":Q4_0", writing("four")).unwrap();
    assert_eq!(get(&world, ":q8_0", never).unwrap(), eight);
    assert!(eight.ends_with("repo-Q8_0.gguf"));
    assert_eq!([eight, four].map(|path| fs::read_to_string(path).unwrap()), ["eight", "four"]);
}

#[test]
fn it_can_be_made_offline_and_then_needs_no_source() {
    let mut world = World::new(&FOLDER);
    world.fetch().unwrap();
    world.options.offline = true;
    let path = get(&world, ":Q8_0", writing("eight")).unwrap();
    fs::remove_dir_all(world.repository().join("blobs")).unwrap();
    for offline in [true, false] {
        world.options.offline = offline;
        assert_eq!(get(&world, ":Q8_0", never).unwrap(), path);
    }
    assert_eq!(world.mock.offsets().len(), FOLDER.len());
}

#[test]
fn new_weights_are_quantised_again() {
    let world = World::new(&FOLDER);
    get(&world, ":Q8_0", writing("old")).unwrap();
    world.mock.put("model.safetensors", "better");
    assert_eq!(fs::read_to_string(get(&world, ":Q8_0", writing("new")).unwrap()).unwrap(), "new");
}

#[test]
fn a_failure_leaves_nothing_behind() {
    let world = World::new(&FOLDER);
    let failing = |folder: &Path, output: &Path| writing("half")(folder, output).and(Err("disk full".into()));
    assert_eq!(get(&world, ":Q8_0", failing).unwrap_err().to_string(), "disk full");
    assert!(files_under(&world.repository()).iter().all(|file| !file.contains("Q8_0")));
    assert_eq!(fs::read_to_string(get(&world, ":Q8_0", writing("whole")).unwrap()).unwrap(), "whole");
}

#[test]
fn gguf_files_and_untagged_weights_run_as_stored() {
    let (gguf, folder) = (World::new(&[MODEL]), World::new(&FOLDER));
    assert_eq!(get(&gguf, ":Q8_0", never).unwrap(), gguf.snapshot().join(MODEL));
    assert_eq!(get(&folder, "", never).unwrap(), folder.snapshot());
}

#[test]
fn a_second_caller_waits_for_the_first() {
    let world = World::new(&FOLDER);
    let (waits, waiting) = mpsc::channel();
    let second = || -> Result<PathBuf> {
        let hub = Hub::new(world.options.clone())?;
        let mut report = |progress: Progress| waits.send(matches!(progress, Progress::Waiting { .. })).unwrap();
        hub.find(&crate::model(":Q8_0"), &mut |_| {})?.quantize_once(&mut report, never)
    };
    thread::scope(|scope| {
        let mut other = None;
        let path = get(&world, ":Q8_0", |folder, output| {
            other = Some(scope.spawn(second));
            assert!(waiting.recv()?);
            writing("eight")(folder, output)
        });
        assert_eq!(other.unwrap().join().unwrap().unwrap(), path.unwrap());
    });
}
