//! `--split-mode mpi`: rank 0 does what the command says, and the others follow it.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use vicugna_api::{Options, Ranks};

use crate::terminal;

pub fn join(is_wanted: bool) -> Result<Option<Ranks>> {
    let Some(ranks) = is_wanted.then(|| Ranks::join(crate::bench::BUILD)).transpose()?.flatten() else {
        return Ok(None);
    };
    // `mpiexec` passes these on to all ranks, but rank 0 needs the others until its replies have ended.
    let ignored = [SIGINT, SIGTERM].into_iter().filter(|_| !ranks.is_leader());
    // With this one, it tells of a lost rank.
    #[cfg(unix)]
    let ignored = ignored.chain([signal_hook::consts::SIGUSR1]);
    ignored.into_iter().try_for_each(|signal| signal_hook::flag::register(signal, Arc::default()).map(drop))?;
    Ok(Some(ranks))
}

/// On any rank but 0, works on the model until rank 0 is done with it, and returns true.
pub fn has_followed(path: &Path, options: &Options) -> Result<bool> {
    let Some(ranks) = options.ranks.filter(|ranks| !ranks.is_leader()) else { return Ok(false) };
    ranks.follow(vicugna_api::models::open(path)?, options, terminal::warn)?;
    Ok(true)
}
