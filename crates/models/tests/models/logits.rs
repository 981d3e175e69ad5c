//! Every family gives transformers' logits, from both kinds of file and on both back ends.

use vicugna_cpu::{Cpu, Options};
use vicugna_formats::{Checkpoint, Tensor, gguf};
use vicugna_gpu::streams::{Streams, Vendor};
use vicugna_gpu::webgpu::{Base, WebGpu};
use vicugna_gpu::{Gpu, vulkan::Vulkan};
use vicugna_models::{Wishes, build, build_drafter, build_for};
use vicugna_onnx::{Onnx, ascend::Ascend, openvino::OpenVino};
use vicugna_program::{
    Backend, CacheFormat, CacheFormats, Executor, Limits, Node, Op, PAGE_TOKENS, PageId, Program, Reference, Sequence,
    Step, compile_parts, passes,
};

use crate::fixtures::{NAMES, converted, imported, path};

/// The logits reach about 6.
const TOLERANCE: f32 = 2e-4;

/// A prompt, and transformers' logits at each of its positions.
pub fn expected(name: &str) -> (Vec<u32>, Vec<f32>) {
    let file = gguf::open(path(&format!("{name}.expected.gguf"))).unwrap();
    (file.metadata.get("tokens").unwrap(), file.tensor("logits").unwrap().to_f32())
}

fn compile(backend: &dyn Backend, program: &Program, cache: CacheFormats) -> Box<dyn Executor> {
    backend.compile(program, Limits { cache, exact_prompts: false, ..Limits::default() }).unwrap()
}

/// The step for `tokens` from `position` on.
fn step(program: &Program, tokens: &[u32], position: usize) -> Step {
    let pages = vec![(0..(position + tokens.len()).div_ceil(PAGE_TOKENS) as PageId).collect(); program.pools.len()];
    let sequence = Sequence { position, rows: tokens.len(), wanted: tokens.len(), pages, ..Sequence::default() };
    Step { tokens: tokens.to_vec(), sequences: vec![sequence], ..Step::default() }
}

fn submit(executor: &mut dyn Executor, step: &Step) -> Vec<f32> {
    let ticket = executor.submit(step).unwrap();
    executor.wait(ticket).unwrap().values().to_vec()
}

/// Runs `tokens`, or `rows` in their place, with keys and values in f32.
pub fn run(backend: &dyn Backend, program: &Program, tokens: &[u32], rows: Vec<f32>) -> Vec<f32> {
    submit(&mut *compile(backend, program, CacheFormat::F32.into()), &Step { rows, ..step(program, tokens, 0) })
}

pub fn largest_gap(ours: &[f32], theirs: &[f32]) -> f32 {
    assert_eq!(ours.len(), theirs.len());
    ours.iter().zip(theirs).map(|(ours, theirs)| (ours - theirs).abs()).max_by(f32::total_cmp).unwrap()
}

/// How many positions from the start agree with transformers, both as a prompt and token by token.
fn agreeing_positions(backend: &dyn Backend, name: &str, checkpoint: &Checkpoint) -> usize {
    let (tokens, expected) = expected(name);
    let program = build_for(checkpoint, Wishes { context: Some(tokens.len()), ..Wishes::default() }).unwrap().program;
    let (prompt, width) = (run(backend, &program, &tokens, Vec::new()), program.output_width());
    let tolerance = TOLERANCE.max(50.0 * backend.epsilon());
    let mut executor = compile(backend, &program, CacheFormat::F32.into());
    let agrees = |&at: &usize| {
        let (decoded, own) =
            (submit(&mut *executor, &step(&program, &tokens[at..=at], at)), at * width..(at + 1) * width);
        [&decoded, &prompt[own.clone()]].iter().all(|ours| largest_gap(ours, &expected[own.clone()]) <= tolerance)
    };
    (0..tokens.len()).take_while(agrees).count()
}

fn widened(checkpoint: &Checkpoint) -> Checkpoint {
    let widen = |it: &Tensor| {
        if it.format().is_quantized() { Tensor::from_f32(it.name(), it.shape(), &it.to_f32()) } else { it.clone() }
    };
    Checkpoint::new(checkpoint.metadata.clone(), checkpoint.tensors().map(widen))
}

fn assert_all_agree(checkpoint: impl Fn(&str) -> Checkpoint) {
    let cpu = Cpu::new(Options::default()).unwrap();
    for name in NAMES {
        let positions = expected(name).0.len();
        assert_eq!(agreeing_positions(&Reference, name, &checkpoint(name)), positions, "{name} on the reference");
        // The CPU rounds the inputs of quantised weights, which can change the choice of experts.
        let floats = widened(&checkpoint(name));
        assert_eq!(agreeing_positions(&cpu, name, &floats), positions, "{name} on the CPU");
    }
}

