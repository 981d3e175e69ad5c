//! Prints what a model's cache takes for a token, and how evenly its routers spread 512 random tokens over the experts.
//!
//!     cargo run --release -p vicugna-models --example census -- MODEL

use vicugna_cpu::{Cpu, Options};
use vicugna_program::conformance::run_alone;
use vicugna_program::{CacheFormats, Node, Op, PAGE_TOKENS, Program, RowSet, Shape, Value};

const TOKENS: u32 = 512;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = vicugna_models::build(&vicugna_models::open(std::env::args().nth(1).ok_or("name a model")?)?)?;
    let program = &model.program;
    for (pool, window) in program.pools.iter().enumerate() {
        println!(
            "window {window:?}: {} bytes for a token",
            program.page_bytes(pool, CacheFormats::default()) / PAGE_TOKENS
        );
    }
    let tokens =
        Vec::from_iter((0..TOKENS).map(|at| at.pow(2).wrapping_mul(2_654_435_761) % model.vocabulary_size as u32));
    for (index, node) in program.nodes.iter().enumerate() {
        let Op::Route(routing) = &node.op else { continue };
        let (routes, mut rows) =
            (run_alone(&Cpu::new(Options::default())?, &up_to(program, index), &tokens)?, vec![0; routing.experts()]);
        routes
            .chunks(2 * routing.used)
            .flat_map(|route| &route[..routing.used])
            .for_each(|&expert| rows[expert as usize] += 1);
        rows.sort_unstable();
        println!(
            "rows for an expert: least {}, median {}, most {}",
            rows[0],
            rows[rows.len() / 2],
            rows[rows.len() - 1]
        );
    }
    Ok(())
}

/// The program whose output is that of the node at `index`.
fn up_to(whole: &Program, index: usize) -> Program {
    let (mut program, last) = (whole.clone(), whole.nodes[index].outputs[0]);
    program.nodes.truncate(index + 1);
    program.output = Value(program.shapes.len());
    program.shapes.push(Shape { rows: RowSet::Wanted, ..whole.shape(last) });
    program.nodes.push(Node { op: Op::Rows, inputs: vec![last], outputs: vec![program.output] });
    program
}
