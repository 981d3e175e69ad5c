//! What the host tells the kernels about a step.

use vicugna_program::{Limits, Program, RowSet, Step, first_visible};

use crate::kernels::cache::PLACE_WORDS;
use crate::kernels::tiled_attention::ROWS;
use crate::plan::{Feed, exact_rows};

/// The rows in a slot's stash. Only one of the two kinds is there at a time.
#[derive(Clone, Copy, Default)]
pub struct Stashed {
    pub accepted: usize,
    pub proposed: usize,
}

pub fn fill(feed: &Feed, step: &Step, program: &Program, limits: Limits, stashed: &[Stashed]) -> Vec<u32> {
    match *feed {
        Feed::Counts => {
            let sets = [RowSet::All, RowSet::Wanted];
            let (rows, exact) = (sets.map(|set| step.row_count(set)), sets.map(|set| exact_rows(step, set, limits)));
            words(rows.into_iter().chain([step.sequences.len()]).chain(exact))
        }
        Feed::Rows => bytemuck::cast_slice(&step.rows).to_vec(),
        Feed::Entries(index) => words(step.entries(index)),
        Feed::Sources => {
            words(step.segments(RowSet::All).flat_map(|(sequence, rows)| rows.end - sequence.wanted..rows.end))
        }
        // A device's sine is too coarse for large angles.
        Feed::Turns(set, ref rope) => {
            let turns = step.places(set).flat_map(|(_, position)| {
                let gain = rope.gain.at(position);
                let angles = rope.frequencies.iter().map(move |frequency| (position as f32 * frequency).sin_cos());
                angles.flat_map(move |(sin, cos)| [gain * cos, gain * sin])
            });
            turns.map(f32::to_bits).collect()
        }
        Feed::Strengths { set, adapter, usual } => {
            step.places(set).map(|(sequence, _)| sequence.strengths.get(adapter).unwrap_or(&usual).to_bits()).collect()
        }
        Feed::Places { set, pool } => places(step, set, pool, program.pools[pool]),
        Feed::Tiles(set) => {
            let exact = exact_rows(step, set, limits);
            let tiled = step.segments(set).map(|(_, rows)| rows).filter(|rows| rows.start >= exact);
            let tiles = tiled
                .flat_map(|rows| rows.clone().step_by(ROWS).map(move |first| [first, rows.end.min(first + ROWS) - 1]));
            let tiles = Vec::from_iter(tiles);
            words([[tiles.len(), 0]].into_iter().chain(tiles).flatten())
        }
        Feed::Sequences => words(step.segments(RowSet::All).flat_map(|(sequence, rows)| {
            let is_fresh = sequence.position == 0;
            let accepted = if is_fresh { 0 } else { stashed[sequence.slot].accepted };
            [rows.start, sequence.rows, sequence.proposed, accepted, sequence.slot, is_fresh.into()]
        })),
    }
}

fn places(step: &Step, set: RowSet, pool: usize, window: Option<usize>) -> Vec<u32> {
    let (mut places, mut tables) = (Vec::new(), Vec::new());
    let first_table = step.row_count(set) * PLACE_WORDS;
    for sequence in step.sequences.iter().filter(|sequence| !sequence.positions(set).is_empty()) {
        let (used, end) = (sequence.used_pages(window), sequence.position + sequence.rows);
        let table = (first_table + tables.len()).wrapping_sub(used.start);
        places.extend(
            sequence.positions(set).flat_map(|at| [first_visible(window, at), at, end, table].map(|word| word as u32)),
        );
        tables.extend_from_slice(&sequence.pages[pool][used]);
    }
    [places, tables].concat()
}

fn words(numbers: impl IntoIterator<Item = usize>) -> Vec<u32> {
    numbers.into_iter().map(|number| number as u32).collect()
}