#[test]
fn folders_match_transformers() {
    assert_all_agree(imported);
}

#[test]
#[ignore = "needs Vulkan"]
fn folders_match_transformers_on_vulkan() {
    assert_all_agree_on(&Gpu::new(Vulkan::open(0).unwrap()));
}

#[test]
#[ignore = "needs Vulkan"]
fn folders_match_transformers_on_webgpu_on_vulkan() {
    assert_all_agree_on(&Gpu::new(WebGpu::open(Base::Vulkan, 0).unwrap()));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn folders_match_transformers_on_cuda() {
    assert_all_agree_on(&Gpu::new(Streams::open(Vendor::Nvidia, 0).unwrap()));
}

#[test]
#[ignore = "needs Vulkan"]
fn a_split_between_the_cpu_and_both_drivers_on_vulkan_matches_the_cpu_alone() {
    let (cpu, limits) =
        (Cpu::new(Options::default()).unwrap(), Limits { cache: CacheFormat::F32.into(), ..Limits::default() });
    let (vulkan, webgpu) = (Gpu::new(Vulkan::open(0).unwrap()), Gpu::new(WebGpu::open(Base::Vulkan, 0).unwrap()));
    for name in ["llama", "gemma4", "qwen35moe"] {
        let (program, tokens) = (build(&widened(&imported(name))).unwrap().program, expected(name).0);
        let device = |(node, layer): (&Node, usize)| if node.is_routed() { 0 } else { layer % 3 };
        let parts = passes::split(&program, &Vec::from_iter(program.nodes.iter().zip(program.layers()).map(device)));
        let mut executor = compile_parts(&program, &parts, &[&cpu, &vulkan, &webgpu], limits).unwrap();
        let shared = submit(&mut *executor, &step(&program, &tokens, 0));
        assert!(largest_gap(&shared, &run(&cpu, &program, &tokens, Vec::new())) <= TOLERANCE, "{name}");
    }
}

#[test]
#[ignore = "needs OpenVINO and onnxruntime"]
fn dense_folders_match_transformers_as_graphs_and_others_are_refused() {
    let dense = [
        "llama", "llama3", "mistral", "qwen2", "qwen3", "yarn", "gemma3", "granite", "mistral3", "phi3", "phi4",
        "gemma4",
    ];
    for backend in
        [Onnx::new(OpenVino::open("CPU", None).unwrap(), None), Onnx::new(Ascend::open(None, None).unwrap(), None)]
    {
        for name in NAMES {
            if dense.contains(&name) {
                assert_eq!(agreeing_positions(&backend, name, &imported(name)), expected(name).0.len(), "{name}");
            } else {
                let outcome = backend.compile(&build(&imported(name)).unwrap().program, Limits::default());
                assert!(matches!(outcome, Err(vicugna_program::Error::Uncovered { .. })), "{name}");
            }
        }
    }
}

/// Matrix units would round 16-bit weights' inputs, so all are widened.
fn assert_all_agree_on(gpu: &dyn Backend) {
    for name in NAMES {
        let stored = imported(name);
        let floats = stored.tensors().map(|it| Tensor::from_f32(it.name(), it.shape(), &it.to_f32()));
        assert_eq!(
            agreeing_positions(gpu, name, &Checkpoint::new(stored.metadata.clone(), floats)),
            expected(name).0.len(),
            "{name}"
        );
    }
}

#[test]
fn gguf_files_match_transformers() {
    assert_all_agree(|name| {
        // llama.cpp's converter drops these two models' windows.
        let mut checkpoint = converted(name);
        if name == "mistral" {
            checkpoint.metadata.insert("llama.attention.sliding_window", 7u32);
        } else if name == "qwen2" {
            checkpoint.metadata.insert("qwen2.attention.sliding_window", 9u32);
            checkpoint.metadata.insert("qwen2.attention.sliding_window_pattern", vec![false, true]);
        }
        checkpoint
    });
}

#[test]
fn a_file_that_lost_its_window_matches_for_the_length_of_that_window() {
    assert_eq!(agreeing_positions(&Reference, "mistral", &converted("mistral")), 7);
    assert_eq!(agreeing_positions(&Reference, "qwen2", &converted("qwen2")), 9);
}

#[test]
fn older_files_spell_linear_scaling_differently() {
    let mut checkpoint = converted("llama");
    checkpoint.metadata.remove("llama.rope.scaling.type");
    let factor = checkpoint.metadata.remove("llama.rope.scaling.factor").unwrap();
    checkpoint.metadata.insert("llama.rope.scale_linear", factor);
    assert_eq!(agreeing_positions(&Reference, "llama", &checkpoint), expected("llama").0.len());
}

#[test]
fn older_files_have_the_projections_of_keys_and_values_together() {
    let (mut checkpoint, stored) =
        (converted("deepseek2"), vicugna_formats::safetensors::open(path("deepseek2")).unwrap());
    for layer in 0..2 {
        let both = stored.tensor(&format!("model.layers.{layer}.self_attn.kv_b_proj.weight")).unwrap();
        checkpoint.insert(both.clone().renamed(format!("blk.{layer}.attn_kv_b.weight")));
        ["k", "v"]
            .iter()
            .for_each(|side| drop(checkpoint.remove(&format!("blk.{layer}.attn_{side}_b.weight")).unwrap()));
    }
    for key in ["deepseek2.attention.key_length", "deepseek2.attention.value_length"] {
        let width = checkpoint.metadata.remove(&format!("{key}_mla")).unwrap();
        checkpoint.metadata.insert(key, width);
    }
    assert_eq!(agreeing_positions(&Reference, "deepseek2", &checkpoint), expected("deepseek2").0.len());
    // A latent of 16 and 8 turned columns, in f16, for each of two layers.
    assert_eq!(build(&checkpoint).unwrap().program.page_bytes(0, CacheFormats::default()), PAGE_TOKENS * 2 * 24 * 2);
}

#[test]
fn a_models_own_drafter_matches_transformers_layers() {
    let cpu = Cpu::new(Options::default()).unwrap();
    for (name, checkpoint) in
        ["qwen35", "glm"].into_iter().flat_map(|name| [(name, imported(name)), (name, converted(name))])
    {
        let (tokens, program) =
            (expected(name).0, build_for(&checkpoint, Wishes { states: true, ..Wishes::default() }).unwrap().program);
        let mut executor = compile(&cpu, &program, CacheFormat::F32.into());
        submit(&mut *executor, &step(&program, &tokens[..tokens.len() - 1], 0));
        let guesses =
            run(&cpu, &build_drafter(&checkpoint).unwrap().unwrap(), &tokens[1..], executor.states().to_vec());
        let expected = gguf::open(path(&format!("{name}.expected.gguf"))).unwrap().tensor("guesses").unwrap().to_f32();
        assert!(largest_gap(&guesses, &expected) <= TOLERANCE, "{name}");
    }
    assert!(build_drafter(&converted("qwen35moe")).unwrap().is_none());
}

#[test]
fn turning_heads_for_a_quantised_cache_changes_no_logit() {
    for name in ["qwen3", "gemma4", "gptoss", "glm"] {
        let (mut program, (tokens, expected)) = (build(&imported(name)).unwrap().program, expected(name));
        passes::spread_outliers(&mut program, CacheFormat::Q4_0.into());
        assert!(program.nodes.iter().any(|node| matches!(node.op, Op::Hadamard(8..))));
        assert!(largest_gap(&run(&Reference, &program, &tokens, Vec::new()), &expected) <= TOLERANCE, "{name}");
    }
}

#[test]
fn a_model_can_be_split_after_any_layer() {
    for name in NAMES {
        let (model, (tokens, _)) = (build(&imported(name)).unwrap(), expected(name));
        let (program, limits) = (&model.program, Limits { cache: CacheFormat::F32.into(), ..Limits::default() });
        let whole = run(&Reference, program, &tokens, Vec::new());
        assert_eq!(program.layers().last(), Some(model.layers), "{name}");
        for last in 0..model.layers {
            let parts =
                passes::split(program, &Vec::from_iter(program.layers().map(|layer| usize::from(layer > last))));
            // Only its layers share caches.
            assert!(
                parts.iter().map(|part| part.program.caches.len()).sum::<usize>() == program.caches.len()
                    || name == "gemma4"
            );
            let mut executor = compile_parts(program, &parts, &[&Reference; 2].map(|own| own as _), limits).unwrap();
            assert_eq!(submit(&mut *executor, &step(program, &tokens, 0)), whole, "{name} after layer {last}");
        }
    }
}

/// Speed rests on the families' ops being in a form that the passes recognise.
#[test]
fn a_layer_fuses_into_four_products() {
    for name in ["llama", "qwen2", "qwen3", "mistral3", "phi3"] {
        let model = build(&imported(name)).unwrap();
        let program = passes::optimize(&model.program);
        let count = |kind: fn(&Op) -> bool| program.nodes.iter().filter(|node| kind(&node.op)).count();
        // The last layer's queries are for the wanted rows only, so they stand apart, as does the output.
        assert_eq!(count(|op| matches!(op, Op::Linear(_))), 4 * model.layers + 2, "{name}");
        assert_eq!(count(|op| matches!(op, Op::Map(_))), 0, "{name}");
    }
}
