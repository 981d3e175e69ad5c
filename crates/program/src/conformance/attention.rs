//! Attention against the reference, in every format of the cache.

use super::Outcome;
use super::coverage::Coverage;
use super::ops::{FLOAT_TOLERANCE, compare, on_rows};
use super::samples::Samples;
use crate::CacheFormat::{F16, F32, Q4_0, Q8_0};
use crate::{Backend, CacheFormats, passes};
use vicugna_formats::Tensor;

const INPUT: usize = 16;
const FORMATS: [CacheFormats; 4] = [
    CacheFormats { keys: F16, values: F16 },
    CacheFormats { keys: F32, values: Q8_0 },
    CacheFormats { keys: Q8_0, values: Q4_0 },
    CacheFormats { keys: Q4_0, values: F32 },
];

/// Products with one nonzero term round alike everywhere, so every back end stores the same keys and values.
fn spread(samples: &mut Samples, width: usize) -> Tensor {
    let picks = samples.values(width).into_iter().enumerate();
    let rows = picks.flat_map(|(row, factor)| (0..INPUT).map(move |at| if at == row % INPUT { factor } else { 0.0 }));
    Tensor::from_f32("spread", &[width, INPUT], &rows.collect::<Vec<f32>>())
}

pub fn grouped(backend: &dyn Backend) -> Outcome {
    let (mut samples, coverage) = (Samples::new(5), Coverage::of(backend));
    let cases = [
        // Query heads, cache heads, key width, value width, window, rows.
        (1, 1, 64, 64, None, 1),
        (6, 2, 128, 128, None, 37),
        (7, 1, 10, 40, None, 45),
        (2, 2, 8, 8, None, 530),
        (2, 1, 8, 8, Some(70), 400),
        (1, 1, 8, 8, Some(1), 5),
    ];
    for (case, cache) in cases.into_iter().flat_map(|case| FORMATS.map(|cache| (case, cache))) {
        let (query_heads, heads, key_width, value_width, window, rows) = case;
        let cache = CacheFormats { keys: coverage.cache(cache.keys), values: coverage.cache(cache.values) };
        let weights =
            [query_heads * key_width, heads * key_width, heads * value_width].map(|width| spread(&mut samples, width));
        let sinks = (heads == 2 && coverage == Coverage::All).then(|| samples.vector(query_heads));
        let program = on_rows(INPUT, |net, x| {
            let [queries, keys, values] = weights.each_ref().map(|weight| x.linear(weight, None));
            queries.attend_with_sinks(net.cache(keys, values, heads, window), 0.7, sinks.as_ref())
        })?;
        let what = format_args!("{case:?} in {cache:?}");
        // A graph's runtime may attend to a step's own keys and values before it rounds them.
        let tolerance = if coverage == Coverage::Dense && cache.keys == F16 { 1e-2 } else { FLOAT_TOLERANCE };
        compare(what, backend, &program, rows, samples.values(rows * INPUT), cache, tolerance)?;
    }
    Ok(())
}

pub fn latent(backend: &dyn Backend) -> Outcome {
    let mut samples = Samples::new(11);
    for (case, cache) in
        [(7, 80, 64, 37), (1, 10, 7, 300)].into_iter().flat_map(|case| FORMATS.map(|cache| (case, cache)))
    {
        let (heads, key_width, value_width, rows) = case;
        let [queries, keys] = [heads * key_width, key_width].map(|width| spread(&mut samples, width));
        let program = on_rows(INPUT, |net, x| {
            x.linear(&queries, None).attend(net.latent_cache(x.linear(&keys, None), value_width), 0.4)
        })?;
        let what = format_args!("{case:?} in {cache:?}");
        compare(what, backend, &program, rows, samples.values(rows * INPUT), cache, FLOAT_TOLERANCE)?;
    }
    Ok(())
}

pub fn turned_heads(backend: &dyn Backend) -> Outcome {
    let mut samples = Samples::new(12);
    for width in [12, 256] {
        let mut program = on_rows(width, |net, x| x.attend(net.cache(x, x, 1, None), 0.1))?;
        passes::spread_outliers(&mut program, Q8_0.into());
        compare(width, backend, &program, 5, samples.values(5 * width), F32, FLOAT_TOLERANCE)?;
    }
    Ok(())
}
