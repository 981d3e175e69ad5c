//! Ends a model's thinking after a number of tokens.

use std::collections::VecDeque;

use super::Outline;
use crate::reasoning::ReasoningFilter;
use crate::{Detokenizer, Thinking, Tokenizer};

#[derive(Clone)]
pub struct Budget {
    left: usize,
    detokenizer: Detokenizer,
    filter: ReasoningFilter,
    /// The tokens that close the block and have not been written.
    closing: VecDeque<u32>,
    is_closing: bool,
}

impl Budget {
    pub fn new(tokenizer: &Tokenizer, outline: &Outline) -> Option<Self> {
        let left = outline.reasoning_budget.filter(|_| outline.thinking != Thinking::No)?;
        let mut filter = ReasoningFilter::new(outline.thoughts, outline.thinking);
        filter.push(outline.prefill);
        let closing = tokenizer.encode_continuation(outline.thoughts.ending, true).into();
        Some(Self { left, detokenizer: Detokenizer::default(), filter, closing, is_closing: false })
    }

    pub fn forced(&self) -> Option<u32> {
        let is_spent = self.left == 0 && self.filter.is_thinking() && !self.detokenizer.is_mid_character();
        self.closing.front().copied().filter(|_| self.is_closing || is_spent)
    }

    pub fn push(&mut self, tokenizer: &Tokenizer, token: u32) {
        if self.forced().is_some() {
            self.is_closing = true;
            self.closing.pop_front();
        } else {
            self.left = self.left.saturating_sub(self.filter.is_thinking().into());
            self.filter.push(&self.detokenizer.push(tokenizer, token));
        }
    }
}
