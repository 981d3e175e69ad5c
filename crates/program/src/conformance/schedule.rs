//! Two ways to run the same texts, which must give the same bits.

use crate::{Backend, Chore, Limits, PAGE_TOKENS, PageId, Program, Result, Sequence, Step, first_visible};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

/// A step that runs `rows` rows of one new sequence and wants them all. It still lacks its input.
pub fn whole_step(program: &Program, rows: usize) -> Step {
    let pages = vec![(0..rows.div_ceil(PAGE_TOKENS) as PageId).collect(); program.pools.len()];
    Step { sequences: vec![Sequence { rows, wanted: rows, pages, ..Sequence::default() }], ..Step::default() }
}

/// The output for every token, from one step on a new executor.
pub fn run_alone(backend: &dyn Backend, program: &Program, tokens: &[u32]) -> Result<Vec<f32>> {
    let limits = Limits { rows: tokens.len(), pages: tokens.len().div_ceil(PAGE_TOKENS), ..Limits::default() };
    let mut executor = backend.compile(program, limits)?;
    let ticket = executor.submit(&Step { tokens: tokens.to_vec(), ..whole_step(program, tokens.len()) })?;
    Ok(executor.wait(ticket)?.values().to_vec())
}

/// Runs `texts` together as a busy engine might: in chunks of any size, in changing company, on scattered pages that
/// move and are reused, with wrong guesses, and with some rows unwanted.
///
/// Returns the text, the position and the output of each row that was wanted.
pub fn run_shuffled(
    backend: &dyn Backend,
    program: &Program,
    texts: &[Vec<u32>],
    seed: u64,
) -> Result<Vec<(usize, usize, Vec<f32>)>> {
    let pages = texts.iter().map(|text| text.len() / PAGE_TOKENS + 3).sum();
    let limits = Limits { rows: texts.len() * LONGEST_CHUNK, pages, slots: texts.len() + 1, ..Limits::default() };
    let mut executor = backend.compile(program, limits)?;
    let mut engine = Shuffler::new(program, limits, seed);
    let start = |slot| Sequence { slot, pages: vec![Vec::new(); program.pools.len()], ..Sequence::default() };
    let mut sequences: Vec<Sequence> = (0..texts.len()).map(start).collect();
    let mut outputs = Vec::new();
    loop {
        let mut order: Vec<usize> = (0..texts.len()).filter(|&t| sequences[t].position < texts[t].len()).collect();
        if order.is_empty() {
            return Ok(outputs);
        }
        order.shuffle(&mut engine.rng);
        order.truncate(engine.rng.random_range(1..=order.len()));
        let right: Vec<usize> = order.iter().map(|&text| engine.schedule(&mut sequences[text], &texts[text])).collect();

        let ticket = executor.submit(&std::mem::take(&mut engine.step))?;
        let mut rows = executor.wait(ticket)?.values().chunks(program.output_width());
        for (&text, right) in order.iter().zip(right) {
            let sequence = &mut sequences[text];
            let positions = sequence.positions(crate::RowSet::Wanted).zip(&mut rows);
            let valid = positions.filter(|(position, _)| *position < sequence.position + right);
            outputs.extend(valid.map(|(position, row)| (text, position, row.to_vec())));
            engine.settle(sequence, right);
        }
    }
}

const LONGEST_CHUNK: usize = 70;

struct Shuffler<'a> {
    program: &'a Program,
    rng: StdRng,
    step: Step,
    free_pages: Vec<Vec<PageId>>,
    free_slot: usize,
}

impl<'a> Shuffler<'a> {
    fn new(program: &'a Program, limits: Limits, seed: u64) -> Self {
        let free_pages = vec![(0..limits.pages as PageId).collect(); program.pools.len()];
        Self {
            program,
            rng: StdRng::seed_from_u64(seed),
            step: Step::default(),
            free_pages,
            free_slot: limits.slots - 1,
        }
    }

    /// Adds some rows of `text` to the step, and returns how many of them are right.
    fn schedule(&mut self, sequence: &mut Sequence, text: &[u32]) -> usize {
        let rest = &text[sequence.position..];
        let longest = [1, 1, 9, LONGEST_CHUNK][self.rng.random_range(0..4)];
        sequence.rows = self.rng.random_range(1..=longest.min(rest.len()));
        sequence.wanted = if self.rng.random() { sequence.rows } else { self.rng.random_range(0..=sequence.rows) };
        sequence.proposed = self.rng.random_range(0..sequence.rows.min(5));
        let right = sequence.rows - self.rng.random_range(0..=sequence.proposed);
        self.step.tokens.extend(&rest[..right]);
        self.step.tokens.extend(rest[right..sequence.rows].iter().map(|&token| u32::from(token == 0)));

        for pool in 0..sequence.pages.len() {
            while sequence.pages[pool].len() * PAGE_TOKENS < sequence.position + sequence.rows {
                sequence.pages[pool].push(self.take_page(pool));
            }
        }
        if self.rng.random_ratio(1, 4) {
            self.relocate(sequence);
        }
        self.step.sequences.push(sequence.clone());
        right
    }

    /// Moves the sequence's state, and the page that it writes next, as a fork would.
    fn relocate(&mut self, sequence: &mut Sequence) {
        self.step.chores.push(Chore::CopyState { from: sequence.slot, to: self.free_slot });
        std::mem::swap(&mut sequence.slot, &mut self.free_slot);
        for (pool, table) in sequence.pages.iter_mut().enumerate() {
            let to = self.take_page(pool);
            let from = std::mem::replace(&mut table[sequence.position / PAGE_TOKENS], to);
            self.step.chores.push(Chore::CopyPage { pool, from, to });
            self.free_pages[pool].push(from);
        }
    }

    /// Keeps the `right` rows, and gives up the pages that have left a window.
    fn settle(&mut self, sequence: &mut Sequence, right: usize) {
        let accepted = right - (sequence.rows - sequence.proposed);
        self.step.chores.push(Chore::Accept { slot: sequence.slot, rows: accepted });
        sequence.position += right;
        for (pool, window) in self.program.pools.iter().enumerate() {
            let behind = first_visible(*window, sequence.position) / PAGE_TOKENS;
            for page in sequence.pages[pool][..behind].iter_mut().filter(|page| **page != PageId::MAX) {
                self.free_pages[pool].push(std::mem::replace(page, PageId::MAX));
            }
        }
    }

    fn take_page(&mut self, pool: usize) -> PageId {
        let free = &mut self.free_pages[pool];
        free.swap_remove(self.rng.random_range(0..free.len()))
    }
}
