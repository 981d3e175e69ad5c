//! A mixture's settings, and its experts as one tensor for each projection.

use vicugna_formats::{Checkpoint, Tensor};

use super::Import;
use crate::Result;
use crate::blocks::{EXPERTS, GATES_AND_UPS};

/// In a layer's tensors once they are renamed, what comes before an expert's number: `blk.0.ffn_up_exps#7.weight`.
pub const NUMBER_SIGN: char = '#';

impl Import {
    pub fn experts(&mut self) -> Result<()> {
        self.set(
            EXPERTS,
            self.config.get::<u32>(self.config.spelling(&["num_local_experts", "num_experts", "n_routed_experts"]))?,
        );
        self.set("expert_used_count", self.config.get::<u32>("num_experts_per_tok")?);
        self.copy("moe_intermediate_size", "expert_feed_forward_length")?;
        self.copy("shared_expert_intermediate_size", "expert_shared_feed_forward_length")
    }
}

/// Experts that follow a gap in the numbers are left as they are, for `build` to refuse.
pub fn stack(checkpoint: &Checkpoint) -> Result<Checkpoint> {
    let (mut stacks, mut stacked) = (Vec::new(), std::collections::HashSet::new());
    for (stem, suffix) in
        checkpoint.tensors().filter_map(|tensor| tensor.name().split_once(&format!("{NUMBER_SIGN}0.")))
    {
        let parts = Vec::from_iter(
            (0..).map_while(|expert: usize| checkpoint.get(&format!("{stem}{NUMBER_SIGN}{expert}.{suffix}"))),
        );
        stacked.extend(parts.iter().map(|part| part.name()));
        stacks.push(Tensor::stack(&format!("{stem}.{suffix}"), parts.into_iter().cloned().collect())?);
    }
    // Not every family in llama.cpp takes these together.
    for both in checkpoint.tensors().filter(|tensor| tensor.name().contains(GATES_AND_UPS)) {
        let &[_, rows, _] = both.shape() else { continue };
        stacked.insert(both.name());
        let named = both.alternating(rows / 2)?.into_iter().zip(["ffn_gate_exps", "ffn_up_exps"]);
        stacks.extend(named.map(|(half, name)| half.renamed(both.name().replace(GATES_AND_UPS, name))));
    }
    let others = checkpoint.tensors().filter(|tensor| !stacked.contains(tensor.name())).cloned();
    Ok(Checkpoint::new(checkpoint.metadata.clone(), others.chain(stacks)))
}
