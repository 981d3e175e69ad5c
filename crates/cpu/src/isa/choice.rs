//! Which instruction set runs.

use super::Isa;
#[cfg(target_arch = "aarch64")]
use super::neon::Neon;
#[cfg(not(target_arch = "aarch64"))]
use super::portable::Portable;
#[cfg(target_arch = "x86_64")]
use super::{avx2::Avx2, avx512::Avx512};
use std::str::FromStr;

/// The instruction sets that kernels are compiled for, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    Avx512Vnni,
    AvxVnni,
    Avx2,
    I8mm,
    Dotprod,
    Neon,
    Portable,
}

/// Work that is generic over the instruction set.
pub trait WithIsa {
    type Output;
    fn call<I: Isa>(self, isa: I) -> Self::Output;
}

impl InstructionSet {
    pub const ALL: [Self; 7] =
        [Self::Avx512Vnni, Self::AvxVnni, Self::Avx2, Self::I8mm, Self::Dotprod, Self::Neon, Self::Portable];

    /// Those that this processor has, best first.
    pub fn available() -> impl Iterator<Item = Self> {
        struct Nothing;
        impl WithIsa for Nothing {
            type Output = ();
            fn call<I: Isa>(self, _: I) {}
        }
        Self::ALL.into_iter().filter(|set| set.dispatch(Nothing).is_some())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512Vnni => "avx512vnni",
            Self::AvxVnni => "avxvnni",
            Self::Avx2 => "avx2",
            Self::I8mm => "i8mm",
            Self::Dotprod => "dotprod",
            Self::Neon => "neon",
            Self::Portable => "portable",
        }
    }

    /// Does `work`, if this processor has the instructions.
    pub(crate) fn dispatch<W: WithIsa>(self, work: W) -> Option<W::Output> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni => Some(work.call(Avx512::detect()?)),
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni => Some(work.call(Avx2::<true>::detect()?)),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Some(work.call(Avx2::<false>::detect()?)),
            #[cfg(target_arch = "aarch64")]
            Self::I8mm => Some(work.call(Neon::<true, true>::detect()?)),
            #[cfg(target_arch = "aarch64")]
            Self::Dotprod => Some(work.call(Neon::<true, false>::detect()?)),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => Some(work.call(Neon::<false, false>::detect()?)),
            // Every such processor has NEON.
            #[cfg(not(target_arch = "aarch64"))]
            Self::Portable => Some(work.call(Portable)),
            _ => None,
        }
    }
}

impl FromStr for InstructionSet {
    type Err = String;

    /// Reads a name in any letter case, with or without dashes and underscores.
    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().replace(['-', '_'], "");
        let found = Self::ALL.into_iter().find(|set| set.name().eq_ignore_ascii_case(&name));
        found.ok_or_else(|| format!("`{text}` is none of {}", Self::ALL.map(Self::name).join(", ")))
    }
}
