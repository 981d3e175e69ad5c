//! Each op against the reference.

use super::coverage::Coverage;
use super::samples::{Precision, Samples, VOCABULARY, rope};
use super::schedule::whole_step;
use super::{Outcome, close, run_alone, same};
use crate::{
    Activation, Adapter, Backend, Builder, CacheFormat, CacheFormats, Gain, Index, Limits, Pairing, Program, Reference,
    Result, Rope, Route, Routing, Rows, Sequence, Step,
};
use vicugna_formats::Format;
use vicugna_formats::Format::{IQ2_S, IQ2_XS, IQ2_XXS, IQ3_XXS, IQ4_NL, IQ4_XS, Q8_0};

/// For arithmetic in f32, summed in any order.
pub const FLOAT_TOLERANCE: f32 = 2e-4;

pub fn products(backend: &dyn Backend) -> Outcome {
    let mut samples = Samples::new(1);
    for format in Format::ALL {
        // To keep sums with large codes narrow, a back end may round even these inputs again.
        let has_wide_codes = matches!(format, Q8_0 | IQ4_NL | IQ4_XS | IQ2_XXS | IQ2_XS | IQ2_S | IQ3_XXS);
        let (random, extreme) = if has_wide_codes { (0.05, 0.1) } else { (FLOAT_TOLERANCE, FLOAT_TOLERANCE) };
        let odd_width = (600 / format.block_len() + 1) * format.block_len();
        let mut weights = vec![
            (samples.matrix(format, 70, format.block_len()), random),
            (samples.matrix(format, 33, odd_width), random),
        ];
        if format.block_len() > 1 {
            weights.push((Samples::extreme_matrix(format, odd_width), extreme));
        }
        for (weight, tolerance) in weights {
            let bias = samples.vector(weight.rows());
            let program = on_rows(weight.columns(), |_, x| x.linear(&weight, Some(&bias)))?;
            for rows in (1..=10).chain([21, 23]) {
                let what = format_args!("{format} {:?} by {rows} rows", weight.shape());
                let input = samples.exact_rows(rows, weight.columns());
                // A value that is alone among eight survives any such rounding, to a part in a thousand.
                let is_kept = |at: usize| at % weight.columns() % 8 == at / weight.columns() % 8;
                let sparse = input.iter().enumerate().map(|(at, &x)| if is_kept(at) { x } else { 0.0 }).collect();
                compare(what, backend, &program, rows, sparse, CacheFormat::F32, tolerance.min(2e-3))?;
                compare(what, backend, &program, rows, input, CacheFormat::F32, tolerance)?;
            }
        }
    }
    Ok(())
}

/// Inputs may be rounded to 8 bits, but an outlier must spoil only its own run of the row.
pub fn rounded_products(backend: &dyn Backend) -> Outcome {
    let (mut samples, width) = (Samples::new(2), 1024);
    for format in Format::ALL {
        let weight = samples.matrix(format, 16, width);
        let program = on_rows(width, |_, x| x.linear(&weight, None))?;
        let mut input = samples.values(3 * width);
        input[5] = 4.0;
        input[width..width + 256].fill(0.0);
        input[2 * width..2 * width + 256].fill(1e-42);
        compare(format, backend, &program, 3, input, CacheFormat::F32, 0.05)?;
    }
    Ok(())
}

/// From one row to more than a kernel takes at once, with experts that no row chooses.
pub fn experts(backend: &dyn Backend) -> Outcome {
    let mut samples = Samples::new(9);
    let cases = [
        (Format::F32, 24, 7, 3, 40),
        (Format::F16, 8, 2, 2, 600),
        (Format::Q4_K, 256, 16, 1, 1),
        (Format::Q4_0, 96, 3, 2, 50),
    ];
    for (format, width, experts, used, rows) in cases {
        let router = samples.matrix(Format::F32, experts, width);
        let [gate, up] = [0; 2].map(|_| samples.experts(format, experts, 70, width));
        let down = samples.experts(Format::BF16, experts, 9, 70);
        let program = on_rows(width, |_, x| {
            let route = Route::new(x.linear(&router, None), Routing::plain(experts, used));
            route.combine(
                route.linear(route.gated(x, (Activation::CappedSwish, Some(Activation::CappedShift)), gate, up), down),
            )
        })?;
        let what = format_args!("{used} of {experts} in {format} by {rows} rows");
        compare(what, backend, &program, rows, samples.exact_rows(rows, width), CacheFormat::F32, FLOAT_TOLERANCE)?;
    }
    for width in [8, 3 * 8] {
        let weights = samples.experts(Format::F16, 3, 70, 8);
        let program = on_rows(width, |_, x| Route::all(3).linear(x, weights))?;
        compare("all experts", backend, &program, 30, samples.values(30 * width), CacheFormat::F32, FLOAT_TOLERANCE)?;
    }
    let weights = samples.experts(Format::F32, 4, 5, 4);
    let program = on_rows(4, |_, x| Route::new(x, Routing::plain(4, 2)).linear(x, weights))?;
    compare("equal scores", backend, &program, 1, vec![0.5, 1.0, 1.0, 1.0], CacheFormat::F32, FLOAT_TOLERANCE)
}

