//! How a row chooses its experts.

use std::sync::Arc;

/// The experts with the largest odds are chosen, the first among equals, and weighted by those odds.
#[derive(Clone, Debug)]
pub struct Routing {
    pub used: usize,
    pub odds: Odds,
    /// By expert. It is added to the odds for the choice, and not for the weights.
    pub bias: Option<Arc<[f32]>>,
    /// The experts form this many equal groups, and only those of the `kept_groups` best can be chosen.
    pub groups: usize,
    pub kept_groups: usize,
    /// Whether the weights are divided by their sum.
    pub normalizes: bool,
    /// By expert, a last factor for its weight.
    pub factors: Arc<[f32]>,
}

/// How scores become odds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Odds {
    /// A group is as good as its best expert.
    Softmax,
    /// A group is as good as its two best together.
    Sigmoid,
}

impl Routing {
    /// The softmax of the `used` largest scores.
    pub fn plain(experts: usize, used: usize) -> Self {
        let factors = vec![1.0; experts].into();
        Self { used, odds: Odds::Softmax, bias: None, groups: 1, kept_groups: 1, normalizes: true, factors }
    }

    pub fn experts(&self) -> usize {
        self.factors.len()
    }

    /// Fills a row of [`Op::Route`](crate::Op::Route)'s output.
    pub fn choose(&self, scores: &[f32], route: &mut [f32]) {
        let largest = scores.iter().copied().fold(f32::MIN, f32::max);
        // Dividing by the weights' sum makes the softmax's own needless.
        let needs_total = self.odds == Odds::Softmax && (!self.normalizes || self.bias.is_some());
        let total = if needs_total { scores.iter().map(|score| (score - largest).exp()).sum() } else { 1.0 };
        let odds = |score: f32| match self.odds {
            Odds::Softmax => (score - largest).exp() / total,
            Odds::Sigmoid => 1.0 / (1.0 + (-score).exp()),
        };
        if self.bias.is_none() && self.groups == 1 {
            keep_best(scores, route);
        } else {
            let bias = |expert: usize| self.bias.as_ref().map_or(0.0, |bias| bias[expert]);
            let mut merits =
                Vec::from_iter(scores.iter().enumerate().map(|(expert, &score)| odds(score) + bias(expert)));
            self.drop_worse_groups(&mut merits);
            keep_best(&merits, route);
        }
        let (experts, weights) = route.split_at_mut(self.used);
        weights.iter_mut().zip(&*experts).for_each(|(weight, &expert)| *weight = odds(scores[expert as usize]));
        let sum = if self.normalizes { weights.iter().sum::<f32>() + 1e-20 } else { 1.0 };
        weights
            .iter_mut()
            .zip(&*experts)
            .for_each(|(weight, &expert)| *weight = *weight / sum * self.factors[expert as usize]);
    }

    fn drop_worse_groups(&self, merits: &mut [f32]) {
        let size = merits.len() / self.groups;
        let merit = |group: &[f32]| {
            let mut best = [0.0; 4];
            keep_best(group, &mut best);
            if self.odds == Odds::Sigmoid { best[2] + best[3] } else { best[2] }
        };
        let mut kept = vec![0.0; 2 * self.kept_groups];
        keep_best(&Vec::from_iter(merits.chunks(size).map(merit)), &mut kept);
        for (index, group) in merits.chunks_mut(size).enumerate() {
            if !kept[..self.kept_groups].contains(&(index as f32)) {
                group.fill(f32::NEG_INFINITY);
            }
        }
    }
}

/// Fills the first half of `best` with the places of the largest `values`, and the second with those values.
fn keep_best(values: &[f32], best: &mut [f32]) {
    let ((places, largest), mut kept) = (best.split_at_mut(best.len() / 2), 0);
    for (place, value) in values.iter().enumerate() {
        let rank = kept - largest[..kept].iter().rev().take_while(|other| value.total_cmp(other).is_gt()).count();
        if rank < largest.len() {
            kept = largest.len().min(kept + 1);
            for (list, new) in [(&mut *places, place as f32), (&mut *largest, *value)] {
                list.copy_within(rank..kept - 1, rank + 1);
                list[rank] = new;
            }
        }
    }
}
