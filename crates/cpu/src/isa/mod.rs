//! Instruction sets. Each is a small file of primitives; every kernel is written once over [`Isa`].
//!
//! A value of an `Isa` type proves that this processor has its instructions, so the primitives are safe to call.
//! They are quick only when inlined into [`Isa::run`], which is why kernels and their closures are `inline(always)`.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod choice;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(not(target_arch = "aarch64"))]
mod portable;
mod vector;

pub use choice::{InstructionSet, WithIsa};
pub use vector::{Floats, Words};

use bytemuck::Pod;

/// No instruction set has more 32-bit lanes than this.
pub const MOST_LANES: usize = 16;

pub trait Isa: Copy + Send + Sync + 'static {
    /// Lanes of 32 bits, each of which holds a float, an integer, two halves or four bytes. Halves and bytes count from
    /// the least significant, whatever their order in memory.
    type Vector: Pod + Send + Sync;
    const LANES: usize = size_of::<Self::Vector>() / 4;

    /// Whether [`dot`](Self::dot) keeps two wrapping 16-bit sums in a lane, of bytes 0 and 1 and of bytes 2 and 3,
    /// instead of one 32-bit sum.
    const NARROW: bool;
    /// Whether [`dot`](Self::dot) takes signed weights.
    const SIGNED: bool = false;
    /// Whether it has [`dot_lane`](Self::dot_lane).
    const HAS_LANES: bool = false;
    /// Whether it has [`dot_square`](Self::dot_square), and the zips that go with it. Its vectors then have four lanes.
    const HAS_SQUARES: bool = false;
    const REGISTERS: usize;
    /// How many rows a product can serve while it unpacks weights in registers.
    const STREAM_ROWS: usize = Self::REGISTERS / 4;
    /// And how many once they are unpacked. Twelve sums and their operands fill sixteen registers.
    const TILE_ROWS: usize = 6;

    /// Calls `kernel` in a function that is compiled for these instructions.
    fn run<R>(self, kernel: impl FnOnce() -> R) -> R;

    fn splat(self, word: u32) -> Self::Vector;
    /// Puts together a vector from its pieces of 16 bytes.
    fn join(self, piece: impl Fn(usize) -> u128) -> Self::Vector;
    /// Transposes the 4 by 4 words in each piece.
    fn transpose(self, rows: [Self::Vector; 4]) -> [Self::Vector; 4];
    /// Picks bytes of `table` from the same piece, by indices below 16.
    fn pick_bytes(self, table: Self::Vector, indices: Self::Vector) -> Self::Vector;
    /// The lowest byte of each lane, in the first `LANES` bytes.
    fn low_bytes(self, a: Self::Vector) -> [u8; MOST_LANES];

    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn xor(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn shift_left(self, a: Self::Vector, bits: usize) -> Self::Vector;
    fn shift_right(self, a: Self::Vector, bits: usize) -> Self::Vector;
    /// The upper byte of each half, as a signed half.
    fn upper_bytes(self, a: Self::Vector) -> Self::Vector;
    fn add_integers(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn max_integers(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// `sum` plus the products of a lane's bytes. `x` is signed, and above -128. For a narrow sum, each two products
    /// must add up within 16 bits.
    fn dot(self, sum: Self::Vector, weights: Self::Vector, x: Self::Vector) -> Self::Vector;
    /// Two of [`dot`](Self::dot), with the same `x`.
    #[inline(always)]
    fn dot_both(self, sums: [Self::Vector; 2], weights: [Self::Vector; 2], x: Self::Vector) -> [Self::Vector; 2] {
        [self.dot(sums[0], weights[0], x), self.dot(sums[1], weights[1], x)]
    }
    /// [`dot`](Self::dot), with one lane of `x` for all lanes.
    fn dot_lane(self, _sum: Self::Vector, _weights: Self::Vector, _x: Self::Vector, _lane: usize) -> Self::Vector {
        unreachable!("only with `HAS_LANES`")
    }
    /// Lane `2i + j` gains the products of the bytes in half `i` of `x` with those in half `j` of `weights`.
    fn dot_square(self, _sums: Self::Vector, _x: Self::Vector, _weights: Self::Vector) -> Self::Vector {
        unreachable!("only with `HAS_SQUARES`")
    }
    /// The lanes of both vectors in turn.
    fn zip_words(self, _: [Self::Vector; 2]) -> [Self::Vector; 2] {
        unreachable!("only with `HAS_SQUARES`")
    }
    /// The lower halves of both vectors, and their upper halves.
    fn zip_halves(self, _: [Self::Vector; 2]) -> [Self::Vector; 2] {
        unreachable!("only with `HAS_SQUARES`")
    }
    /// The 32-bit `sum` plus the products of a lane's signed halves.
    fn dot_halves(self, sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + c`, rounded once if the instruction set can.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// `a` if it is greater, else `b`: so NaN in `b` survives.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a` if it is less, else `b`.
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn to_floats(self, integers: Self::Vector) -> Self::Vector;
    /// Converts `LANES` f16.
    fn widen(self, halves: &[u8]) -> Self::Vector;
    /// Converts `LANES` signed bytes to integers.
    fn widen_bytes(self, bytes: &[u8]) -> Self::Vector;
    /// Converts the lower and the upper f16 of each lane.
    fn widen_pairs(self, pairs: Self::Vector) -> [Self::Vector; 2];
}

/// Defines primitives that are one intrinsic each, on vectors that `bytemuck` can cast to its operands.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($($name:ident($($operand:ident),+) = $intrinsic:path;)+) => {$(
        #[inline(always)]
        fn $name(self, $($operand: Self::Vector),+) -> Self::Vector {
            // SAFETY: `self` proves that the processor has the instruction.
            bytemuck::must_cast(unsafe { $intrinsic($(bytemuck::must_cast($operand)),+) })
        }
    )+};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsics;
