//! The host's copy of the keys and values, by page. From it, the device takes up another sequence or an earlier position.

use std::collections::{HashMap, HashSet};

use half::f16;
use vicugna_program::{PAGE_TOKENS, PageId, first_visible};

use super::span::{Span, Stretch};
use crate::export::Past;
use crate::{Array, Element};

pub struct Pages {
    /// For each past, pages of `[positions, heads, width]`.
    pasts: Vec<(Past, HashMap<PageId, Vec<u8>>)>,
    /// The pool, the page and the place in it of each position that was written with a NaN.
    broken: HashSet<(usize, PageId, usize)>,
}

impl Pages {
    pub fn new(pasts: &[Past]) -> Self {
        Self { pasts: pasts.iter().map(|&past| (past, HashMap::new())).collect(), broken: HashSet::new() }
    }

    pub fn copy(&mut self, pool: usize, from: PageId, to: PageId) {
        for (_, pages) in self.pasts.iter_mut().filter(|(past, _)| past.pool == pool) {
            pages.extend(pages.get(&from).cloned().map(|page| (to, page)));
        }
        (0..PAGE_TOKENS).for_each(|at| self.mark((pool, to, at), self.broken.contains(&(pool, from, at))));
    }

    fn mark(&mut self, place: (usize, PageId, usize), is_broken: bool) {
        _ = if is_broken { self.broken.insert(place) } else { self.broken.remove(&place) };
    }

    /// Whether any of the span's rows sees a NaN, once they are written.
    pub fn is_broken(&self, span: &Span) -> bool {
        let in_pool = |(pool, stretch): (usize, &Stretch)| {
            let mut seen = first_visible(stretch.window, span.positions.start)..span.positions.end;
            seen.any(|position| self.broken.contains(&place(span, pool, position)))
        };
        !self.broken.is_empty() && span.stretches.iter().enumerate().any(in_pool)
    }

    /// Takes the new rows of all pasts, side by side.
    pub fn write(&mut self, span: &Span, mut new: &[f32]) {
        let all: usize = self.pasts.iter().map(|(past, _)| past.heads * past.width).sum();
        for position in span.positions.clone() {
            let is_broken = new[..all].iter().fold(false, |any, x| any | x.is_nan());
            (0..span.stretches.len()).for_each(|pool| self.mark(place(span, pool, position), is_broken));
            for (Past { pool, heads, width, element }, pages) in &mut self.pasts {
                let row = new.split_off(..*heads * *width).expect("the graph gives whole rows");
                let (page, size) = (span.sequence.pages[*pool][position / PAGE_TOKENS], row.len() * element.size());
                let page = pages.entry(page).or_insert_with(|| vec![0; PAGE_TOKENS * size]);
                let place = &mut page[position % PAGE_TOKENS * size..][..size];
                if *element == Element::F16 {
                    let halves = place.as_chunks_mut().0.iter_mut();
                    halves.zip(row).for_each(|(half, &x)| *half = f16::from_f32(x).to_ne_bytes());
                } else {
                    place.copy_from_slice(bytemuck::cast_slice(row));
                }
            }
        }
    }

    /// What the span's rows see of earlier ones. The rest is zero, since a mask would not hide a NaN.
    pub fn read(&self, span: &Span) -> Vec<Array> {
        let read = |&(Past { pool, heads, width, element }, ref pages): &(Past, HashMap<PageId, Vec<u8>>)| {
            let (stretch, size, end) = (&span.stretches[pool], width * element.size(), span.positions.start);
            let mut bytes = vec![0; heads * stretch.positions.len() * size];
            for position in first_visible(stretch.window, end)..end {
                let Some(page) = pages.get(&span.sequence.pages[pool][position / PAGE_TOKENS]) else { continue };
                let row = page[position % PAGE_TOKENS * heads * size..].chunks(size);
                for (head, own) in bytes.chunks_mut(stretch.positions.len() * size).zip(row) {
                    head[(position - stretch.positions.start) * size..][..size].copy_from_slice(own);
                }
            }
            Array { element, shape: vec![heads, 1, stretch.positions.len(), width], bytes }
        };
        self.pasts.iter().map(read).collect()
    }
}

fn place(span: &Span, pool: usize, position: usize) -> (usize, PageId, usize) {
    (pool, span.sequence.pages[pool][position / PAGE_TOKENS], position % PAGE_TOKENS)
}
