//! What `build` takes and what it refuses. Nothing that would change the answers is passed over.

use vicugna_formats::{Checkpoint, Tensor, Value};
use vicugna_models::{Model, Result, build};

use crate::fixtures::{NAMES, assert_refused, converted, imported};

fn build_with(name: &str, edit: impl FnOnce(&mut Checkpoint)) -> Result<Model> {
    let mut checkpoint = converted(name);
    edit(&mut checkpoint);
    build(&checkpoint)
}

fn with_key(key: &str, value: impl Into<Value>) -> Result<Model> {
    build_with("llama", |checkpoint| checkpoint.metadata.insert(key, value))
}

fn with_tensor(name: &str, shape: &[usize], value: f32) -> Result<Model> {
    let tensor = Tensor::from_f32(name, shape, &vec![value; shape.iter().product()]);
    build_with("llama", |checkpoint| drop(checkpoint.insert(tensor)))
}

#[test]
fn a_file_without_a_tokenizer_builds() {
    let checkpoint = converted("qwen3");
    assert_eq!(checkpoint.metadata.get::<&str>("tokenizer.ggml.model").unwrap(), "none");
    let Model { family, context_length, vocabulary_size, layers, .. } = build(&checkpoint).unwrap();
    assert_eq!((family, context_length, vocabulary_size, layers), ("qwen3", 256, 48, 2));
}

#[test]
fn without_an_output_matrix_the_embeddings_serve() {
    let head = |name| build(&converted(name)).unwrap().program.matrices().last().unwrap().name().to_owned();
    assert_eq!([head("llama"), head("llama3")], ["output.weight", "token_embd.weight"]);
}

#[test]
fn an_unknown_family_is_named_beside_the_known_ones() {
    let words = "family `mamba` is not supported; the known ones are bert, deepseek2, gemma3, gemma4, gpt-oss, granite";
    assert_refused(with_key("general.architecture", "mamba"), words);
}

#[test]
fn settings_that_are_not_built_are_refused() {
    assert_refused(build_with("qwen3", |it| it.metadata.insert("qwen3.expert_count", 8u32)), "a mixture of experts");
    assert_refused(with_key("llama.attention.causal", false), "bidirectional");
    assert_refused(with_key("llama.final_logit_softcapping", 30f32), "soft capping");
    assert_refused(with_key("llama.rope.scaling.type", "longrope"), "`llama.rope.scaling.type` is longrope");
    assert_refused(with_key("llama.attention.value_length", 4u32), "value width");
    assert_refused(with_key("prism.hadamard.version", 1u32), "Hadamard");
}

#[test]
fn settings_that_ask_for_nothing_pass() {
    with_key("llama.expert_count", 0u32).unwrap();
    with_key("llama.attention.causal", true).unwrap();
    with_key("llama.logit_scale", 1f32).unwrap();
    with_key("llama.rope.scaling.factor", 0f32).unwrap();
    assert_eq!(with_key("llama.attention.sliding_window", 0u32).unwrap().program.pools, [None]);
}

#[test]
fn impossible_settings_are_refused_by_name() {
    let cases: [(&str, Value); 16] = [
        ("rope.dimension_count", 3u32.into()),
        ("block_count", 0u32.into()),
        ("block_count", 1_000_000_000u32.into()),
        ("context_length", 0u32.into()),
        ("embedding_length", u64::MAX.into()),
        ("feed_forward_length", (-1i32).into()),
        ("attention.head_count", 0u32.into()),
        ("attention.head_count_kv", 3u32.into()),
        ("attention.key_length", (1u64 << 40).into()),
        ("attention.key_length", 7u32.into()),
        ("attention.layer_norm_rms_epsilon", f32::NAN.into()),
        ("attention.layer_norm_rms_epsilon", (-1f32).into()),
        ("attention.sliding_window_pattern", vec![true].into()),
        ("rope.freq_base", 0f32.into()),
        ("rope.freq_base", "large".into()),
        ("rope.scaling.factor", f32::INFINITY.into()),
    ];
    for (key, value) in cases {
        let key = format!("llama.{key}");
        assert_refused(with_key(&key, value), &format!("`{key}` should be"));
    }
}

#[test]
fn a_layer_that_only_guesses_is_passed_over() {
    let with = |name| build_with("qwen35", |it| drop(it.insert(Tensor::from_f32(name, &[1], &[1.0]))));
    assert_eq!(with("blk.2.nextn.enorm.weight").unwrap().layers, 2);
    assert_refused(with("blk.3.nextn.enorm.weight"), "has no place");
}

#[test]
fn no_value_of_any_key_panics() {
    let mut values: Vec<Value> = vec![true.into(), "".into(), vec![1u32, 2].into(), (-1i64).into()];
    values.extend([0, 1, 2, 1024, 1 << 20, u32::MAX.into(), u64::MAX].map(Value::U64));
    values.extend([f32::NAN, f32::INFINITY, f32::MAX, f32::MIN_POSITIVE].map(Value::F32));
    for original in NAMES.map(imported) {
        let layers = build(&original).unwrap().layers;
        for ((key, _), value) in original.metadata.iter().flat_map(|key| values.iter().map(move |value| (key, value))) {
            let mut checkpoint = original.clone();
            checkpoint.metadata.insert(key, value.clone());
            if let Ok(model) = build(&checkpoint) {
                assert_eq!((model.layers, model.vocabulary_size), (layers, 48), "{key} = {value}");
            }
        }
    }
}

#[test]
fn tensors_must_be_present_used_and_of_the_right_shape() {
    let without = |name, tensor| build_with(name, |checkpoint| drop(checkpoint.remove(tensor)));
    assert_refused(without("llama", "blk.1.ffn_up.weight"), "no tensor `blk.1.ffn_up.weight`");
    assert_refused(without("qwen3", "blk.0.attn_k_norm.weight"), "no tensor `blk.0.attn_k_norm.weight`");

    assert_refused(with_tensor("blk.0.attn_q_norm.weight", &[8], 1.0), "`blk.0.attn_q_norm.weight` has no place");
    assert_refused(with_key("llama.block_count", 1u32), "tensor `blk.1.");

    assert_refused(with_tensor("blk.0.attn_norm.weight", &[16], 1.0), "has shape [16], but the model's settings call");
    assert_refused(with_tensor("output.weight", &[47, 32], 1.0), "`output.weight` has shape [47, 32]");
    assert_refused(with_tensor("token_embd.weight", &[2, 24, 32], 1.0), "`token_embd.weight` has shape");
    assert_refused(with_tensor("rope_freqs.weight", &[3], 1.0), "`rope_freqs.weight` has shape [3]");
    assert_refused(with_tensor("rope_freqs.weight", &[4], 0.0), "not above zero");
}
