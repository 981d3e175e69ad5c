//! This process's place among the ranks. MPI's own waits spin for as long as they last, so these poll and sleep.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::library::Mpi;
use crate::post::{BEAT, PATIENCE, Post};
use crate::{Error, Result};

/// A wait keeps its core for this long, and then sleeps for a small share of its length so far.
const EAGER: Duration = Duration::from_millis(2);
const SLEEP_SHARE: u32 = 256;
const LONGEST_SLEEP: Duration = Duration::from_millis(5);
/// Between two pushes of a message that is under way.
const PUSH: Duration = Duration::from_micros(200);
/// Over TCP, MPICH 4.0 hangs at its end if one rank gets there while another still polls. So each pauses first.
const LAST_PAUSE: Duration = Duration::from_millis(100);

static WORLD: OnceLock<Result<World>> = OnceLock::new();

pub struct World {
    rank: usize,
    size: usize,
    /// `None` once it has left.
    post: Mutex<Option<Post>>,
    has_sent: Condvar,
    /// Hands the post to the thread that has started MPI, since that one must end it, and tells when it has.
    ending: Mutex<(Sender<Post>, Receiver<Result<Mpi>>)>,
}

impl World {
    /// The first call waits for all ranks. Without `mpiexec`, there is just one.
    pub fn join() -> Result<&'static Self> {
        let start = || {
            let ((report, reports), (last_order, orders)) = (mpsc::channel(), mpsc::channel());
            let own_thread = move || {
                report.send(Mpi::start()).ok();
                WORLD.wait().iter().for_each(Self::tend);
                orders.recv().map(end).ok();
            };
            let thread = thread::Builder::new().name("vicugna-mpi".into()).spawn(own_thread);
            thread.map_err(|error| Error::Call(error.to_string()))?;
            let mpi = reports.recv().expect("it reports")?;
            let (rank, size, ending) = (mpi.rank, mpi.size, Mutex::new((last_order, reports)));
            Ok(Self { rank, size, post: Mutex::new(Some(Post::new(mpi))), has_sent: Condvar::new(), ending })
        };
        WORLD.get_or_init(start).as_ref().map_err(Error::clone)
    }

    /// Ends this process's part in the job, if it has one. If the others do not end too, its exit makes `mpiexec` kill them.
    pub fn leave() {
        let Some(Ok(world)) = WORLD.get() else { return };
        let (last_order, reports) = &*world.ending.lock().unwrap_or_else(PoisonError::into_inner);
        world.lock().take().and_then(|post| last_order.send(post).ok());
        world.has_sent.notify_one();
        reports.recv_timeout(BEAT * PATIENCE).ok();
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The ranks on this machine, as MPICH's launcher tells.
    pub fn local_size(&self) -> usize {
        std::env::var("MPI_LOCALNRANKS").ok().and_then(|count| count.parse().ok()).unwrap_or(1).max(1)
    }

    /// Gives every rank's value to all, by rank. All must call it.
    pub fn exchange<T: Serialize + DeserializeOwned + Clone>(&self, own: &T) -> Result<Vec<T>> {
        (0..self.size).filter(|&rank| rank != self.rank).try_for_each(|rank| self.send(rank, own))?;
        (0..self.size).map(|rank| if rank == self.rank { Ok(own.clone()) } else { self.receive(rank) }).collect()
    }

    /// Returns at once.
    pub(crate) fn send(&self, to: usize, message: &impl Serialize) -> Result<()> {
        let bytes = postcard::to_vec(message).expect("messages have known lengths");
        let is_busy = self.with(|post| post.send(to, bytes).map(|()| post.is_busy()))?;
        if is_busy {
            self.has_sent.notify_one();
        }
        Ok(())
    }

    pub(crate) fn receive<T: DeserializeOwned>(&self, from: usize) -> Result<T> {
        let started = Instant::now();
        loop {
            let (bytes, is_busy) = self.with(|post| Ok((post.receive(from)?, post.is_busy())))?;
            match (bytes, started.elapsed()) {
                (Some(bytes), _) => return postcard::from_bytes(&bytes).map_err(|_| Error::Garbled(from)),
                (None, waited) if waited < EAGER => thread::yield_now(),
                (None, waited) => thread::sleep((waited / SLEEP_SHARE).min(if is_busy { PUSH } else { LONGEST_SLEEP })),
            }
        }
    }

    /// Keeps up the beats, and pushes messages on while the process computes.
    fn tend(&self) {
        let mut guard = self.lock();
        while let Some(post) = &mut *guard {
            post.tend();
            let rest = if post.is_busy() { PUSH } else { BEAT / 10 };
            guard = self.has_sent.wait_timeout(guard, rest).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Post) -> Result<T>) -> Result<T> {
        work(self.lock().as_mut().ok_or(Error::Left(self.rank))?)
    }

    fn lock(&self) -> MutexGuard<'_, Option<Post>> {
        self.post.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn end(mut post: Post) {
    while let Ok(have_all_left) = post.leave() {
        if have_all_left {
            thread::sleep(LAST_PAUSE);
            return post.mpi.finalize();
        }
        thread::sleep(LONGEST_SLEEP);
    }
}
