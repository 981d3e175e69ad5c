//! Steps of about the same size share one list of launches, which is recorded once.

use vicugna_program::{Chore, Limits, Program, Report, RowSet, Step, first_visible};

use super::{Feed, Launch, Plan, Region, RegionId, Scratch};
use crate::kernels::attention::SPAN;
use crate::kernels::top::{MOST_KEPT, SEGMENT, Top};
use crate::kernels::{Kernel, MOST_THREADS, View};

/// Products take one row, or else tiles of 4 or 8.
const TILES: [usize; 2] = [4, 8];
/// More rows fill a device without their attention being split.
const MOST_SPLIT_ROWS: usize = 32;

/// Upper bounds. Kernels read the true counts from a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bucket {
    all: usize,
    wanted: usize,
    sequences: usize,
    /// That a row attends to.
    spans: usize,
    /// The candidates of a row, or 0 if whole rows go to the host.
    pub kept: usize,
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
    pub fn of(step: &Step, program: &Program) -> Self {
        let rows = |set| match step.row_count(set) {
            rows @ ..=1 => rows,
            rows => rows.next_power_of_two().max(TILES[0]),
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

    fn rows(self, set: RowSet) -> usize {
        if set == RowSet::All { self.all } else { self.wanted }
    }

    fn split(self, set: RowSet) -> usize {
        if self.rows(set) <= MOST_SPLIT_ROWS { self.spans } else { 1 }
    }

    pub fn words(self, scratch: Scratch, reach: &Reach) -> usize {
        let partials = |set| if self.split(set) > 1 { self.rows(set) * self.spans } else { 0 };
        match scratch {
            Scratch::Rows(set, words) => self.rows(set) * words,
            Scratch::Partials(words) => partials(RowSet::All).max(partials(RowSet::Wanted)) * words,
            Scratch::Pages(pool, words) => reach.pages[pool] * words,
            Scratch::Slots(words) => reach.slots * words,
            Scratch::Stash(words) => reach.proposed * words,
            Scratch::Candidates(words) => self.wanted * self.kept * words,
        }
    }

    /// Sets a kernel's variant, and returns its workgroups.
    fn fit(self, Launch { kernel, set, .. }: &mut Launch) -> [usize; 3] {
        let rows = self.rows(*set);
        match kernel {
            Kernel::Product(product) => {
                let is_routed = product.experts.is_some_and(|experts| experts.route.is_some());
                product.tile = if is_routed { 1 } else { rows.clamp(1, TILES[1]) };
                [product.groups(), rows / product.tile, product.experts.map_or(1, |experts| experts.used)]
            }
            Kernel::Rows(_) => [rows, 1, 1],
            Kernel::Attend(op) => {
                op.is_split = self.split(*set) > 1;
                [op.query_heads() / op.together(), rows, self.split(*set)]
            }
            Kernel::Merge(op) => [op.y.width.div_ceil(MOST_THREADS), rows, usize::from(self.split(*set) > 1)],
            Kernel::Conv(conv) => [conv.x.width.div_ceil(MOST_THREADS), self.sequences, 1],
            Kernel::Delta(net) => [net.rates.width, self.sequences, 1],
            Kernel::Top(top) => [top.y.width / (2 * top.kept), rows, 1],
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

    /// Where the last pass leaves a key and a token for each candidate.
    pub fn candidates(&self, bucket: Bucket) -> RegionId {
        self.candidates[(self.passes(bucket.kept).len() - 1) % 2]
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
            let arguments = [vec![counts.expect("every launch counts its rows"), input, output], Vec::new()];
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
