//! The launches of the ops that remember a sequence's past.

use vicugna_program::{Attend, CausalConv, DeltaNet, Node, RowSet};

use super::lower::Lowering;
use super::{Feed, Region, Scratch};
use crate::kernels::attention::{Attention, Task};
use crate::kernels::cache::{PLACE_WORDS, Shape, Store};
use crate::kernels::recurrent::{Conv, Delta, Recurrence, SEQUENCE_WORDS, head_words};
use crate::kernels::rows::Stage;
use crate::kernels::tiled_attention::TiledAttention;
use crate::kernels::{Kernel, MOST_THREADS, View};
use crate::{Error, Language, Result};

impl Lowering<'_> {
    pub fn store(&mut self, cache: usize, inputs: &[View], set: RowSet) {
        let (places, stores) = (self.places(cache, set), self.stores(cache));
        inputs.iter().zip(stores).for_each(|(&x, store)| self.stage(Stage::Store { x, places, store }));
    }

    pub fn attend(&mut self, node: &Node, op: &Attend, set: RowSet) -> Result<()> {
        self.close_stages();
        let (value_width, y) = (self.program.caches[op.cache].value_width, self.value(node.outputs[0]));
        let ([keys, values], width) = (self.stores(op.cache), y.width / value_width * (value_width + 2));
        if keys.pages.width.max(values.pages.width).saturating_mul(self.limits.pages) > u32::MAX as usize {
            return Err(Error::Unsupported("more than 16 GiB of keys or values in one layer".into()));
        }
        let partials = self.named(("partials", width), Region::Scratch(Scratch::Partials(width)));
        let heads = y.width / value_width;
        // WGSL has no fence for a whole device.
        let arrivals = (self.target.language != Language::Wgsl)
            .then(|| self.named(("arrivals", heads), Region::Scratch(Scratch::Arrivals(heads))));
        let mut attention = Attention {
            count: self.count(Some(set)),
            places: self.places(op.cache, set),
            queries: self.value(node.inputs[0]),
            keys,
            values,
            value_width,
            scale: op.scale,
            sinks: op.sinks.as_ref().map(|sinks| self.constant(sinks)),
            is_bidirectional: op.bidirectional,
            partials: self.atoms(partials, width),
            arrivals: arrivals.map(|arrivals| self.atoms(arrivals, heads)),
            y,
            task: Task::AllSpans,
            leaves_prompts: false,
        };
        if let Some(units) = self.target.units.filter(|_| TiledAttention::suits(attention)) {
            attention = Attention { count: self.exact_count(set), leaves_prompts: true, ..attention };
            let tiles = self.feed(Feed::Tiles(set), 2);
            self.also(Kernel::TiledAttend(TiledAttention { op: attention, tiles, units }), set);
        }
        self.also(Kernel::Attend(attention), set);
        self.close(Kernel::Attend(Attention { task: Task::Fold, ..attention }), set);
        Ok(())
    }

    pub fn convolve(&mut self, node: &Node, conv: &CausalConv) {
        let recurrence = self.recurrence(conv.weight.len(), conv.weight.len() / conv.taps);
        let (x, y) = (self.value(node.inputs[0]), self.value(node.outputs[0]));
        let weight = View { width: conv.taps, ..self.constant(&conv.weight) };
        self.close(Kernel::Conv(Conv { recurrence, x, weight, y }), RowSet::All);
    }

    pub fn delta(&mut self, node: &Node, net: &DeltaNet) -> Result<()> {
        let (&DeltaNet { key_heads, key_width, value_width, .. }, heads) = (net, net.value_heads());
        if key_width.max(value_width) > MOST_THREADS {
            return Err(Error::Unsupported(format!("a delta net whose heads are wider than {MOST_THREADS}")));
        }
        let delta = Delta {
            recurrence: self.recurrence(heads * key_width * value_width, heads * head_words(key_width, value_width)),
            inputs: [0, 1, 2].map(|input| self.value(node.inputs[input])),
            key_heads,
            key_width,
            value_width,
            rates: self.constant(&net.rates),
            biases: self.constant(&net.biases),
            y: self.value(node.outputs[0]),
        };
        self.close(Kernel::Delta(delta), RowSet::All);
        Ok(())
    }

    fn places(&mut self, cache: usize, set: RowSet) -> View {
        self.feed(Feed::Places { set, pool: self.program.caches[cache].pool }, PLACE_WORDS)
    }

    /// Of the keys and of the values.
    fn stores(&mut self, index: usize) -> [Store; 2] {
        let (cache, formats) = (self.program.caches[index], self.limits.cache);
        let keys = Shape { format: formats.keys, heads: cache.heads, width: cache.key_width, is_transposed: true };
        let values = Shape { format: formats.values, width: cache.value_width, is_transposed: false, ..keys };
        [("keys", keys), if cache.is_latent { ("keys", keys) } else { ("values", values) }].map(|(name, shape)| {
            let region = self.named((name, index), Region::Scratch(Scratch::Pages(cache.pool, shape.page_words())));
            if self.plan.pages.iter().all(|known| known.0 != region) {
                self.plan.pages.push((region, cache.pool, shape.page_words()));
            }
            Store { pages: self.view(region, shape.page_words()), shape }
        })
    }

    /// Starts the launch of an op whose state and whose inputs of a row have so many words.
    fn recurrence(&mut self, state_words: usize, row_words: usize) -> Recurrence {
        self.close_stages();
        let slots = self.limits.slots;
        let states = self.add(Region::Scratch(Scratch::Slots(state_words)));
        let stash = self.add(Region::Scratch(Scratch::Stash(slots.saturating_mul(row_words))));
        self.plan.states.push([(states, state_words), (stash, row_words)]);
        Recurrence {
            count: self.count(None),
            sequences: self.feed(Feed::Sequences, SEQUENCE_WORDS),
            states: self.view(states, state_words),
            stash: self.view(stash, row_words),
            slots,
        }
    }
}
