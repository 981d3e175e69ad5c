use vicugna_formats::Tensor;
use vicugna_program::conformance::{self, Precision, hybrid_model, run_alone};
use vicugna_program::passes::{Buffers, optimize, split};
use vicugna_program::{
    Backend, Builder, Executor, Finish, Limits, Op, Program, Reference, Result, RowSet, compile_parts,
};

struct Optimized;

impl Backend for Optimized {
    fn compile(&self, program: &Program, limits: Limits) -> Result<Box<dyn Executor>> {
        Reference.compile(&optimize(program), limits)
    }
}

#[test]
fn the_reference_conforms_on_optimized_programs() {
    assert_eq!(conformance::failures(&Optimized), Vec::<String>::new());
}

#[test]
fn optimizing_changes_no_bit() {
    let (program, tokens) = (hybrid_model(Precision::Float), [3, 1, 4, 1, 5, 9, 2, 6]);
    assert_eq!(run_alone(&Optimized, &program, &tokens).unwrap(), run_alone(&Reference, &program, &tokens).unwrap());
}

#[test]
fn a_layer_becomes_four_products_and_the_last_runs_on_wanted_rows() {
    let program = optimize(&hybrid_model(Precision::Float));
    let products: Vec<_> = program
        .nodes
        .iter()
        .filter_map(|node| match &node.op {
            Op::Linear(linear) => {
                let rows = program.shape(node.outputs[0]).rows;
                Some((linear.projections.len(), linear.norm.is_some(), linear.finish == Finish::Residual, rows))
            }
            _ => None,
        })
        .collect();
    let first_layer = [(3, true, false), (1, false, true), (2, true, false), (1, false, true)];
    assert_eq!(products[..4], first_layer.map(|(count, norm, residual)| (count, norm, residual, RowSet::All)));
    // Queries, attention output, gate with up, down, and the head.
    assert_eq!(products.iter().filter(|product| product.3 == RowSet::Wanted).count(), 5);
}

#[test]
fn no_value_is_overwritten_while_it_is_needed() {
    let program = optimize(&hybrid_model(Precision::Float));
    let buffers = Buffers::plan(&program);
    let mut holds = vec![None; buffers.count()];
    for node in &program.nodes {
        assert!(node.inputs.iter().all(|&input| holds[buffers.home(input)] == Some(input)));
        node.outputs.iter().for_each(|&output| holds[buffers.home(output)] = Some(output));
    }
    assert_eq!(holds[buffers.home(program.output)], Some(program.output));
    assert!(buffers.count() < program.nodes.len() / 2);
}

/// Changes device after every few nodes.
struct Scattered(usize);

impl Backend for Scattered {
    fn compile(&self, program: &Program, limits: Limits) -> Result<Box<dyn Executor>> {
        let parts = split(program, &Vec::from_iter((0..program.nodes.len()).map(|node| node / self.0 % 2)));
        compile_parts(program, &parts, &[&Reference, &Optimized], limits)
    }
}

#[test]
fn parts_keep_the_contract_of_a_whole() {
    let names = ["states", "encoder", "schedule", "candidates", "invalid"];
    for (name, check) in conformance::CHECKS.into_iter().filter(|check| names.iter().any(|name| check.0.contains(name)))
    {
        for length in [1, 7] {
            check(&Scattered(length)).unwrap_or_else(|error| panic!("{name} in parts of {length}: {error}"));
        }
    }
}

#[test]
fn nodes_know_their_layers() {
    let net = Builder::new();
    let x = net.embed(&Tensor::from_f32("table", &[1, 2], &[1.0, 2.0]));
    let program = net.finish(((x * 2.0).end_layer() * 3.0).end_layer() + x).unwrap();
    assert_eq!(Vec::from_iter(program.layers()), [0, 0, 1, 2, 2]);
}

#[test]
fn a_weight_of_the_wrong_shape_is_named() {
    let net = Builder::new();
    let output = net.input(3).linear(&Tensor::from_f32("blk.0.up", &[1, 2], &[1.0, 2.0]), None);
    let message = net.finish(output + output).unwrap_err().to_string();
    assert!(message.contains("`blk.0.up` of shape [1, 2] does not fit rows of width 3"), "{message}");
}
