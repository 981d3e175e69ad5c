//! An adapter gives the logits of the model with that adapter merged into its weights.

use tempfile::TempDir;
use vicugna_cpu::{Cpu, Options};
use vicugna_formats::{Checkpoint, Format, Tensor, gguf};
use vicugna_models::{Lora, Model, Result, Wishes, build, build_for};

use crate::fixtures::{NAMES, assert_refused, converted, path};
use crate::logits::{expected, largest_gap, run};

const RANK: usize = 3;

fn adapted(base: &Checkpoint, adapter: &Checkpoint, strength: f32) -> Result<Model> {
    let folder = TempDir::new().unwrap();
    gguf::write(adapter, folder.path().join("lora.gguf")).unwrap();
    build_for(base, Wishes { adapters: &[Lora::open(folder.path().join("lora.gguf"), strength)?], ..Wishes::default() })
}

fn logits(model: Model) -> Vec<f32> {
    run(&Cpu::new(Options::default()).unwrap(), &model.program, &expected("llama").0, Vec::new())
}

fn fixture() -> Checkpoint {
    gguf::open(path("llama.lora.gguf")).unwrap()
}

#[test]
fn the_converters_adapter_matches_transformers_with_merged_weights() {
    let merged = gguf::open(path("llama.expected.gguf")).unwrap().tensor("adapted").unwrap().to_f32();
    assert!(largest_gap(&logits(adapted(&converted("llama"), &fixture(), 1.0).unwrap()), &merged) < 2e-4);
    assert_eq!(
        logits(adapted(&converted("llama"), &fixture(), 0.0).unwrap()),
        logits(build(&converted("llama")).unwrap())
    );
}

#[test]
fn every_product_of_every_family_takes_an_adapter() {
    for name in NAMES.into_iter().filter(|name| !name.ends_with("mxfp4")) {
        let (base, mut adapter) = (converted(name), Checkpoint::new(fixture().metadata, []));
        let (mut merged, program) = (base.clone(), build(&base).unwrap().program);
        adapter.metadata.insert("general.architecture", base.metadata.get::<&str>("general.architecture").unwrap());
        adapter.metadata.insert("adapter.lora.alpha", 2.0 * RANK as f32);
        let is_product = |it: &&Tensor| program.matrices().any(|matrix| matrix.name() == it.name());
        for (seed, weight) in
            (0..).zip(base.tensors().filter(is_product).filter(|it| it.rows() > 1 && it.name() != "token_embd.weight"))
        {
            let (experts, &[rows, columns]) = weight.shape().split_last_chunk().unwrap();
            let [down, up] = [("a", [RANK, columns]), ("b", [rows, RANK])].map(|(side, shape)| {
                let shape = [experts, &shape].concat();
                let bytes = Format::F32.random_row(shape.iter().product(), seed);
                let tensor =
                    Tensor::from_bytes(&format!("{}.lora_{side}", weight.name()), Format::F32, &shape, bytes).unwrap();
                adapter.insert(tensor.clone());
                tensor.to_f32()
            });
            let change = |row: usize, column: usize| {
                (0..RANK).map(|k| up[row * RANK + k] * down[(row / rows * RANK + k) * columns + column]).sum::<f32>()
            };
            let sums =
                weight.to_f32().into_iter().enumerate().map(|(at, x)| x + 3.0 * change(at / columns, at % columns));
            merged.insert(Tensor::from_f32(weight.name(), weight.shape(), &Vec::from_iter(sums)));
        }
        let ours = logits(adapted(&base, &adapter, 1.5).unwrap());
        assert!(largest_gap(&ours, &logits(build(&merged).unwrap())) < 1e-3, "{name}");
        assert!(largest_gap(&ours, &logits(build(&base).unwrap())) > 0.1, "{name}");
    }
}

#[test]
fn an_adapter_that_does_not_fit_is_refused() {
    const NAME: &str = "blk.0.attn_q.weight.lora_a";
    let with = |edit: fn(&mut Checkpoint)| {
        let mut adapter = fixture();
        edit(&mut adapter);
        adapted(&converted("llama"), &adapter, 1.0)
    };
    assert_refused(adapted(&converted("qwen3"), &fixture(), 1.0), "lora.gguf: it is for a `llama` model");
    assert_refused(adapted(&converted("llama"), &converted("llama"), 1.0), "no LoRA adapter");
    assert_refused(adapted(&converted("llama"), &fixture(), f32::NAN), "no finite number");
    assert_refused(with(|it| drop(it.remove(NAME))), "half of the pair");
    assert_refused(with(|it| drop(it.insert(Tensor::from_f32(NAME, &[1, 1], &[1.0])))), "do not fit");
    assert_refused(with(|it| drop(it.insert(Tensor::from_f32("blk.9.a.lora_a", &[1], &[1.0])))), "has no place");
    assert_refused(with(|it| it.metadata.insert("adapter.alora.invocation_tokens", vec![1u32])), "activated");
}
