//! Runs a step as runs of a graph, one sequence after another.
//!
//! A reply's rows go one by one, in shapes that depend on their position alone. So their bits do not depend on the load,
//! the cache or the guesses, whatever the runtime does for other shapes.

mod pages;
mod span;

use std::ops::Range;

use vicugna_program::{
    Chore, Interpreter, Limits, PAGE_TOKENS, PageId, Program, RowSet, Sequence, Step, first_visible,
};

use crate::backend::failure;
use crate::export::Export;
use crate::store::Folder;
use crate::{Result, Runtime, Session};
use pages::Pages;
use span::{Span, Stretch};

/// The most rows of a prompt in one run.
pub const PROMPT_ROWS: usize = 128;
/// A window's stretch moves on by this many positions at a time.
const WINDOW_STRIDE: usize = 256;
const LEAST_LENGTH: usize = 64;

pub struct Machine {
    name: &'static str,
    fixes_shapes: bool,
    program: Program,
    limits: Limits,
    export: Export,
    pages: Pages,
    held: Option<Held>,
    session: Box<dyn Session>,
    /// It must outlast the session.
    _folder: Folder,
}

/// The sequence whose keys and values are on the device.
struct Held {
    tables: Vec<Vec<PageId>>,
    end: usize,
    stretches: Vec<Stretch>,
}

impl Held {
    fn goes_on_with(&self, span: &Span) -> bool {
        let mut tables = self.tables.iter().zip(&span.sequence.pages).zip(&span.stretches);
        (self.end, &self.stretches) == (span.positions.start, &span.stretches)
            && tables.all(|((own, next), stretch)| {
                let seen = first_visible(stretch.window, self.end) / PAGE_TOKENS..self.end.div_ceil(PAGE_TOKENS);
                own[seen.clone()] == next[seen]
            })
    }
}

impl Machine {
    pub fn new(
        runtime: &dyn Runtime,
        program: Program,
        limits: Limits,
        export: Export,
        (session, folder): (Box<dyn Session>, Folder),
    ) -> Self {
        let (name, fixes_shapes, pages) = (runtime.name(), runtime.fixes_shapes(), Pages::new(&export.pasts));
        Self { name, fixes_shapes, program, limits, export, pages, held: None, session, _folder: folder }
    }

    fn spans<'a>(&self, step: &'a Step, sequence: &'a Sequence, first_row: usize) -> Vec<Span<'a>> {
        let is_encoder = self.program.is_bidirectional();
        let most = match sequence.rows {
            rows if is_encoder => rows.next_power_of_two().max(LEAST_LENGTH),
            rows if self.limits.exact_prompts || rows == sequence.proposed + 1 => 1,
            _ => PROMPT_ROWS,
        };
        let Range { start, end } = sequence.positions(RowSet::All);
        let spans = (start..end).step_by(most).map(|start| {
            let positions = start..end.min(start + most);
            let (all, wanted) =
                (positions.len(), positions.len().min(sequence.wanted.saturating_sub(end - positions.end)));
            let padded =
                if self.fixes_shapes { [most, if wanted > 1 { most } else { 1 }] } else { [all, wanted.max(1)] };
            let stretches =
                self.program.pools.iter().map(|&window| self.stretch(window, start..start + padded[0], is_encoder));
            Span { step, sequence, first_row, positions, padded, stretches: stretches.collect() }
        });
        spans.collect()
    }

    fn stretch(&self, window: Option<usize>, rows: Range<usize>, is_encoder: bool) -> Stretch {
        let start = first_visible(window, rows.start) / WINDOW_STRIDE * WINDOW_STRIDE;
        let (needed, context) = (rows.end - start, self.limits.pages * PAGE_TOKENS);
        let length = if self.fixes_shapes && !is_encoder {
            needed.max(window.map_or(context, |window| context.min(window.saturating_add(WINDOW_STRIDE))) + PROMPT_ROWS)
        } else {
            needed.next_multiple_of(LEAST_LENGTH.max(needed.next_power_of_two() / 16))
        };
        Stretch { positions: start..start + length, window }
    }

    fn run_span(&mut self, span: Span, results: &mut [Vec<f32>; 2]) -> Result<()> {
        if !self.held.take().is_some_and(|held| held.goes_on_with(&span)) {
            self.session.set_past(self.pages.read(&span))?;
        }
        let Export { feeds, tables, pasts, .. } = &self.export;
        let inputs = Vec::from_iter(feeds.iter().map(|feed| span.feed(feed, tables)));
        let count = self.program.results().count();
        let mut outputs = self.session.run(&inputs, count + usize::from(!pasts.is_empty()))?;
        self.pages.write(&span, outputs.get(count).map_or(&[], Vec::as_slice));
        if self.pages.is_broken(&span) {
            outputs.iter_mut().for_each(|output| output.fill(f32::NAN));
        }
        for ((result, output), value) in results.iter_mut().zip(&outputs).zip(self.program.results()) {
            result.extend_from_slice(&output[..span.wanted().len() * self.program.shape(value).width]);
        }
        self.held =
            Some(Held { tables: span.sequence.pages.clone(), end: span.positions.end, stretches: span.stretches });
        Ok(())
    }
}

impl Interpreter for Machine {
    fn run(&mut self, step: &Step, results: &mut [Vec<f32>; 2]) -> vicugna_program::Result<()> {
        for chore in &step.chores {
            if let Chore::CopyPage { pool, from, to } = *chore {
                self.pages.copy(pool, from, to);
                self.held = None;
            }
        }
        results.iter_mut().for_each(Vec::clear);
        for (sequence, rows) in step.segments(RowSet::All) {
            for span in self.spans(step, sequence, rows.start) {
                self.run_span(span, results).map_err(|error| failure(self.name, &error))?;
            }
        }
        Ok(())
    }
}
