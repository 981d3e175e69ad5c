//! Steps of about the same size share one list of launches, which is recorded once.

use vicugna_program::{Chore, Limits, Program, Report, RowSet, Sequence, Step, first_visible};

use super::{Feed, Launch, Plan, Region, RegionId, Scratch};
use crate::kernels::attention::{SPAN, Task};
use crate::kernels::tiled_attention;
use crate::kernels::top::{MOST_KEPT, SEGMENT, Top};
use crate::kernels::{Kernel, MOST_THREADS, View};

/// Products take one row, or else tiles of 4 or 8.
const TILES: [usize; 2] = [4, 8];
/// More rows fill a device without their attention being split.
const MOST_SPLIT_ROWS: usize = 32;
/// llama.cpp's default for `--top-k`.
const USUAL_KEPT: usize = 40;

/// Upper bounds. Kernels read the true counts from a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bucket {
    all: Rows,
    wanted: Rows,
    sequences: usize,
    /// That a row attends to.
    spans: usize,
    /// The candidates of a row, or 0 if whole rows go to the host.
    pub kept: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Rows {
    total: usize,
    exact: usize,
    tiled: usize,
}

/// The first rows of a set, whose products are those of decoding. They reach as far as the last sequence that has only a
/// few rows besides its guesses, so that a reply has the same bits in any company.
pub fn exact_rows(step: &Step, set: RowSet, limits: Limits) -> usize {
    let is_exact = |sequence: &Sequence, rows: usize| limits.exact_prompts || rows <= TILES[1] + sequence.proposed;
    let exact = step.segments(set).filter(|(sequence, rows)| !rows.is_empty() && is_exact(sequence, rows.len()));
    exact.last().map_or(0, |(_, rows)| rows.end)
}

/// How much of what outlasts steps must be there for one, with room to grow.
pub struct Reach {
    /// By pool.
    pages: Vec<usize>,
    slots: usize,
    /// Rows of one sequence.
    proposed: usize,
}

impl Reach {
    /// All that the limits allow, with no guesses.
    pub fn whole(program: &Program, limits: Limits) -> Self {
        let pages = program.pools.iter().map(|&window| limits.pages_in(window)).collect();
        Self { pages, slots: limits.slots, proposed: 0 }
    }

    pub fn of(step: &Step, program: &Program, limits: Limits) -> Self {
        let (mut last_pages, mut last_slot, mut proposed) = (vec![0; program.pools.len()], 0, 0);
        for sequence in &step.sequences {
            (last_slot, proposed) = (last_slot.max(sequence.slot), proposed.max(sequence.proposed));
            for (pool, last) in last_pages.iter_mut().enumerate().filter(|_| sequence.rows > 0) {
                let used = &sequence.pages[pool][sequence.used_pages(program.pools[pool])];
                *last = used.iter().copied().fold(*last, u32::max);
            }
        }
        for &chore in &step.chores {
            match chore {
                Chore::CopyPage { pool, from, to } => last_pages[pool] = last_pages[pool].max(from).max(to),
                Chore::CopyState { from, to } => last_slot = last_slot.max(from).max(to),
                Chore::Accept { .. } => {}
            }
        }
        let room = |last: usize, most: usize| last.saturating_add(1).min(most).next_power_of_two().min(most);
        let pages =
            last_pages.iter().zip(&program.pools).map(|(&last, &window)| room(last as usize, limits.pages_in(window)));
        Self { pages: pages.collect(), slots: room(last_slot, limits.slots), proposed }
    }
}

impl Bucket {
    /// A full step of a prompt, which needs the most memory, and then the other steps of a usual reply.
    pub fn usual(program: &Program, limits: Limits) -> [Self; 6] {
        let (tile, depth) = (4 * TILES[1], 2 * SPAN);
        let sizes = [
            (limits.rows, 1, 0),
            (tile, 1, 0),
            (1, 1, 0),
            (1, 1, depth),
            (TILES[0], TILES[0], 0),
            (TILES[1], TILES[1], 0),
        ];
        sizes.map(|(rows, wanted, position)| {
            let rows = rows.min(limits.rows);
            let wanted = if program.is_bidirectional() { rows } else { wanted.min(rows) };
            let sequences = vec![Sequence { position, rows, wanted, ..Sequence::default() }];
            Self::of(&Step { sequences, report: Report::Top(USUAL_KEPT), ..Step::default() }, program, limits)
        })
    }

    pub fn of(step: &Step, program: &Program, limits: Limits) -> Self {
        let round = |rows: usize| if rows <= 1 { rows } else { rows.next_power_of_two().max(TILES[0]) };
        let rows = |set| {
            let (total, exact) = (step.row_count(set), exact_rows(step, set, limits));
            Rows { total: round(total), exact: round(exact), tiled: round(total - exact) }
        };
        let spans = step.sequences.iter().flat_map(|sequence| {
            let end = (sequence.position + sequence.rows).div_ceil(SPAN);
            program.pools.iter().map(move |&window| end - first_visible(window, sequence.position) / SPAN)
        });
        Self {
            all: rows(RowSet::All),
            wanted: rows(RowSet::Wanted),
            sequences: step.sequences.len().next_power_of_two(),
            spans: spans.max().unwrap_or(1).next_power_of_two(),
            kept: match step.report {
                Report::Top(count @ 1..=MOST_KEPT) => count.next_power_of_two(),
                _ => 0,
            },
        }
    }

