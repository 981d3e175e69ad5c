use serde_json::{Value, json};

use super::devices::{ANSWER, QUESTION, smollm2};
use super::{Answer, CHATS, Server, ask};
use crate::{CHAT, Folder, MODELS, Outcome, SKY, SKY_ANSWER, fixture, greedy, vicugna};

const DEVICES: [&str; 2] = ["openvino:CPU", "ascend:CPU"];

/// The runtimes are those of the `python3` on it.
fn path() -> String {
    std::env::var("PATH").unwrap()
}

#[test]
fn a_missing_runtime_is_explained() {
    let without = |device| greedy(&["-p", SKY, "-dev", device]).env("PATH", "").fails(1, &["cannot be used"]);
    assert!(without("ascend:99").contains("ascend") && without("openvino:NPU.99").contains("openvino"));
    assert!(vicugna(&["devices"]).stdout().lines().any(|line| line.starts_with("ascend")));
}

#[test]
#[ignore = "needs OpenVINO and onnxruntime"]
fn graphs_serve_requests_in_turn_and_refuse_other_ops_by_name() {
    greedy(&["-p", SKY, "-dev", "openvino"]).env("PATH", "").fails(1, &["pip install --no-deps openvino"]);
    for device in DEVICES {
        let server = Server::launch(&[CHAT, "--temp", "0", "-dev", device], &[("PATH", &path())]);
        assert_eq!(server.get("/props").json()["total_slots"], 1);
        let waiting = [0; 3].map(|_| server.send("POST", CHATS, "", &ask(SKY, json!({})).to_string()));
        for stream in waiting {
            assert_eq!(Answer::read(stream).json()["choices"][0]["message"]["content"], SKY_ANSWER.trim());
        }
        let mixture = format!("{MODELS}/mixtral.gguf");
        vicugna(&["bench", &mixture, "-dev", device, "-p", "0", "-n", "1", "-o", "jsonl"])
            .env("PATH", path())
            .fails(1, &["does not run Route"]);
        greedy(&["-p", SKY, "-dev", device, "-ctk", "q8_0"]).env("PATH", path()).fails(1, &["a quantised cache"]);

        let embed = |device| {
            let server = Server::launch(&[&format!("{MODELS}/embedder.gguf"), "-dev", device], &[("PATH", &path())]);
            let data = server.post("/v1/embeddings", json!({ "input": [SKY, "A crab"] })).json()["data"].take();
            [0, 1].map(|text| serde_json::from_value::<Vec<f32>>(data[text]["embedding"].clone()).unwrap()).concat()
        };
        assert!(embed(device).iter().zip(embed("cpu")).all(|(ours, cpus)| (ours - cpus).abs() < 5e-3), "{device}");
    }
}

#[test]
#[ignore = "needs OpenVINO and onnxruntime, and SmolLM2 from the hub"]
fn graphs_of_a_real_model_answer_and_keep_its_accuracy() {
    let folder = Folder::new();
    let [original, model] = ["BF16", "Q4_K_M"].map(|format| smollm2(&folder, format));
    let (text, base, cache) = (fixture("../../../../LICENSE-APACHE"), folder.path("base"), folder.path(""));
    let variables = [("PATH", &*path()), ("XDG_CACHE_HOME", &cache)];
    let scored = ["-f", text.to_str().unwrap(), "-c", "256", "--chunks", "2", "--kl-divergence-base", &base];
    vicugna(&["perplexity", &original]).args(scored).stdout();
    let divergence = |device| {
        let report =
            vicugna(&["perplexity", &model, "--kl-divergence", "-dev", device]).args(scored).envs(variables).stdout();
        report.split_once("Mean    KLD:").unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap()
    };
    let on_the_cpu = divergence("cpu");
    for device in DEVICES {
        assert!(divergence(device) < 1.1 * on_the_cpu, "{device}");
        let flags = [&model, "-dev", device, "--temp", "0", "-n", "7", "-c", "256"];
        assert_eq!(vicugna(&["run", "-p", QUESTION]).args(flags).envs(variables).stdout().trim(), ANSWER);
        let server = Server::launch(&flags, &variables);
        assert_eq!(server.post(CHATS, ask(QUESTION, json!({}))).json()["choices"][0]["message"]["content"], ANSWER);
        let report = vicugna(&["bench", &model, "-dev", device, "-p", "8", "-n", "0", "-r", "1", "-o", "jsonl"])
            .envs(variables)
            .stdout();
        assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["devices"], device);
    }
}
