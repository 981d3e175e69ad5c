//! One model over the ranks of an MPI job: who takes which layers, and what all of them can hold.

use std::fmt;

use serde::{Deserialize, Serialize};
use vicugna_mpi::World;
use vicugna_program::passes::{self, Part};
use vicugna_program::{Backend, Executor, Limits, Op, Program};
use xxhash_rust::xxh3::Xxh3;

use super::layout::Layout;
use super::search::Search;
use super::sketch::Sketch;
use super::{Found, Plan};
use crate::formats::Checkpoint;
use crate::{Error, Options, Result, Warning};

/// The processes that `mpiexec` has started.
#[derive(Clone, Copy)]
pub struct Ranks {
    world: &'static World,
    build: &'static str,
}

impl Ranks {
    /// `None` if this process is alone. All must name the same `build`.
    pub fn join(build: &'static str) -> Result<Option<Self>> {
        let world = World::join()?;
        Ok((world.size() > 1).then_some(Self { world, build }))
    }

    /// A process that has joined calls this before it exits.
    pub fn leave() {
        World::leave();
    }

    pub fn is_leader(self) -> bool {
        self.world.rank() == 0
    }

    /// Works for rank 0 until that drops its model. `warn` hears of the load.
    pub fn follow(self, mut checkpoint: Checkpoint, options: &Options, warn: fn(&[Warning])) -> Result<()> {
        options.overrides.apply(&mut checkpoint.metadata)?;
        let options = Options { ranks: Some(self), draft_model: None, skips_own_drafter: false, ..options.clone() };
        let Plan { share, layout, .. } = Plan::new(&checkpoint, &options)?;
        let Share { whole, parts, .. } = share.expect("it has ranks");
        warn(&layout.warnings);
        Ok(vicugna_mpi::follow(self.world, &whole, &parts, &layout)?)
    }

    /// Refuses to go on unless all ranks have the same `own` value.
    fn agree<T: Serialize + for<'a> Deserialize<'a> + Clone + PartialEq>(self, what: &str, own: T) -> Result<()> {
        let all = self.world.exchange(&own)?;
        let odd = all.iter().position(|other| *other != all[0]);
        odd.map_or(Ok(()), |rank| Err(Error::Ranks(format!("rank {rank} has {what} than rank 0"))))
    }
}

impl fmt::Debug for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}", self.world.rank(), self.world.size())
    }
}

/// How a model is shared out.
pub struct Share {
    world: &'static World,
    pub whole: Program,
    /// By rank.
    parts: Vec<Part>,
}

/// What a rank can hold of its part.
#[derive(Clone, Serialize, Deserialize)]
struct Offer {
    context: usize,
    limits: Limits,
    devices: Vec<Found>,
}

impl Share {
    /// Leaves the `search` with this rank's part alone. All ranks must call it.
    pub fn new(ranks: Ranks, search: &mut Search, checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        let (world, Options { overrides, cache, adapters, exact_prompts, .. }) = (ranks.world, options);
        let Sketch { program, asked, limits, .. } = &search.sketch;
        let strengths = Vec::from_iter(adapters.iter().map(|adapter| adapter.strength));
        ranks.agree("another build", ranks.build.to_owned())?;
        ranks.agree(
            "other flags",
            format!("{overrides:?} {cache:?} {strengths:?} {exact_prompts} {asked:?} {}", limits.rows),
        )?;
        ranks.agree("other model files", fingerprint(checkpoint, options)?)?;

        // Only rank 0 knows whether a drafter needs the states.
        let has_states = world.exchange(&program.states.is_some())?[0];
        let whole = Program { states: program.states.filter(|_| has_states), ..program.clone() };
        search.host.room /= world.local_size() as u64;
        let rooms = world.exchange(&(search.room(), options.placement.shares.clone()))?;
        let shares = match &rooms[0].1[..] {
            [] => Vec::from_iter(rooms.iter().map(|own| own.0 as f64)),
            stated if stated.len() == world.size() => stated.iter().map(|&share| share.into()).collect(),
            stated => {
                return Err(Error::Ranks(format!("there are {} shares for {} ranks", stated.len(), world.size())));
            }
        };
        let parts = passes::split(&whole, &by_node(&whole, &shares)?);
        if parts.len() != world.size() {
            return Err(Error::Ranks("it cannot be cut between those layers".into()));
        }

        let own = &parts[world.rank()].program;
        let tables =
            own.nodes.iter().filter_map(|node| if let Op::Embed(table, _) = &node.op { Some(table) } else { None });
        let stored = own.matrices().chain(tables).map(|tensor| tensor.byte_len() as u64).sum();
        let drafter = search.sketch.drafter.take().filter(|_| ranks.is_leader());
        search.sketch = Sketch { program: own.clone(), stored, drafter, ..search.sketch };
        Ok(Self { world, whole, parts })
    }

