//! Most of the last layer, and the whole output head, matter only for the wanted rows.

use crate::{Node, Op, Program, RowSet, Value};
use std::collections::HashMap;

/// Moves the picking of wanted rows as early as it can go.
pub fn narrow_to_wanted_rows(program: &mut Program) {
    let needs_all = values_that_need_all_rows(program);
    let mut narrowed: HashMap<Value, Value> = HashMap::new();
    for mut node in std::mem::take(&mut program.nodes) {
        if runs_on_all_rows(&node, &needs_all) {
            program.nodes.push(node);
            continue;
        }
        for input in &mut node.inputs {
            *input = *narrowed.entry(*input).or_insert_with_key(|&whole| pick(program, whole));
        }
        if matches!(node.op, Op::Rows) {
            narrowed.insert(node.outputs[0], node.inputs[0]);
            continue;
        }
        for &output in &node.outputs {
            program.shapes[output.0].rows = RowSet::Wanted;
            narrowed.insert(output, output);
        }
        program.nodes.push(node);
    }
    program.output = narrowed[&program.output];
    program.states = program.states.map(|states| narrowed[&states]);
}

/// Picks go side by side where they can, so that a back end may do them at once.
fn pick(program: &mut Program, whole: Value) -> Value {
    let (wanted, last) = (program.wanted(whole), program.nodes.len() - 1);
    let stop =
        program.nodes[..last].iter().rposition(|node| matches!(node.op, Op::Rows) || node.outputs.contains(&whole));
    if let Some(earlier) = stop.filter(|&index| matches!(program.nodes[index].op, Op::Rows)) {
        program.nodes[earlier + 1..].rotate_right(1);
    }
    wanted
}

fn values_that_need_all_rows(program: &Program) -> Vec<bool> {
    let mut needs_all = vec![false; program.shapes.len()];
    for node in program.nodes.iter().rev() {
        if runs_on_all_rows(node, &needs_all) {
            node.inputs.iter().for_each(|input| needs_all[input.0] = true);
        }
    }
    needs_all
}

fn runs_on_all_rows(node: &Node, needs_all: &[bool]) -> bool {
    matches!(node.op, Op::Input | Op::Embed(..) | Op::KvWrite(_))
        || node.op.is_recurrent()
        || node.outputs.iter().any(|output| needs_all[output.0])
}
