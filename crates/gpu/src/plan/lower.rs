//! From ops to launches. Consecutive ops that stay within a row share one.

use std::collections::HashMap;

use vicugna_program::passes::{self, Buffers};
use vicugna_program::{Expr, Limits, Node, Norm, Op, Pairing, Program, RowSet, Value};

use super::{Feed, Launch, Plan, Region, RegionId, Scratch};
use crate::kernels::route::Route;
use crate::kernels::rows::{Stage, Stages};
use crate::kernels::top::SEGMENT;
use crate::kernels::{Kernel, MOST_BUFFERS, View, norm};
use crate::{Error, Language, Result, Target};

/// The most arguments that an op needs besides its values, the count and the constants included.
const EXTRA_ARGUMENTS: usize = 5;
/// The largest power of two of workgroups that every API takes in one dimension.
const MOST_ROWS: usize = 1 << 15;

pub struct Lowering<'a> {
    pub program: &'a Program,
    pub limits: Limits,
    pub target: Target,
    pub plan: Plan,
    homes: Buffers,
    /// The regions that several launches may use, by what they are for.
    named: HashMap<(&'static str, usize), RegionId>,
    pub open: Open,
}

/// The launch that is being put together.
#[derive(Default)]
pub struct Open {
    pub arguments: [Vec<RegionId>; 3],
    constants: Option<RegionId>,
    stages: Vec<Stage>,
    set: Option<RowSet>,
}

impl Plan {
    pub fn new(program: &Program, limits: Limits, target: Target) -> Result<Self> {
        if limits.rows > MOST_ROWS {
            return Err(Error::Unsupported(format!("steps of more than {MOST_ROWS} rows")));
        }
        let program = &passes::optimize(program);
        let (plan, homes, named, open) = (Plan::default(), Buffers::plan(program), HashMap::new(), Open::default());
        let mut lowering = Lowering { program, limits, target, plan, homes, named, open };
        program.nodes.iter().try_for_each(|node| lowering.node(node))?;
        lowering.close_stages();
        let results = program.results().map(|value| (lowering.region(value), program.shape(value).width)).collect();
        let scratch = Scratch::Candidates(2 * program.output_width().div_ceil(SEGMENT));
        let candidates = [0; 2].map(|_| lowering.add(Region::Scratch(scratch)));
        if lowering.plan.launches.iter().any(|launch| launch.arguments.concat().len() > MOST_BUFFERS) {
            return Err(Error::Unsupported("an elementwise op with too many inputs".into()));
        }
        Ok(Plan { results, candidates, ..lowering.plan })
    }
}