    fn set(self, set: RowSet) -> Rows {
        if set == RowSet::All { self.all } else { self.wanted }
    }

    fn rows(self, set: RowSet) -> usize {
        self.set(set).total
    }

    /// The workgroups among which the attention of each of so many rows is split.
    fn split(self, rows: usize) -> usize {
        if rows <= MOST_SPLIT_ROWS { self.spans } else { 1 }
    }

    pub fn words(self, scratch: Scratch, reach: &Reach) -> usize {
        let split_rows = [self.all, self.wanted]
            .into_iter()
            .flat_map(|rows| [rows.total, rows.exact])
            .filter(|&rows| self.split(rows) > 1);
        match scratch {
            Scratch::Rows(set, words) => self.rows(set) * words,
            Scratch::Partials(words) => split_rows.max().unwrap_or(0) * self.spans * words,
            Scratch::Arrivals(words) => MOST_SPLIT_ROWS * words,
            Scratch::Pages(pool, words) => reach.pages[pool] * words,
            Scratch::Slots(words) => reach.slots * words,
            Scratch::Stash(words) => reach.proposed * words,
            Scratch::Candidates(words) => self.wanted.total * self.kept * words,
        }
    }

    /// Sets a kernel's variant, and returns its workgroups.
    fn fit(self, Launch { kernel, set, .. }: &mut Launch) -> [usize; 3] {
        let Rows { total: rows, exact, tiled } = self.set(*set);
        match kernel {
            Kernel::Product(product) => {
                let is_routed = product.experts.is_some_and(|experts| experts.route.is_some());
                product.tile = if is_routed { 1 } else { exact.clamp(1, TILES[1]) };
                [product.groups(), exact / product.tile, product.used()]
            }
            Kernel::Prepare(tiles) => [tiled, tiles.product.inputs(), 1],
            Kernel::Group(tiles) => [tiles.product.experts.map_or(0, |experts| experts.all), tiled.min(1), 1],
            Kernel::Tiles(tiles) => {
                let experts = tiles.product.experts.map_or(1, |experts| experts.all);
                tiles.fit(tiled * tiles.product.used() / experts);
                [tiles.groups(), tiled.div_ceil(tiles.product.tile), experts]
            }
            Kernel::Rows(_) => [rows, 1, 1],
            Kernel::Attend(op) => {
                let rows = if op.leaves_prompts { exact } else { rows };
                let spans = self.split(rows);
                let depth = if op.task == Task::Fold { usize::from(spans > 1 && op.arrivals.is_none()) } else { spans };
                if op.task == Task::AllSpans && spans > 1 {
                    op.task = Task::OneSpan;
                }
                [op.query_heads() / op.together(), rows, depth]
            }
            Kernel::TiledAttend(own) => {
                [own.op.query_heads(), tiled.min(tiled / tiled_attention::ROWS + self.sequences), own.slabs()]
            }
            Kernel::Conv(conv) => [conv.x.width.div_ceil(MOST_THREADS), self.sequences, 1],
            Kernel::Delta(net) => [net.rates.width, self.sequences, 1],
            Kernel::Top(top) => [top.y.width / (2 * top.kept), rows, 1],
            Kernel::Scan(_) => unreachable!("no plan has one"),
        }
    }
}

impl Plan {
    pub fn weight_words(&self) -> usize {
        self.regions.iter().map(Region::fixed_words).sum()
    }

    pub fn launches(&self, bucket: Bucket) -> Vec<(Launch, [u32; 3])> {
        let all = self.launches.iter().cloned().chain(self.passes(bucket.kept)).map(|mut launch| {
            let grid = bucket.fit(&mut launch);
            (launch, grid.map(|groups| groups as u32))
        });
        all.filter(|(_, grid)| !grid.contains(&0)).collect()
    }

    /// The words that each region of scratch needs.
    pub fn scratch(&self, bucket: Bucket, reach: &Reach) -> impl Iterator<Item = (RegionId, usize)> {
        self.regions.iter().enumerate().filter_map(move |(id, region)| match region {
            Region::Scratch(scratch) => Some((id, bucket.words(*scratch, reach))),
            _ => None,
        })
    }

    /// Where the last pass leaves a key and a token for each candidate.
    pub fn candidates(&self, bucket: Bucket) -> Option<RegionId> {
        self.passes(bucket.kept).last().and_then(|pass| pass.arguments[0].last().copied())
    }

    fn passes(&self, kept: usize) -> Vec<Launch> {
        let counts = self.regions.iter().position(|region| matches!(region, Region::Feed(Feed::Counts)));
        let ((mut input, mut entries), mut passes) = (self.results[0], Vec::new());
        while kept > 0 && (passes.is_empty() || entries > kept) {
            let (is_first, output) = (passes.is_empty(), self.candidates[passes.len() % 2]);
            let x = View { argument: 1, start: 0, width: if is_first { entries } else { 2 * entries } };
            entries = entries.div_ceil(SEGMENT) * kept;
            let (count, y) =
                (View { argument: 0, start: 1, width: 1 }, View { argument: 2, start: 0, width: 2 * entries });
            let arguments =
                [vec![counts.expect("every launch counts its rows"), input, output], Vec::new(), Vec::new()];
            passes.push(Launch {
                kernel: Kernel::Top(Top { count, x, is_first, kept, y }),
                arguments,
                set: RowSet::Wanted,
            });
            input = output;
        }
        passes
    }
}
