//! Guesses from a small model, or from the model's own layer for it, where the text so far gives no good one.
//!
//! It draws with the reply's own sampler and dice, so at any temperature it is right when the two models roughly agree.

use std::collections::BTreeMap;
use std::time::Instant;

use super::guess::Grounds;
use super::{Costs, Guess};
use crate::job::{Goal, Job};
use crate::reply::Reply;
use crate::{Engine, Event, JobId};

/// A guess from the text that is this likely is taken, since it costs nothing.
const GOOD_LOOKUP: f32 = 0.6;
/// How far a timing moves the estimate.
const PACE: f32 = 0.1;
/// How much cheaper its step is thought to be each time that it is left out, so that it is tried again.
const FORGETTING: f32 = 0.002;

/// The most of a reply's last tokens that a model's own drafter sees. It does not see the prompt, which would slow that down.
pub const STATE_ROWS: usize = 512;

pub struct Drafter {
    engine: Engine,
    followers: BTreeMap<JobId, Follower>,
    step_seconds: f32,
}

/// The sequence that follows a reply.
#[derive(Clone, Copy)]
struct Follower {
    id: JobId,
    /// Which of the reply's tokens it was last given.
    start: usize,
    end: usize,
}

/// A reply that is being guessed for.
struct Draft<'a> {
    follower: JobId,
    reply: &'a mut Reply,
    guess: Guess,
}

impl Draft<'_> {
    /// The chance that the guess so far is right, and one more token too.
    fn next_chance(&self) -> f32 {
        self.reply.record.chances(&self.guess).last().unwrap_or(1.0) * self.reply.record.of_model
    }
}

impl Drafter {
    pub fn new(engine: Engine) -> Self {
        Self { engine, followers: BTreeMap::new(), step_seconds: 0.0 }
    }

    /// Improves the guesses of `jobs`, the replies of the next step, for as long as a further token pays for its time.
    pub fn guess(&mut self, jobs: Vec<&mut Job>, costs: &Costs, vocabulary: usize) {
        let ended = self.followers.extract_if(.., |id, _| jobs.iter().all(|job| job.id != *id));
        ended.for_each(|(_, follower)| self.engine.cancel(follower.id));
        let rows = jobs.len();
        let Some(mut seconds) = costs.estimate(rows, 0) else { return };
        let mut drafts: Vec<Draft> = jobs.into_iter().filter_map(|job| self.follow(job)).collect();
        let (mut tokens, mut guessed) = (rows as f32, 0);
        self.step_seconds *= 1.0 - FORGETTING;

        while let (Some(before), Some(after)) =
            (costs.estimate(rows, guessed), costs.estimate(rows, guessed + drafts.len()))
        {
            let (gain, price) =
                (drafts.iter().map(Draft::next_chance).sum::<f32>(), self.step_seconds + after - before);
            if gain * seconds <= price * tokens || !self.step(&mut drafts, guessed > 0, vocabulary) {
                break;
            }
            tokens += drafts.iter().filter_map(|draft| draft.reply.record.chances(&draft.guess).last()).sum::<f32>();
            (seconds, guessed) = (seconds + price, guessed + drafts.len());
            let full = drafts.extract_if(.., |draft| draft.guess.tokens.len() >= draft.reply.most_guessed());
            full.for_each(|draft| self.conclude(draft));
        }
        drafts.into_iter().for_each(|draft| self.conclude(draft));
    }

    /// Brings a follower to the reply's tokens, ready to go on from them.
    fn follow<'a>(&mut self, job: &'a mut Job) -> Option<Draft<'a>> {
        let Job { id, tokens, states, reuse, goal: Goal::Reply(reply), .. } = job else { return None };
        let width = self.engine.scheduler.input_width;
        let start = states.len().checked_div(width).map_or(0, |rows| tokens.len() - rows);
        let (seen, has_good_guess) = (&tokens[start..], reply.record.chances(&reply.guess).next() >= Some(GOOD_LOOKUP));
        if has_good_guess || reply.most_guessed() == 0 || self.engine.check_prompt(seen).is_err() {
            return None;
        }
        let scheduler = &mut self.engine.scheduler;
        let known = self.followers.get(id).copied().filter(|follower| scheduler.job(follower.id).is_some());
        let follower =
            known.map_or_else(|| scheduler.add(Vec::new(), Goal::Follow, *reuse, Vec::new()), |known| known.id);
        self.followers.insert(*id, Follower { id: follower, start, end: tokens.len() });

        // Even a right guess was computed from the drafter's own state, and not from the model's.
        let sound = if width == 0 {
            seen.len()
        } else {
            known.filter(|known| known.start == start).map_or(0, |known| known.end - start)
        };
        let shared = scheduler.job(follower)?.tokens.iter().zip(seen).take_while(|(a, b)| a == b).count();
        let shared = shared.min(sound).min(seen.len() - 1);
        scheduler.rewind(follower, shared);
        let own = scheduler.job(follower)?;
        own.tokens.extend_from_slice(&seen[shared..]);
        own.states.truncate(shared * width);
        own.states.extend_from_slice(&states[shared * width..]);
        own.goal = Goal::Reply(Box::new(Reply { logprobs: Some(0), ..Reply::new(reply.sampler.clone()) }));
        Some(Draft { follower, reply, guess: Guess::default() })
    }

    /// Returns whether every draft got a token. One that is still reading a long prompt goes on in the next round.
    fn step(&mut self, drafts: &mut [Draft], is_timed: bool, vocabulary: usize) -> bool {
        let (started, mut answered) = (Instant::now(), 0);
        self.engine.step(|id, event| {
            if let Event::Token(token, Some(logprobs)) = event
                && (token as usize) < vocabulary
                && let Some(draft) = drafts.iter_mut().find(|draft| draft.follower == id)
            {
                draft.guess.push(token, Grounds::Model(logprobs.chosen.exp()));
                answered += 1;
            }
        });
        // A round's first step also catches up with the reply, so it can only show that a step is quicker.
        let seconds = started.elapsed().as_secs_f32();
        if is_timed || seconds < self.step_seconds {
            // One slow step may be the system's doing, and must not keep the model out for long.
            self.step_seconds += (seconds.min(2.0 * self.step_seconds + 0.002) - self.step_seconds) * PACE;
        }
        answered == drafts.len()
    }

    fn conclude(&mut self, Draft { follower, reply, guess }: Draft) {
        if let Some(job) = self.engine.scheduler.job(follower) {
            job.goal = Goal::Follow;
            job.tokens.truncate(job.computed());
        }
        let worth = |guess: &Guess| reply.record.chances(guess).sum::<f32>();
        if worth(&guess) > worth(&reply.guess) {
            reply.guess = guess;
        }
    }
}
