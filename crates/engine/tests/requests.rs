use rand::{RngExt, SeedableRng, rngs::StdRng};
use std::collections::BTreeMap;
use vicugna_cpu::{Cpu, Options};
use vicugna_engine::{Config, Engine, Error, Event, Finish, JobId, Request, Sampling};
use vicugna_formats::{Format, Tensor};
use vicugna_program::conformance::{Precision, hybrid_model};
use vicugna_program::{Builder, Limits, Program};

/// The token whose embedding is NaN.
const POISON: u32 = 49;

/// A full and a windowed attention layer, whose logits depend on the whole past.
fn attention_model() -> Program {
    let random = |seed: u64, rows: usize| {
        let bytes = (0..rows).flat_map(|row| Format::F32.random_row(16, seed << 8 | row as u64)).collect();
        Tensor::from_bytes("random", Format::F32, &[rows, 16], bytes).unwrap()
    };
    let table = Tensor::from_f32("table", &[50, 16], &[random(0, 49).to_f32(), vec![f32::NAN; 16]].concat());
    let net = Builder::new();
    let mut x = net.embed(&table) * 20.0;
    for (seed, window) in [(1, None), (4, Some(40))] {
        let [queries, keys, values] = [0, 1, 2].map(|index| x.linear(&random(seed + index, 16), None) * 5.0);
        x = x + queries.attend(net.cache(keys, values, 2, window), 0.5) * 3.0;
    }
    net.finish(x.linear(&random(9, 50), None) * 3.0).unwrap()
}

fn engine(program: &Program, rows: usize, pages: usize, slots: usize) -> Engine {
    let cpu = Cpu::new(Options { threads: Some(1), ..Options::default() }).unwrap();
    let limits = Limits { rows, pages, slots, ..Limits::default() };
    Engine::new(&cpu, program, Config { limits, ..Config::default() }).unwrap()
}

fn request(prompt: Vec<u32>, seed: u32, max_tokens: usize) -> Request {
    let sampling = Sampling { seed: Some(seed), logit_bias: vec![(POISON, f32::NEG_INFINITY)], ..Sampling::default() };
    Request { prompt, sampling, max_tokens: Some(max_tokens), ..Request::default() }
}

#[derive(Debug, Default)]
struct Reply {
    cached: usize,
    tokens: Vec<u32>,
    end: Option<Result<Finish, Error>>,
}

fn step(engine: &mut Engine, replies: &mut BTreeMap<JobId, Reply>) -> bool {
    engine.step(|id, event| match (replies.entry(id).or_default(), event) {
        (reply, Event::Started { cached }) => reply.cached = cached,
        (reply, Event::Token(token)) => reply.tokens.push(token),
        (reply, Event::Done(end)) => reply.end = Some(end),
        (_, Event::Logits { .. }) => unreachable!(),
    })
}

fn answer<const N: usize>(engine: &mut Engine, requests: [Request; N]) -> [Reply; N] {
    let (ids, mut replies) = (requests.map(|request| engine.generate(request).unwrap().id), BTreeMap::new());
    while step(engine, &mut replies) {}
    ids.map(|id| replies.remove(&id).unwrap())
}

#[test]
fn a_seeded_request_gives_the_same_tokens_cold_cached_and_among_others() {
    for (seed, program) in (0..12).zip([attention_model(), hybrid_model(Precision::Float)].iter().cycle()) {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut busy = engine(program, rng.random_range(1..80), rng.random_range(7..16), rng.random_range(1..6));
        let shared: Vec<u32> = (0..120).map(|_| rng.random_range(0..POISON)).collect();
        let (mut requests, mut replies) = (Vec::new(), BTreeMap::new());
        for seed in 0..12 {
            let mut prompt = shared[..rng.random_range(1..120)].to_vec();
            prompt.extend((0..rng.random_range(0..40)).map(|_| rng.random_range(0..POISON)));
            let request = request(prompt, seed, rng.random_range(1..60));
            requests.push((busy.generate(request.clone()).unwrap().id, request));
            (0..rng.random_range(0..20)).for_each(|_| _ = step(&mut busy, &mut replies));
            if rng.random_ratio(1, 5) {
                busy.cancel(requests.swap_remove(rng.random_range(0..requests.len())).0);
            }
        }
        while step(&mut busy, &mut replies) {}
        assert_eq!(replies.values().any(|reply| reply.cached > 0), !program.is_recurrent());
        for (id, request) in requests {
            let [cold] = answer(&mut engine(program, 512, 8, 1), [request]);
            assert_eq!(replies[&id].tokens, cold.tokens, "seed {seed}");
        }
    }
}

#[test]
fn nan_fails_only_its_own_request() {
    let program = attention_model();
    let (sound, broken) = (request(vec![7; 40], 1, 20), request([vec![7; 33], vec![POISON; 40]].concat(), 1, 20));
    let [cold] = answer(&mut engine(&program, 64, 8, 2), [sound.clone()]);
    let mut engine = engine(&program, 64, 6, 2);
    for _ in 0..3 {
        let [failed, beside] = answer(&mut engine, [broken.clone(), sound.clone()]);
        assert!(matches!(failed.end, Some(Err(Error::BrokenLogits { position: 72 }))), "{failed:?}");
        assert_eq!(beside.tokens, cold.tokens);
    }
}

#[test]
fn a_reply_ends_at_an_end_token_its_length_or_the_context() {
    let mut engine = engine(&attention_model(), 64, 2, 1);
    let [short, full] = answer(&mut engine, [request(vec![1; 60], 1, 3), request(vec![1; 60], 1, 99)]);
    assert_eq!((short.tokens.len(), short.end.unwrap().unwrap()), (3, Finish::Length));
    assert_eq!((full.tokens.len(), full.end.unwrap().unwrap()), (5, Finish::ContextFull));
    let [ended] = answer(&mut engine, [Request { end_tokens: vec![short.tokens[0]], ..request(vec![1; 60], 1, 3) }]);
    assert_eq!((ended.tokens, ended.end.unwrap().unwrap()), (vec![], Finish::End(short.tokens[0])));
}

#[test]
fn impossible_prompts_are_refused_with_their_figures() {
    let mut engine = engine(&attention_model(), 64, 2, 1);
    let mut refusal = |prompt| engine.generate(request(prompt, 1, 1)).unwrap_err().to_string();
    assert_eq!(refusal(vec![1; 65]), "the prompt of 65 tokens exceeds the available context size of 64");
    assert_eq!(refusal(vec![50]), "token 50 is outside the model's vocabulary of 50");
    assert_eq!(refusal(vec![]), "the prompt has no tokens");
}
