//! What takes a real second process: sharing a download, dying, and reading the proxy from the environment.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use vicugna_hub::{Hub, Options, Progress};

use crate::mock::{Mock, Reply, SIZE, content};
use crate::{MODEL, World};

const HALF: usize = SIZE / 2;

#[test]
#[ignore = "the other tests here run it as their second process"]
fn puller() {
    let (Ok(endpoint), Some(cache)) = (env::var("MOCK_HUB"), env::var_os("MOCK_CACHE")) else { return };
    let hub = Hub::new(Options { use_proxy: true, ..crate::options(&endpoint, cache.as_ref()) }).unwrap();
    let model = hub.find(&crate::model(""), &mut |_| {}).unwrap();
    let path = model.download(&mut |progress| println!("{progress:?}")).unwrap();
    assert!(fs::read(path).unwrap() == content(MODEL));
}

fn puller_command(world: &World) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "processes::puller", "--ignored", "--nocapture"]).stdout(Stdio::piped());
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().to_lowercase().ends_with("_proxy")) {
        command.env_remove(name);
    }
    command.env("MOCK_HUB", world.mock.url()).env("MOCK_CACHE", world.cache());
    command
}

/// Starts a process, and returns once it has printed `progress`.
fn pull_until(world: &World, progress: Progress) -> Child {
    let mut child = puller_command(world).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with(&format!("{progress:?}"))));
    child
}

#[test]
fn when_one_is_killed_the_others_finish_its_download() {
    let world = World::new(&[MODEL]);
    world.mock.alter_files(1, |reply| Reply { cut: Some(HALF), stall: true, ..reply });
    let mut first = pull_until(&world, Progress::Downloading { file: MODEL, done: HALF as u64, total: SIZE as u64 });
    let others = [(); 2].map(|()| pull_until(&world, Progress::Waiting { file: MODEL }));
    first.kill().unwrap();
    first.wait().unwrap();
    for other in others {
        assert!(other.wait_with_output().unwrap().status.success());
    }
    assert_eq!(world.mock.offsets(), [0, HALF]);
}

#[test]
fn the_proxy_is_used_unless_the_host_is_exempt() {
    let (world, proxy) = (World::new(&[MODEL]), Mock::new(&[]));
    let mut command = puller_command(&world);
    command.env("HTTPS_PROXY", proxy.url());
    // This mock forwards nothing.
    assert!(!command.output().unwrap().status.success());
    assert!(proxy.requests()[0].target.starts_with(&world.mock.url()));
    assert_eq!(world.mock.connections(), 0);
    assert!(command.env("NO_PROXY", "127.0.0.1").output().unwrap().status.success());
}
