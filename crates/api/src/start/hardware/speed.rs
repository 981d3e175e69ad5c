//! Times a GPU on a made-up model, so that it needs no file.

use std::time::Instant;

use vicugna_formats::{Format, Tensor};
use vicugna_program::{Activation, Builder, Gain, Limits, PAGE_TOKENS, Pairing, Program, Report, Rope, Sequence, Step};

use super::{Accelerator, Found, Kind, Shop, System, refusal};
use crate::{Device, Result};

/// Of Llama 2 7B: a row, the feed-forward block, the vocabulary and the layers.
const LLAMA: [usize; 4] = [4096, 11_008, 32_000, 32];
/// What a software device can do in seconds.
const TOY: [usize; 4] = [128, 256, 512, 2];
const HEAD: usize = 128;
const REPLY: usize = 128;

/// Of Q4_0 weights in the shapes of Llama 2 7B, with as many layers as fit. A software device gets a far smaller model.
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    pub width: usize,
    pub layers: usize,
    pub has_matrix_units: bool,
    /// Tokens a second: of a prompt of 512, and of a reply of 128.
    pub prompt: f64,
    pub reply: f64,
    /// Bytes a second: of the weights in that reply, and of a kernel that only reads.
    pub reply_bytes: f64,
    pub peak_bytes: f64,
}

impl Found {
    /// `None` for all but a GPU that runs our kernels.
    pub fn speed(&self) -> Result<Option<Speed>> {
        if !matches!(self.device, Device::Gpu(..)) {
            return Ok(None);
        }
        let gpu = System::default().open(self)?;
        let mut sizes @ [width, hidden, ..] = if self.kind == Kind::Software { TOY } else { LLAMA };
        // A layer's weights and cache take under 5 bits for a weight, and the rest as much as 4 layers.
        let room = gpu.free_bytes().unwrap_or(self.memory_bytes) / (width * (4 * width + 3 * hidden) * 5 / 8) as u64;
        sizes[3] = sizes[3].min(room.saturating_sub(4).max(1) as usize);
        measure(&*gpu, sizes).map(Some).map_err(|error| refusal(self.device, error))
    }
}

fn measure(gpu: &dyn Accelerator, sizes: [usize; 4]) -> Result<Speed, Box<dyn std::error::Error>> {
    let (peak_bytes, program) = (gpu.read_rate()?, llama(sizes)?);
    let rows = Limits::default().rows;
    let limits = Limits { pages: rows / PAGE_TOKENS, exact_prompts: false, ..Limits::default() };
    let mut executor = gpu.compile(&program, limits)?;
    let mut rate = |steps: usize, rows: usize| -> vicugna_program::Result<f64> {
        let started = Instant::now();
        for position in 0..steps {
            let pages = vec![Vec::from_iter(0..limits.pages as u32)];
            let sequences = vec![Sequence { position, rows, wanted: 1, pages, ..Sequence::default() }];
            let ticket = executor.submit(&Step {
                tokens: Vec::from_iter((position..position + rows).map(|at| (at % sizes[2]) as u32)),
                sequences,
                report: Report::Top(40),
                ..Step::default()
            })?;
            executor.wait(ticket)?;
        }
        Ok((steps * rows) as f64 / started.elapsed().as_secs_f64())
    };
    // The first of each also records its launches.
    let [_, prompt, _, reply] = [rate(1, rows)?, rate(1, rows)?, rate(1, 1)?, rate(REPLY, 1)?];
    let reply_bytes = reply * program.matrices().map(Tensor::byte_len).sum::<usize>() as f64;
    Ok(Speed {
        width: sizes[0],
        layers: sizes[3],
        has_matrix_units: gpu.has_matrix_units(),
        prompt,
        reply,
        reply_bytes,
        peak_bytes,
    })
}

fn llama([width, hidden, vocabulary, layers]: [usize; 4]) -> Result<Program, Box<dyn std::error::Error>> {
    // Matrices start at different rows of these, so the host holds little and the device a copy of each.
    let [narrow, wide] = [[vocabulary, width], [width, hidden]].map(|[rows, columns]| {
        let rows = rows + 7 * layers + 2;
        let bytes = (0..rows as u64).flat_map(|row| Format::Q4_0.random_row(columns, row)).collect();
        Tensor::from_bytes("matrix", Format::Q4_0, &[rows, columns], bytes)
    });
    let (narrow, wide, mut starts) = (narrow?, wide?, 0..);
    let mut matrix =
        |all: &Tensor, rows: usize| starts.next().map(|start| all.slice(start..start + rows)).expect("it never ends");
    let frequencies = (0..HEAD / 2).map(|pair| 1e4f32.powf(-2.0 * pair as f32 / HEAD as f32)).collect();
    let rope = Rope { head_width: HEAD, pairing: Pairing::Adjacent, frequencies, gain: Gain::constant(1.0) };
    let (net, norm) = (Builder::new(), Tensor::from_f32("norm", &[width], &vec![1.0; width]));
    let mut x = net.embed(&matrix(&narrow, vocabulary));
    for _ in 0..layers {
        let h = x.rms_norm(&norm, 1e-5);
        let [queries, keys, values] = [0; 3].map(|_| h.linear(&matrix(&narrow, width), None));
        let cache = net.cache(keys.rope(&rope), values, width / HEAD, None);
        x = x + queries.rope(&rope).attend(cache, (HEAD as f32).powf(-0.5)).linear(&matrix(&narrow, width), None);
        let h = x.rms_norm(&norm, 1e-5);
        let [gate, up] = [0; 2].map(|_| h.linear(&matrix(&narrow, hidden), None));
        x = x + (gate.activate(Activation::Silu) * up).linear(&matrix(&wide, width), None);
    }
    Ok(net.finish(x.rms_norm(&norm, 1e-5).linear(&matrix(&narrow, vocabulary), None))?)
}
