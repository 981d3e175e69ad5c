//! Takes requests in, and runs one step at a time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use vicugna_program::{Backend, Executor, Index, Limits, Outputs, PAGE_TOKENS, Program, Step, Ticket, most_pages};

use crate::drafts::{Drafter, STATE_ROWS};
use crate::job::{Goal, Job, SCORED_ROWS};
use crate::reply::Reply;
use crate::sampling::{Candidates, Sampler};
use crate::scheduler::Scheduler;
use crate::{Accepted, Error, Event, Finish, InvalidSetting, JobId, Request, Result, Reuse, Scored};

#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The size of a step and of the cache. As many jobs run at once as there are slots.
    pub limits: Limits,
    /// The most tokens in one sequence, if the pages hold that many.
    pub context: usize,
    /// Whether requests use the pages that earlier ones computed. A recurrent program then takes more
    /// [slots](crate::snapshot_slots).
    pub share_prefixes: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self { limits: Limits::default(), context: usize::MAX, share_prefixes: true }
    }
}

/// A compiled program, its cache and a queue of jobs. It has no thread: work happens in [`Engine::step`].
pub struct Engine {
    executor: Box<dyn Executor>,
    pub(crate) scheduler: Scheduler,
    /// The oldest first.
    flights: VecDeque<Flight>,
    drafter: Option<Box<Drafter>>,
    /// Room to sample in, which all jobs share.
    candidates: Candidates,
    context: usize,
    vocabulary: usize,
    successor: Option<Successor>,
    has_failed: bool,
}

/// A step that has been submitted.
struct Flight {
    step: Step,
    /// The job behind each sequence, unless it has ended or gone back since.
    members: Vec<Option<JobId>>,
    ticket: Result<Ticket>,
    time: Duration,
}

type Successor = Box<dyn FnOnce(&Error) -> Option<Engine> + Send>;

/// Stands in for a back end that has failed and was dropped.
struct Gone(String);

impl Executor for Gone {
    fn submit(&mut self, _: &Step) -> vicugna_program::Result<Ticket> {
        Err(vicugna_program::Error::Backend { backend: "no device is left", reason: self.0.clone() })
    }

    fn wait(&mut self, ticket: Ticket) -> vicugna_program::Result<Outputs<'_>> {
        Err(vicugna_program::Error::Ticket(ticket))
    }

    fn states(&self) -> &[f32] {
        &[]
    }
}

impl Engine {
    /// Compiles a program that takes tokens. Replies need one that gives logits.
    pub fn new(backend: &dyn Backend, program: &Program, config: Config) -> Result<Self> {
        let Limits { rows, pages, slots, .. } = config.limits;
        let sizes = [("the context", config.context.min(pages)), ("a step's rows", rows), ("the slots", slots)];
        if let Some((name, size)) = sizes.into_iter().find(|&(_, size)| size == 0) {
            return Err(InvalidSetting::new(name, "at least 1", size).into());
        }
        let needed = program.pools.iter().flatten().map(|&window| most_pages(window, rows).min(pages)).max();
        if needed > Some(config.limits.window_pages) {
            return Err(InvalidSetting::new(
                "the pages of a window",
                "enough for it and a step",
                config.limits.window_pages,
            )
            .into());
        }
        let positions = program.table_len(Index::Position).unwrap_or(usize::MAX);
        let whole = if program.is_bidirectional() { rows } else { usize::MAX };
        let snapshots = slots..slots + if config.share_prefixes { crate::snapshot_slots(program) } else { 0 };
        let executor = backend.compile(program, Limits { slots: snapshots.end, ..config.limits })?;
        Ok(Self {
            drafter: None,
            successor: None,
            has_failed: false,
            scheduler: Scheduler::new(program, config, snapshots, executor.stages()),
            executor,
            flights: VecDeque::new(),
            candidates: Candidates::default(),
            context: config.context.min(pages.saturating_mul(PAGE_TOKENS)).min(positions).min(whole),
            vocabulary: program.table_len(Index::Token).unwrap_or(0),
        })
    }

    /// The most tokens in one sequence.
    pub fn context(&self) -> usize {
        self.context
    }

