use rand::{RngExt, SeedableRng, rngs::StdRng};
use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use vicugna_cpu::{Cpu, Options};
use vicugna_engine::{Config, Constraint, Engine, Error, Event, Finish, JobId, Logprobs, Request, Reuse, Sampling};
use vicugna_formats::{Format, Tensor};
use vicugna_program::conformance::{Precision, hybrid_model};
use vicugna_program::{Adapter, Backend, Builder, Executor, Limits, Outputs, Program, Step, Ticket};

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
    staged(1, program, Limits { rows, pages, slots, ..Limits::default() }).0
}

/// With the rows of each step that it submits, and how many were then in flight.
fn staged(stages: usize, program: &Program, limits: Limits) -> (Engine, Receiver<(usize, usize)>) {
    let (log, steps) = channel();
    (Engine::new(&Staged(stages, log), program, Config { limits, ..Config::default() }).unwrap(), steps)
}

struct Staged(usize, Sender<(usize, usize)>);

struct Stages {
    executor: Box<dyn Executor>,
    stages: usize,
    in_flight: usize,
    log: Sender<(usize, usize)>,
}

impl Backend for Staged {
    fn compile(&self, program: &Program, limits: Limits) -> vicugna_program::Result<Box<dyn Executor>> {
        let executor = Cpu::new(Options { threads: Some(1), ..Options::default() })?.compile(program, limits)?;
        Ok(Box::new(Stages { executor, stages: self.0, in_flight: 0, log: self.1.clone() }))
    }
}

impl Executor for Stages {
    fn submit(&mut self, step: &Step) -> vicugna_program::Result<Ticket> {
        self.in_flight += 1;
        self.log.send((step.tokens.len(), self.in_flight)).ok();
        self.executor.submit(step)
    }

    fn wait(&mut self, ticket: Ticket) -> vicugna_program::Result<Outputs<'_>> {
        self.in_flight -= 1;
        self.executor.wait(ticket)
    }

    fn states(&self) -> &[f32] {
        self.executor.states()
    }

    fn stages(&self) -> usize {
        self.stages
    }
}

fn request(prompt: Vec<u32>, seed: u32, max_tokens: usize) -> Request {
    let sampling = Sampling { seed: Some(seed), logit_bias: vec![(POISON, f32::NEG_INFINITY)], ..Sampling::default() };
    Request { prompt, sampling, max_tokens: Some(max_tokens), ..Request::default() }
}

fn copy(request: &Request) -> Request {
    let Request { max_tokens, logprobs, .. } = *request;
    Request {
        prompt: request.prompt.clone(),
        sampling: request.sampling.clone(),
        max_tokens,
        logprobs,
        ..Request::default()
    }
}

#[derive(Debug, Default)]
struct Reply {
    cached: usize,
    tokens: Vec<u32>,
    logprobs: Vec<Logprobs>,
    tried: usize,
    accepted: usize,
    dropped: Vec<usize>,
    end: Option<Result<Finish, Error>>,
}

fn step(engine: &mut Engine, replies: &mut BTreeMap<JobId, Reply>) -> bool {
    engine.step(|id, event| match (replies.entry(id).or_default(), event) {
        (reply, Event::Started { cached }) => reply.cached = cached,
        (reply, Event::Token(token, logprobs)) => {
            reply.tokens.push(token);
            reply.logprobs.extend(logprobs);
        }
        (reply, Event::Drafted { tried, accepted }) => {
            (reply.tried, reply.accepted) = (reply.tried + tried, reply.accepted + accepted)
        }
        (reply, Event::Done(end)) => reply.end = Some(end),
        (reply, Event::Shifted { dropped }) => reply.dropped.push(dropped),
        (_, Event::Row { .. }) => unreachable!(),
    })
}

fn answer<const N: usize>(engine: &mut Engine, requests: [Request; N]) -> [Reply; N] {
    let (ids, mut replies) = (requests.map(|request| engine.generate(request).unwrap().id), BTreeMap::new());
    while step(engine, &mut replies) {}
    ids.map(|id| replies.remove(&id).unwrap())
}

