//! The promises of [`Executor`](crate::Executor) that hold for every op.

use super::coverage::Coverage;
use super::ops::on_rows;
use super::samples::{Precision, Samples, VOCABULARY};
use super::schedule::whole_step;
use super::{Outcome, run_alone, run_shuffled, same};
use crate::CacheFormat::{F16, Q4_0, Q8_0};
use crate::{Adapter, Backend, Chore, Error, Limits, Report, Sequence, Step, compile_parts, passes, top_candidates};
use vicugna_formats::Format;

fn text(length: usize, stride: usize) -> Vec<u32> {
    (0..length).map(|index| ((index * index + stride * index + stride) % VOCABULARY) as u32).collect()
}

pub fn schedules(backend: &dyn Backend) -> Outcome {
    for (precision, lengths) in [(Precision::Float, [300, 70, 33]), (Precision::Mixed, [14, 6, 3])] {
        let program = Coverage::of(backend).model(precision);
        let texts: Vec<Vec<u32>> = lengths.iter().zip(1..).map(|(&length, stride)| text(length, stride)).collect();
        let alone = texts.iter().map(|text| run_alone(backend, &program, text)).collect::<Result<Vec<_>, _>>()?;
        for (text, position, row) in run_shuffled(backend, &program, &texts, 1)? {
            let what = format_args!("{precision:?} text {text} at {position}");
            same(what, &row, &alone[text][position * VOCABULARY..][..VOCABULARY])?;
        }
    }
    Ok(())
}

/// Parts of any length, which also undoes some of the fusing.
pub fn splits(backend: &dyn Backend) -> Outcome {
    let (program, tokens) = (Coverage::of(backend).model(Precision::Float), text(45, 1));
    let parts = passes::split(&program, &Vec::from_iter((0..program.nodes.len()).map(|node| node * node / 300 % 2)));
    let mut executor = compile_parts(&program, &parts, &[backend; 2], Limits::default())?;
    let expected = run_alone(backend, &program, &tokens)?;
    let ticket = executor.submit(&Step { tokens, ..whole_step(&program, 45) })?;
    same("logits", executor.wait(ticket)?.values(), &expected)
}

pub fn candidates(backend: &dyn Backend) -> Outcome {
    let program = Coverage::of(backend).model(Precision::Float);
    let mut executor = backend.compile(&program, Limits::default())?;
    let step = |report| Step { tokens: text(3, 2), report, ..whole_step(&program, 3) };
    let whole = executor.submit(&step(Report::Rows))?;
    let tops = [5, 1000].map(|count| (count, executor.submit(&step(Report::Top(count)))));
    let logits = executor.wait(whole)?.row(2).to_vec();
    for (count, ticket) in tops {
        let mut expected = Vec::new();
        top_candidates(&logits, count, &mut expected);
        if executor.wait(ticket?)?.top(2) != expected {
            return Err(format!("the top {count} are not those of the logits").into());
        }
    }
    match executor.wait(whole) {
        Err(Error::Ticket(_)) => Ok(()),
        _ => Err("a ticket was honoured twice".into()),
    }
}

pub fn states(backend: &dyn Backend) -> Outcome {
    let program = on_rows(1, |_, x| {
        let doubled = x * 2.0;
        doubled.report_as_states();
        doubled.weigh(Adapter { index: 0, usual_strength: 5.0, factor: 10.0 })
    })?;
    let mut executor = backend.compile(&program, Limits::default())?;
    let sequence = |strengths| Sequence { rows: 2, wanted: 1, strengths, ..Sequence::default() };
    let sequences = vec![sequence(vec![3.0]), sequence(vec![])];
    let ticket = executor.submit(&Step { rows: vec![1.0, 2.0, 3.0, 4.0], sequences, ..Step::default() })?;
    same("output", executor.wait(ticket)?.values(), &[120.0, 400.0])?;
    same("states", executor.states(), &[4.0, 8.0])
}

/// NaN must show in its own sequence, and must not reach the next user of that sequence's pages and slot.
pub fn isolation(backend: &dyn Backend) -> Outcome {
    let (mut samples, width, coverage) = (Samples::new(8), 256, Coverage::of(backend));
    let cases =
        [(Format::Q8_0, F16, false), (Format::Q4_K, Q8_0, false), (Format::F32, F16, true), (Format::F32, Q4_0, true)];
    for (format, cache, is_latent) in cases {
        let (weight, taps) = (samples.matrix(format, width, width), samples.matrix(Format::F32, width, 3));
        let program = on_rows(width, |net, x| {
            let (h, is_whole) = (x.linear(&weight, None), coverage == Coverage::All);
            let h = if is_whole { h.causal_conv(&taps) } else { h };
            h.attend(if is_latent && is_whole { net.latent_cache(h, 64) } else { net.cache(h, h, 4, None) }, 0.1)
        })?;
        let mut executor =
            backend.compile(&program, Limits { cache: coverage.cache(cache).into(), ..Limits::default() })?;
        let mut run = |rows: Vec<f32>| -> crate::Result<Vec<f32>> {
            let step = whole_step(&program, rows.len() / width);
            let ticket = executor.submit(&Step { rows, ..step })?;
            Ok(executor.wait(ticket)?.values().to_vec())
        };
        let (sound, mut broken) = (samples.values(5 * width), samples.values(20 * width));
        broken.iter_mut().step_by(width + 1).for_each(|value| *value = f32::NAN);
        let before = run(sound.clone())?;
        if !run(broken)?.iter().all(|value| value.is_nan()) {
            return Err(format!("{format} hid a NaN").into());
        }
        same(format, &run(sound)?, &before)?;
    }
    Ok(())
}

pub fn invalid_steps(backend: &dyn Backend) -> Outcome {
    let program = Coverage::of(backend).model(Precision::Float);
    let limits = Limits { rows: 40, pages: 4, slots: 2, ..Limits::default() };
    let mut executor = backend.compile(&program, limits)?;
    let valid = Step { tokens: text(20, 1), ..whole_step(&program, 20) };
    let faults: [fn(&mut Step); 7] = [
        |step| step.tokens[3] = VOCABULARY as u32,
        |step| step.tokens.truncate(19),
        |step| step.sequences[0].wanted = 21,
        |step| step.sequences[0].position = 13,
        |step| step.sequences[0].pages[1][0] = 4,
        |step| step.chores.push(Chore::CopyPage { pool: 2, from: 0, to: 1 }),
        |step| {
            step.tokens.extend_from_within(..);
            step.sequences.extend_from_within(..);
            step.sequences[1].slot = 1;
        },
    ];
    let of_slots: [fn(&mut Step); 2] =
        [|step| step.sequences[0].slot = 2, |step| step.chores.push(Chore::CopyState { from: 0, to: 2 })];
    for (index, fault) in faults.iter().chain(of_slots.iter().filter(|_| program.is_recurrent())).enumerate() {
        let mut step = valid.clone();
        fault(&mut step);
        if !matches!(executor.submit(&step), Err(Error::Step(_))) {
            return Err(format!("fault {index} was not refused").into());
        }
    }
    let ticket = executor.submit(&valid)?;
    same("after the faults", executor.wait(ticket)?.values(), &run_alone(backend, &program, &valid.tokens)?)
}
