//! Sixteen groups of weights side by side, and how well a choice of levels suits each of them.
//!
//! A group is the run of weights that share a scale. Each has a lane, so no sum ever crosses a vector.

use super::grid::Grid;
use super::lanes::{LANES, Lanes};

/// Each group's weight is `scale * code + offset`.
#[derive(Clone, Copy, Default)]
pub(super) struct Levels {
    pub scale: Lanes,
    pub offset: Lanes,
}

pub(super) struct Tile<'a, const GROUP: usize> {
    pub grid: &'a Grid,
    /// Each group's least weight.
    pub low: Lanes,
    /// Each group's greatest weight.
    pub high: Lanes,
    weights: [Lanes; GROUP],
    /// What the squared error of each weight is multiplied by.
    importance: [Lanes; GROUP],
    total: Lanes,
    weight_sum: Lanes,
}

/// Sums over each group of importance times a term in the weights `w` and their codes `q`.
/// The error is a quadratic in the levels, with these for its coefficients.
pub(super) struct Moments {
    one: Lanes,
    w: Lanes,
    q: Lanes,
    qq: Lanes,
    qw: Lanes,
}

impl<'a, const GROUP: usize> Tile<'a, GROUP> {
    /// Lanes beyond the given groups hold zeros.
    #[inline(always)]
    pub fn new(grid: &'a Grid, groups: &[[f32; GROUP]]) -> Self {
        let mut weights = [Lanes::default(); GROUP];
        for (lane, group) in groups.iter().take(LANES).enumerate() {
            for (row, &weight) in weights.iter_mut().zip(group) {
                row.0[lane] = weight;
            }
        }
        let (mut low, mut high) = (weights[0], weights[0]);
        for &weight in &weights {
            (low, high) = (low.min(weight), high.max(weight));
        }
        let unit = high.max(low * -1.0).inverse();
        let (mut importance, mut total, mut weight_sum) = (weights, Lanes::default(), Lanes::default());
        for (importance, &weight) in importance.iter_mut().zip(&weights) {
            let size = (weight * unit).map(f32::abs);
            *importance = size * 3.0 + 1.0;
            (total, weight_sum) = (total + *importance, weight_sum + *importance * weight);
        }
        Self { grid, low, high, weights, importance, total, weight_sum }
    }

    /// Rounds each weight to its nearest level, and sums what the error depends on.
    #[inline(always)]
    pub fn measure(&self, levels: Levels) -> Moments {
        let inverse = levels.scale.inverse();
        let [mut q, mut qq, mut qw] = [Lanes::default(); 3];
        for (&weight, &importance) in self.weights.iter().zip(&self.importance) {
            let code = self.nearest(weight, levels.offset, inverse);
            let term = importance * code;
            (q, qq, qw) = (q + term, qq + term * code, qw + term * weight);
        }
        Moments { one: self.total, w: self.weight_sum, q, qq, qw }
    }

    /// The codes of each group, as a block stores them.
    #[inline(always)]
    pub fn codes(&self, levels: Levels) -> [[u8; GROUP]; LANES] {
        let inverse = levels.scale.inverse();
        let mut rows = [[0; LANES]; GROUP];
        for (row, &weight) in rows.iter_mut().zip(&self.weights) {
            *row = (self.nearest(weight, levels.offset, inverse) + self.grid.stored_zero).bytes();
        }
        let mut codes = [[0; GROUP]; LANES];
        for (lane, group) in codes.iter_mut().enumerate() {
            for (code, row) in group.iter_mut().zip(&rows) {
                *code = row[lane];
            }
        }
        codes
    }

    #[inline(always)]
    fn nearest(&self, weight: Lanes, offset: Lanes, inverse_scale: Lanes) -> Lanes {
        ((weight - offset) * inverse_scale).round_within(self.grid.lowest, self.grid.highest)
    }
}

impl Moments {
    /// The error of these codes under `levels`, less the error of storing zeros.
    #[inline(always)]
    pub fn error(&self, Levels { scale, offset }: Levels) -> Lanes {
        scale * (scale * self.qq + (offset * self.q - self.qw) * 2.0) + offset * (offset * self.one - self.w * 2.0)
    }

    /// The levels that give these codes their least error, by least squares.
    #[inline(always)]
    pub fn best_levels(&self, grid: &Grid) -> Levels {
        let free = (self.qq * self.w - self.q * self.qw) * (self.qq * self.one - self.q * self.q).inverse();
        // A flat group has only code 0, so its offset must carry it.
        let offset = grid.allowed_offset(self.qq.if_below(0.5.into(), self.w * self.one.inverse(), free));
        Levels { scale: (self.qw - offset * self.q) * self.qq.inverse(), offset }
    }
}
