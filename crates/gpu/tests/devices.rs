use vicugna_gpu::streams::{Streams, Vendor};
use vicugna_gpu::webgpu::{Base, WebGpu};
use vicugna_gpu::{Gpu, vulkan::Vulkan};
use vicugna_program::{Backend, Builder, Limits, Report, Sequence, Step, conformance, top_candidates};

#[test]
#[ignore = "needs Vulkan"]
fn vulkan_conforms() {
    conforms(&Gpu::new(Vulkan::open(0).unwrap()));
}

#[test]
#[ignore = "needs Vulkan"]
fn webgpu_on_vulkan_conforms() {
    conforms(&Gpu::new(WebGpu::open(Base::Vulkan, 0).unwrap()));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn cuda_conforms() {
    conforms(&Gpu::new(Streams::open(Vendor::Nvidia, 0).unwrap()));
}

fn conforms(gpu: &dyn Backend) {
    conformance::quick(gpu).unwrap();
    picks_the_same_candidates_as_the_host(gpu);
    let failures = conformance::failures(gpu);
    assert!(failures.is_empty(), "{failures:#?}");
}

fn picks_the_same_candidates_as_the_host(gpu: &dyn Backend) {
    let (net, width) = (Builder::new(), 70_001);
    let program = net.finish(net.input(width)).unwrap();
    let mut executor = gpu.compile(&program, Limits::default()).unwrap();
    let mut rows = Vec::from_iter((0..2 * width).map(|at| (at * 7919 % 5003) as f32 - 4950.0));
    (rows[5], rows[width - 1], rows[width + 9]) = (f32::NEG_INFINITY, f32::INFINITY, -0.0);
    for count in [1, 40, 256, 257] {
        let sequences = vec![Sequence { rows: 2, wanted: 2, ..Sequence::default() }];
        let ticket =
            executor.submit(&Step { rows: rows.clone(), sequences, report: Report::Top(count), ..Step::default() });
        let outputs = executor.wait(ticket.unwrap()).unwrap();
        for (index, row) in rows.chunks(width).enumerate() {
            let mut expected = Vec::new();
            top_candidates(row, count, &mut expected);
            assert_eq!(outputs.top(index), expected, "{count}");
        }
    }
}
