//! The two limits that no kernel can pass on this machine.

use crate::Cpu;
use crate::isa::{Isa, WithIsa};
use crate::memory::{CACHE_LINE, Memory, prefetch};
use crate::pool::Pool;
use std::hint::black_box;
use std::time::Instant;
use vicugna_program::Result;

#[derive(Clone, Copy, Debug)]
pub struct Peaks {
    /// Multiply-adds of bytes in a second, from registers.
    pub int8_rate: f64,
    /// Bytes read from memory in a second.
    pub read_rate: f64,
}

impl Cpu {
    /// Measures for about a second, on 1 GiB of memory.
    pub fn peaks(&self) -> Result<Peaks> {
        struct Measure(Pool);
        impl WithIsa for Measure {
            type Output = Result<Peaks>;
            fn call<I: Isa>(mut self, isa: I) -> Result<Peaks> {
                Ok(Peaks { int8_rate: int8_rate(isa, &mut self.0), read_rate: read_rate(isa, &mut self.0)? })
            }
        }
        self.with_isa(Measure(self.pool()?))
    }
}

fn int8_rate<I: Isa>(isa: I, pool: &mut Pool) -> f64 {
    const TURNS: usize = 5_000_000;
    const SUMS: usize = 12;
    let multiply = |_| {
        isa.run(
            #[inline(always)]
            || {
                let (mut sums, x) = black_box(([isa.splat(1); SUMS], isa.splat(1)));
                for _ in 0..TURNS {
                    // Each sum feeds its own product, so the compiler can share none.
                    for sum in &mut sums {
                        *sum = isa.dot(*sum, *sum, x);
                    }
                }
                black_box(sums);
            },
        )
    };
    let threads = pool.threads();
    (threads * TURNS * SUMS * 4 * I::LANES) as f64 / shortest(|| pool.run(threads, multiply))
}

fn read_rate<I: Isa>(isa: I, pool: &mut Pool) -> Result<f64> {
    const BYTES: usize = 1 << 30;
    let mut memory = Memory::<I::Vector>::new(BYTES / size_of::<I::Vector>(), "measuring the read rate")?;
    let share = memory.len().div_ceil(pool.threads());
    pool.for_each(&mut memory, share, |_, vectors| bytemuck::cast_slice_mut(vectors).fill(1u8));
    // Some processors keep more requests in flight for several streams, and some for one.
    let seconds =
        [1, 2, 4, 8].map(|streams| shortest(|| pool.for_each(&mut memory, share, |_, x| read(isa, x, streams))));
    Ok(BYTES as f64 / seconds.into_iter().fold(f64::MAX, f64::min))
}

fn read<I: Isa>(isa: I, vectors: &[I::Vector], streams: usize) {
    let (line, length) = (CACHE_LINE / size_of::<I::Vector>(), vectors.len() / streams);
    isa.run(
        #[inline(always)]
        || {
            let mut sum = isa.splat(0);
            for start in (0..length).step_by(line) {
                for stream in 0..streams {
                    prefetch(&vectors[stream * length + start..], 4096 / streams.pow(2).min(8));
                    sum = isa.xor(sum, vectors[stream * length + start]);
                }
            }
            black_box(sum);
        },
    );
}

fn shortest(mut work: impl FnMut()) -> f64 {
    let seconds = (0..7).map(|_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    });
    seconds.fold(f64::MAX, f64::min)
}
