//! The pages of one pool: who uses each, and which is taken next.

use std::collections::BTreeMap;

use vicugna_program::{PAGE_TOKENS, PageId, first_visible, most_pages};

use super::tree::NodeId;

/// A page is in use, or idle (unused but still in the tree), or free.
pub struct Pool {
    window: Option<usize>,
    capacity: usize,
    /// Those that were ever taken.
    pages: Vec<Page>,
    free: Vec<PageId>,
    /// Those that a window has only passed over come first, and then the order is that of their release.
    idle: BTreeMap<u64, PageId>,
    clock: u64,
}

#[derive(Default)]
struct Page {
    users: usize,
    node: Option<NodeId>,
    released_at: u64,
}

impl Pool {
    pub fn new(window: Option<usize>, capacity: usize) -> Self {
        Self { window, capacity, pages: Vec::new(), free: Vec::new(), idle: BTreeMap::new(), clock: 0 }
    }

    /// The index, in a sequence's table, of the first page that the row at `position` attends to.
    pub fn first_seen(&self, position: usize) -> usize {
        first_visible(self.window, position) / PAGE_TOKENS
    }

    /// The most pages that a sequence of any length needs for a step of `rows`.
    pub fn most_needed(&self, rows: usize) -> usize {
        self.window.map_or(usize::MAX, |window| most_pages(window, rows))
    }

    /// How many pages can be taken.
    pub fn available(&self) -> usize {
        self.capacity - self.pages.len() + self.free.len() + self.idle.len()
    }

    pub fn used_share(&self) -> f64 {
        1.0 - self.available() as f64 / self.capacity as f64
    }

    pub fn is_idle(&self, page: PageId) -> bool {
        self.pages[page as usize].users == 0
    }

    /// Takes an available page, and names the node that loses it.
    ///
    /// Free pages go before new ones, so that the back end touches no more memory than it must.
    pub fn take(&mut self) -> (PageId, Option<NodeId>) {
        let page = self.free.pop().unwrap_or_else(|| {
            if self.pages.len() == self.capacity {
                return self.idle.pop_first().expect("an available page").1;
            }
            self.pages.push(Page::default());
            (self.pages.len() - 1) as PageId
        });
        let before = std::mem::replace(&mut self.pages[page as usize], Page { users: 1, ..Page::default() });
        (page, before.node)
    }

    /// Adds a user to a page of the tree.
    pub fn share(&mut self, page: PageId) {
        let entry = &mut self.pages[page as usize];
        if entry.users == 0 {
            self.idle.remove(&entry.released_at);
        }
        entry.users += 1;
    }

    pub fn release(&mut self, page: PageId) {
        self.release_as(page, true);
    }

    /// A page that a later request `may_resume` from outlasts all others.
    pub fn release_as(&mut self, page: PageId, may_resume: bool) {
        let entry = &mut self.pages[page as usize];
        entry.users -= 1;
        if entry.users == 0 && entry.node.is_some() {
            self.clock += 1;
            entry.released_at = self.clock | u64::from(may_resume) << 63;
            self.idle.insert(entry.released_at, page);
        } else if entry.users == 0 {
            self.free.push(page);
        }
    }

    /// Records where a page in use stands in the tree, if anywhere.
    pub fn set_node(&mut self, page: PageId, node: Option<NodeId>) {
        self.pages[page as usize].node = node;
    }
}
