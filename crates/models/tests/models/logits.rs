//! Every family gives transformers' logits, from both kinds of file and on both back ends.

use vicugna_cpu::{Cpu, Options};
use vicugna_formats::{Checkpoint, gguf};
use vicugna_models::{build, build_for};
use vicugna_program::{
    Backend, CacheFormat, Limits, Op, PAGE_TOKENS, PageId, Program, Reference, Sequence, Step, passes,
};

use crate::fixtures::{NAMES, converted, imported, path};

/// The logits reach about 6.
const TOLERANCE: f32 = 2e-4;

/// A prompt, and transformers' logits at each of its positions.
fn expected(name: &str) -> (Vec<u32>, Vec<f32>) {
    let file = gguf::open(path(&format!("{name}.expected.gguf"))).unwrap();
    (file.metadata.get("tokens").unwrap(), file.tensor("logits").unwrap().to_f32())
}

/// Runs `tokens`, or `rows` in their place, with keys and values in f32.
fn run(backend: &dyn Backend, program: &Program, tokens: &[u32], rows: Vec<f32>) -> Vec<f32> {
    let pages = vec![(0..tokens.len().div_ceil(PAGE_TOKENS) as PageId).collect(); program.pools.len()];
    let sequence = Sequence { rows: tokens.len(), wanted: tokens.len(), pages, ..Sequence::default() };
    let step = Step { tokens: tokens.to_vec(), rows, sequences: vec![sequence], ..Step::default() };
    let mut executor = backend.compile(program, Limits { cache: CacheFormat::F32, ..Limits::default() }).unwrap();
    let ticket = executor.submit(&step).unwrap();
    executor.wait(ticket).unwrap().values().to_vec()
}

/// How many positions from the start agree with transformers.
fn agreeing_positions(backend: &dyn Backend, name: &str, checkpoint: &Checkpoint) -> usize {
    let (tokens, expected) = expected(name);
    let model = build_for(checkpoint, Some(tokens.len())).unwrap();
    let logits = run(backend, &model.program, &tokens, Vec::new());
    assert_eq!(logits.len(), expected.len(), "{name}");
    logits.iter().zip(expected).take_while(|(ours, theirs)| (*ours - theirs).abs() <= TOLERANCE).count()
        / model.vocabulary_size
}

fn assert_all_agree(checkpoint: impl Fn(&str) -> Checkpoint) {
    let cpu = Cpu::new(Options::default()).unwrap();
    for name in NAMES {
        let positions = expected(name).0.len();
        assert_eq!(agreeing_positions(&Reference, name, &checkpoint(name)), positions, "{name} on the reference");
        assert_eq!(agreeing_positions(&cpu, name, &checkpoint(name)), positions, "{name} on the CPU");
    }
}

#[test]
fn folders_match_transformers() {
    assert_all_agree(imported);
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
fn a_model_can_be_cut_after_any_layer() {
    for name in NAMES {
        let (model, (tokens, _)) = (build(&imported(name)).unwrap(), expected(name));
        let whole = run(&Reference, &model.program, &tokens, Vec::new());
        for layer in 0..model.layers {
            let (first, rest) = passes::cut(&model.program, &format!("blk.{layer}")).unwrap();
            assert_eq!(first.caches.len(), layer + usize::from(!model.program.is_recurrent()));
            let rows = run(&Reference, &first, &tokens, Vec::new());
            assert_eq!(run(&Reference, &rest, &tokens, rows), whole, "{name} after layer {layer}");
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
