//! Spreads the work of loading over the host's cores.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use crate::Result;

/// Each may hold a packed matrix in the host's memory.
const MOST_WORKERS: usize = 8;

/// Calls `work` with each index and item.
pub fn for_each<T: Sync>(items: &[T], work: impl Fn(usize, &T) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some(work(index, items.get(index)?))).collect::<Result<()>>()
    };
    let workers = thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_WORKERS)).min(items.len());
    thread::scope(|scope| {
        let others = Vec::from_iter((1..workers).map(|_| scope.spawn(worker)));
        let own = worker();
        others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
            .fold(own, Result::and)
    })
}
