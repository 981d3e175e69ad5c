//! A plan's regions in a device's buffers.

use crate::plan::{Plan, Region, RegionId};
use crate::workers::for_each;
use crate::{Command, Driver, Error, Result, Slice};

/// What never changes shares buffers of up to this many words, since drivers allow few of them.
const SHARED_WORDS: usize = 64 << 20;
/// Every API takes offsets of 256 bytes.
const ALIGNMENT: usize = 64;
/// Bounds the memory in which a driver stages an upload.
const UPLOAD_WORDS: usize = 8 << 20;

/// With their sizes in words.
type Buffers<D> = Vec<(<D as Driver>::Buffer, usize)>;

/// The buffers of transient regions, which all programs on a device use in turn.
pub struct Commons<D: Driver> {
    buffers: Buffers<D>,
    /// Changes when a buffer moves, which outdates all recordings.
    pub moves: u64,
}

impl<D: Driver> Default for Commons<D> {
    fn default() -> Self {
        Self { buffers: Vec::new(), moves: 0 }
    }
}

pub struct Regions<D: Driver> {
    own: Buffers<D>,
    /// By region.
    places: Vec<Place>,
}

#[derive(Clone, Copy)]
struct Place {
    is_common: bool,
    buffer: usize,
    start: usize,
}

impl<D: Driver> Regions<D> {
    pub fn new(driver: &D, plan: &Plan, commons: &mut Commons<D>) -> Result<Self> {
        let (mut sizes, mut open, mut common) = (Vec::new(), None, 0);
        let most = SHARED_WORDS.min(driver.most_words());
        let places = Vec::from_iter(plan.regions.iter().map(|region| {
            if region.is_transient() {
                common += 1;
                return Place { is_common: true, buffer: common - 1, start: 0 };
            }
            let (words, is_fixed) = (region.fixed_words().max(1).next_multiple_of(ALIGNMENT), region.fixed_words() > 0);
            let buffer = open.filter(|&open| is_fixed && sizes[open] + words <= most).unwrap_or_else(|| {
                sizes.push(0);
                sizes.len() - 1
            });
            open = if is_fixed { Some(buffer) } else { open };
            sizes[buffer] += words;
            Place { is_common: false, buffer, start: sizes[buffer] - words }
        }));
        while commons.buffers.len() < common {
            commons.buffers.push(allocate(driver, ALIGNMENT)?);
        }
        let own = sizes.into_iter().map(|words| allocate(driver, words)).collect::<Result<_>>()?;
        let (regions, commons) = (Self { own, places }, &*commons);
        for_each(&plan.regions, |id, region| match region {
            Region::Matrix(tensor, layout) => {
                let words = layout.pack(tensor);
                tensor.release_rows(0..tensor.rows());
                regions.upload(driver, commons, id, &words)
            }
            Region::Constants(words) => regions.upload(driver, commons, id, words),
            _ => Ok(()),
        })?;
        Ok(regions)
    }

    pub fn slice<'a>(&'a self, commons: &'a Commons<D>, region: RegionId, start: usize) -> Slice<'a, D::Buffer> {
        let place = self.places[region];
        let buffers = if place.is_common { &commons.buffers } else { &self.own };
        Slice { buffer: &buffers[place.buffer].0, start: place.start + start }
    }

    /// Moves a region of scratch or a feed to a larger buffer, if it needs one.
    pub fn reserve(&mut self, driver: &D, commons: &mut Commons<D>, region: RegionId, words: usize) -> Result<()> {
        let Place { is_common, buffer, .. } = self.places[region];
        let old = if is_common { &mut commons.buffers[buffer] } else { &mut self.own[buffer] };
        if old.1 < words {
            let new = allocate(driver, words)?;
            if !is_common {
                let [from, to] = [&old.0, &new.0].map(|buffer| Slice { buffer, start: 0 });
                driver.run(&mut [Command::Copy { from, to, words: old.1 }])?;
            }
            *old = new;
            commons.moves += 1;
        }
        Ok(())
    }

    fn upload(&self, driver: &D, commons: &Commons<D>, region: RegionId, words: &[u32]) -> Result<()> {
        let mut parts = words.chunks(UPLOAD_WORDS).zip((0..).step_by(UPLOAD_WORDS));
        parts.try_for_each(|(part, start)| driver.run(&mut [Command::Write(self.slice(commons, region, start), part)]))
    }
}

fn allocate<D: Driver>(driver: &D, words: usize) -> Result<(D::Buffer, usize)> {
    // Kernels count words in 32 bits, and some read whole vectors.
    let words =
        words.checked_next_multiple_of(ALIGNMENT).filter(|&words| words <= driver.most_words().min(u32::MAX as usize));
    words.ok_or(Error::Memory).and_then(|words| Ok((driver.allocate(words)?, words)))
}
