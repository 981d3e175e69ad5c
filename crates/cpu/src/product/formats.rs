//! Where each format keeps its codes and scales, in words. [`Format`] lists the fields.
#![allow(non_camel_case_types, reason = "the formats' own names")]

use super::lattice;
use super::layout::{Block, Layout, Plane, each_byte};
use crate::isa::{Floats, Isa, Words};
use vicugna_formats::{FP4_VALUES, Format, IQ4_VALUES, Lattice, Tensor};

/// Work that is generic over the format.
pub trait WithLayout {
    type Output;
    fn call<L: Layout>(self) -> Self::Output;
}

macro_rules! layouts {
    ($($format:ident $(| $alike:ident)* { $($item:item)* })+) => {
        $(
            struct $format;
            impl Layout for $format {
                const FORMAT: Format = Format::$format;
                $($item)*
            }
        )+
        pub fn dispatch<W: WithLayout>(format: Format, work: W) -> W::Output {
            match format {
                $(Format::$format $(| Format::$alike)* => work.call::<$format>(),)+
            }
        }
    };
}

/// Spares each of these one-line methods its signature.
macro_rules! unpack {
    (factors = |$block:ident| $body:expr) => {
        #[inline(always)]
        fn factors<I: Isa>($block: Block<I>) -> [Floats<I>; 2] {
            $body
        }
    };
    ($method:ident = |$block:ident, $index:ident| $body:expr) => {
        #[inline(always)]
        fn $method<I: Isa>($block: Block<I>, $index: usize) -> Words<I> {
            $body
        }
    };
}

/// A format whose points are looked up when it is packed, and kept with this many bits for a weight.
macro_rules! lattice {
    ($bits:literal) => {
        const LATTICE_BITS: usize = $bits;
        const BLOCK_BYTES: usize = lattice::block_bytes($bits);
        const LONE_HALF: Option<usize> = Some(Self::BLOCK_BYTES - 2);
        unpack!(
            codes = |block, step| lattice::codes::<I, $bits>(block, step)
                .look_up(const { codes_of::<Self>(Lattice::of(Self::FORMAT).levels) })
        );
        unpack!(scales = |block, four| lattice::scales::<I, Self>(block, four));
        unpack!(factors = |block| [block.lone_half() * const { Lattice::of(Self::FORMAT).unit }; 2]);
    };
}

