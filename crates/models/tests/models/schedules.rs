//! A token's logits are the same bits however the work is divided.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use vicugna_cpu::{Cpu, Options};
use vicugna_models::build;
use vicugna_program::conformance::{run_alone, run_shuffled};

use crate::fixtures::{NAMES, imported};

fn cpu(threads: usize, repack: bool) -> Cpu {
    Cpu::new(Options { threads: Some(threads), repack: Some(repack), ..Options::default() }).unwrap()
}

fn bits(logits: &[f32]) -> Vec<u32> {
    logits.iter().map(|logit| logit.to_bits()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 36,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// One prompt on one thread, against batches of chunks and of single tokens on any number of threads.
    #[test]
    fn logits_do_not_depend_on_the_schedule(
        name in select(&NAMES[..]),
        texts in vec(vec(0..48u32, 1..100), 1..5),
        threads in 1..6usize,
        repack: bool,
        seed: u64,
    ) {
        let model = build(&imported(name)).unwrap();
        let alone: Vec<_> = texts.iter().map(|text| run_alone(&cpu(1, true), &model.program, text).unwrap()).collect();
        for (text, position, logits) in run_shuffled(&cpu(threads, repack), &model.program, &texts, seed).unwrap() {
            let expected = alone[text].chunks(model.vocabulary_size).nth(position).unwrap();
            prop_assert!(logits.iter().all(|logit| logit.is_finite()));
            prop_assert_eq!(bits(&logits), bits(expected), "text {} at {}", text, position);
        }
    }
}
