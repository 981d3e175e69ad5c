use vicugna_formats::{Format, Tensor};
use vicugna_gpu::{Code, Command, Demands, Dispatch, Driver, Error, Gpu, Language, Result, Target};
use vicugna_program::{
    Activation, Backend, Builder, Gain, Limits, Pairing, Program, Rope, Sequence, Step, conformance,
};

const SPIRV: Target = Target { language: Language::Spirv, units: None };

/// Computes nothing, so its results are zeros.
struct Broken(Option<Error>);

impl Broken {
    fn fail_if(&self, is_due: fn(&Error) -> bool) -> Result<()> {
        self.0.clone().filter(is_due).map_or(Ok(()), Err)
    }
}

impl Driver for Broken {
    type Buffer = ();
    type Kernel = ();
    type Recording = ();

    fn name(&self) -> &'static str {
        "broken"
    }

    fn target(&self) -> Target {
        SPIRV
    }

    fn allocate(&self, _: usize) -> Result<()> {
        self.fail_if(|fault| matches!(fault, Error::Memory))
    }

    fn load(&self, _: &Code) -> Result<()> {
        self.fail_if(|fault| matches!(fault, Error::Compile(_)))
    }

    fn record(&self, _: &[Dispatch<(), ()>]) -> Result<()> {
        Ok(())
    }

    fn run(&self, _: &mut [Command<(), ()>]) -> Result<()> {
        self.fail_if(|fault| matches!(fault, Error::Lost(_)))
    }
}

#[test]
fn the_quick_check_names_each_fault() {
    let cases = [
        (None, "is 0 instead of"),
        (Some(Error::Memory), "broken: the device is out of memory"),
        (Some(Error::Compile("no".into())), "broken: a kernel does not compile: no"),
        (Some(Error::Lost("unplugged".into())), "broken: the device was lost: unplugged"),
    ];
    for (fault, expected) in cases {
        let message = conformance::quick(&Gpu::new(Broken(fault))).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

fn llama(layers: usize) -> Program {
    let matrix = |rows| Tensor::from_bytes("matrix", Format::Q4_0, &[rows, 64], vec![0; rows * 36]).unwrap();
    let rope =
        Rope { head_width: 32, pairing: Pairing::Adjacent, frequencies: [1.0; 16].into(), gain: Gain::constant(1.0) };
    let (net, norm, table) = (Builder::new(), Tensor::from_f32("norm", &[64], &[1.0; 64]), matrix(32_000));
    let mut x = net.embed(&table);
    for _ in 0..layers {
        let h = x.rms_norm(&norm, 1e-5);
        let [queries, keys, values] = [0; 3].map(|_| h.linear(&matrix(64), None));
        x = x + queries.rope(&rope).attend(net.cache(keys.rope(&rope), values, 2, None), 0.1).linear(&matrix(64), None);
        let h = x.rms_norm(&norm, 1e-5);
        x = x
            + (h.linear(&matrix(64), None).activate(Activation::Silu) * h.linear(&matrix(64), None))
                .linear(&matrix(64), None);
    }
    net.finish(x.rms_norm(&norm, 1e-5).linear(&table, None)).unwrap()
}

#[test]
fn a_layer_takes_six_kernels_at_any_depth() {
    let launches = |layers, language| {
        let limits = Limits { exact_prompts: false, ..Limits::default() };
        Demands::of(&llama(layers), limits, Target { language, units: None }).unwrap().launches
    };
    for language in [Language::Spirv, Language::Cuda] {
        let [shallow, deep] = launches(32, language);
        assert!(shallow == deep && deep <= 200, "{shallow} {deep}");
        assert_eq!(launches(31, language), [deep - 6; 2]);
    }
    assert_eq!(launches(32, Language::Wgsl), [0, 32].map(|folds| launches(32, Language::Spirv)[0] + folds));
}

#[test]
fn what_a_kernel_cannot_count_is_refused() {
    let (gpu, limits) = (Gpu::new(Broken(None)), |rows| Limits { rows, ..Limits::default() });
    assert!(gpu.compile(&llama(0), limits(32_769)).err().unwrap().to_string().contains("32768 rows"));

    let net = Builder::new();
    let program = net.finish(net.input(1).spread(1 << 20)).unwrap();
    let sequences = vec![Sequence { rows: 4096, wanted: 4096, ..Sequence::default() }];
    let step = Step { rows: vec![0.0; 4096], sequences, ..Step::default() };
    let refusal = gpu.compile(&program, limits(4096)).unwrap().submit(&step).unwrap_err();
    assert!(refusal.to_string().contains("out of memory"), "{refusal}");
}

#[test]
fn tied_embeddings_are_stored_once() {
    let (bytes, table) = (Demands::of(&llama(0), Limits::default(), SPIRV).unwrap().weight_bytes, 32_000 * 36);
    assert!((table..table + 2000).contains(&bytes), "{bytes}");
}
