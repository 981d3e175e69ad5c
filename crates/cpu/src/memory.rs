//! Large buffers: zeroed, taken from the system only as they are touched, and in huge pages where there are any.
#![allow(unsafe_code, reason = "the prefetch instruction")]

use bytemuck::Pod;
use memmap2::{MmapMut, MmapOptions};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use vicugna_program::{Error, Result};

pub const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

pub struct Memory<T> {
    map: MmapMut,
    bytes: Range<usize>,
    items: PhantomData<T>,
}

impl<T: Pod> Memory<T> {
    pub fn new(len: usize, purpose: &'static str) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
        let map = MmapOptions::new().len(bytes.saturating_add(alignment)).no_reserve_swap().map_anon();
        let map = map.map_err(|source| Error::Memory { bytes, purpose, source })?;
        // Only advice: a kernel without huge pages refuses it.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let start = map.as_ptr().align_offset(alignment);
        Ok(Self { map, bytes: start..start + bytes, items: PhantomData })
    }

    /// Keeps it from being swapped out.
    pub fn lock(&self) -> std::io::Result<()> {
        #[cfg(unix)]
        return self.map.lock();
        #[cfg(not(unix))]
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

impl<T: Pod> Deref for Memory<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map[self.bytes.clone()])
    }
}

impl<T: Pod> DerefMut for Memory<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map[self.bytes.clone()])
    }
}

/// Asks for the cache line `offset` bytes after the start of `near`, which may lie past its end.
#[inline(always)]
pub fn prefetch<T>(near: &[T], offset: usize) {
    let address = near.as_ptr().cast::<i8>().wrapping_add(offset);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address)
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the same holds for Arm.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// `values`, and zeros after them.
#[inline(always)]
pub fn padded<const LEN: usize>(values: &[f32]) -> [f32; LEN] {
    values.try_into().unwrap_or_else(|_| std::array::from_fn(|index| values.get(index).copied().unwrap_or(0.0)))
}
