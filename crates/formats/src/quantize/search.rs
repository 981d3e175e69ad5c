//! The one search for scales, which every format shares.
//!
//! It first looks for each group's best levels as if they could be stored exactly, and then for the best that the
//! block can store near those.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::grid::{Grid, Scales};
use super::lanes::{LANES, Lanes};
use super::tile::{Levels, Tile};

/// The weights in a block whose groups share their `f16`s.
const SHARED_BLOCK_LEN: usize = 256;

/// What the search chose for up to [`LANES`] groups, with an entry for each group.
pub(super) struct Choice<const GROUP: usize> {
    pub codes: [[u8; GROUP]; LANES],
    /// A group's scale is `d * scales`.
    pub d: [f16; LANES],
    pub scales: [u8; LANES],
    /// A group's offset is `m * mins`.
    pub m: [f16; LANES],
    pub mins: [u8; LANES],
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
pub(super) fn choose<const GROUP: usize>(grid: &Grid, groups: &[[f32; GROUP]]) -> Choice<GROUP> {
    let tile = Tile::new(grid, groups);
    let ideal = ideal_levels(&tile);
    let (units, multiples) = match grid.scales {
        Scales::Own => (ideal, None),
        Scales::Shared { lowest, highest, reach } => {
            let unit = |values| shared_unit(values, SHARED_BLOCK_LEN / GROUP, lowest, highest);
            (Levels { scale: unit(ideal.scale), offset: unit(ideal.offset) }, Some((lowest, highest, reach)))
        }
    };
    let ((d, scale), (m, offset)) = (to_half(units.scale), to_half(units.offset));
    let units = Levels { scale, offset };
    let multiples = match multiples {
        None => Levels { scale: 1.0.into(), offset: 1.0.into() },
        Some((lowest, highest, reach)) => best_multiples(&tile, ideal, units, lowest, highest, reach),
    };
    let codes = tile.codes(times(units, multiples));
    Choice { codes, d, scales: multiples.scale.bytes(), m, mins: multiples.offset.bytes() }
}

/// Lays the levels over each group in several ways, and refits each way to the codes that it gives.
#[inline(always)]
fn ideal_levels<const GROUP: usize>(tile: &Tile<GROUP>) -> Levels {
    let grid = tile.grid;
    let low = grid.allowed_offset(tile.low);
    // The codes reach further below zero than above, so that side goes to the largest weight.
    let largest = (tile.low + tile.high).if_below(0.0.into(), tile.low, tile.high);
    let mut best = Best::new();
    for &below in grid.overhangs {
        for &above in if grid.has_offset() { grid.overhangs } else { &[0.0] } {
            let scale = match grid.has_offset() {
                true => (tile.high - low) / (grid.highest + below + above),
                false => largest / (grid.lowest - below),
            };
            let moments = tile.measure(Levels { scale, offset: grid.allowed_offset(low + scale * below) });
            let refitted = moments.best_levels(grid);
            best.offer(refitted, moments.error(refitted));
        }
    }
    best.levels
}

/// For each run of `groups` lanes, the unit that makes its largest value the furthest multiple from zero.
#[inline(always)]
fn shared_unit(mut values: Lanes, groups: usize, lowest: f32, highest: f32) -> Lanes {
    let furthest = if -lowest > highest { lowest } else { highest };
    for block in values.0.chunks_exact_mut(groups) {
        let largest = block.iter().fold(0f32, |a, &b| if b.abs() > a.abs() { b } else { a });
        block.fill(largest / furthest);
    }
    values
}

/// Tries the integers around `ideal / units`: the nearest is often not the best, since the codes change with it.
#[inline(always)]
fn best_multiples<const GROUP: usize>(
    tile: &Tile<GROUP>,
    ideal: Levels,
    units: Levels,
    lowest: f32,
    highest: f32,
    reach: i8,
) -> Levels {
    let (scale, offset) = (ideal.scale * units.scale.inverse(), ideal.offset * units.offset.inverse());
    let offset_reach = if tile.grid.has_offset() { reach } else { 0 };
    let mut best = Best::new();
    for scale_step in -reach..=reach {
        for offset_step in -offset_reach..=offset_reach {
            let multiples = Levels {
                scale: (scale + f32::from(scale_step)).round_within(lowest, highest),
                offset: (offset + f32::from(offset_step)).round_within(lowest, highest),
            };
            let levels = times(units, multiples);
            best.offer(multiples, tile.measure(levels).error(levels));
        }
    }
    best.levels
}

#[inline(always)]
fn times(units: Levels, multiples: Levels) -> Levels {
    Levels { scale: units.scale * multiples.scale, offset: units.offset * multiples.offset }
}

/// The nearest finite `f16`s, and their values.
#[inline(always)]
fn to_half(values: Lanes) -> ([f16; LANES], Lanes) {
    let (mut halves, mut rounded) = ([f16::ZERO; LANES], Lanes::default());
    halves.convert_from_f32_slice(&values.max(f16::MIN.to_f32_const()).min(f16::MAX.to_f32_const()).0);
    halves.convert_to_f32_slice(&mut rounded.0);
    (halves, rounded)
}

/// Each group's best candidate so far.
struct Best {
    levels: Levels,
    error: Lanes,
}

impl Best {
    #[inline(always)]
    fn new() -> Self {
        Self { levels: Levels::default(), error: f32::INFINITY.into() }
    }

    #[inline(always)]
    fn offer(&mut self, levels: Levels, error: Lanes) {
        self.levels.scale = error.if_below(self.error, levels.scale, self.levels.scale);
        self.levels.offset = error.if_below(self.error, levels.offset, self.levels.offset);
        self.error = error.min(self.error);
    }
}
