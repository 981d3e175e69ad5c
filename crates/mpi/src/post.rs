//! The messages that are under way, and what is known of the other ranks.
//!
//! MPI cannot tell that a rank is gone or stuck, so each sends the others a beat every second.

use std::time::{Duration, Instant};

use crate::library::{Mpi, Transfer};
use crate::{Error, Result};

pub const BEAT: Duration = Duration::from_secs(1);
/// After this many of its own beats with none from a rank, rank 0 gives it up. The others wait twice as long, since their end
/// makes `mpiexec` kill rank 0, which has clients to tell first.
pub const PATIENCE: u32 = 15;

const DATA: i32 = 0;
const BEATS: i32 = 1;
const FAREWELLS: i32 = 2;

pub struct Post {
    pub mpi: Mpi,
    /// Those that are sent, and those that are received only to be dropped.
    unfinished: Vec<Transfer>,
    /// By rank.
    peers: Vec<Peer>,
    last_beat: Instant,
    failure: Option<Error>,
}

#[derive(Default)]
struct Peer {
    missed_beats: u32,
    has_left: bool,
    arriving: Option<Transfer>,
}

impl Post {
    pub fn new(mpi: Mpi) -> Self {
        let peers = (0..mpi.size).map(|_| Peer::default()).collect();
        Self { mpi, unfinished: Vec::new(), peers, last_beat: Instant::now(), failure: None }
    }

    fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let own = self.mpi.rank;
        (0..self.mpi.size).filter(move |&rank| rank != own)
    }

    pub fn send(&mut self, to: usize, bytes: Vec<u8>) -> Result<()> {
        self.check()?;
        self.post(to, DATA, bytes)
    }

    fn post(&mut self, to: usize, tag: i32, bytes: Vec<u8>) -> Result<()> {
        let mut transfer = self.mpi.send(to, tag, bytes)?;
        self.unfinished.extend(self.mpi.finish(&mut transfer)?.is_none().then_some(transfer));
        Ok(())
    }

    /// The next message, if it is all here. What a rank has sent before it left still arrives.
    pub fn receive(&mut self, from: usize) -> Result<Option<Vec<u8>>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let arriving =
            self.peers[from].arriving.take().map_or_else(|| self.mpi.accept(from, DATA), |own| Ok(Some(own)));
        let Some(mut transfer) = arriving? else { return self.check().map(|()| None) };
        let bytes = self.mpi.finish(&mut transfer)?;
        self.peers[from].arriving = bytes.is_none().then_some(transfer);
        Ok(bytes)
    }

    /// Whether a message is under way, which moves only while MPI is called.
    pub fn is_busy(&self) -> bool {
        self.failure.is_none() && (!self.unfinished.is_empty() || self.peers.iter().any(|peer| peer.arriving.is_some()))
    }

    pub fn check(&self) -> Result<()> {
        let left = self.peers.iter().position(|peer| peer.has_left).map(Error::Left);
        self.failure.clone().or(left).map_or(Ok(()), Err)
    }

    /// Must be called at least once in each beat.
    pub fn tend(&mut self) {
        if self.failure.is_none() {
            self.failure = self.exchange_beats().err();
        }
    }

    fn exchange_beats(&mut self) -> Result<()> {
        for mut transfer in std::mem::take(&mut self.unfinished) {
            self.unfinished.extend(self.mpi.finish(&mut transfer)?.is_none().then_some(transfer));
        }
        let (own, is_due) = (self.mpi.rank, self.last_beat.elapsed() >= BEAT);
        if is_due {
            self.last_beat = Instant::now();
        }
        for rank in self.others() {
            self.peers[rank].has_left |= self.discard(rank, FAREWELLS)?;
            if self.discard(rank, BEATS)? {
                self.peers[rank].missed_beats = 0;
            }
            if is_due && !self.peers[own].has_left {
                self.post(rank, BEATS, Vec::new())?;
            }
            self.peers[rank].missed_beats += u32::from(is_due && !self.peers[rank].has_left);
            if self.peers[rank].missed_beats > if own == 0 { PATIENCE } else { 2 * PATIENCE } {
                return Err(Error::Lost(rank));
            }
        }
        Ok(())
    }

    /// Returns whether there were any such messages.
    fn discard(&mut self, from: usize, tag: i32) -> Result<bool> {
        let before = self.unfinished.len();
        while let Some(transfer) = self.mpi.accept(from, tag)? {
            self.unfinished.push(transfer);
        }
        Ok(self.unfinished.len() > before)
    }

    /// Says farewell, and returns whether all others have too, with nothing left under way. It is called until then.
    pub fn leave(&mut self) -> Result<bool> {
        self.tend();
        self.failure.clone().map_or(Ok(()), Err)?;
        let is_new = !std::mem::replace(&mut self.peers[self.mpi.rank].has_left, true);
        for rank in self.others() {
            if is_new {
                self.post(rank, FAREWELLS, Vec::new())?;
            }
            self.unfinished.extend(self.peers[rank].arriving.take());
            self.discard(rank, DATA)?;
        }
        Ok(self.unfinished.is_empty() && self.peers.iter().all(|peer| peer.has_left))
    }
}
