use super::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use vicugna_program::top_candidates;

fn plain() -> Sampling {
    Sampling { seed: Some(1), temperature: 1.0, top_k: 0, top_p: 1.0, min_p: 0.0, ..Sampling::default() }
}

/// The settings of `tests/fixtures/generate.py`.
fn named(name: &str) -> Sampling {
    match name {
        "top_k" => Sampling { top_k: 5, ..plain() },
        "top_p" => Sampling { top_p: 0.8, ..plain() },
        "top_p with min_keep" => Sampling { top_p: 0.1, min_keep: 6, ..plain() },
        "min_p" => Sampling { min_p: 0.1, ..plain() },
        "typical_p" => Sampling { typical_p: 0.6, ..plain() },
        "top_n_sigma" => Sampling { top_n_sigma: 1.5, ..plain() },
        "xtc" => Sampling { xtc_probability: 1.0, xtc_threshold: 0.05, ..plain() },
        "temperature" => Sampling { temperature: 0.5, ..plain() },
        "dynamic temperature" => Sampling { dynatemp_range: 0.5, dynatemp_exponent: 2.0, ..plain() },
        "penalties" => Sampling {
            repeat_last_n: 10,
            repeat_penalty: 1.5,
            frequency_penalty: 0.25,
            presence_penalty: 0.5,
            ..plain()
        },
        "dry" => Sampling { dry_multiplier: 0.8, dry_last_n: 30, ..plain() },
        "mirostat 1" => Sampling { mirostat: Mirostat::V1, mirostat_tau: 2.0, ..plain() },
        "mirostat 2" => Sampling { mirostat: Mirostat::V2, mirostat_tau: 2.0, ..plain() },
        _ => panic!("{name}"),
    }
}

fn left(sampler: &Sampler, logits: &[f32], history: &[u32]) -> Vec<Candidate> {
    let mut candidates = Candidates::default();
    candidates.load(Logits::All(logits), Report::Rows);
    sampler.narrow(&mut candidates, history).unwrap();
    candidates.list.sort_by_key(|candidate| candidate.token);
    candidates.list
}

fn draws(settings: Sampling, logits: &[f32], count: usize) -> Result<Vec<u32>> {
    let mut sampler = Sampler::new(settings, Vec::new(), logits.len())?;
    (0..count).map(|_| sample(&mut sampler, logits, &[0], &mut Candidates::default())).collect()
}

#[test]
fn each_stage_leaves_what_llama_cpps_does() {
    type Case = (String, Vec<f32>, Vec<u32>, Vec<(u32, f32)>);
    let cases: Vec<Case> = serde_json::from_str(include_str!("../../tests/fixtures/samplers.json")).unwrap();
    for (name, logits, history, expected) in cases {
        let got = left(&Sampler::new(named(&name), Vec::new(), logits.len()).unwrap(), &logits, &history);
        let agrees =
            |(got, &(token, logit)): (&Candidate, &(u32, f32))| got.token == token && (got.logit - logit).abs() < 1e-3;
        assert!(
            got.len() == expected.len() && got.iter().zip(&expected).all(agrees),
            "{name}: {got:?}, not {expected:?}"
        );
    }
}

#[test]
fn dry_sees_no_repeat_across_a_breaker() {
    let (settings, history) = (Sampling { dry_multiplier: 1.0, ..plain() }, [0, 1, 2, 3, 0, 1, 2]);
    let logit_of_3 =
        |breakers| left(&Sampler::new(settings.clone(), breakers, 4).unwrap(), &[0.0; 4], &history)[3].logit;
    assert_eq!([vec![], vec![vec![0]], vec![vec![0, 1]]].map(logit_of_3), [-1.75, -1.0, 0.0]);
}

#[test]
fn draws_follow_the_softmax() {
    let probabilities = [0.5f32, 0.3, 0.15, 0.05];
    let tokens = draws(plain(), &probabilities.map(f32::ln), 20_000).unwrap();
    for (token, probability) in (0..).zip(probabilities) {
        let share = tokens.iter().filter(|&&drawn| drawn == token).count() as f32 / 20_000.0;
        assert!((share - probability).abs() < 0.012, "token {token}: {share}");
    }
}

#[test]
fn extreme_settings_are_greedy() {
    for settings in [
        Sampling { temperature: 1e-9, ..plain() },
        Sampling { temperature: -1.0, ..plain() },
        Sampling { top_p: 0.0, ..plain() },
        Sampling { min_p: 1.0, ..plain() },
        Sampling { logit_bias: vec![(1, f32::INFINITY)], ..plain() },
    ] {
        assert_eq!(draws(settings, &[1.0, 1.001, 0.9], 50).unwrap(), [1; 50]);
    }
}

#[test]
fn broken_logits_and_a_ban_on_everything_are_errors() {
    for logit in [f32::NAN, f32::INFINITY] {
        assert!(matches!(draws(plain(), &[0.0, logit], 1), Err(Error::BrokenLogits { .. })));
    }
    let banning = Sampling { logit_bias: vec![(0, f32::NEG_INFINITY)], ..plain() };
    assert!(matches!(draws(banning, &[0.0, f32::NEG_INFINITY], 1), Err(Error::NoCandidate { .. })));
}

#[test]
fn the_candidates_that_are_asked_for_give_what_the_whole_row_would() {
    let mut rng = StdRng::seed_from_u64(3);
    for _ in 0..300 {
        let logits: Vec<f32> = (0..200).map(|_| rng.random_range(-5.0..5.0)).collect();
        let mut best = Vec::new();
        top_candidates(&logits, 8, &mut best);
        let history: Vec<u32> = (0..20).map(|_| best[rng.random_range(0..8)].token).collect();
        let settings = Sampling {
            temperature: [0.0, 0.8][rng.random_range(0..2)],
            top_k: rng.random_range(0..6),
            repeat_penalty: [0.5, 1.0, 9.0][rng.random_range(0..3)],
            repeat_last_n: rng.random_range(0..12),
            dry_multiplier: rng.random_range(0..2) as f32 * 9.0,
            logit_bias: vec![(history[0], [f32::NEG_INFINITY, -9.0, 0.0][rng.random_range(0..3)])],
            ..Sampling::default()
        };
        let (mut sampler, mut candidates) = (Sampler::new(settings, Vec::new(), 200).unwrap(), Candidates::default());
        let whole = left(&sampler, &logits, &history);
        sample(&mut sampler, &logits, &history, &mut candidates).unwrap();
        candidates.list.sort_by_key(|candidate| candidate.token);
        assert_eq!(candidates.list, whole);
    }
}

fn sample(sampler: &mut Sampler, logits: &[f32], history: &[u32], candidates: &mut Candidates) -> Result<u32> {
    let chosen = sampler.draw(Logits::All(logits), history, candidates)?;
    sampler.accept(chosen, candidates);
    Ok(chosen.token)
}
