use assert_cmd::Command;

use crate::{CHAT, Folder, Outcome, SKY, SKY_ANSWER, greedy, vicugna};

fn without_a_driver(mut command: Command) -> Command {
    command.env("VK_DRIVER_FILES", "absent.json");
    command
}

pub fn driver_variables() -> Vec<(String, String)> {
    std::env::vars().filter(|(name, _)| name.starts_with("VK_") || name == "LD_LIBRARY_PATH").collect()
}

pub fn with_the_driver(mut command: Command) -> Command {
    command.envs(driver_variables());
    command
}

#[test]
fn a_missing_driver_is_explained_and_is_an_error_only_by_name() {
    let list = without_a_driver(vicugna(&["devices"])).stdout();
    assert!(list.starts_with("cpu ") && list.contains("install your GPU's driver"), "{list}");
    assert_eq!(without_a_driver(greedy(&["-p", SKY, "-dev", "auto"])).stdout(), SKY_ANSWER);
    without_a_driver(greedy(&["-p", SKY, "-dev", "Vulkan0"])).fails(1, &["vulkan cannot be used", "install"]);
    greedy(&["-p", SKY, "--device", "MTL99"]).fails(1, &["metal", "cannot be used"]);
    greedy(&["-p", SKY, "--device", "CUDA99"]).fails(1, &["cuda", "cannot be used"]);
}

#[test]
fn senseless_placements_are_wrong_usage() {
    let cases = [
        ("-ngl", "some"),
        ("-ts", "1,-1"),
        ("-ts", "nan"),
        ("-ot", "exps"),
        ("-ot", "(=CPU"),
        ("-ot", "a=disk"),
        ("-dev", "cpu,"),
    ];
    for (flag, value) in cases {
        greedy(&["-p", SKY, flag, value]).fails(2, &["invalid value"]);
    }
}

#[test]
#[ignore = "needs Vulkan"]
fn kernels_for_vulkan_are_kept_on_disk_and_made_again_if_damaged() {
    let folder = Folder::new();
    let run = || {
        let mut command =
            with_the_driver(greedy(&["-p", SKY, "-dev", "vulkan", "--spec-type", "none", "--exact-prompts"]));
        command.env("XDG_CACHE_HOME", folder.path("")).env("MESA_SHADER_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"));
        assert_eq!(command.stdout(), SKY_ANSWER);
        let device = std::fs::read_dir(folder.path("vicugna/kernels")).unwrap().next().unwrap().unwrap().path();
        let files = std::fs::read_dir(device).unwrap().map(|file| file.unwrap().path());
        std::collections::BTreeMap::from_iter(
            files.map(|path| (path.clone(), path.metadata().unwrap().modified().unwrap())),
        )
    };
    let first = run();
    assert!(first.len() > 10 && run() == first);
    first.keys().for_each(|path| std::fs::write(path, &std::fs::read(path).unwrap()[1..]).unwrap());
    assert!(run().iter().all(|(path, time)| first[path] < *time));
}

#[test]
#[ignore = "needs Vulkan"]
fn a_model_answers_on_vulkan_and_bench_says_so() {
    assert!(with_the_driver(vicugna(&["devices"])).stdout().contains("\nvulkan:"));
    assert_eq!(with_the_driver(greedy(&["-p", SKY, "--device", "vulkan"])).stdout(), SKY_ANSWER);
    with_the_driver(greedy(&["-p", SKY, "--device", "vulkan:99"])).fails(1, &["vulkan:99", "no such device"]);
    let report =
        with_the_driver(vicugna(&["bench", CHAT, "-dev", "vulkan:0", "-p", "0", "-n", "2", "-o", "jsonl"])).stdout();
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_eq!([&report["backends"], &report["devices"]], ["Vulkan", "vulkan:0"]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_threads_keep_to_the_cores_that_are_allowed() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let core = status.split_once("Cpus_allowed_list:").unwrap().1.trim_start().split(['-', ',', '\n']).next().unwrap();
    let list = crate::isolated("/usr/bin/taskset").args(["-c", core, crate::BINARY, "devices", "-dev", "cpu"]).stdout();
    assert!(list.contains(" 1 threads"), "{list}");
}
