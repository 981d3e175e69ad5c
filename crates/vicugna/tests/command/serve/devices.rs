use serde_json::json;

use super::{CHATS, Server, ask};
use crate::devices::{driver_variables, with_the_driver};
use crate::{BINARY, Folder, Outcome, vicugna};

pub const QUESTION: &str = "What is the capital of France?";
/// As transformers and llama.cpp start their answers.
pub const ANSWER: &str = "The capital of France is Paris.";

pub fn smollm2(folder: &Folder, format: &str) -> String {
    let path = folder.path(&format!("{format}.gguf"));
    assert_cmd::Command::new(BINARY).args(["quantize", "HuggingFaceTB/SmolLM2-135M-Instruct", &path, format]).stdout();
    path
}

#[test]
#[ignore = "needs Vulkan, and SmolLM2 from the hub"]
fn a_real_model_answers_on_vulkan_through_both_drivers() {
    let (folder, variables) = (Folder::new(), driver_variables());
    let variables = Vec::from_iter(variables.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    for format in ["Q8_0", "Q4_K_M"] {
        let model = &smollm2(&folder, format);
        for (device, split, devices) in [("vulkan", "-ngl=all", 1), ("webgpu", "-ngl=all", 1), ("vulkan", "-ngl=9", 2)]
        {
            let flags = [model, "-dev", device, split, "--temp", "0", "-n", "7", "--spec-type", "none"];
            assert_eq!(
                with_the_driver(vicugna(&["run", "-p", QUESTION])).args(flags).stdout().trim(),
                ANSWER,
                "{flags:?}"
            );
            let server = Server::launch(&flags, &variables);
            assert_eq!(
                server.post(CHATS, ask(QUESTION, json!({}))).json()["choices"][0]["message"]["content"],
                ANSWER,
                "{flags:?}"
            );
            let props = server.get("/props").json();
            assert!(props["devices"][0].as_str().unwrap().starts_with(&format!("{device}:")), "{props}");
            assert_eq!(props["devices"].as_array().unwrap().len(), devices);
        }
    }
}
