//! A plan's regions in a device's buffers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::plan::{Plan, Region, RegionId};
use crate::{Command, Driver, Error, Result, Slice};

/// What never changes shares buffers of up to this many words, since drivers allow few of them.
const SHARED_WORDS: usize = 64 << 20;
/// Every API takes offsets of 256 bytes.
const ALIGNMENT: usize = 64;
/// Bounds the memory in which a driver stages an upload.
const UPLOAD_WORDS: usize = 8 << 20;
/// Each holds a packed matrix in the host's memory.
const MOST_PACKERS: usize = 8;

pub struct Regions<D: Driver> {
    /// With their sizes in words.
    buffers: Vec<(D::Buffer, usize)>,
    /// By region, its buffer and its first word.
    places: Vec<(usize, usize)>,
}

impl<D: Driver> Regions<D> {
    pub fn new(driver: &D, plan: &Plan) -> Result<Self> {
        let (mut sizes, mut shared) = (Vec::new(), None);
        let places = Vec::from_iter(plan.regions.iter().map(|region| {
            let (words, is_fixed) = (region.fixed_words().max(1).next_multiple_of(ALIGNMENT), region.fixed_words() > 0);
            let buffer = shared.filter(|&open| is_fixed && sizes[open] + words <= SHARED_WORDS).unwrap_or_else(|| {
                sizes.push(0);
                sizes.len() - 1
            });
            shared = if is_fixed { Some(buffer) } else { shared };
            sizes[buffer] += words;
            (buffer, sizes[buffer] - words)
        }));
        let buffers = sizes.into_iter().map(|words| Ok((driver.allocate(words)?, words))).collect::<Result<_>>()?;
        let regions = Self { buffers, places };
        regions.upload_all(driver, plan)?;
        Ok(regions)
    }

    pub fn slice(&self, region: RegionId, start: usize) -> Slice<'_, D::Buffer> {
        let (buffer, first) = self.places[region];
        Slice { buffer: &self.buffers[buffer].0, start: first + start }
    }

    /// Of a region that has a buffer to itself.
    pub fn words(&self, region: RegionId) -> usize {
        self.buffers[self.places[region].0].1
    }

    /// Moves such a region to a larger buffer, which outdates all recordings.
    pub fn grow(&mut self, driver: &D, region: RegionId, words: usize) -> Result<()> {
        // Kernels count words in 32 bits.
        u32::try_from(words).map_err(|_| Error::Memory)?;
        let buffer = driver.allocate(words)?;
        let (from, to) = (self.slice(region, 0), Slice { buffer: &buffer, start: 0 });
        driver.run(&mut [Command::Copy { from, to, words: self.words(region) }])?;
        self.buffers[self.places[region].0] = (buffer, words);
        Ok(())
    }

    fn upload_all(&self, driver: &D, plan: &Plan) -> Result<()> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut ids = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&id| id < plan.regions.len());
            ids.try_for_each(|id| match &plan.regions[id] {
                Region::Matrix(tensor, layout) => {
                    let words = layout.pack(tensor);
                    tensor.release_rows(0..tensor.rows());
                    self.upload(driver, id, &words)
                }
                Region::Constants(words) => self.upload(driver, id, words),
                _ => Ok(()),
            })
        };
        let packers = thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_PACKERS));
        thread::scope(|scope| {
            let others = Vec::from_iter((1..packers).map(|_| scope.spawn(work)));
            others.into_iter().fold(work(), |outcome, other| outcome.and(other.join().expect("packing does not panic")))
        })
    }

    fn upload(&self, driver: &D, region: RegionId, words: &[u32]) -> Result<()> {
        let mut parts = words.chunks(UPLOAD_WORDS).zip((0..).step_by(UPLOAD_WORDS));
        parts.try_for_each(|(part, start)| driver.run(&mut [Command::Write(self.slice(region, start), part)]))
    }
}