#[test]
fn a_seeded_request_gives_the_same_tokens_cold_cached_drafted_and_among_others() {
    for (seed, program) in (0..24).zip([attention_model(), hybrid_model(Precision::Float)].iter().cycle()) {
        let mut rng = StdRng::seed_from_u64(seed);
        let [rows, pages, slots] = [1..80, 7..16, 1..6].map(|range| rng.random_range(range));
        let (mut busy, _) = staged(1 + seed as usize / 8, program, Limits { rows, pages, slots, ..Limits::default() });
        let shared: Vec<u32> = (0..120).map(|_| rng.random_range(0..POISON)).collect();
        if seed % 3 == 0 {
            busy.draft_with(engine(&attention_model(), 16, rng.random_range(3..9), 3));
        }
        let (mut requests, mut replies) = (Vec::new(), BTreeMap::new());
        for seed in 0..12 {
            let mut prompt = shared[..rng.random_range(1..120)].to_vec();
            prompt.extend((0..rng.random_range(0..40)).map(|_| rng.random_range(0..POISON)));
            let logprobs = [None, Some(3)][rng.random_range(0..2)];
            let request = Request { logprobs, ..request(prompt, seed, rng.random_range(1..60)) };
            requests.push((
                busy.generate(Request { most_drafted: rng.random_range(0..9), ..copy(&request) }).unwrap().id,
                request,
            ));
            (0..rng.random_range(0..20)).for_each(|_| _ = step(&mut busy, &mut replies));
            if rng.random_ratio(1, 5) {
                busy.cancel(requests.swap_remove(rng.random_range(0..requests.len())).0);
            }
        }
        while step(&mut busy, &mut replies) {}
        assert!(program.is_recurrent() || replies.values().any(|reply| reply.cached > 0));
        for (id, request) in requests {
            let [cold] = answer(&mut engine(program, 512, 8, 1), [request]);
            assert_eq!((&replies[&id].tokens, &replies[&id].logprobs), (&cold.tokens, &cold.logprobs), "seed {seed}");
        }
    }
}

#[test]
fn a_long_prompt_and_many_replies_keep_every_stage_at_work() {
    let (mut engine, steps) = staged(3, &attention_model(), Limits { slots: 6, ..Limits::default() });
    answer(&mut engine, [request(vec![7; 512], 1, 1)]);
    assert_eq!(Vec::from_iter(steps.try_iter()), [1, 2, 3, 3, 3, 3, 3, 3].map(|in_flight| (64, in_flight)));
    answer(&mut engine, [1, 2, 3, 4, 5, 6].map(|seed| Request { most_drafted: 0, ..request(vec![seed; 2], seed, 20) }));
    assert_eq!(Vec::from_iter(steps.try_iter())[10..50], [(2, 3); 40]);
}

#[test]
fn a_recurrent_model_resumes_from_its_snapshots() {
    let program = hybrid_model(Precision::Float);
    let mut shared = engine(&program, 64, 64, 2);
    let mut ask = |prompt: &[u32], cached: usize| {
        let [reply] = answer(&mut shared, [request(prompt.to_vec(), 1, 12)]);
        let [cold] = answer(&mut engine(&program, 512, 64, 1), [request(prompt.to_vec(), 1, 12)]);
        assert_eq!((reply.cached, &reply.tokens), (cached, &cold.tokens));
        reply.tokens
    };
    let prompt = Vec::from_iter((0..100).map(|at| at * at % 47));
    let reply = ask(&prompt, 0);
    // Regenerated; the next turn; and that with a template that rewrites the end of the prompt.
    ask(&prompt, 92);
    ask(&[&prompt[..], &reply, &[1, 2, 3]].concat(), 100 + reply.len() - 1);
    ask(&[&prompt[..96], &[48, 49]].concat(), 92);
    // A start that two prompts share is there for the third.
    ask(&[&prompt[..50], &[48; 20]].concat(), 0);
    ask(&[&prompt[..50], &[49; 20]].concat(), 50);
}