    /// Lets a smaller model of the same vocabulary guess ahead, or one that takes this one's [states](Program::states).
    pub fn draft_with(&mut self, drafter: Engine) {
        self.drafter = Some(Box::new(Drafter::new(drafter)));
    }

    /// If the back end fails, it is dropped, and the engine that `make` returns takes over all jobs and computes their
    /// tokens again. It needs as long a context.
    pub fn on_failure(&mut self, make: impl FnOnce(&Error) -> Option<Engine> + Send + 'static) {
        self.successor = Some(Box::new(make));
    }

    /// Whether the back end failed in the last step.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// The share of the cache that running jobs hold, from 0 to 1.
    pub fn cache_use(&self) -> f64 {
        self.scheduler.cache_use()
    }

    /// See [`Executor::lock_weights`].
    pub fn lock_weights(&self) -> std::io::Result<()> {
        self.executor.lock_weights()
    }

    /// Queues a request for a reply.
    pub fn generate(&mut self, request: Request) -> Result<Accepted> {
        self.check_prompt(&request.prompt)?;
        self.check_vocabulary(request.sampling.logit_bias.iter().map(|&(token, _)| token))?;
        let mut sampler = Sampler::new(request.sampling, request.dry_breakers, self.vocabulary)?;
        sampler.lexicon = request.lexicon;
        let seed = sampler.seed();
        let reply = Reply {
            left: request.max_tokens.unwrap_or(usize::MAX),
            // The last token of a full context is sampled but never computed.
            room: self.context + 1 - request.prompt.len(),
            end_tokens: request.end_tokens,
            most_drafted: request.most_drafted,
            logprobs: request.logprobs,
            constraint: request.constraint,
            shift_keeps: request.shift_keeps,
            ..Reply::new(sampler)
        };
        Ok(Accepted {
            id: self.scheduler.add(request.prompt, Goal::Reply(Box::new(reply)), request.reuse, request.strengths),
            seed,
        })
    }

    pub fn score(&mut self, Scored { tokens, from, second_text, reuse, strengths }: Scored) -> Result<JobId> {
        self.check_prompt(&tokens)?;
        let rows = if self.scheduler.is_bidirectional { usize::MAX } else { SCORED_ROWS };
        Ok(self.scheduler.add(tokens, Goal::Score { from, rows, second_text }, reuse, strengths))
    }

    /// Opens an empty sequence whose tokens the caller chooses. Its steps cost what a reply's do, less the sampling.
    /// It keeps its slot and its pages until it is cancelled.
    pub fn open(&mut self) -> JobId {
        self.scheduler.add(Vec::new(), Goal::Follow, Reuse::default(), Vec::new())
    }

    /// Appends tokens to an [open](Engine::open) sequence, for the next steps to compute.
    pub fn extend(&mut self, id: JobId, tokens: &[u32]) -> Result<()> {
        let length = self.open_job(id)?.tokens.len() + tokens.len();
        Self::check_length(length, self.context)?;
        self.check_vocabulary(tokens.iter().copied())?;
        self.open_job(id)?.tokens.extend_from_slice(tokens);
        Ok(())
    }

    /// Cuts an [open](Engine::open) sequence back to `length` tokens. Where a window or recurrent state has moved past
    /// that point, the next steps compute those tokens again.
    pub fn rewind(&mut self, id: JobId, length: usize) -> Result<()> {
        self.open_job(id)?;
        self.scheduler.rewind(id, length);
        self.flights
            .iter_mut()
            .flat_map(|flight| &mut flight.members)
            .for_each(|member| _ = member.take_if(|own| *own == id));
        Ok(())
    }

    /// Ends a job, if it has not ended, with no further event. What it has computed stays in the cache.
    pub fn cancel(&mut self, id: JobId) {
        self.scheduler.remove(id, true);
    }

    fn fill_stages(&mut self) {
        if let Some(drafter) = &mut self.drafter
            && let Some((replies, costs)) = self.scheduler.replies()
        {
            drafter.guess(replies, costs, self.vocabulary);
        }
        while self.flights.len() < self.scheduler.stages {
            let (step, members) = self.scheduler.plan();
            if members.is_empty() {
                return;
            }
            let (started, members) = (Instant::now(), members.into_iter().map(Some).collect());
            let ticket = self.executor.submit(&step).map_err(Error::from);
            self.flights.push_back(Flight { step, members, ticket, time: started.elapsed() });
        }
    }

