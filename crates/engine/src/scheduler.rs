//! Decides which rows of which jobs make up each step.
//!
//! Jobs are served in order of arrival, and one starts only when all before it have their rows in the step. So replies
//! under way come first, and prompts fill the rest, cut where the step is full. When pages run short, the youngest job
//! gives up its own and is computed again later. The oldest can always go on, because the pages hold a whole context.
//!
//! For an executor with several stages, replies are dealt out among as many steps, and a prompt is cut finer. Steps run in
//! order, so a later one may use what an earlier one is still writing or has let go.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use vicugna_program::{Chore, PAGE_TOKENS, Program, Report, Sequence, Step};

use crate::cache::{Cache, Snapshots};
use crate::drafts::Costs;
use crate::job::{Goal, Job, Seat};
use crate::{Config, JobId, Reuse};

/// The most rows of prompts in a step with a reply, so that a long prompt does not hold the reply up for long.
const ROWS_BESIDE_A_REPLY: usize = 64;
/// What a step costs beyond its rows, roughly, in rows.
const STEP_OVERHEAD: usize = 8;

pub struct Scheduler {
    /// Oldest first.
    jobs: VecDeque<Job>,
    cache: Cache,
    snapshots: Snapshots,
    /// For the next step.
    chores: Vec<Chore>,
    costs: Costs,
    free_slots: Vec<usize>,
    step_rows: usize,
    pub stages: usize,
    /// Of the ready rows that the program takes, which are a job's states.
    pub input_width: usize,
    is_recurrent: bool,
    pub is_bidirectional: bool,
    next_id: u64,
}

/// One job's rows in a step: some of its tokens, and guesses after them.
struct Share {
    index: usize,
    positions: Range<usize>,
    drafted: usize,
}

impl Scheduler {
    pub fn new(
        program: &Program,
        Config { limits, share_prefixes, .. }: Config,
        snapshots: Range<usize>,
        stages: usize,
    ) -> Self {
        let (is_recurrent, is_bidirectional) = (program.is_recurrent(), program.is_bidirectional());
        Self {
            jobs: VecDeque::new(),
            cache: Cache::new(&program.pools, limits, share_prefixes && !is_bidirectional),
            snapshots: Snapshots::new(snapshots),
            chores: Vec::new(),
            costs: Costs::default(),
            free_slots: (0..limits.slots).rev().collect(),
            step_rows: limits.rows,
            stages,
            input_width: program.input_width(),
            is_recurrent,
            is_bidirectional,
            next_id: 0,
        }
    }

    pub fn add(&mut self, tokens: Vec<u32>, goal: Goal, reuse: Reuse, strengths: Vec<f32>) -> JobId {
        self.next_id += 1;
        self.jobs.push_back(Job {
            id: JobId(self.next_id),
            tokens,
            goal,
            reuse,
            strengths,
            states: Vec::new(),
            seat: None,
            started: false,
        });
        JobId(self.next_id)
    }

    /// Takes the jobs of one whose cache is lost.
    pub fn adopt(&mut self, old: Self) {
        self.jobs = old.jobs.into_iter().map(|job| Job { seat: None, ..job }).collect();
        self.next_id = old.next_id;
    }

    pub fn cache_use(&self) -> f64 {
        self.cache.used_share()
    }

    pub fn job(&mut self, id: JobId) -> Option<&mut Job> {
        self.index(id).map(|index| &mut self.jobs[index])
    }

    /// The running jobs, if each needs just its next token, and what steps cost.
    pub fn replies(&mut self) -> Option<(Vec<&mut Job>, &Costs)> {
        let running: Vec<_> = self.jobs.iter_mut().filter(|job| job.seat.is_some()).collect();
        running.iter().all(|job| job.pending().len() == 1).then_some((running, &self.costs))
    }

    /// The next step, and the job behind each of its sequences.
    pub fn plan(&mut self) -> (Step, Vec<JobId>) {
        let mut step = Step { report: Report::Top(1), ..Step::default() };
        let mut shares = self.share_rows();
        if !shares.is_empty() {
            step.chores = std::mem::take(&mut self.chores);
        }
        self.add_drafts(&mut shares);
        for Share { index, positions, drafted } in &shares {
            let job = &mut self.jobs[*index];
            let wanted = positions.end.saturating_sub(job.first_wanted().max(positions.start)) + drafted;
            if wanted > 0 {
                step.report = widest(step.report, job.report(*drafted));
            }
            step.tokens.extend_from_slice(&job.tokens[positions.clone()]);
            step.rows
                .extend_from_slice(&job.states[positions.start * self.input_width..positions.end * self.input_width]);
            if let Goal::Reply(reply) = &job.goal {
                step.tokens.extend_from_slice(&reply.guess.tokens[..*drafted]);
            }
            let second_text = job.second_text();
            let Seat { lease, slot, accepted, sent, .. } = job.seat.as_mut().expect("a job with a share is seated");
            *sent = positions.end;
            step.chores.extend(accepted.take().map(|rows| Chore::Accept { slot: *slot, rows }));
            let (position, rows) = (positions.start, positions.len() + drafted);
            step.sequences.push(Sequence {
                position,
                rows,
                wanted,
                proposed: *drafted,
                pages: lease.tables(),
                slot: *slot,
                second_text,
                strengths: job.strengths.clone(),
            });
        }
        (step, shares.iter().map(|share| self.jobs[share.index].id).collect())
    }

