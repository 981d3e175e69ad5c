//! A folder becomes what llama.cpp's converter makes of it.

use std::fs;

use serde_json::{Value, json};
use vicugna_formats::{Checkpoint, Metadata, Tensor, gguf};
use vicugna_models::{build, import};

use crate::fixtures::{NAMES, assert_refused, converted, edit_header, edited, imported, path};

#[track_caller]
fn assert_same_tensors(ours: &Checkpoint, theirs: &Checkpoint) {
    assert_eq!(ours.tensors().len(), theirs.tensors().len());
    for expected in theirs.tensors() {
        let tensor = ours.tensor(expected.name()).unwrap();
        assert_eq!((tensor.format(), tensor.shape()), (expected.format(), expected.shape()), "{expected:?}");
        // These are computed, and their last bit can differ.
        let slack =
            if expected.name() == "rope_freqs.weight" || expected.name().ends_with("ssm_a") { 1e-6 } else { 0.0 };
        let same = |(ours, theirs): (f32, f32)| (ours - theirs).abs() <= slack * theirs.abs();
        assert!(tensor.to_f32().into_iter().zip(expected.to_f32()).all(same), "{expected:?}");
    }
}

/// The converter joins some projections of these, and llama.cpp reads them either way.
fn like_the_converters() -> impl Iterator<Item = &'static str> {
    NAMES.into_iter().filter(|&name| !["qwen35", "gemma4moe"].contains(&name))
}

/// The metadata but for the name, which comes from the folder's.
fn unnamed(checkpoint: &Checkpoint) -> Metadata {
    let mut metadata = checkpoint.metadata.clone();
    metadata.remove("general.name");
    metadata
}

#[track_caller]
fn assert_same_model(name: &str, removed: &[&str], changes: Value) {
    let (ours, expected) = (import(edited(name, removed, changes)).unwrap(), imported(name));
    assert_eq!(unnamed(&ours), unnamed(&expected));
    assert_same_tensors(&ours, &expected);
}

#[test]
fn tensors_and_keys_are_the_converters() {
    for name in like_the_converters().chain(["chat"]) {
        let (ours, theirs) = (imported(name), converted(name));
        assert_same_tensors(&ours, &theirs);
        // The list of recurrent layers stands in for the interval.
        let is_compared = |key: &str| !key.starts_with("tokenizer.") && !key.ends_with("full_attention_interval");
        for (key, value) in theirs.metadata.iter().filter(|(key, _)| is_compared(key)) {
            assert_eq!(ours.metadata.value(key), Some(value), "{key} of {name}");
        }
    }
}

#[test]
fn no_matrix_is_copied() {
    for checkpoint in ["llama", "mixtral"].map(imported) {
        let is_copy = |tensor: &&Tensor| tensor.rows() > 4 && tensor.files().next().is_none();
        let copied = Vec::from_iter(checkpoint.tensors().filter(is_copy));
        assert!(copied.is_empty(), "{copied:?}");
    }
}

#[test]
fn an_import_survives_being_written() {
    let folder = tempfile::tempdir().unwrap();
    for name in like_the_converters() {
        let (file, checkpoint) = (folder.path().join(format!("{name}.gguf")), imported(name));
        gguf::write(&checkpoint, &file).unwrap();
        let written = vicugna_models::open(&file).unwrap();
        assert_eq!(written.metadata, checkpoint.metadata);
        assert_same_tensors(&written, &converted(name));
    }
}