#[test]
fn nan_fails_only_its_own_request() {
    let program = attention_model();
    let (sound, broken) = (request(vec![7; 40], 1, 20), request([vec![7; 33], vec![POISON; 40]].concat(), 1, 20));
    let [cold] = answer(&mut engine(&program, 64, 8, 2), [copy(&sound)]);
    let mut engine = engine(&program, 64, 6, 2);
    for _ in 0..3 {
        let [failed, beside] = answer(&mut engine, [copy(&broken), copy(&sound)]);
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

#[test]
fn drafts_change_neither_the_tokens_nor_where_a_reply_ends() {
    for program in [attention_model(), hybrid_model(Precision::Float)] {
        let mut accepted = 0;
        for (seed, temperature) in (0..24).zip([0.0, 0.1, 0.8].into_iter().cycle()) {
            // The context of 128 ends the longer ones.
            let mut plain = request(vec![seed, 3, 4, 3, 4], seed, 90 + 2 * seed as usize);
            plain.sampling = Sampling { temperature, top_k: 3, presence_penalty: 0.01, ..plain.sampling };
            let drafted = Request { most_drafted: 7, ..copy(&plain) };
            let [[plain], [drafted]] =
                [plain, drafted].map(|request| answer(&mut engine(&program, 16, 4, 1), [request]));
            assert_eq!((drafted.tokens, drafted.end.unwrap().unwrap()), (plain.tokens, plain.end.unwrap().unwrap()));
            accepted += drafted.accepted;
        }
        assert!(accepted > 0);
    }
}

#[test]
fn a_prefix_is_shared_only_within_its_scope() {
    let mut engine = engine(&attention_model(), 64, 16, 1);
    let reuses = [(1, false), (2, false), (1, false), (1, true)].map(|(scope, cold)| Reuse { scope, cold });
    let replies = answer(&mut engine, reuses.map(|reuse| Request { reuse, ..request(vec![1; 50], 1, 1) }));
    assert_eq!(replies.map(|reply| reply.cached), [0, 0, 49, 0]);
}

#[test]
fn a_reply_advances_while_a_long_prompt_is_read() {
    let (mut engine, mut replies) = (engine(&attention_model(), 512, 32, 2), BTreeMap::new());
    let first = engine.generate(request(vec![1], 1, 100)).unwrap().id;
    step(&mut engine, &mut replies);
    let second = engine.generate(request(vec![2; 500], 1, 1)).unwrap().id;
    while replies.get(&second).is_none_or(|reply| reply.end.is_none()) {
        step(&mut engine, &mut replies);
    }
    assert_eq!(replies[&first].tokens.len(), 1 + 500usize.div_ceil(64));
}

/// Takes 3 ms a step, as a far larger model would.
struct Slow(Box<dyn Executor>);

impl Executor for Slow {
    fn submit(&mut self, step: &Step) -> vicugna_program::Result<Ticket> {
        std::thread::sleep(std::time::Duration::from_millis(3));
        self.0.submit(step)
    }

    fn wait(&mut self, ticket: Ticket) -> vicugna_program::Result<Outputs<'_>> {
        self.0.wait(ticket)
    }

    fn states(&self) -> &[f32] {
        self.0.states()
    }
}

struct SlowCpu;

impl Backend for SlowCpu {
    fn compile(&self, program: &Program, limits: Limits) -> vicugna_program::Result<Box<dyn Executor>> {
        Ok(Box::new(Slow(Cpu::new(Options { threads: Some(1), ..Options::default() })?.compile(program, limits)?)))
    }
}

#[test]
fn a_draft_model_rolls_the_dice_of_the_reply() {
    let program = attention_model();
    let hot = |seed| {
        let plain = request(vec![seed; 40], seed, 60);
        Request { sampling: Sampling { temperature: 30.0, min_p: 0.0, ..plain.sampling }, most_drafted: 5, ..plain }
    };
    let config = Config { limits: Limits { slots: 2, ..Limits::default() }, ..Config::default() };
    let mut drafted = Engine::new(&SlowCpu, &program, config).unwrap();
    drafted.draft_with(engine(&program, 16, 8, 2));
    let plain = answer(&mut engine(&program, 64, 8, 2), [1, 2].map(hot));
    for (drafted, plain) in answer(&mut drafted, [1, 2].map(hot)).into_iter().zip(plain) {
        assert_eq!(drafted.tokens, plain.tokens);
        assert!(drafted.accepted > plain.accepted, "{drafted:?}");
    }
}

fn random(rows: usize, columns: usize, seed: u64) -> Tensor {
    Tensor::from_bytes("random", Format::F32, &[rows, columns], Format::F32.random_row(rows * columns, seed)).unwrap()
}

/// The model's logits depend on its last two tokens, and its drafter learns of the earlier one only from the state.
#[test]
fn a_models_own_drafter_is_given_the_right_states() {
    let (table, head) = (random(200, 16, 1), random(200, 16, 2));
    let [model, drafter] = [false, true].map(|is_drafter| {
        let net = Builder::new();
        let x = net.embed(&table);
        x.report_as_states();
        let both =
            if is_drafter { x + net.input(16) } else { x.causal_conv(&Tensor::from_f32("taps", &[16, 2], &[1.0; 32])) };
        net.finish(both.linear(&head, None) * 100.0).unwrap()
    });
    let long = |seed| {
        let plain = request(vec![seed; 40], seed, 600);
        Request {
            sampling: Sampling { temperature: 5.0, seed: Some(seed), ..Sampling::default() },
            most_drafted: 15,
            ..plain
        }
    };
    let config = Config { limits: Limits { slots: 2, ..Limits::default() }, ..Config::default() };
    let mut drafted = Engine::new(&SlowCpu, &model, config).unwrap();
    drafted.draft_with(engine(&drafter, 512, 40, 2));
    let plain = answer(&mut engine(&model, 64, 64, 2), [1, 2].map(long));
    for (drafted, plain) in answer(&mut drafted, [1, 2].map(long)).into_iter().zip(plain) {
        assert_eq!(drafted.tokens, plain.tokens);
        assert!(
            drafted.accepted > plain.accepted && drafted.accepted * 10 > drafted.tried * 9,
            "{} of {}",
            drafted.accepted,
            drafted.tried
        );
    }
}

#[test]
fn requests_share_prefixes_only_at_the_same_strengths() {
    let net = Builder::new();
    let x = net.embed(&random(50, 16, 1)) * 20.0;
    let h = x + x.linear(&random(16, 16, 2), None).weigh(Adapter { index: 0, usual_strength: 1.0, factor: 9.0 });
    let program = net.finish(x.attend(net.cache(h, h, 1, None), 1.0).linear(&random(50, 16, 3), None)).unwrap();
    let with =
        |strength| Request { strengths: vec![strength], logprobs: Some(1), ..request(Vec::from_iter(0..40), 1, 5) };
    let mut shared = engine(&program, 64, 16, 3);
    let together = answer(&mut shared, [0.0, 0.5].map(with));
    for (strength, cached) in [(1.0, 0), (0.5, 39), (0.0, 39)] {
        let ([warm], [cold]) =
            (answer(&mut shared, [with(strength)]), answer(&mut engine(&program, 64, 16, 1), [with(strength)]));
        assert_eq!((warm.cached, &warm.logprobs), (cached, &cold.logprobs));
        assert_eq!(together[1].logprobs == cold.logprobs, strength == 0.5);
    }
}

#[test]
fn a_shifted_reply_goes_on_as_from_the_tokens_that_are_left() {
    let (prompt, mut engine) = (Vec::from_iter(0..45), engine(&attention_model(), 64, 2, 1));
    let greedy = |prompt, max_tokens| {
        let plain = request(prompt, 1, max_tokens);
        Request {
            sampling: Sampling { temperature: 0.0, ..plain.sampling },
            logprobs: Some(1),
            most_drafted: 4,
            ..plain
        }
    };
    let [shifted] = answer(&mut engine, [Request { shift_keeps: Some(5), ..greedy(prompt.clone(), 100) }]);
    assert_eq!((shifted.tokens.len(), shifted.dropped), (100, vec![30; 3]));
    let [rest] = answer(&mut engine, [greedy([&prompt[..5], &prompt[35..], &shifted.tokens[..20]].concat(), 30)]);
    assert_eq!(rest.logprobs, shifted.logprobs[20..50]);
}

/// Each token is one more than a multiple of three, or two more, by turns.
struct Turns(u32);

impl Constraint for Turns {
    fn allows(&mut self, token: u32) -> Result<bool, String> {
        Ok(token % 3 == 1 + self.0 % 2)
    }

    fn forbid(&mut self, logits: &mut [f32]) -> Result<(), String> {
        (0..)
            .zip(logits)
            .filter(|(token, _)| self.allows(*token) != Ok(true))
            .for_each(|(_, logit)| *logit = f32::NEG_INFINITY);
        Ok(())
    }

    fn push(&mut self, _: u32) -> Result<(), String> {
        self.0 += 1;
        Ok(())
    }
}

#[test]
fn a_constraint_holds_with_drafts_and_without() {
    let requests = [0, 7].map(|most_drafted| Request {
        constraint: Some(Box::new(Turns(0))),
        most_drafted,
        ..request(vec![4; 9], 3, 80)
    });
    let [plain, drafted] = answer(&mut engine(&attention_model(), 64, 8, 2), requests);
    assert_eq!(Vec::from_iter(plain.tokens.iter().map(|token| token % 3)), [1, 2].repeat(40));
    assert_eq!(plain.tokens, drafted.tokens);
}
