use vicugna_formats::Tensor;
use vicugna_onnx::ascend::Ascend;
use vicugna_onnx::openvino::OpenVino;
use vicugna_onnx::{Onnx, Runtime};
use vicugna_program::conformance::{self, CHECKS, is_uncovered, run_alone};
use vicugna_program::{Builder, Program};

fn openvino() -> OpenVino {
    OpenVino::open("CPU", Some(1)).unwrap()
}

fn ascend() -> Ascend {
    Ascend::open(None, Some(1)).unwrap()
}

fn conforms(runtime: impl Runtime + 'static, is_checked: impl Fn(&str) -> bool) {
    let backend = Onnx::new(runtime, None);
    conformance::quick(&backend).unwrap();
    let uncovered =
        ["experts", "experts of prompts", "latent attention", "turned heads", "causal convolution", "a delta net"];
    let mut failures = Vec::new();
    for (name, check) in CHECKS.into_iter().filter(|(name, _)| is_checked(name)) {
        let outcome = check(&backend);
        if !outcome
            .as_ref()
            .map_or_else(|error| is_uncovered(&**error) && uncovered.contains(&name), |()| !uncovered.contains(&name))
        {
            failures.push(format!("{name}: {outcome:?}"));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
#[ignore = "needs OpenVINO"]
fn graphs_conform_on_openvino() {
    conforms(openvino(), |_| true);
}

#[test]
#[ignore = "needs OpenVINO"]
fn graphs_conform_on_openvino_in_an_npus_fixed_shapes() {
    let mut runtime = openvino();
    runtime.fixes_shapes = true;
    conforms(runtime, |name| name != "products in every format");
}

#[test]
#[ignore = "needs onnxruntime"]
fn graphs_conform_in_ascends_dialect() {
    conforms(ascend(), |_| true);
}

#[test]
#[ignore = "needs OpenVINO"]
fn graphs_hide_no_nan_of_a_query_or_of_an_earlier_key_or_value() {
    for (broken, expected) in [(0, [false, true, false]), (1, [false, true, true]), (2, [false, true, true])] {
        let net = Builder::new();
        let second = |part| if part == broken { f32::NAN } else { 1.0 };
        let [queries, keys, values] =
            [0, 1, 2].map(|part| net.embed(&Tensor::from_f32("table", &[2, 1], &[1.0, second(part)])));
        let program = net.finish(queries.attend(net.cache(keys, values, 1, None), 1.0)).unwrap();
        let rows = run_alone(&Onnx::new(openvino(), None), &program, &[0, 1, 0]).unwrap();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row.is_nan())), expected, "{broken}");
    }
}

/// `[1, 2]` through three matrices, which multiply by `first`, 2 and 4.
fn chain(first: f32) -> Program {
    let net = Builder::new();
    let x = net.embed(&Tensor::from_f32("table", &[1, 2], &[1.0, 2.0]));
    let weights = [first, 2.0, 4.0].map(|factor| Tensor::from_f32("weight", &[2, 2], &[factor, 0.0, 0.0, factor]));
    net.finish(weights.iter().fold(x, |x, weight| x.linear(weight, None))).unwrap()
}

#[test]
#[ignore = "needs OpenVINO and onnxruntime"]
fn graphs_are_cached_by_their_weights_cut_to_size_and_made_again_if_damaged() {
    let caches = [0; 2].map(|_| tempfile::tempdir().unwrap());
    let [first, second] = caches.each_ref().map(|cache| Some(cache.path().into()));
    for (mut backend, cache) in [Onnx::new(openvino(), first), Onnx::new(ascend(), second)].into_iter().zip(&caches) {
        let folders = || Vec::from_iter(cache.path().read_dir().unwrap().map(|entry| entry.unwrap().path()));
        let written = || folders()[0].join("graph.onnx").metadata().unwrap().modified().unwrap();
        assert_eq!(run_alone(&backend, &chain(1.0), &[0]).unwrap(), [8.0, 16.0]);
        let before = written();
        assert_eq!((run_alone(&backend, &chain(1.0), &[0]).unwrap(), written()), (vec![8.0, 16.0], before));

        folders()[0].read_dir().unwrap().for_each(|file| _ = std::fs::write(file.unwrap().path(), "damaged"));
        assert_eq!(run_alone(&backend, &chain(1.0), &[0]).unwrap(), [8.0, 16.0]);
        assert_eq!((run_alone(&backend, &chain(3.0), &[0]).unwrap(), folders().len()), (vec![24.0, 48.0], 2));
        backend.most_bytes = 1;
        assert_eq!((run_alone(&backend, &chain(1.0), &[0]).unwrap(), folders().len()), (vec![8.0, 16.0], 5));
    }
}
