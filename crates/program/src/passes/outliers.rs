//! A few columns of keys and values are far larger than the rest, and would take all of a block's few levels. Turning
//! the heads spreads them out (Ashkboos et al., 2024). Queries turn with the keys, and results turn back.

use crate::{CacheFormats, CacheShape, Op, Program, Value};

const LONGEST_RUN: usize = 128;

/// Prepares a program for quantised caches. For others it changes nothing.
pub fn spread_outliers(program: &mut Program, formats: CacheFormats) {
    for mut node in std::mem::take(&mut program.nodes) {
        let mut result_run = None;
        match &node.op {
            Op::KvWrite(cache) => {
                for (input, run) in node.inputs.iter_mut().zip(runs(program.caches[*cache], formats)) {
                    *input = turned(program, *input, run);
                }
            }
            Op::Attend(attend) => {
                let [keys, values] = runs(program.caches[attend.cache], formats);
                (node.inputs[0], result_run) = (turned(program, node.inputs[0], keys), values);
            }
            _ => {}
        }
        if let Some(run) = result_run {
            let inner = program.new_value(program.shape(node.outputs[0]));
            let outputs = std::mem::replace(&mut node.outputs, vec![inner]);
            program.nodes.push(node);
            node = crate::Node { op: Op::Hadamard(run), inputs: vec![inner], outputs };
        }
        program.nodes.push(node);
    }
}

/// The columns that turn together, in keys and in values.
fn runs(CacheShape { key_width, value_width, is_latent, .. }: CacheShape, formats: CacheFormats) -> [Option<usize>; 2] {
    let longest = |widths: usize| 1 << (widths | LONGEST_RUN).trailing_zeros();
    if is_latent {
        return [formats.keys.is_quantized().then(|| longest(key_width | value_width)); 2];
    }
    [(formats.keys, key_width), (formats.values, value_width)]
        .map(|(format, width)| format.is_quantized().then(|| longest(width)))
}

fn turned(program: &mut Program, value: Value, run: Option<usize>) -> Value {
    run.map_or(value, |run| program.push(Op::Hadamard(run), vec![value], program.shape(value)))
}