layouts! {
    F32 {
        unpack!(codes = |block, step| block.word(step));
    }
    F16 {
        const HALVES_BY_STEP: bool = true;
        unpack!(codes = |block, step| block.halves(step).as_words());
    }
    BF16 {
        unpack!(codes = |block, step| (block.word(step / 2) << (16 - step % 2 * 16)) & 0xffff_0000);
    }
    Q4_0 {
        const ZERO: i32 = 8;
        const LONE_HALF: Option<usize> = Some(0);
        const PLANES: &[Plane] = &[Plane { first: 0, bits: 4, run: 4 }];
    }
    Q4_1 {
        const HAS_OFFSET: bool = true;
        const PLANES: &[Plane] = &[Plane { first: 1, bits: 4, run: 4 }];
    }
    Q5_0 {
        const ZERO: i32 = 16;
        const LONE_HALF: Option<usize> = Some(0);
        const PLANES: &[Plane] = &[Plane { first: 1, bits: 4, run: 4 }, Plane { first: 0, bits: 1, run: 0 }];
    }
    Q5_1 {
        // Centred so that a block's sums fit 16 bits. The offset makes up for it.
        const ZERO: i32 = 16;
        const HAS_OFFSET: bool = true;
        const PLANES: &[Plane] = &[Plane { first: 2, bits: 4, run: 4 }, Plane { first: 1, bits: 1, run: 0 }];
        unpack!(factors = |block| {
            let [factor, offset] = block.word(0).widen_pairs();
            [factor, factor * 16.0 + offset]
        });
    }
    Q8_0 {
        const ZERO: i32 = 128;
        const LONE_HALF: Option<usize> = Some(0);
        unpack!(codes = |block, step| block.word(step) ^ each_byte(128));
    }
    Q2_K {
        const HAS_OFFSET: bool = true;
        const GROUP: usize = 4;
        const PLANES: &[Plane] = &[Plane { first: 4, bits: 2, run: 8 }];
        unpack!(factors = |block| with_negated_offset(block.word(20)));
        unpack!(scales = |block, four| block.field(four, 4, 1, 0));
        unpack!(mins = |block, four| block.field(four, 4, 1, 1));
    }
    Q3_K {
        const ZERO: i32 = 4;
        const GROUP: usize = 4;
        const LONE_HALF: Option<usize> = Some(108);
        const PLANES: &[Plane] = &[Plane { first: 8, bits: 2, run: 8 }, Plane { first: 0, bits: 1, run: 8 }];
        unpack!(scales = |block, four| less_32(block.field(24, 4, 2, four) | (block.field(26, 2, 1, four) << 4)));
    }
    Q4_K {
        const HAS_OFFSET: bool = true;
        const PLANES: &[Plane] = &[Plane { first: 4, bits: 4, run: 8 }];
        unpack!(factors = |block| with_negated_offset(block.word(0)));
        unpack!(scales = |block, four| six_bits(block, 0, four));
        unpack!(mins = |block, four| six_bits(block, 1, four));
    }
    Q5_K {
        const HAS_OFFSET: bool = true;
        const RUN: usize = 4;
        const PLANES: &[Plane] = &[Plane { first: 12, bits: 4, run: 8 }, Plane { first: 4, bits: 1, run: 8 }];
        unpack!(factors = |block| Q4_K::factors(block));
        unpack!(scales = |block, four| Q4_K::scales(block, four));
        unpack!(mins = |block, four| Q4_K::mins(block, four));
    }
    Q6_K {
        const ZERO: i32 = 32;
        const GROUP: usize = 4;
        const LONE_HALF: Option<usize> = Some(208);
        const PLANES: &[Plane] = &[Plane { first: 0, bits: 4, run: 16 }, Plane { first: 32, bits: 2, run: 8 }];
        unpack!(scales = |block, four| block.word(48 + four));
    }
    IQ4_NL {
        const ZERO: i32 = 128;
        const LONE_HALF: Option<usize> = Some(0);
        unpack!(codes = |block, step| block.field(0, 4, 4, step).look_up(IQ4_LEVELS));
    }
    IQ4_XS {
        const ZERO: i32 = 128;
        unpack!(codes = |block, step| block.field(2, 4, 4, step).look_up(IQ4_LEVELS));
        unpack!(scales = |block, four| {
            let (low, high) = (block.word(1) >> (16 * four), block.word(0) >> (16 + 8 * four));
            let mut scales = Words::splat(block.isa, 0);
            for byte in 0..4 {
                let scale = ((low >> (4 * byte)) & 15) | (((high >> (2 * byte)) & 3) << 4);
                scales = scales | (scale << (8 * byte));
            }
            less_32(scales)
        });
    }
    MXFP4 {
        const ZERO: i32 = 12;
        const HAS_EXPONENT: bool = true;
        unpack!(codes = |block, step| block.field(0, 4, 4, step).look_up(FP4_LEVELS));
        unpack!(factors = |block| {
            [((Words(block.isa, block.vectors[8]) << (16 - 16 * block.side)) & 0xffff_0000).as_floats(); 2]
        });
    }
    IQ1_M | IQ1_S {
        const ZERO: i32 = 9;
        const GROUP: usize = 4;
        lattice!(2);
    }
    IQ2_S | IQ2_XS | IQ2_XXS {
        const ZERO: i32 = 128;
        const GROUP: usize = 4;
        lattice!(3);
    }
    IQ3_XXS {
        const ZERO: i32 = 128;
        lattice!(4);
    }
    IQ3_S {
        const ZERO: i32 = 15;
        lattice!(4);
    }
}

/// The size of a matrix in the kernels' layout, padding aside.
pub fn packed_bytes(matrix: &Tensor) -> usize {
    struct Size(usize);
    impl WithLayout for Size {
        type Output = usize;
        fn call<L: Layout>(self) -> usize {
            self.0 / L::BLOCK_LEN * 2 * L::BLOCK_VECTORS
        }
    }
    dispatch(matrix.format(), Size(matrix.element_count()))
}

const IQ4_LEVELS: [u8; 16] = codes_of::<IQ4_NL>(IQ4_VALUES);
const FP4_LEVELS: [u8; 16] = codes_of::<MXFP4>(FP4_VALUES);

const fn codes_of<L: Layout>(levels: [i8; 16]) -> [u8; 16] {
    let (mut codes, mut index) = ([0; 16], 0);
    while index < 16 {
        codes[index] = (levels[index] as i32 + L::ZERO) as u8;
        index += 1;
    }
    codes
}

#[inline(always)]
fn with_negated_offset<I: Isa>(halves: Words<I>) -> [Floats<I>; 2] {
    (halves ^ 0x8000_0000).widen_pairs()
}

/// Takes 32 off each 6-bit byte, without a borrow from its neighbour.
#[inline(always)]
fn less_32<I: Isa>(bytes: Words<I>) -> Words<I> {
    (bytes + each_byte(128 - 32)) ^ each_byte(128)
}

/// The scales (`kind` 0) or the mins (1) of `Q4_K`.
#[inline(always)]
fn six_bits<I: Isa>(block: Block<I>, kind: usize, four: usize) -> Words<I> {
    match four {
        0 => block.word(1 + kind) & each_byte(63),
        _ => block.field(3, 4, 1, kind) | (block.field(1 + kind, 2, 1, 3) << 4),
    }
}