    /// Runs one step and tells what came of it. Returns false if there was nothing to run.
    pub fn step(&mut self, mut tell: impl FnMut(JobId, Event)) -> bool {
        self.fill_stages();
        let Some(Flight { step, members, ticket, time }) = self.flights.pop_front() else { return false };
        let started = Instant::now();
        let outputs = ticket.and_then(|ticket| Ok(self.executor.wait(ticket)?));
        self.has_failed = outputs.is_err();
        if let Err(error) = &outputs
            && let Some(successor) = self.successor.take()
        {
            (self.executor, self.drafter) = (Box::new(Gone(error.to_string())), None);
            if let Some(next) = successor(error) {
                let old = std::mem::replace(self, next);
                self.scheduler.adopt(old.scheduler);
            }
            return true;
        }
        // The wait for later stages also depends on other steps, so each is taken to be like the first.
        let stages = self.scheduler.stages as u32;
        self.scheduler.observe(&step, if stages == 1 { time + started.elapsed() } else { time * stages });
        let (mut first_row, mut drawn) = (0, Vec::new());
        for (&id, sequence) in members.iter().zip(&step.sequences) {
            let rows = first_row..first_row + sequence.wanted;
            first_row = rows.end;
            let Some(id) = id.filter(|&id| self.scheduler.job(id).is_some()) else { continue };
            let outcome = outputs.clone().and_then(|outputs| {
                let job = self.scheduler.job(id).expect("a member of the step");
                if !std::mem::replace(&mut job.started, true) {
                    tell(id, Event::Started { cached: sequence.position });
                }
                let (first, before) = (rows.start, job.tokens.len());
                let outcome = job.absorb(outputs, rows, sequence, &mut self.candidates, &mut |event| tell(id, event));
                drawn.extend(matches!(outcome, Ok(None)).then_some((id, first..first + job.tokens.len() - before)));
                self.scheduler.advance(id, sequence);
                outcome
            });
            if matches!(outcome, Ok(Some(Finish::ContextFull)))
                && let Some(dropped) = self.scheduler.shift(id)
            {
                tell(id, Event::Shifted { dropped });
            } else if let Some(outcome) = outcome.transpose() {
                let is_sound = !matches!(outcome, Err(Error::BrokenLogits { .. } | Error::Backend(_)));
                self.scheduler.remove(id, is_sound);
                tell(id, Event::Done(outcome));
            }
        }
        let states = self.executor.states();
        for (id, rows) in drawn {
            let (width, job) = (states.len() / first_row.max(1), self.scheduler.job(id).expect("it goes on"));
            job.states.extend_from_slice(&states[rows.start * width..rows.end * width]);
            if job.states.len() > STATE_ROWS * width && self.drafter.is_some() {
                job.states.drain(..STATE_ROWS / 2 * width);
            }
        }
        true
    }

    fn open_job(&mut self, id: JobId) -> Result<&mut Job> {
        self.scheduler.job(id).filter(|job| matches!(job.goal, Goal::Follow)).ok_or(Error::NotOpen(id))
    }

    pub(crate) fn check_prompt(&self, tokens: &[u32]) -> Result<()> {
        if tokens.is_empty() {
            return Err(Error::EmptyPrompt);
        }
        Self::check_length(tokens.len(), self.context)?;
        self.check_vocabulary(tokens.iter().copied())
    }

    /// The check that a prompt must pass, for callers that would refuse it sooner.
    pub fn check_length(tokens: usize, context: usize) -> Result<()> {
        if tokens > context { Err(Error::PromptTooLong { tokens, context }) } else { Ok(()) }
    }

    fn check_vocabulary(&self, mut tokens: impl Iterator<Item = u32>) -> Result<()> {
        let unknown = tokens.find(|&token| token as usize >= self.vocabulary);
        unknown.map_or(Ok(()), |token| Err(Error::UnknownToken { token, vocabulary: self.vocabulary }))
    }
}
