//! Brings one file's bytes to disk: resumed, retried and checked.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::thread::{self, JoinHandle};

use crate::cache::has_size;
use crate::client::{Client, Request};
use crate::digest::{CHUNK, Hasher};
use crate::error::at;
use crate::listing::Entry;
use crate::{Error, Progress, Result};

/// The disk takes a file in parts of this size while the rest arrives, so that little is left to wait for at the end.
const FLUSH_BYTES: u64 = 32 << 20;

pub(crate) struct Download<'a> {
    pub client: &'a Client,
    pub url: &'a str,
    pub file: &'a str,
    pub entry: &'a Entry,
    pub hash: &'a str,
    /// May hold the start of the file from an earlier run.
    pub partial: &'a Path,
}

/// The bytes on disk so far.
struct Received {
    output: File,
    length: u64,
    hasher: Hasher,
    /// Whether they came in more than one reply.
    pieced: bool,
    flush: Option<JoinHandle<io::Result<()>>>,
}

impl Received {
    fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.output.write_all(bytes)?;
        self.hasher.update(bytes);
        self.length += bytes.len() as u64;
        if self.length % FLUSH_BYTES < bytes.len() as u64 && self.flush.as_ref().is_none_or(JoinHandle::is_finished) {
            self.end_flush()?;
            let output = self.output.try_clone()?;
            self.flush = Some(thread::Builder::new().spawn(move || output.sync_data())?);
        }
        Ok(())
    }

    fn end_flush(&mut self) -> io::Result<()> {
        self.flush.take().map_or(Ok(()), |flush| flush.join().expect("syncing does not panic"))
    }
}

impl Download<'_> {
    /// On success, `partial` is the whole file and has the right hash.
    pub fn run(&self, progress: &mut dyn FnMut(Progress)) -> Result<()> {
        // Second chance only for a pieced file, since its older piece may be what is wrong.
        for _ in 0..2 {
            let Received { hasher, pieced, .. } = self.complete(progress)?;
            // The size catches a second writer on a file system that ignores locks.
            if hasher.finish() == self.hash && has_size(self.partial, self.entry.size) {
                return Ok(());
            }
            fs::remove_file(self.partial).map_err(at(self.partial))?;
            if !pieced {
                break;
            }
        }
        Err(Error::Corrupt { file: self.file.to_owned() })
    }

    fn complete(&self, progress: &mut dyn FnMut(Progress)) -> Result<Received> {
        let mut received = self.resume()?;
        let (mut retries, mut furthest) = (0, received.length);
        while received.length < self.entry.size {
            let Err(error) = self.receive(&mut received, progress) else { break };
            // A poor connection may drop any number of times, so long as each try gets further.
            if received.length > furthest {
                (retries, furthest) = (0, received.length);
            }
            let Some(pause) = self.client.pause(&error, retries) else { return Err(error) };
            progress(Progress::Retrying { file: self.file, cause: &error, pause });
            thread::sleep(pause);
            retries += 1;
        }
        received.end_flush().map_err(at(self.partial))?;
        Ok(received)
    }

    fn resume(&self) -> Result<Received> {
        let output = File::options().append(true).create(true).open(self.partial).map_err(at(self.partial))?;
        let mut hasher =
            if self.entry.is_large_file() { Hasher::sha256() } else { Hasher::git(self.entry.size, self.hash) };
        let length = hasher.read(self.partial)?;
        Ok(Received { output, length, hasher, pieced: length > 0, flush: None })
    }

    fn receive(&self, received: &mut Received, progress: &mut dyn FnMut(Progress)) -> Result<()> {
        let (file, total) = (self.file, self.entry.size);
        let request = Request { url: self.url, what: file, first_byte: received.length, deadline: None };
        let response = self.client.get(&request)?;
        if response.status() != 206 && received.length > 0 {
            // The server ignored the range and sends the whole file.
            File::create(self.partial).map_err(at(self.partial))?;
            *received = self.resume()?;
        }
        received.pieced = received.length > 0;
        let mut body = response.into_body().into_reader().take(total - received.length);
        let mut chunk = vec![0; CHUNK];
        loop {
            progress(Progress::Downloading { file, done: received.length, total });
            if received.length == total {
                return Ok(());
            }
            let bytes = match body.read(&mut chunk) {
                Ok(0) => return Err(self.client.dropped(file, "the reply ended")),
                Ok(count) => &chunk[..count],
                Err(cause) => return Err(self.client.dropped(file, cause)),
            };
            received.add(bytes).map_err(at(self.partial))?;
        }
    }
}