pub fn embeddings(backend: &dyn Backend) -> Outcome {
    let mut samples = Samples::new(3);
    for format in Format::ALL {
        let net = Builder::new();
        let program = net.finish(net.embed(&samples.matrix(format, 5, 256)))?;
        let [got, expected] = [backend, &Reference].map(|backend| run_alone(backend, &program, &[4, 0, 2, 4]));
        close(format, &got?, &expected?, 1e-6)?;
    }
    Ok(())
}

pub fn row_ops(backend: &dyn Backend) -> Outcome {
    let (mut samples, gain) = (Samples::new(4), Gain { factor: 1.2, growth: 0.3, period: 9 });
    for head in [6, 64, 100] {
        let (width, rows) = (3 * head, 70);
        let (whole, per_head) = (samples.vector(width), samples.vector(head));
        let programs = [
            ("norm", on_rows(width, |_, x| x.rms_norm(&whole, 1e-5))?),
            ("norm per head", on_rows(width, |_, x| x.rms_norm(&per_head, 0.5) + x)?),
            ("layer norm", on_rows(width, |_, x| (x * x).layer_norm(&whole, Some(&whole), 1e-12))?),
            ("gelu", on_rows(width, |_, x| (x * 5.0).activate(Activation::Gelu))?),
            ("gelu by tanh", on_rows(width, |_, x| (x * 9.0).activate(Activation::GeluTanh))?),
            ("growing rope", on_rows(width, |_, x| x.rope(&Rope { gain, ..rope(head, head / 3, Pairing::Adjacent) }))?),
            (
                "sigmoid",
                on_rows(width, |_, x| {
                    x * (x.linear(&whole.slice(0..1), None) * 9.0).activate(Activation::Sigmoid).spread(width)
                })?,
            ),
            ("tanh", on_rows(width, |_, x| (x * x * x * 40.0).activate(Activation::Tanh))?),
            ("adjacent rope", on_rows(width, |_, x| x.rope(&rope(head, head / 2, Pairing::Adjacent)))?),
            ("partial rope", on_rows(width, |_, x| x.rope(&rope(head, head / 3, Pairing::Halves)) * x)?),
            ("columns", on_rows(width, |_, x| x.join((x * 2.0).columns(1..7), 3))?),
            ("weigh", on_rows(width, |_, x| x.weigh(Adapter { index: 1, usual_strength: 0.5, factor: 3.0 }) + x)?),
            ("map", on_rows(width, |_, x| (x * 100.0).activate(Activation::Silu) * x + x * x)?),
        ];
        for (name, program) in programs {
            let what = format_args!("{name} on heads of {head}");
            compare(what, backend, &program, rows, samples.values(rows * width), CacheFormat::F32, FLOAT_TOLERANCE)?;
        }
    }
    Ok(())
}

pub fn causal_conv(backend: &dyn Backend) -> Outcome {
    let mut samples = Samples::new(6);
    for (width, taps) in [(5, 1), (37, 4)] {
        let weight = samples.matrix(Format::F32, width, taps);
        let program = on_rows(width, |_, x| x.causal_conv(&weight))?;
        let what = format_args!("{taps} taps");
        compare(what, backend, &program, 9, samples.values(9 * width), CacheFormat::F32, FLOAT_TOLERANCE)?;
    }
    Ok(())
}

