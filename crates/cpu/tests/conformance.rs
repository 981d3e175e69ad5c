use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use vicugna_cpu::{Cpu, InstructionSet, Options};
use vicugna_program::conformance::{self, Precision, hybrid_model, run_alone, run_shuffled};

fn cpu(set: InstructionSet, threads: usize, repack: bool) -> Cpu {
    Cpu::new(Options { threads: Some(threads), repack: Some(repack), instruction_set: Some(set) }).unwrap()
}

#[test]
fn every_instruction_set_conforms() {
    for set in InstructionSet::available() {
        let failures = conformance::failures(&cpu(set, 3, true));
        assert!(failures.is_empty(), "{set:?}: {failures:#?}");
    }
}

#[test]
fn weights_that_stay_in_their_file_conform() {
    let failures = conformance::failures(&cpu(InstructionSet::available().next().unwrap(), 2, false));
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn impossible_thread_counts_are_refused() {
    for threads in [0, usize::MAX] {
        let error = Cpu::new(Options { threads: Some(threads), ..Options::default() }).err().unwrap();
        assert!(error.to_string().contains(&format!("{threads} threads")), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    /// One thread and one step, against any threads, chunks, company and source of weights.
    #[test]
    fn a_row_has_the_same_bits_however_it_is_run(
        set in prop::sample::select(Vec::from_iter(InstructionSet::available())),
        threads in 1..7usize,
        repack: bool,
        texts in prop::collection::vec(prop::collection::vec(0..50u32, 1..600), 1..4),
        seed: u64,
    ) {
        let program = hybrid_model(Precision::Mixed);
        let alone: Vec<_> = texts.iter().map(|text| run_alone(&cpu(set, 1, true), &program, text).unwrap()).collect();
        let bits = |row: &[f32]| Vec::from_iter(row.iter().map(|x| x.to_bits()));
        for (text, position, row) in run_shuffled(&cpu(set, threads, repack), &program, &texts, seed).unwrap() {
            prop_assert!(row.iter().all(|x| x.is_finite()));
            prop_assert_eq!(bits(&row), bits(&alone[text][position * row.len()..][..row.len()]));
        }
    }
}
