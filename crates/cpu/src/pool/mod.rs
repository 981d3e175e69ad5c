//! The threads of one executor. The caller leads: it posts a job, works on it, and returns when every task is done.
//!
//! A job waits only for the workers that joined it, so a thread that the system has put aside costs nothing unless it
//! holds a task. That is why more threads than cores do little harm.
#![allow(unsafe_code, reason = "lending a borrowed job to threads that outlive it")]

mod disjoint;
mod signal;

pub use disjoint::Disjoint;

use signal::Signal;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::thread::JoinHandle;

/// Takes the thread's index and the task's.
type Job<'a> = &'a (dyn Fn(usize, usize) + Sync);

pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    /// Counts up: odd while a job is open.
    turn: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    seats: Vec<Seat>,
    panicked: AtomicBool,
    stopping: AtomicBool,
    posted: Signal,
    left: Signal,
}

/// A thread's run of tasks. Neighbouring tasks read neighbouring memory, so others take from it only at the end.
#[derive(Default)]
#[repr(align(128))]
struct Seat {
    next: AtomicUsize,
    end: AtomicUsize,
    taken: AtomicBool,
}

impl Pool {
    pub fn new(threads: usize) -> std::io::Result<Self> {
        let seats = (0..threads).map(|_| Seat::default()).collect();
        let mut pool = Self { shared: Arc::new(Shared { seats, ..Shared::default() }), workers: Vec::new() };
        for thread in 1..threads {
            let shared = pool.shared.clone();
            let builder = std::thread::Builder::new().name(format!("vicugna-cpu-{thread}"));
            pool.workers.push(builder.spawn(move || shared.serve(thread))?);
        }
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.shared.seats.len()
    }

    /// Calls `task` once with each index below `tasks`.
    pub fn run(&mut self, tasks: usize, task: impl Fn(usize) + Sync) {
        self.post(tasks, &|_, index| task(index));
    }

    /// As [`run`](Self::run), and lends each thread its own item of `scratch`.
    pub fn run_with<S: Send>(&mut self, scratch: &mut [S], tasks: usize, task: impl Fn(&mut S, usize) + Sync) {
        let scratch = Disjoint::new(scratch);
        // SAFETY: a thread does one task at a time, and no other has its index.
        self.post(tasks, &|thread, index| task(&mut unsafe { scratch.part(thread, 1) }[0], index));
    }

    /// Calls `task` with each run of `size` items and its index.
    pub fn for_each<T: Send>(&mut self, items: &mut [T], size: usize, task: impl Fn(usize, &mut [T]) + Sync) {
        let (len, items) = (items.len(), Disjoint::new(items));
        // SAFETY: each index comes once.
        let part = |index: usize| unsafe { items.part(index * size, size.min(len - index * size)) };
        self.run(len.div_ceil(size), |index| task(index, part(index)));
    }

    /// As [`for_each`](Self::for_each), for rows that are too little work to be handed out one by one.
    pub fn for_rows(&mut self, rows: &mut [f32], width: usize, task: impl Fn(usize, &mut [f32]) + Sync) {
        let size = Self::batch(width);
        self.for_each(rows, size * width, |batch, rows| {
            (batch * size..).zip(rows.chunks_exact_mut(width)).for_each(|(index, row)| task(index, row));
        });
    }

    /// How many passes over `numbers` numbers are worth handing to another thread.
    pub fn batch(numbers: usize) -> usize {
        8192usize.div_ceil(numbers)
    }

    fn post(&mut self, tasks: usize, job: Job) {
        if tasks <= 1 || self.workers.is_empty() {
            return (0..tasks).for_each(|index| job(0, index));
        }
        let (shared, threads) = (&*self.shared, self.threads());
        for (thread, seat) in shared.seats.iter().enumerate() {
            seat.next.store((tasks * thread).div_ceil(threads), Relaxed);
            seat.end.store((tasks * (thread + 1)).div_ceil(threads), Relaxed);
        }
        shared.job.store((&raw const job).cast_mut().cast(), Relaxed);
        shared.turn.fetch_add(1, SeqCst);
        shared.posted.notify();

        let outcome = catch_unwind(AssertUnwindSafe(|| shared.work(0, job)));
        shared.turn.fetch_add(1, SeqCst);
        shared.left.wait_until(|| shared.seats.iter().all(|seat| !seat.taken.load(SeqCst)));
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
        assert!(!shared.panicked.load(Relaxed), "a worker panicked");
    }
}

impl Shared {
    fn serve(&self, thread: usize) {
        let (taken, mut served) = (&self.seats[thread].taken, 0);
        loop {
            let mut turn = 0;
            self.posted.wait_until(|| {
                turn = self.turn.load(SeqCst);
                (turn % 2 == 1 && turn != served) || self.stopping.load(SeqCst)
            });
            if self.stopping.load(SeqCst) {
                return;
            }
            taken.store(true, SeqCst);
            if self.turn.load(SeqCst) == turn {
                // SAFETY: the job was open after this seat was taken. The leader closes a job before it looks at the
                // seats, so it sees this one and keeps the job alive until the seat is left.
                let job = unsafe { *self.job.load(Relaxed) };
                if catch_unwind(AssertUnwindSafe(|| self.work(thread, job))).is_err() {
                    self.panicked.store(true, Relaxed);
                }
            }
            taken.store(false, SeqCst);
            self.left.notify();
            served = turn;
        }
    }

    fn work(&self, thread: usize, job: Job) {
        let (before, from_own) = self.seats.split_at(thread);
        for seat in from_own.iter().chain(before) {
            let end = seat.end.load(Relaxed);
            while seat.next.load(Relaxed) < end
                && let task = seat.next.fetch_add(1, Relaxed)
                && task < end
            {
                job(thread, task);
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        self.shared.posted.notify();
        self.workers.drain(..).for_each(|worker| drop(worker.join()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_with_any_number_of_threads() {
        for threads in [1, 2, 3, 16] {
            let mut pool = Pool::new(threads).unwrap();
            for tasks in (0..300).map(|job| job % 37) {
                let mut seen = vec![Vec::new(); threads];
                pool.run_with(&mut seen, tasks, |seen, task| seen.push(task));
                let mut seen = seen.concat();
                seen.sort_unstable();
                assert_eq!(seen, (0..tasks).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn a_panic_in_any_task_reaches_the_caller() {
        for faulty in [0, 63] {
            let mut pool = Pool::new(3).unwrap();
            assert!(catch_unwind(AssertUnwindSafe(|| pool.run(64, |task| assert_ne!(task, faulty)))).is_err());
        }
    }
}
