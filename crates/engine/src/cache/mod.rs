//! Which page holds which positions of which sequence. The back end has the bytes; this is all integers.
//!
//! A page enters the tree when it is full or its sequence ends, and stays there until its room is needed. Full pages
//! are shared. A page that matches only in part is copied, so a hit is exact to the token.

mod pool;
mod snapshots;
#[cfg(test)]
mod tests;
mod tree;

use vicugna_program::{Chore, Limits, PAGE_TOKENS, PageId};

use pool::Pool;
use snapshots::UNSURE_TOKENS;
pub use snapshots::{Snapshots, snapshot_slots};
use tree::{NodeId, TOP, Tree};

pub struct Cache {
    pools: Vec<Pool>,
    tree: Tree,
    step_rows: usize,
    shares_prefixes: bool,
}

/// One sequence's hold on the cache.
pub struct Lease {
    /// By pool.
    tables: Vec<Table>,
    /// Positions computed.
    length: usize,
    /// Its last page in the tree, and how many it has there.
    node: NodeId,
    published: usize,
    /// Where later requests are likely to resume: where it parts from earlier ones, and where its prompt ends.
    stops: [usize; 2],
}

struct Table {
    pages: Vec<PageId>,
    /// Entries before this one are behind the window, and no longer the sequence's.
    first: usize,
}

impl Lease {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn tables(&self) -> Vec<Vec<PageId>> {
        self.tables.iter().map(|table| table.pages.clone()).collect()
    }
}

impl Cache {
    pub fn new(windows: &[Option<usize>], limits: Limits, shares_prefixes: bool) -> Self {
        let pools = windows.iter().map(|&window| Pool::new(window, limits.pages_in(window))).collect();
        Self { pools, tree: Tree::new(windows.len()), step_rows: limits.rows, shares_prefixes }
    }

    /// Of the pages in the fullest pool. Those that are only kept for later requests are not in use.
    pub fn used_share(&self) -> f64 {
        self.pools.iter().map(Pool::used_share).fold(0.0, f64::max)
    }

    /// How much of `prefix` has its pages here.
    pub fn known(&self, scope: &[u32], prefix: &[u32]) -> usize {
        self.resumable(scope, prefix).1
    }

    /// Starts a sequence from as much of `prefix` as is cached, if there are pages to take it on to `length` tokens.
    /// The `chores` must be done in the next step.
    pub fn admit(&mut self, scope: &[u32], prefix: &[u32], length: usize, chores: &mut Vec<Chore>) -> Option<Lease> {
        let (path, cached) = self.resumable(scope, prefix);
        let (full, stops) = (cached / PAGE_TOKENS, [self.tree.longest_prefix(scope, prefix).1, length]);
        let page = |tree: &Tree, index: usize, pool: usize| tree.page(path[index], pool).expect("resumable");
        for (at, pool) in self.pools.iter().enumerate() {
            let revived = (pool.first_seen(cached)..full).filter(|&index| pool.is_idle(page(&self.tree, index, at)));
            let new = (length.div_ceil(PAGE_TOKENS) - full).min(pool.most_needed(self.step_rows));
            if revived.count() + new > pool.available() {
                return None;
            }
        }
        let last = path[..full].last().copied().inspect(|&node| self.tree.hold(node));
        let node = last.unwrap_or_else(|| self.tree.enter(scope));
        let mut tables = Vec::new();
        for pool in 0..self.pools.len() {
            let first = self.pools[pool].first_seen(cached);
            let mut pages = vec![0; first];
            pages.extend((first..full).map(|index| page(&self.tree, index, pool)));
            pages[first..].iter().for_each(|&page| self.pools[pool].share(page));
            if cached > full * PAGE_TOKENS {
                // Chores run before any row, so the source need not be held. It may even be the page that is taken.
                let (from, to) = (page(&self.tree, full, pool), self.take(pool));
                chores.extend((from != to).then_some(Chore::CopyPage { pool, from, to }));
                pages.push(to);
            }
            tables.push(Table { pages, first });
        }
        Some(Lease { tables, length: cached, node, published: full, stops })
    }

    /// Takes the pages for the positions before `end`: all of them, or none.
    pub fn grow(&mut self, lease: &mut Lease, end: usize) -> bool {
        let count = end.div_ceil(PAGE_TOKENS);
        if self.pools.iter().zip(&lease.tables).any(|(pool, table)| table.pages.len() + pool.available() < count) {
            return false;
        }
        for (pool, table) in lease.tables.iter_mut().enumerate() {
            table.pages.extend((table.pages.len()..count).map(|_| self.take(pool)));
        }
        true
    }