#[test]
fn the_spellings_of_transformers_4_give_the_same_model() {
    let new = ["rope_parameters", "head_dim", "layer_types", "dtype"];
    assert_same_model("llama", &new, json!({"rope_theta": 1000, "rope_scaling": {"type": "linear", "factor": 2}}));
    let llama3 = json!({"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64});
    assert_same_model("llama3", &new, json!({"rope_theta": 500.0, "rope_scaling": llama3}));
    assert_same_model("mistral", &new, json!({"rope_scaling": null, "head_dim": null}));
    assert_same_model("qwen2", &new, json!({"rope_theta": 10000.0}));
    let gemma =
        json!({"rope_theta": 1000, "rope_local_base_freq": 50, "rope_scaling": {"rope_type": "linear", "factor": 8}});
    assert_same_model("gemma3", &["rope_parameters", "layer_types"], gemma);
    let su = json!({"type": "su", "short_factor": [1.0, 1.2, 1.5], "long_factor": [1.5, 3.0, 8.0]});
    assert_same_model("phi4", &new, json!({"rope_theta": 100, "partial_rotary_factor": 0.75, "rope_scaling": su}));
}

#[test]
fn the_text_model_of_a_multimodal_folder_loads() {
    let text: Value = serde_json::from_slice(&fs::read(path("gemma3/config.json")).unwrap()).unwrap();
    for prefix in ["language_model.model.", "model.language_model."] {
        let folder = edited("gemma3", &[], json!({}));
        fs::write(folder.path().join("config.json"), json!({"model_type": "gemma3", "text_config": text}).to_string())
            .unwrap();
        edit_header(folder.path(), |header| header.replace("\"model.", &format!("\"{prefix}")));
        assert_same_tensors(&import(&folder).unwrap(), &imported("gemma3"));
    }
}

#[test]
fn a_missing_expert_is_refused() {
    let folder = edited("mixtral", &[], json!({}));
    edit_header(folder.path(), |header| header.replace("experts.2.w1", "experts.7.w1"));
    assert_refused(import(&folder), "ffn_gate_exps.weight` has shape [2, 40, 32]");
}

#[test]
fn scaling_added_by_hand_wins_over_the_saved_default() {
    let yarn = json!({"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512, "beta_slow": 4.0});
    let saved = json!({"rope_type": "default", "rope_theta": 100.0});
    assert_same_model("yarn", &[], json!({"rope_parameters": saved, "rope_scaling": yarn}));
}

#[test]
fn windows_follow_the_rules_of_transformers() {
    let windows = |name, removed: &[&str], changes| {
        let program = build(&import(edited(name, removed, changes)).unwrap()).unwrap().program;
        program.caches.iter().map(|cache| program.pools[cache.pool]).collect::<Vec<_>>()
    };
    assert_eq!(windows("mistral", &[], json!({"sliding_window": null})), [None, None]);
    assert_eq!(windows("mistral", &["sliding_window"], json!({})), [Some(4096); 2]);
    let alternating = json!({"layer_types": ["sliding_attention", "full_attention"]});
    assert_eq!(windows("mistral", &[], alternating), [Some(7), None]);
    assert_eq!(windows("llama", &[], json!({"sliding_window": 7})), [None, None]);
    assert_eq!(windows("qwen2", &["layer_types"], json!({"use_sliding_window": false})), [None, None]);
    assert_eq!(windows("qwen2", &["layer_types"], json!({"max_window_layers": 0})), [Some(9); 2]);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let folder = edited("qwen2", &[], json!({}));
    for file in ["config.json", "generation_config.json"] {
        let text = fs::read_to_string(path("qwen2").join(file)).unwrap();
        fs::write(folder.path().join(file), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    }
    assert_eq!(unnamed(&import(&folder).unwrap()), unnamed(&imported("qwen2")));
}

#[test]
fn a_cached_snapshot_is_named_after_its_repository() {
    let cache = tempfile::tempdir().unwrap();
    let snapshot = cache.path().join("models--someone--tiny-LLaMA-1b-v0.2/snapshots/0123abcd");
    fs::create_dir_all(snapshot.parent().unwrap()).unwrap();
    fs::rename(edited("llama", &[], json!({})).keep(), &snapshot).unwrap();
    assert_eq!(import(snapshot).unwrap().metadata.get::<&str>("general.name").unwrap(), "Tiny LLaMA 1b v0.2");
}

#[test]
fn a_bad_config_is_refused_by_its_key() {
    let cases = [
        (
            json!({"model_type": "gpt2"}),
            "`gpt2` is not supported; the known ones are bert, deepseek_v2, deepseek_v3, glm4_moe_lite, gemma3_text",
        ),
        (json!({"model_type": null}), "config.json: it has no `model_type`"),
        (json!({"quantization_config": {"quant_method": "awq"}}), "awq"),
        (json!({"hidden_act": "gelu"}), "`hidden_act` is gelu"),
        (json!({"is_causal": false}), "bidirectional"),
        (json!({"partial_rotary_factor": 0.5}), "part of a head"),
        (json!({"rope_scaling": {"type": "dynamic", "factor": 2}}), "`rope_scaling.type` is dynamic"),
        (json!({"rope_scaling": {"type": "yarn", "factor": 2, "mscale": 0.7}}), "variant of YaRN"),
        (json!({"rope_scaling": {"type": "linear", "factor": -2}}), "factor"),
        (json!({"rope_scaling": {"type": "linear", "factor": 0}}), "factor"),
        (json!({"rope_scaling": "yarn"}), "`rope_scaling`"),
        (json!({"rope_scaling": {"factor": 0}}), "factor"),
        (json!({"rope_scaling": {"high_freq_factor": 0.5}}), "`high_freq_factor` is below"),
        (json!({"tie_word_embeddings": false}), "lack `lm_head.weight`"),
        (json!({"num_attention_heads": 0}), "`num_attention_heads`"),
        (json!({"num_hidden_layers": 1_000_000_000}), "`num_hidden_layers`"),
        (json!({"num_hidden_layers": 1}), "has no place"),
        (json!({"hidden_size": "32"}), "`hidden_size`"),
        (json!({"head_dim": 4_000_000_000u32}), "`head_dim`"),
        (json!({"head_dim": 0}), "key_length"),
        (json!({"head_dim": 1}), "should be even"),
        (json!({"head_dim": 6}), "`blk.0.attn_q.weight` has shape [32, 32]"),
        (json!({"rms_norm_eps": 1e300}), "epsilon"),
    ];
    for (changes, words) in cases {
        assert_refused(import(edited("llama3", &[], changes)), words);
    }
}

#[test]
fn a_bad_file_is_refused_by_its_name() {
    let folder = edited("llama", &[], json!({}));
    fs::write(folder.path().join("generation_config.json"), r#"{"top_k": "many"}"#).unwrap();
    assert_refused(import(&folder), "generation_config.json: `top_k`");

    let config = folder.path().join("config.json");
    for (text, words) in [("<html>".into(), "not JSON"), (" ".repeat(2 << 20), "limit of 1 MiB")] {
        fs::write(&config, text).unwrap();
        assert_refused(import(&folder), words);
    }
    fs::remove_file(config).unwrap();
    assert_refused(import(&folder), "config.json");
}

#[test]
fn only_derived_tensors_are_dropped() {
    let with_bias_as = |name: &str| {
        let folder = edited("llama", &[], json!({}));
        edit_header(folder.path(), |header| header.replace("model.layers.0.mlp.up_proj.bias", name));
        import(folder)
    };
    let checkpoint = with_bias_as("model.layers.0.self_attn.rotary_emb.inv_freq").unwrap();
    assert_eq!(checkpoint.tensors().len(), imported("llama").tensors().len() - 1);
    assert_refused(with_bias_as("score.weight"), "`score.weight` has no place");
    assert_refused(with_bias_as("model.layers.0.input_layernorm.bias"), "`blk.0.attn_norm.bias` has no place");
    assert_refused(with_bias_as("layers.0.mlp.gate_proj.bias"), "gate_proj.bias` has no place");
}