pub fn delta_net(backend: &dyn Backend) -> Outcome {
    let mut samples = Samples::new(10);
    for (heads, widths) in [([1, 1], [1, 1]), ([2, 6], [13, 37]), ([1, 2], [128, 128])] {
        let net = samples.delta_net(heads, widths);
        let (width, [a, b]) =
            (net.input_width(), [0; 2].map(|_| samples.matrix(Format::F32, heads[1], net.input_width())));
        let program = on_rows(width, |_, x| x.delta_net(net, x.linear(&a, None) * 9.0, x.linear(&b, None)))?;
        let what = format_args!("{heads:?} heads of {widths:?}");
        compare(what, backend, &program, 40, samples.values(40 * width), CacheFormat::F32, FLOAT_TOLERANCE)?;
    }
    Ok(())
}

pub fn whole_model(backend: &dyn Backend) -> Outcome {
    for (precision, length, tolerance) in [(Precision::Float, 60, 5e-3), (Precision::Mixed, 7, 0.25)] {
        let program = Coverage::of(backend).model(precision);
        let tokens: Vec<u32> = (0..length).map(|index| index * 7 % VOCABULARY as u32).collect();
        let [got, expected] = [backend, &Reference].map(|backend| run_alone(backend, &program, &tokens));
        close(format_args!("{precision:?}"), &got?, &expected?, least(backend, tolerance))?;
    }
    Ok(())
}

/// Texts of one step see all of themselves, and nothing of each other.
pub fn encoder(backend: &dyn Backend) -> Outcome {
    let (mut samples, net, lengths) = (Samples::new(8), Builder::new(), [3, 300, 1, 33]);
    let [tokens, positions, texts, up] = [VOCABULARY, 300, 2, 16].map(|rows| samples.matrix(Format::F32, rows, 16));
    let x = net.embed(&tokens) + net.look_up(&positions, Index::Position) + net.look_up(&texts, Index::Text);
    let x = x.layer_norm(&samples.vector(16), None, 1e-12);
    let x = x.attend_both_ways(net.cache(x, x, 2, None), 0.3);
    let program = net.finish(x.linear(&up, None).activate(Activation::Gelu))?;

    let run = |backend: &dyn Backend, lengths: &[usize]| -> Result<Vec<f32>> {
        let mut step = Step::default();
        for (first_page, &rows) in (0..).step_by(10).zip(lengths) {
            let (pages, second_text) = (vec![(first_page..first_page + 10).collect()], (rows > 3).then_some(2));
            step.sequences.push(Sequence { rows, wanted: rows, pages, second_text, ..Sequence::default() });
            step.tokens.extend((0..rows).map(|at| (at * 7 % VOCABULARY) as u32));
        }
        let mut executor = backend.compile(&program, Limits { cache: CacheFormat::F32.into(), ..Limits::default() })?;
        let ticket = executor.submit(&step)?;
        Ok(executor.wait(ticket)?.values().to_vec())
    };
    let together = run(backend, &lengths)?;
    close("against the reference", &together, &run(&Reference, &lengths)?, least(backend, FLOAT_TOLERANCE))?;
    let alone = lengths.into_iter().map(|rows| run(backend, &[rows])).collect::<Result<Vec<_>>>()?;
    same("alone and together", &alone.concat(), &together)
}

pub fn on_rows(width: usize, body: impl for<'n> FnOnce(&'n Builder, Rows<'n>) -> Rows<'n>) -> Result<Program> {
    let net = Builder::new();
    net.finish(body(&net, net.input(width)))
}

pub fn compare(
    what: impl std::fmt::Display,
    backend: &dyn Backend,
    program: &Program,
    rows: usize,
    input: Vec<f32>,
    cache: impl Into<CacheFormats>,
    tolerance: f32,
) -> Outcome {
    let (step, cache) = (Step { rows: input, ..whole_step(program, rows) }, cache.into());
    let run = |backend: &dyn Backend| -> Result<Vec<f32>> {
        let mut executor = backend.compile(program, Limits { rows, cache, ..Limits::default() })?;
        let ticket = executor.submit(&step)?;
        Ok(executor.wait(ticket)?.values().to_vec())
    };
    close(what, &run(backend)?, &run(&Reference)?, least(backend, tolerance))
}

/// No tolerance is below what the back end's floats allow.
fn least(backend: &dyn Backend, tolerance: f32) -> f32 {
    tolerance.max(20.0 * backend.epsilon())
}