    fn share_rows(&mut self) -> Vec<Share> {
        let (mut shares, mut room, mut has_reply, mut prompt_rows) = (Vec::new(), self.step_rows, false, 0);
        let most_replies = self.jobs.iter().filter(|job| job.seat.is_some()).count().div_ceil(self.stages);
        let mut replies = 0;
        for index in 0..self.jobs.len() {
            let job = &self.jobs[index];
            let (rows, is_reply) = (job.pending().len(), job.started && job.seat.is_some() && job.pending().len() == 1);
            // Recurrent state is saved at a stop once the step that reaches it is back.
            let awaits_stop = job.seat.as_ref().is_some_and(|seat| seat.stops.contains(&seat.sent));
            if rows == 0 || awaits_stop || is_reply && replies == most_replies {
                continue;
            }
            replies += usize::from(is_reply);
            let most_prompt_rows =
                self.most_prompt_rows(job).min(if has_reply { ROWS_BESIDE_A_REPLY } else { room + prompt_rows });
            let allowed = if rows > 1 { room.min(most_prompt_rows.saturating_sub(prompt_rows)) } else { room };
            let least = if self.is_bidirectional { self.jobs[index].tokens.len() } else { 1 };
            if allowed < least || !self.seat(index) {
                break;
            }
            let pending = self.jobs[index].pending();
            let stops = self.jobs[index].seat.iter().flat_map(|seat| &seat.stops).filter(|&&stop| stop > pending.start);
            let end = stops.fold(pending.end.min(pending.start + allowed), |end, &stop| end.min(stop));
            if !self.make_room(index, end) {
                break;
            }
            room -= end - pending.start;
            has_reply |= self.jobs[index].started && pending.len() == 1;
            prompt_rows += if pending.len() > 1 { end - pending.start } else { 0 };
            shares.push(Share { index, positions: pending.start..end, drafted: 0 });
            if end < self.jobs[index].tokens.len() {
                break;
            }
        }
        shares
    }

    /// Later stages idle for the first piece of a prompt, and earlier ones for the last. This weighs that against more steps.
    fn most_prompt_rows(&self, job: &Job) -> usize {
        if self.stages == 1 || self.is_bidirectional {
            return usize::MAX;
        }
        let rows = job.seat.as_ref().map_or(job.tokens.len(), |seat| job.tokens.len().saturating_sub(seat.resumed));
        (STEP_OVERHEAD * rows / (self.stages - 1)).isqrt().next_multiple_of(PAGE_TOKENS)
    }

    /// Adds the likeliest guesses of all replies, as far as they pay and take no page from another job.
    fn add_drafts(&mut self, shares: &mut [Share]) {
        let mut offers = Vec::new();
        for (member, share) in shares.iter().enumerate() {
            match &self.jobs[share.index] {
                Job { goal: Goal::Reply(reply), tokens, .. } if share.positions == (tokens.len() - 1..tokens.len()) => {
                    offers.extend(reply.record.chances(&reply.guess).map(|chance| (chance, member)));
                }
                // A step with a prompt in it has no arithmetic to spare.
                _ => return,
            }
        }
        offers.sort_by(|a, b| b.0.total_cmp(&a.0));
        offers.truncate(self.step_rows - shares.len());
        offers.truncate(self.costs.worthwhile(shares.len(), offers.iter().map(|&(chance, _)| chance)));
        for (_, member) in offers {
            let Share { index, positions, drafted } = &mut shares[member];
            let lease = &mut self.jobs[*index].seat.as_mut().expect("a job with a share is seated").lease;
            *drafted += usize::from(self.cache.grow(lease, positions.end + *drafted + 1));
        }
    }

    pub fn observe(&mut self, step: &Step, time: Duration) {
        if step.sequences.iter().all(|sequence| sequence.rows == sequence.proposed + 1 && sequence.wanted > 0) {
            self.costs.observe(step.tokens.len(), time);
        }
    }

    /// Records what a step has computed of a job that has taken in its outputs: all but the wrong guesses.
    pub fn advance(&mut self, id: JobId, sequence: &Sequence) {
        let index = self.index(id).expect("a member of the step");
        let Job { tokens, seat, .. } = &mut self.jobs[index];
        let seat = seat.as_mut().expect("a member of the step");
        let certain = sequence.position + sequence.rows - sequence.proposed;
        // The last token is the newest sample, which no row has computed.
        let accepted = sequence.proposed.min(tokens.len().saturating_sub(certain + 1));
        seat.accepted = (self.is_recurrent && sequence.proposed > 0).then_some(accepted);
        self.cache.advance(&mut seat.lease, &tokens[..certain + accepted]);
        if seat.sent <= certain {
            seat.sent = 0;
        }
        if seat.stops.contains(&seat.lease.len()) {
            self.save_state(index);
        }
    }

