//! What came of a reply.

use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// All the pieces, joined.
    pub text: String,
    /// Every token that was sampled, with those of an end of turn or a stop string.
    pub tokens: Vec<u32>,
    pub finish: Finish,
    /// Pass it in [`Sampling::seed`](crate::Sampling::seed) to repeat the reply.
    pub seed: u32,
    /// With those that came from the cache.
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    /// Those that [`Settings::context_shift`](crate::Settings::context_shift) has dropped, before or during the reply.
    pub dropped_tokens: usize,
    /// The guessed tokens that were tried, and those of them that were right.
    pub drafted_tokens: usize,
    pub accepted_tokens: usize,
    /// The model's time up to the first token, and after it. Neither counts the caller's time between pieces.
    pub prompt_time: Duration,
    pub reply_time: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Finish {
    /// The model ended its turn or its text.
    EndOfTurn,
    /// This stop string came up.
    Stop(String),
    /// The reply has `max_tokens` tokens, or has met a limit on its lines.
    Length,
    /// The prompt and the reply fill the context. OpenAI's name for this is also `length`.
    ContextFull,
    #[default]
    Interrupted,
}

impl Summary {
    /// Tokens per second, for those of the prompt that were computed. `None` if it was interrupted.
    pub fn prompt_speed(&self) -> Option<f64> {
        let is_whole = self.finish != Finish::Interrupted || !self.tokens.is_empty();
        speed(self.prompt_tokens - self.cached_tokens, self.prompt_time).filter(|_| is_whole)
    }

    /// Tokens per second after the first, which is the prompt's work.
    pub fn reply_speed(&self) -> Option<f64> {
        speed(self.tokens.len().saturating_sub(1), self.reply_time)
    }
}

fn speed(tokens: usize, time: Duration) -> Option<f64> {
    (tokens > 0 && !time.is_zero()).then(|| tokens as f64 / time.as_secs_f64())
}
