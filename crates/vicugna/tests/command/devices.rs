use assert_cmd::Command;

use crate::{CHAT, Outcome, SKY, SKY_ANSWER, greedy, vicugna};

fn without_a_driver(mut command: Command) -> Command {
    command.env("VK_DRIVER_FILES", "absent.json");
    command
}

fn with_the_driver(mut command: Command) -> Command {
    command.envs(std::env::vars().filter(|(name, _)| name.starts_with("VK_") || name == "LD_LIBRARY_PATH"));
    command
}

#[test]
fn a_missing_driver_is_explained_and_is_an_error_only_by_name() {
    let list = without_a_driver(vicugna(&["devices"])).stdout();
    assert!(list.starts_with("cpu ") && list.contains("install your GPU's driver"), "{list}");
    assert_eq!(without_a_driver(greedy(&["-p", SKY])).stdout(), SKY_ANSWER);
    without_a_driver(greedy(&["-p", SKY, "-dev", "Vulkan0"])).fails(1, &["vulkan cannot be used", "install"]);
    greedy(&["-p", SKY, "--device", "MTL0"]).fails(2, &["Metal is not built"]);
    greedy(&["-p", SKY, "--device", "CUDA99"]).fails(1, &["cuda", "cannot be used"]);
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
