//! Prompts that a back end may round in a way of its own.

use super::coverage::Coverage;
use super::ops::on_rows;
use super::samples::{Samples, rope};
use super::schedule::whole_step;
use super::{Outcome, close, same};
use crate::{
    Activation, Backend, CacheFormat, Limits, Pairing, Program, Reference, Report, Result, Route, Routing, Sequence,
    Step,
};
use vicugna_formats::Format;

/// For factors with the 11 bits of an `f16`, or rounded to bytes as in decoding.
const TOLERANCE: f32 = 0.05;

fn run(backend: &dyn Backend, program: &Program, steps: &[Step]) -> Result<Vec<f32>> {
    run_with(CacheFormat::F16, backend, program, steps)
}

fn run_with(cache: CacheFormat, backend: &dyn Backend, program: &Program, steps: &[Step]) -> Result<Vec<f32>> {
    let limits = Limits { cache: cache.into(), exact_prompts: false, ..Limits::default() };
    let (mut executor, mut rows) = (backend.compile(program, limits)?, Vec::new());
    for step in steps {
        let ticket = executor.submit(step)?;
        match step.report {
            Report::Rows => rows.extend(executor.wait(ticket)?.values()),
            Report::Top(_) => rows.extend(executor.wait(ticket)?.top(0).iter().map(|candidate| candidate.logit)),
        }
    }
    Ok(rows)
}

fn compare(what: impl std::fmt::Display, backend: &dyn Backend, program: &Program, input: Vec<f32>) -> Outcome {
    let rows = input.len() / program.input_width();
    let steps = [Step { rows: input, ..whole_step(program, rows) }];
    close(what, &run(backend, program, &steps)?, &run(&Reference, program, &steps)?, TOLERANCE)
}

pub fn products(backend: &dyn Backend) -> Outcome {
    let mut samples = Samples::new(14);
    for (formats, rows) in Format::ALL.chunks(3).zip([9, 33, 131].into_iter().cycle()) {
        let weights =
            Vec::from_iter(formats.iter().zip([7, 130, 48]).map(|(&format, rows)| samples.matrix(format, rows, 512)));
        let program = on_rows(512, |_, x| {
            weights.iter().map(|weight| x.linear(weight, None)).reduce(|all, own| all.join(own, 1)).expect("a format")
        })?;
        // Larger than any `f16`.
        let input = samples.values(rows * 512).iter().map(|x| x * 1e6).collect();
        compare(format_args!("{formats:?} by {rows} rows"), backend, &program, input)?;
    }
    for (format, width) in [(Format::F32, 37), (Format::F16, 37), (Format::Q4_0, 96)] {
        let [gate, up, down] =
            [[160, width], [160, width], [width, 160]].map(|[rows, columns]| samples.matrix(format, rows, columns));
        let [norm, bias] = [0; 2].map(|_| samples.vector(width));
        let program = on_rows(width, |_, x| {
            let h = x.rms_norm(&norm, 1e-5);
            x + (h.linear(&gate, None).activate(Activation::Silu) * h.linear(&up, None)).linear(&down, Some(&bias))
        })?;
        compare(format_args!("a gated block in {format}"), backend, &program, samples.values(70 * width))?;
    }
    Ok(())
}

pub fn experts(backend: &dyn Backend) -> Outcome {
    let mut samples = Samples::new(15);
    for (format, experts, used, rows) in [(Format::Q4_0, 32, 2, 12), (Format::F16, 3, 2, 300), (Format::F32, 2, 2, 20)]
    {
        let [gate, up, down] =
            [[96, 32], [96, 32], [9, 96]].map(|[rows, columns]| samples.experts(format, experts, rows, columns));
        let program = on_rows(32, |_, x| {
            let route = Route::new(x.columns(0..experts), Routing::plain(experts, used));
            route.combine(route.linear(route.gated(x, (Activation::Sigmoid, None), gate, up), down))
        })?;
        compare(format_args!("{used} of {experts} in {format}"), backend, &program, samples.values(rows * 32))?;
    }
    let weights = samples.experts(Format::F16, 3, 70, 8);
    compare("all experts", backend, &on_rows(24, |_, x| Route::all(3).linear(x, weights))?, samples.values(30 * 24))
}