    pub fn rewind(&mut self, id: JobId, length: usize) {
        let Some(index) = self.index(id) else { return };
        if let Some(Seat { lease, sent, .. }) = &mut self.jobs[index].seat
            && (*sent > 0 || length < lease.len() && (self.is_recurrent || !self.cache.rewind(lease, length)))
        {
            self.unseat(index, true);
        }
        self.jobs[index].tokens.truncate(length);
    }

    /// Makes room in a reply's full context, if it allows that, and returns how many tokens it has lost. Those that
    /// move are computed again, so the reply goes on exactly as from a prompt without the lost ones.
    pub fn shift(&mut self, id: JobId) -> Option<usize> {
        let index = self.index(id)?;
        let Goal::Reply(reply) = &mut self.jobs[index].goal else { return None };
        let kept = reply.shift_keeps?;
        self.unseat(index, true);
        let Job { tokens, states, goal: Goal::Reply(reply), .. } = &mut self.jobs[index] else { return None };
        states.clear();
        let kept = kept.min(tokens.len() * 3 / 4).min(tokens.len() - 2);
        reply.room = tokens.drain(kept..kept + (tokens.len() - kept) / 2).len();
        Some(reply.room)
    }

    /// Forgets a job. Unless it `is_sound`, the cache also forgets everything that the job read or wrote.
    pub fn remove(&mut self, id: JobId, is_sound: bool) {
        if let Some(index) = self.index(id) {
            self.unseat(index, is_sound);
            self.jobs.remove(index);
        }
    }

    fn index(&self, id: JobId) -> Option<usize> {
        self.jobs.binary_search_by_key(&id, |job| job.id).ok()
    }

    /// Starts a waiting job, if there is a slot and its tokens fit. Returns whether it is running.
    fn seat(&mut self, index: usize) -> bool {
        let Self { jobs, cache, snapshots, chores, .. } = self;
        let job = &mut jobs[index];
        let (None, Some(&slot)) = (&job.seat, self.free_slots.last()) else { return job.seat.is_some() };
        let (scope, mut stops) = (&job.scope(), Vec::new());
        let mut prefix = &job.tokens[..if job.reuse.cold && !job.started { 0 } else { job.first_wanted() }];
        if self.is_recurrent {
            let has_pages = |&length: &usize| cache.known(scope, &prefix[..length]) == length;
            let start = snapshots.lengths(scope, prefix).filter(has_pages).max().unwrap_or(0);
            if matches!(job.goal, Goal::Reply(_)) {
                stops = snapshots.stops(start, cache.known(scope, prefix), job.tokens.len());
            }
            prefix = &prefix[..start];
        }
        let Some(lease) = cache.admit(scope, prefix, job.tokens.len(), chores) else { return false };
        chores.extend(snapshots.restore(scope, prefix, slot));
        self.free_slots.pop();
        job.seat = Some(Seat { resumed: lease.len(), lease, slot, sent: 0, accepted: None, stops });
        true
    }

    fn unseat(&mut self, index: usize, is_sound: bool) {
        // A step that failed may have left its chores undone.
        if is_sound {
            self.save_state(index)
        } else {
            self.snapshots.clear()
        }
        let job = &mut self.jobs[index];
        let Some(Seat { lease, slot, .. }) = job.seat.take() else { return };
        self.free_slots.push(slot);
        if is_sound { self.cache.release(lease, &job.tokens) } else { self.cache.discard(lease) }
    }

    fn save_state(&mut self, index: usize) {
        let scope = self.jobs[index].scope();
        let Job { tokens, seat: Some(Seat { lease, slot, accepted, sent: 0, .. }), .. } = &mut self.jobs[index] else {
            // A step in flight takes the state past the tokens that are known to be computed.
            return;
        };
        self.chores.extend(accepted.take().map(|rows| Chore::Accept { slot: *slot, rows }));
        self.chores.extend(self.snapshots.save(&scope, &tokens[..lease.len()], *slot));
    }

    /// Gets a job its pages up to position `end`, from younger jobs if it must.
    fn make_room(&mut self, index: usize, end: usize) -> bool {
        while !self.cache.grow(&mut self.jobs[index].seat.as_mut().expect("a running job").lease, end) {
            match self.jobs.iter().rposition(|job| job.seat.is_some()) {
                Some(youngest) if youngest > index && !self.jobs.iter().any(Job::is_in_flight) => {
                    self.unseat(youngest, true)
                }
                _ => return false,
            }
        }
        true
    }
}

/// A report that serves both askers.
fn widest(a: Report, b: Report) -> Report {
    match (a, b) {
        (Report::Top(a), Report::Top(b)) => Report::Top(a.max(b)),
        _ => Report::Rows,
    }
}