impl Lowering<'_> {
    fn node(&mut self, node: &Node) -> Result<()> {
        let set = self.program.shape(*node.outputs.first().unwrap_or_else(|| &node.inputs[0])).rows;
        match &node.op {
            Op::Linear(linear) | Op::ExpertLinear(linear) => self.product(node, linear, set),
            Op::Attend(attend) => self.attend(node, attend, set)?,
            Op::CausalConv(conv) => self.convolve(node, conv),
            Op::DeltaNet(net) => self.delta(node, net)?,
            _ => {
                self.make_room(set, node.inputs.len() + node.outputs.len());
                let inputs = Vec::from_iter(node.inputs.iter().map(|&input| self.value(input)));
                if let Op::KvWrite(cache) = node.op {
                    self.store(cache, &inputs, set);
                } else {
                    let y = self.value(node.outputs[0]);
                    self.stages(&node.op, inputs, y, set);
                }
            }
        }
        Ok(())
    }

    fn stages(&mut self, op: &Op, inputs: Vec<View>, y: View, set: RowSet) {
        let copy = |x| Stage::Map { expr: Expr::Input(0), inputs: vec![x], y };
        if matches!(op, Op::Rope(_) | Op::Hadamard(_)) && inputs[0] != y {
            self.stage(copy(inputs[0]));
        }
        let stage = match op {
            Op::Input => copy(self.feed(Feed::Rows, y.width)),
            Op::Spread => copy(inputs[0]),
            Op::Embed(table, index) => {
                Stage::Embed { table: self.matrix(table, 1), entries: self.feed(Feed::Entries(*index), 1), y }
            }
            Op::Map(expr) => Stage::Map { expr: expr.clone(), inputs, y },
            Op::Weigh(adapter) => {
                let times = |left, right| Expr::Mul(Box::new(left), Box::new(right));
                let strengths =
                    self.feed(Feed::Strengths { set, adapter: adapter.index, usual: adapter.usual_strength }, 1);
                let expr = times(Expr::Input(0), times(Expr::Constant(adapter.factor), Expr::Input(1)));
                Stage::Map { expr, inputs: vec![inputs[0], strengths], y }
            }
            Op::Rows => Stage::Gather { x: inputs[0], sources: self.feed(Feed::Sources, 1), y },
            Op::Columns(runs) => {
                let sources = runs.iter().flat_map(|(input, columns)| columns.clone().map(|column| (*input, column)));
                for (input, &x) in inputs.iter().enumerate() {
                    let own = sources.clone().zip(0..).filter(|((of, _), _)| *of == input);
                    let moves = Vec::from_iter(own.flat_map(|((_, from), to)| [to, from as u32]));
                    let (count, moves) = (moves.len() / 2, self.constant_words(&moves, 2));
                    self.stage(Stage::Pick { x, moves, count, y });
                }
                return;
            }
            Op::Norm(norm) => Stage::Norm { x: inputs[0], norm: self.norm(norm), y },
            Op::Rope(rope) => {
                let pairs = rope.frequencies.len();
                let (stride, distance) = if rope.pairing == Pairing::Adjacent { (2, 1) } else { (1, pairs) };
                let turns = self.feed(Feed::Turns(set, rope.clone()), 2 * pairs);
                Stage::Rope { turns, head_width: rope.head_width, stride, distance, y }
            }
            Op::Hadamard(run) => Stage::Hadamard { run: *run, y },
            Op::Route(routing) => {
                let merits = self.temporary(set, routing.experts() + routing.groups);
                Stage::Route(Route {
                    scores: inputs[0],
                    merits: self.view(merits, routing.experts() + routing.groups),
                    y,
                    odds: routing.odds,
                    bias: routing.bias.as_ref().map(|bias| self.constant(bias)),
                    groups: routing.groups,
                    kept_groups: routing.kept_groups,
                    normalizes: routing.normalizes,
                    factors: self.constant(&routing.factors),
                })
            }
            Op::Combine => Stage::Combine { x: inputs[0], route: inputs[1], y },
            _ => unreachable!("{} has a kernel of its own", op.name()),
        };
        self.stage(stage);
    }

    pub fn norm(&mut self, norm: &Norm) -> norm::Norm {
        let (weight, bias) = (self.constant(&norm.weight), norm.bias.as_ref().map(|bias| self.constant(bias)));
        norm::Norm { weight, bias, epsilon: norm.epsilon, centers: norm.centers }
    }

    /// Starts a new launch of stages, unless the open one can take an op with this many values.
    pub fn make_room(&mut self, set: RowSet, values: usize) {
        if self.open.set != Some(set) || self.open.arguments[0].len() + values + EXTRA_ARGUMENTS > MOST_BUFFERS {
            self.close_stages();
        }
        self.open.set = Some(set);
    }

    pub fn stage(&mut self, stage: Stage) {
        self.open.stages.push(stage);
    }

    pub fn close_stages(&mut self) {
        if let Some(set) = self.open.set {
            let (count, stages) = (self.count(Some(set)), std::mem::take(&mut self.open.stages));
            self.close(
                Kernel::Rows(Stages { count, stages, needs_fences: self.target.language != Language::Cuda }),
                set,
            );
        }
    }

    pub fn close(&mut self, kernel: Kernel, set: RowSet) {
        self.plan.launches.push(Launch { kernel, arguments: std::mem::take(&mut self.open).arguments, set });
    }

    /// Adds a launch with the open one's arguments.
    pub fn also(&mut self, kernel: Kernel, set: RowSet) {
        self.plan.launches.push(Launch { kernel, arguments: self.open.arguments.clone(), set });
    }

    pub fn add(&mut self, region: Region) -> RegionId {
        self.plan.regions.push(region);
        self.plan.regions.len() - 1
    }

    pub fn named(&mut self, name: (&'static str, usize), region: Region) -> RegionId {
        let id = self.named.get(&name).copied().unwrap_or_else(|| self.add(region));
        *self.named.entry(name).or_insert(id)
    }

    pub fn region(&mut self, value: Value) -> RegionId {
        let shape = self.program.shape(value);
        self.named(("home", self.homes.home(value)), Region::Scratch(Scratch::Rows(shape.rows, shape.width)))
    }

    /// For use within one op.
    pub fn temporary(&mut self, set: RowSet, width: usize) -> RegionId {
        let name = if set == RowSet::All { "all rows" } else { "wanted rows" };
        self.named((name, width), Region::Scratch(Scratch::Rows(set, width)))
    }

    pub fn view(&mut self, region: RegionId, width: usize) -> View {
        View { argument: bind(&mut self.open.arguments[0], region), start: 0, width }
    }

    pub fn vectors(&mut self, region: RegionId) -> usize {
        bind(&mut self.open.arguments[1], region)
    }

    pub fn atoms(&mut self, region: RegionId, width: usize) -> View {
        View { argument: bind(&mut self.open.arguments[2], region), start: 0, width }
    }

    pub fn value(&mut self, value: Value) -> View {
        let region = self.region(value);
        self.view(region, self.program.shape(value).width)
    }

    pub fn feed(&mut self, feed: Feed, width: usize) -> View {
        let known = self.plan.regions.iter().position(|region| matches!(region, Region::Feed(own) if *own == feed));
        let region = known.unwrap_or_else(|| self.add(Region::Feed(feed)));
        self.view(region, width)
    }

    /// Of the rows in a set, or else of the sequences.
    pub fn count(&mut self, set: Option<RowSet>) -> View {
        View { start: set.map_or(2, |set| usize::from(set == RowSet::Wanted)), ..self.feed(Feed::Counts, 1) }
    }

    pub fn exact_count(&mut self, set: RowSet) -> View {
        View { start: 3 + usize::from(set == RowSet::Wanted), ..self.feed(Feed::Counts, 1) }
    }

    pub fn constant(&mut self, values: &[f32]) -> View {
        self.constant_words(bytemuck::cast_slice(values), values.len())
    }

    /// Each launch has a region of its own for these, so like layers share their kernels.
    fn constant_words(&mut self, new: &[u32], width: usize) -> View {
        let region = self.open.constants.unwrap_or_else(|| self.add(Region::Constants(Vec::new())));
        let Region::Constants(words) = &mut self.plan.regions[region] else { unreachable!("it was added as such") };
        let start = words.len();
        words.extend(new);
        self.open.constants = Some(region);
        View { start, ..self.view(region, width) }
    }
}

fn bind(arguments: &mut Vec<RegionId>, region: RegionId) -> usize {
    arguments.iter().position(|&bound| bound == region).unwrap_or_else(|| {
        arguments.push(region);
        arguments.len() - 1
    })
}
