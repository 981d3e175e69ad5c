//! Decides which rows of which jobs make up each step.
//!
//! Jobs are served in order of arrival, and one starts only when all before it have their rows in the step. So replies
//! under way come first, and prompts fill the rest, cut where the step is full. When pages run short, the youngest job
//! gives up its own and is computed again later. The oldest can always go on, because the pages hold a whole context.

use vicugna_program::{Program, Report, Sequence, Step};

use crate::cache::Cache;
use crate::job::{Goal, Job, Seat};
use crate::{Config, JobId};

pub struct Scheduler {
    /// Oldest first.
    jobs: Vec<Job>,
    cache: Cache,
    free_slots: Vec<usize>,
    step_rows: usize,
    is_recurrent: bool,
    next_id: u64,
}

impl Scheduler {
    pub fn new(program: &Program, Config { limits, share_prefixes, .. }: Config) -> Self {
        let is_recurrent = program.is_recurrent();
        Self {
            jobs: Vec::new(),
            cache: Cache::new(&program.pools, limits, share_prefixes && !is_recurrent),
            free_slots: (0..limits.slots).rev().collect(),
            step_rows: limits.rows,
            is_recurrent,
            next_id: 0,
        }
    }

    pub fn add(&mut self, tokens: Vec<u32>, goal: Goal) -> JobId {
        self.next_id += 1;
        self.jobs.push_mut(Job { id: JobId(self.next_id), tokens, goal, seat: None, started: false }).id
    }

    pub fn job(&mut self, id: JobId) -> Option<&mut Job> {
        self.index(id).map(|index| &mut self.jobs[index])
    }

    /// The next step, and the job behind each of its sequences.
    pub fn plan(&mut self) -> (Step, Vec<JobId>) {
        let (mut step, mut members) = (Step { report: Report::Top(1), ..Step::default() }, Vec::new());
        for index in 0..self.jobs.len() {
            if self.jobs[index].pending().is_empty() {
                continue;
            }
            let room = self.step_rows - step.tokens.len();
            if room == 0 || !self.seat(index, &mut step) {
                break;
            }
            let pending = self.jobs[index].pending();
            let (position, end) = (pending.start, pending.end.min(pending.start + room));
            if !self.make_room(index, end) {
                break;
            }
            let job = &self.jobs[index];
            let Seat { lease, slot } = job.seat.as_ref().expect("seated above");
            let (rows, wanted) = (end - position, end.saturating_sub(job.first_wanted().max(position)));
            step.sequences.push(Sequence { position, rows, wanted, proposed: 0, pages: lease.tables(), slot: *slot });
            step.tokens.extend_from_slice(&job.tokens[position..end]);
            if wanted > 0 {
                step.report = widest(step.report, job.report());
            }
            members.push(job.id);
            if end < job.tokens.len() {
                break;
            }
        }
        (step, members)
    }

    /// Records that a step has computed `rows` more of a job.
    pub fn advance(&mut self, id: JobId, rows: usize) -> &mut Job {
        let index = self.index(id).expect("a member of the step");
        let job = &mut self.jobs[index];
        let lease = &mut job.seat.as_mut().expect("a member of the step").lease;
        self.cache.advance(lease, &job.tokens[..lease.len() + rows]);
        job
    }

    pub fn rewind(&mut self, id: JobId, length: usize) {
        let Some(index) = self.index(id) else { return };
        if let Some(Seat { lease, .. }) = &mut self.jobs[index].seat
            && length < lease.len()
            && (self.is_recurrent || !self.cache.rewind(lease, length))
        {
            self.unseat(index, true);
        }
        self.jobs[index].tokens.truncate(length);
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
    fn seat(&mut self, index: usize, step: &mut Step) -> bool {
        let job = &mut self.jobs[index];
        if job.seat.is_none()
            && let Some(&slot) = self.free_slots.last()
            && let Some(lease) = self.cache.admit(&job.tokens[..job.first_wanted()], job.tokens.len(), &mut step.chores)
        {
            self.free_slots.pop();
            job.seat = Some(Seat { lease, slot });
        }
        job.seat.is_some()
    }

    fn unseat(&mut self, index: usize, is_sound: bool) {
        let job = &mut self.jobs[index];
        let Some(Seat { lease, slot }) = job.seat.take() else { return };
        self.free_slots.push(slot);
        if is_sound { self.cache.release(lease, &job.tokens) } else { self.cache.discard(lease) }
    }

    /// Gets a job its pages up to position `end`, from younger jobs if it must.
    fn make_room(&mut self, index: usize, end: usize) -> bool {
        while !self.cache.grow(&mut self.jobs[index].seat.as_mut().expect("a running job").lease, end) {
            match self.jobs.iter().rposition(|job| job.seat.is_some()) {
                Some(youngest) if youngest > index => self.unseat(youngest, true),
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
