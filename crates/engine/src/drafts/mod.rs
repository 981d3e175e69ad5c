//! Drafts: guessed tokens that ride along in a step, which is bound by memory and has arithmetic to spare.
//!
//! Each position is sampled as usual, and a guess counts only if it is the token that was drawn. So drafts change the
//! speed and never the text, and their number may follow the clock.

mod costs;
mod drafter;
mod guess;
mod lookup;

pub use costs::{Costs, MOST_ROWS};
pub use drafter::{Drafter, STATE_ROWS};
pub use guess::{Guess, Record};
