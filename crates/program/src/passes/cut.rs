use crate::{Error, Node, Op, Program, Result};

/// Splits a program at a marked value, which the first part reports and the second takes as ready rows.
///
/// Both parts keep the pools of the whole, so they run the same steps, except that the first must want every row.
pub fn cut(program: &Program, name: &str) -> Result<(Program, Program)> {
    let refuse = |reason| Error::Cut { name: name.into(), reason };
    let &(_, value) = program.marks.iter().find(|(mark, _)| mark == name).ok_or_else(|| refuse("no such mark"))?;
    let writer = program.nodes.iter().position(|node| node.outputs.contains(&value)).expect("marks name values");
    let (before, after) = program.nodes.split_at(writer + 1);

    let mut first = part(program, before.to_vec()).map_err(refuse)?;
    first.output = first.wanted(value);
    if after.iter().any(|node| matches!(node.op, Op::Input)) {
        return Err(refuse("the rest already takes ready rows"));
    }
    let input = Node { op: Op::Input, inputs: Vec::new(), outputs: vec![value] };
    Ok((first, part(program, [&[input], after].concat()).map_err(refuse)?))
}

/// `nodes` as a program of their own, with only the caches that they write.
fn part(whole: &Program, mut nodes: Vec<Node>) -> Result<Program, &'static str> {
    let mut written = vec![false; whole.shapes.len()];
    let mut kept: Vec<usize> = Vec::new();
    for node in &mut nodes {
        if !node.inputs.iter().all(|input| written[input.0]) {
            return Err("another value crosses there");
        }
        node.outputs.iter().for_each(|output| written[output.0] = true);
        match &mut node.op {
            Op::KvWrite(cache) => kept.push(std::mem::replace(cache, kept.len())),
            Op::Attend(attend) => {
                attend.cache = kept.iter().position(|&cache| cache == attend.cache).ok_or("a cache crosses there")?;
            }
            _ => {}
        }
    }
    let caches = kept.iter().map(|&cache| whole.caches[cache]).collect();
    let marks = whole.marks.iter().filter(|(_, value)| written[value.0]).cloned().collect();
    let states = whole.states.filter(|states| written[states.0]);
    Ok(Program {
        nodes,
        caches,
        marks,
        states,
        shapes: whole.shapes.clone(),
        pools: whole.pools.clone(),
        output: whole.output,
    })
}