    /// Records that `tokens` are computed: shares the pages that became full, and lets go of those behind a window.
    pub fn advance(&mut self, lease: &mut Lease, tokens: &[u32]) {
        lease.length = tokens.len();
        for page in tokens[lease.published * PAGE_TOKENS..].as_chunks::<PAGE_TOKENS>().0 {
            self.publish(lease, page);
        }
        for (pool, table) in self.pools.iter_mut().zip(&mut lease.tables) {
            let first = pool.first_seen(lease.length);
            let seen =
                lease.stops.map(|stop| pool.first_seen(stop.saturating_sub(UNSURE_TOKENS))..stop.div_ceil(PAGE_TOKENS));
            (table.first..first)
                .for_each(|index| pool.release_as(table.pages[index], seen.iter().any(|seen| seen.contains(&index))));
            table.first = first;
        }
    }

    /// Goes back to `length` tokens, unless that would write to a shared page or read a released one.
    pub fn rewind(&mut self, lease: &mut Lease, length: usize) -> bool {
        let has_pages =
            self.pools.iter().zip(&lease.tables).all(|(pool, table)| pool.first_seen(length) >= table.first);
        if !has_pages || length < lease.published * PAGE_TOKENS {
            return false;
        }
        for (pool, table) in self.pools.iter_mut().zip(&mut lease.tables) {
            table.pages.drain(length.div_ceil(PAGE_TOKENS)..).rev().for_each(|page| pool.release(page));
        }
        lease.length = length;
        true
    }

    /// Ends the sequence of `tokens`, and keeps what it computed for those that start alike.
    pub fn release(&mut self, mut lease: Lease, tokens: &[u32]) {
        let tail = &tokens[lease.published * PAGE_TOKENS..lease.length];
        if !tail.is_empty() {
            self.publish(&mut lease, tail);
        }
        self.let_go(lease);
    }

    /// Ends a sequence whose pages cannot be trusted, and takes its whole prefix out of the tree.
    pub fn discard(&mut self, lease: Lease) {
        let mut node = lease.node;
        while node != TOP {
            for (at, pool) in self.pools.iter_mut().enumerate() {
                let Some(page) = self.tree.page(node, at) else { continue };
                pool.share(page);
                pool.set_node(page, None);
                pool.release(page);
                self.tree.set_page(node, at, None);
            }
            node = self.tree.parent(node);
        }
        self.let_go(lease);
    }

    /// The longest prefix of `tokens` for which every pool has the pages that the next row reads, and its nodes.
    fn resumable(&self, scope: &[u32], tokens: &[u32]) -> (Vec<NodeId>, usize) {
        let (path, mut length) = self.tree.longest_prefix(scope, tokens);
        let first_gap = |length: usize| {
            self.pools.iter().enumerate().find_map(|(at, pool)| {
                let mut read = pool.first_seen(length)..length.div_ceil(PAGE_TOKENS);
                read.find(|&index| self.tree.page(path[index], at).is_none())
            })
        };
        while let Some(gap) = first_gap(length) {
            length = gap * PAGE_TOKENS;
        }
        (path, length)
    }

    /// Puts a sequence's next page in the tree. If another computed the same page first, they share that one.
    fn publish(&mut self, lease: &mut Lease, tokens: &[u32]) {
        if !self.shares_prefixes {
            return;
        }
        lease.node = self.tree.descend(lease.node, tokens);
        for (at, (pool, table)) in self.pools.iter_mut().zip(&mut lease.tables).enumerate() {
            let own = &mut table.pages[lease.published];
            if let Some(known) = self.tree.page(lease.node, at) {
                pool.share(known);
                pool.release(std::mem::replace(own, known));
            } else {
                pool.set_node(*own, Some(lease.node));
                self.tree.set_page(lease.node, at, Some(*own));
            }
        }
        lease.published += 1;
    }

    fn take(&mut self, pool: usize) -> PageId {
        let (page, evicted) = self.pools[pool].take();
        if let Some(node) = evicted {
            self.tree.set_page(node, pool, None);
        }
        page
    }

    /// The last page goes first, so that eviction shortens a prefix and does not break it.
    fn let_go(&mut self, lease: Lease) {
        for (pool, table) in self.pools.iter_mut().zip(&lease.tables) {
            table.pages[table.first..].iter().rev().for_each(|&page| pool.release(page));
        }
        self.tree.let_go(lease.node);
    }
}
