use crate::{Finish, Linear, Node, Op, Program, Value};

/// A few buffers that hold all of a program's values in turn.
pub struct Buffers {
    homes: Vec<usize>,
    count: usize,
}

/// The input that an op can turn into its output where it lies.
pub fn overwritten_input(node: &Node) -> Option<Value> {
    match node.op {
        Op::Norm(_) | Op::Rope(_) | Op::Weigh(_) | Op::Hadamard(_) => Some(node.inputs[0]),
        Op::Linear(Linear { finish: Finish::Residual, .. }) => Some(node.inputs[1]),
        _ => None,
    }
}

impl Buffers {
    /// An output shares a buffer with an input of its node only if that is the [`overwritten_input`], read there for
    /// the last time.
    pub fn plan(program: &Program) -> Self {
        let mut last_use = vec![0; program.shapes.len()];
        for (index, node) in program.nodes.iter().enumerate() {
            node.inputs.iter().chain(&node.outputs).for_each(|value| last_use[value.0] = index);
        }
        program.results().for_each(|result| last_use[result.0] = usize::MAX);

        let mut homes = vec![0; program.shapes.len()];
        let mut tenants: Vec<Value> = Vec::new();
        for (index, node) in program.nodes.iter().enumerate() {
            let read_once = |value: &Value| node.inputs.iter().filter(|&input| input == value).count() == 1;
            let in_place = overwritten_input(node).filter(|input| last_use[input.0] == index && read_once(input));
            for &output in &node.outputs {
                let vacant =
                    |tenant: &Value| last_use[tenant.0] < index && program.shape(*tenant) == program.shape(output);
                let home = in_place.map(|input| homes[input.0]).or_else(|| tenants.iter().position(vacant));
                homes[output.0] = home.unwrap_or(tenants.len());
                match home {
                    Some(home) => tenants[home] = output,
                    None => tenants.push(output),
                }
            }
        }
        Self { homes, count: tenants.len() }
    }

    pub fn home(&self, value: Value) -> usize {
        self.homes[value.0]
    }

    pub fn count(&self) -> usize {
        self.count
    }
}