/// Two texts in one step and the rest of one in another, on pages that a broken text has used before.
pub fn attention(backend: &dyn Backend) -> Outcome {
    let (mut samples, coverage) = (Samples::new(17), Coverage::of(backend));
    let cases = [
        // Query heads, cache heads, key width, value width, window, the cache's format, and whether it looks both ways.
        (4, 2, 32, 48, None, CacheFormat::F16, false),
        (1, 1, 144, 160, Some(40), CacheFormat::Q8_0, false),
        (2, 1, 16, 16, None, CacheFormat::Q4_0, true),
    ];
    for case @ (query_heads, heads, key_width, value_width, window, cache, is_bidirectional) in cases {
        let widths = [query_heads * key_width, heads * key_width, heads * value_width];
        let (width, sinks) =
            (widths.iter().sum(), (heads == 2 && coverage == Coverage::All).then(|| samples.vector(query_heads)));
        let program = on_rows(width, |net, x| {
            let [queries, keys, values] =
                [0, 1, 2].map(|part| x.columns(widths[..part].iter().sum()..widths[..=part].iter().sum()));
            let (cache, scale) = (net.cache(keys, values, heads, window), 3.0 / (key_width as f32).sqrt());
            if is_bidirectional {
                queries.attend_both_ways(cache, scale)
            } else {
                queries.attend_with_sinks(cache, scale, sinks.as_ref())
            }
        })?;
        let text = |position, rows, pages: &[u32]| Sequence {
            position,
            rows,
            wanted: rows,
            pages: vec![pages.to_vec()],
            ..Sequence::default()
        };
        let broken = Step { rows: vec![f32::NAN; 160 * width], ..whole_step(&program, 160) };
        let broken = Step { sequences: vec![Sequence { wanted: 0, ..broken.sequences[0].clone() }], ..broken };
        let sound =
            [vec![text(0, 9, &[1]), text(0, 75, &[4, 0, 3])], vec![text(75, 30, &[4, 0, 3, 2])]].map(|sequences| {
                Step {
                    rows: samples.values(sequences.iter().map(|sequence| sequence.rows * width).sum()),
                    sequences,
                    ..Step::default()
                }
            });
        let steps = Vec::from_iter([broken].into_iter().chain(sound));
        let [got, expected] =
            [backend, &Reference].map(|backend| run_with(coverage.cache(cache), backend, &program, &steps));
        close(format_args!("{case:?}"), &got?, &expected?, 0.02)?;
    }
    Ok(())
}

/// A reply's rows have the same bits alone, among many, and before or after a prompt.
pub fn replies_beside(backend: &dyn Backend) -> Outcome {
    let (mut samples, width) = (Samples::new(16), 64);
    let weight = samples.matrix(Format::Q4_0, width, width);
    let program = on_rows(width, |_, x| x + x.linear(&weight, None))?;
    let reply = Sequence { rows: 12, wanted: 12, proposed: 11, ..Sequence::default() };
    let (own, prompt) = (samples.values(reply.rows * width), Sequence { rows: 40, wanted: 40, ..Sequence::default() });
    let step = |sequences: &[&Sequence]| Step {
        rows: sequences.iter().flat_map(|sequence| own.iter().copied().cycle().take(sequence.rows * width)).collect(),
        sequences: sequences.iter().copied().cloned().collect(),
        ..Step::default()
    };
    let single = Sequence { rows: 1, wanted: 1, ..Sequence::default() };
    let alone = run(backend, &program, &[step(&[&reply])])?;
    same("among many", &run(backend, &program, &[step(&[&single; 70])])?, &alone[..width].repeat(70))?;
    same("after a prompt", &run(backend, &program, &[step(&[&prompt, &reply])])?[prompt.rows * width..], &alone)?;
    let before = run(backend, &program, &[step(&[&reply, &prompt])])?;
    same("before a prompt", &before[..own.len()], &alone)?;
    same("the prompt", &before[own.len()..], &run(backend, &program, &[step(&[&prompt])])?)
}

/// One small layer on a prompt and on a reply, for a look at a device before it is trusted.
pub fn quick(backend: &dyn Backend) -> Outcome {
    let (mut samples, width, rows) = (Samples::new(13), 256, 130);
    let [queries, gate, up] =
        [Format::Q4_K, Format::Q6_K, Format::Q8_0].map(|format| samples.matrix(format, width, width));
    let norm = samples.vector(width);
    let program = on_rows(width, |net, x| {
        let h = x.rms_norm(&norm, 1e-5).linear(&queries, None).rope(&rope(64, 32, Pairing::Halves));
        let h = h.attend(net.cache(x, x, 4, None), 0.1);
        h.linear(&gate, None).activate(Activation::Sigmoid) * h.linear(&up, None)
    })?;
    let prompt = Step { rows: samples.values(rows * width), ..whole_step(&program, rows) };
    let mut reply = Step { rows: samples.values(width), report: Report::Top(40), ..prompt.clone() };
    reply.sequences[0] = Sequence { position: rows, rows: 1, wanted: 1, ..reply.sequences[0].clone() };
    let steps = [prompt, reply];
    let [got, expected] = [backend, &Reference].map(|backend| run(backend, &program, &steps));
    // Rows that have seen more positions are smaller, and each is held to its own size.
    got?.chunks(width)
        .zip(expected?.chunks(width))
        .try_for_each(|(got, expected)| close("a small layer", got, expected, 0.15))
}
