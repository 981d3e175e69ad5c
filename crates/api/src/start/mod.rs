//! From a checkpoint to a running engine.

mod division;
mod draft;
mod fit;
mod hardware;
mod layout;
mod ranks;
mod search;
mod sketch;
#[cfg(all(test, feature = "gpu"))]
mod tests;

use std::sync::{Arc, Mutex};

use vicugna_cpu::Repack;
use vicugna_engine::Engine;

use crate::formats::Checkpoint;
use crate::{Info, Options, Result, Warning};
pub use hardware::{Found, Kind, Speed, Verdict, devices};
use hardware::{Shop, System};
use layout::Layout;
pub use ranks::Ranks;
use ranks::{Leader, Share};
use search::Search;
use sketch::Sketch;

/// All the choices for a model. Making them is quick, so whatever can be refused is refused before weights are read.
pub struct Plan {
    pub info: Info,
    pub warnings: Vec<Warning>,
    search: Search,
    layout: Layout,
    share: Option<Share>,
}

impl Plan {
    pub fn new(checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        Self::from(Arc::new(System { threads: options.threads }), checkpoint, options)
    }

    fn from(shop: Arc<dyn Shop>, checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        let mut warnings = Vec::new();
        let mut search = Search::new(Sketch::new(checkpoint, options, &mut warnings)?, options, shop, &mut warnings)?;
        let output_width = search.sketch.program.output_width();
        let share = options.ranks.map(|ranks| Share::new(ranks, &mut search, checkpoint, options)).transpose()?;
        let mut layout = search.lay_out(&mut warnings)?;
        share.as_ref().map(|share| share.settle(&mut layout)).transpose()?;
        let Search { sketch, host, .. } = &search;
        let info = Info {
            family: sketch.family.to_owned(),
            parameters: checkpoint.parameter_count(),
            weight_bytes: checkpoint.byte_len(),
            purpose: sketch.purpose,
            vocabulary: sketch.vocabulary,
            output_width,
            context: layout.context,
            trained_context: sketch.trained,
            cache_bytes: layout.cache_bytes,
            memory_bytes: layout.host_bytes(),
            step_rows: sketch.limits.rows,
            slots: layout.limits.slots,
            threads: host.cpu.threads(),
            instruction_set: host.cpu.instruction_set(),
            setup: Arc::new(Mutex::new(layout.setup.clone())),
            repacked: layout.repack == Repack::All,
            adapters: options.adapters.clone(),
        };
        Ok(Self { info, warnings, search, layout, share })
    }

    pub fn is_encoder(&self) -> bool {
        self.search.sketch.program.is_bidirectional()
    }

    /// The slow part. If a GPU fails in it, the next device may change some of the choices.
    pub fn start(
        self,
        share_prefixes: bool,
        options: &Options,
        checkpoint: &Checkpoint,
    ) -> Result<(Engine, Info, Vec<Warning>)> {
        let Self { info, mut warnings, search, mut layout, share } = self;
        let engine = match &share {
            Some(share) => layout.start_as(&Leader(share, &layout), &share.whole, share_prefixes)?,
            None => search.start(&mut layout, share_prefixes, info.setup.clone(), &mut warnings)?,
        };
        let (memory_bytes, repacked) = (layout.host_bytes(), layout.repack == Repack::All);
        warnings.extend(layout.warnings);
        if options.lock_weights {
            // As in llama.cpp, a refusal is only a warning.
            let locked = if repacked { engine.lock_weights() } else { checkpoint.lock() };
            warnings.extend(locked.err().map(|error| Warning::NotLocked(error.to_string())));
        }
        Ok((
            engine,
            Info {
                context: layout.context,
                cache_bytes: layout.cache_bytes,
                slots: layout.limits.slots,
                memory_bytes,
                repacked,
                ..info
            },
            warnings,
        ))
    }
}
