//! The tree of computed prefixes. Each node is a page's worth of tokens; only a leaf may have fewer.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use vicugna_program::{PAGE_TOKENS, PageId};

pub type NodeId = u64;

/// Its children are the empty prefixes of the scopes, with the scope in place of tokens.
pub const TOP: NodeId = 0;

pub struct Tree {
    nodes: HashMap<NodeId, Node>,
    pools: usize,
    next_id: NodeId,
}

/// Lives as long as it has a page, a child or a holder.
#[derive(Default)]
struct Node {
    parent: NodeId,
    tokens: Arc<[u32]>,
    /// By pool. Each is evicted on its own.
    pages: Vec<Option<PageId>>,
    children: BTreeMap<Arc<[u32]>, NodeId>,
    /// Sequences whose last full page this is.
    holders: usize,
}

impl Tree {
    pub fn new(pools: usize) -> Self {
        Self { nodes: HashMap::from([(TOP, Node { holders: 1, ..Node::default() })]), pools, next_id: TOP }
    }

    /// Holds a scope's empty prefix.
    pub fn enter(&mut self, scope: &[u32]) -> NodeId {
        self.hold(TOP);
        self.descend(TOP, scope)
    }

    /// The nodes along the longest known prefix of `tokens`, and its length. The last node may match only in part.
    pub fn longest_prefix(&self, scope: &[u32], tokens: &[u32]) -> (Vec<NodeId>, usize) {
        let (mut path, mut length) = (Vec::new(), 0);
        let Some(&root) = self.nodes[&TOP].children.get(scope) else { return (path, length) };
        for chunk in tokens.chunks(PAGE_TOKENS) {
            // In sorted order, the key that shares the most with a chunk is one of its two neighbours.
            let children = &self.nodes[path.last().unwrap_or(&root)].children;
            let before = children.range::<[u32], _>((Unbounded, Excluded(chunk))).next_back();
            let after = children.range::<[u32], _>((Included(chunk), Unbounded)).next();
            let shared = |key: &[u32]| key.iter().zip(chunk).take_while(|(a, b)| a == b).count();
            let best = before.into_iter().chain(after).map(|(key, &child)| (shared(key), child)).max();
            let Some((shared @ 1.., child)) = best else { break };
            path.push(child);
            length += shared;
            if shared < PAGE_TOKENS {
                break;
            }
        }
        (path, length)
    }

    /// Moves a holder from `parent` to its child for `tokens`, which is made if it is new.
    pub fn descend(&mut self, parent: NodeId, tokens: &[u32]) -> NodeId {
        let child = self.nodes[&parent].children.get(tokens).copied().unwrap_or_else(|| {
            self.next_id += 1;
            let (id, tokens) = (self.next_id, Arc::<[u32]>::from(tokens));
            self.node(parent).children.insert(tokens.clone(), id);
            self.nodes.insert(id, Node { parent, tokens, pages: vec![None; self.pools], ..Node::default() });
            id
        });
        self.hold(child);
        self.let_go(parent);
        child
    }

    pub fn hold(&mut self, id: NodeId) {
        self.node(id).holders += 1;
    }

    pub fn let_go(&mut self, id: NodeId) {
        self.node(id).holders -= 1;
        self.prune(id);
    }

    pub fn parent(&self, id: NodeId) -> NodeId {
        self.nodes[&id].parent
    }

    pub fn page(&self, id: NodeId, pool: usize) -> Option<PageId> {
        self.nodes[&id].pages[pool]
    }

    pub fn set_page(&mut self, id: NodeId, pool: usize, page: Option<PageId>) {
        self.node(id).pages[pool] = page;
        self.prune(id);
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.nodes.values().filter(|node| node.parent != TOP).count()
    }

    fn node(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).expect("a node outlives its pages, children and holders")
    }

    fn prune(&mut self, mut id: NodeId) {
        let is_dead =
            |node: &Node| node.holders == 0 && node.children.is_empty() && node.pages.iter().all(Option::is_none);
        while is_dead(&self.nodes[&id]) {
            let node = self.nodes.remove(&id).expect("just seen");
            id = node.parent;
            self.node(id).children.remove(&node.tokens);
        }
    }
}
