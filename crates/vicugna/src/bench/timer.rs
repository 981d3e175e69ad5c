//! One timed repetition.

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use vicugna_api::{Info, Runner};

use super::plan::Test;

pub struct Timer {
    runner: Runner,
    random: SmallRng,
    /// The tokens at the start of the context that later repetitions may keep as their depth.
    filled: usize,
}

impl Timer {
    pub fn new(runner: Runner) -> Self {
        Self { runner, random: SmallRng::seed_from_u64(0), filled: 0 }
    }

    pub fn info(&self) -> &Info {
        self.runner.info()
    }

    /// Brings the context to the test's depth, and times the rest on fresh random tokens.
    pub fn time(&mut self, test: Test) -> Result<Duration> {
        let kept = self.filled.min(test.depth);
        self.runner.rewind(kept)?;
        let [filling, prompt, generated] = [test.depth - kept, test.prompt, test.generated].map(|len| self.tokens(len));
        self.feed(&filling)?;
        self.filled = test.depth;

        let start = Instant::now();
        self.feed(&prompt)?;
        generated.chunks(1).try_for_each(|token| self.feed(token))?;
        Ok(start.elapsed())
    }

    fn feed(&mut self, tokens: &[u32]) -> Result<()> {
        if !tokens.is_empty() {
            self.runner.feed(tokens)?;
        }
        Ok(())
    }

    fn tokens(&mut self, len: usize) -> Vec<u32> {
        let vocabulary = self.info().vocabulary as u32;
        (0..len).map(|_| self.random.random_range(0..vocabulary)).collect()
    }
}
