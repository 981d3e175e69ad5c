//! The gated delta rule, row by row, so that prompts and decoding give the same bits.
//!
//! The columns of a head's matrix do not meet each other. A task takes a strip of them through all of a sequence's rows,
//! while it stays in the first-level cache.
#![allow(unsafe_code, reason = "tasks write their own parts of shared buffers")]

use crate::isa::{Floats, Isa};
use crate::memory::padded;
use crate::pool::{Disjoint, Pool};
use crate::rowwise;
use vicugna_program::{DeltaNet, RowSet, States, Step};

const STRIP: usize = 32;
/// In a strip, with the narrowest vectors.
const MOST_VECTORS: usize = STRIP / 4;

pub fn states(net: &DeltaNet, slots: usize) -> States {
    States::new(slots, net.value_heads() * net.value_width.next_multiple_of(STRIP) * net.key_width, ready_width(net))
}

/// A ready row has its queries and keys scaled, and then each head's decay and each head's strength.
fn ready_width(net: &DeltaNet) -> usize {
    net.input_width() + 2 * net.value_heads()
}

pub fn make_ready<I: Isa>(isa: I, pool: &mut Pool, net: &DeltaNet, [x, a, b]: [&[f32]; 3], ready: &mut Vec<f32>) {
    let (width, heads) = (net.input_width(), net.value_heads());
    ready.resize(x.len() / width * ready_width(net), 0.0);
    pool.for_rows(ready, ready_width(net), |row, ready| {
        let (own, gates) = ready.split_at_mut(width);
        own.copy_from_slice(&x[row * width..][..width]);
        for (index, head) in own.chunks_exact_mut(net.key_width).take(2 * net.key_heads).enumerate() {
            let scale = if index < net.key_heads { net.key_width as f32 } else { 1.0 };
            let factor = 1.0 / ((rowwise::squares(isa, head) + DeltaNet::EPSILON) * scale).sqrt();
            head.iter_mut().for_each(|x| *x *= factor);
        }
        for head in 0..heads {
            gates[head] = net.decay(head, a[row * heads + head]);
            gates[heads + head] = 1.0 / (1.0 + (-b[row * heads + head]).exp());
        }
    });
}

pub fn run<I: Isa>(
    isa: I,
    pool: &mut Pool,
    net: &DeltaNet,
    step: &Step,
    states: &mut States,
    ready: &[f32],
    y: &mut [f32],
) {
    let (width, strips, y) = (ready_width(net), net.value_width.div_ceil(STRIP), Disjoint::new(y));
    for (sequence, rows) in step.segments(RowSet::All) {
        let own = &ready[rows.start * width..rows.end * width];
        let (state, accepted) = states.begin(sequence, own);
        pool.for_each(state, net.key_width * STRIP, |task, strip| {
            let (head, first) = (task / strips, task % strips * STRIP);
            let len = STRIP.min(net.value_width - first);
            let pass = |strip: &mut [f32], row: &[f32]| advance(isa, net, head, first..first + len, strip, row);
            for row in accepted.chunks_exact(width) {
                pass(strip, row);
            }
            let mut trial = None;
            for (row, ready) in rows.clone().zip(own.chunks_exact(width)) {
                let is_proposed = row >= rows.end - sequence.proposed;
                let result = pass(if is_proposed { trial.get_or_insert_with(|| strip.to_vec()) } else { strip }, ready);
                // SAFETY: these columns are this task's.
                unsafe { y.part((row * net.value_heads() + head) * net.value_width + first, len) }
                    .copy_from_slice(&result[..len]);
            }
        });
    }
}

fn advance<I: Isa>(
    isa: I,
    net: &DeltaNet,
    head: usize,
    columns: std::ops::Range<usize>,
    strip: &mut [f32],
    row: &[f32],
) -> [f32; STRIP] {
    let [queries, keys, values] = net.columns(head).map(|start| &row[start..]);
    let (gates, values) = (&row[net.input_width() + head..], padded::<STRIP>(&values[columns]));
    let lines = strip.as_chunks_mut::<STRIP>().0;
    isa.run(
        #[inline(always)]
        || {
            let (decay, strength) = (Floats::splat(isa, gates[0]), gates[net.value_heads()]);
            let zeros = [Floats::splat(isa, 0.0); MOST_VECTORS];
            let (mut changes, mut sums, mut result) = (zeros, zeros, [0.0; STRIP]);
            for (line, &key) in lines.iter().zip(keys) {
                for (recalled, entries) in changes.iter_mut().zip(line.chunks_exact(I::LANES)) {
                    *recalled = Floats::load(isa, entries).mul_add(Floats::splat(isa, key), *recalled);
                }
            }
            for (change, values) in changes.iter_mut().zip(values.chunks_exact(I::LANES)) {
                *change = (Floats::load(isa, values) - *change * decay) * strength;
            }
            for ((line, &key), &query) in lines.iter_mut().zip(keys).zip(queries) {
                for ((entries, change), sum) in line.chunks_exact_mut(I::LANES).zip(&changes).zip(&mut sums) {
                    let new = change.mul_add(Floats::splat(isa, key), Floats::load(isa, entries) * decay);
                    new.store(entries);
                    *sum = new.mul_add(Floats::splat(isa, query), *sum);
                }
            }
            for (sum, result) in sums.iter().zip(result.chunks_exact_mut(I::LANES)) {
                sum.store(result);
            }
            result
        },
    )
}