    /// Narrows this rank's `layout` to what all can hold, and gives it the devices of all. All ranks must call it.
    pub fn settle(&self, layout: &mut Layout) -> Result<()> {
        let devices = std::mem::take(&mut layout.setup.devices);
        let offers = self.world.exchange(&Offer { context: layout.context, limits: layout.limits, devices })?;
        for (rank, Offer { context, limits, devices }) in offers.into_iter().enumerate() {
            let own = &mut layout.limits;
            (own.pages, own.window_pages) = (own.pages.min(limits.pages), own.window_pages.min(limits.window_pages));
            (own.slots, layout.context) = (own.slots.min(limits.slots), layout.context.min(context));
            let named = |found: Found| Found { name: format!("{} (rank {rank})", found.name), ..found };
            layout.setup.devices.extend(devices.into_iter().map(named));
        }
        Ok(())
    }
}

/// The back end of rank 0.
pub struct Leader<'a>(pub &'a Share, pub &'a Layout);

impl Backend for Leader<'_> {
    fn compile(&self, whole: &Program, limits: Limits) -> vicugna_program::Result<Box<dyn Executor>> {
        vicugna_mpi::lead(self.0.world, whole, &self.0.parts, self.1, limits)
    }
}

/// Of the settings and the weights. The tokenizer is rank 0's alone.
fn fingerprint(checkpoint: &Checkpoint, options: &Options) -> Result<u128> {
    let adapters = options.adapters.iter().map(|adapter| crate::formats::gguf::open(&adapter.path));
    let mut hasher = Xxh3::new();
    for file in adapters.collect::<Result<Vec<_>, _>>()?.iter().chain([checkpoint]) {
        let settings =
            file.metadata.iter().filter(|(key, _)| !key.starts_with("tokenizer.") && !key.starts_with("general."));
        settings.for_each(|entry| hasher.update(format!("{entry:?}").as_bytes()));
        for tensor in file.tensors() {
            hasher.update(format!("{tensor:?}").as_bytes());
            tensor.scan(|row| hasher.update(row));
        }
    }
    Ok(hasher.digest128())
}

/// The rank of each node. Each gets at least one layer, and its share of the weights as nearly as layers allow.
fn by_node(program: &Program, shares: &[f64]) -> Result<Vec<usize>> {
    let layers = program.layer_ends.len();
    if layers < shares.len() {
        return Err(Error::Ranks(format!("it has {layers} layers for {} ranks", shares.len())));
    }
    let mut loads = vec![0.0; layers + 1];
    for (node, layer) in program.nodes.iter().zip(program.layers()) {
        // The output is work for replies and not for prompts, so half is fair to both.
        let weight = if layer == layers { 0.5 } else { 1.0 };
        loads[layer] += weight * node.op.matrices().map(|matrix| matrix.element_count() as f64).sum::<f64>();
    }
    let before = |list: &[f64], end: usize| list[..end].iter().sum::<f64>() / list.iter().sum::<f64>();
    let mut firsts = vec![0];
    for rank in 1..shares.len() {
        let miss = |&layer: &usize| (before(&loads, layer) - before(shares, rank)).abs();
        let choices = firsts[rank - 1] + 1..=layers - (shares.len() - rank);
        firsts.push(choices.min_by(|a, b| miss(a).total_cmp(&miss(b))).expect("there are enough layers"));
    }
    let rank = |layer: usize| firsts.partition_point(|&first| first <= layer) - 1;
    Ok(program
        .nodes
        .iter()
        .zip(program.layers())
        .map(|(node, layer)| if node.inputs.is_empty() { 0 } else { rank(layer) })
        .collect())
}

#[test]
fn layers_follow_the_shares_and_no_rank_is_left_without() {
    use vicugna_program::Builder;
    let (net, weight) = (Builder::new(), crate::formats::Tensor::from_f32("weight", &[1, 1], &[1.0]));
    let program = net.finish((0..8).fold(net.embed(&weight), |x, _| x.linear(&weight, None).end_layer())).unwrap();
    let ranks = |shares: &[f64]| by_node(&program, shares).map(|ranks| ranks[1..9].to_vec());
    assert_eq!(ranks(&[3.0, 1.0]).unwrap(), [0, 0, 0, 0, 0, 0, 1, 1]);
    assert_eq!(ranks(&[0.0, 1.0, 0.0]).unwrap(), [0, 1, 1, 1, 1, 1, 1, 2]);
    assert!(ranks(&[1.0; 9]).is_err());
}
