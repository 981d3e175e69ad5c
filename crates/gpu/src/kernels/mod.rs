//! The kernels. Shapes and formats are constants in them, and whatever changes between steps is in a buffer.
//!
//! A row's arithmetic has one order, whichever variant of a kernel takes it. Only the tiled ones round in their own way.

pub mod attention;
pub mod cache;
pub mod matrix;
mod memory;
pub mod norm;
mod numbers;
pub mod product;
pub mod recurrent;
pub mod route;
pub mod rows;
pub mod scan;
pub mod tiled_attention;
pub mod tiles;
pub mod top;
pub mod units;

use cubecl_core as cubecl;
use cubecl_core::prelude::*;

pub use memory::{Memory, MemoryCompilationArg, View};
pub use numbers::HALF;

pub const MOST_THREADS: usize = 256;
pub const SHARED_BYTES: usize = 32 << 10;
/// Their addresses and one more fill the least push constants that Vulkan allows.
pub const MOST_BUFFERS: usize = 15;

#[derive(Clone, Debug)]
pub enum Kernel {
    Product(product::Product),
    Prepare(tiles::Tiles),
    Group(tiles::Tiles),
    Tiles(tiles::Tiles),
    Rows(rows::Stages),
    Attend(attention::Attention),
    TiledAttend(tiled_attention::TiledAttention),
    Conv(recurrent::Conv),
    Delta(recurrent::Delta),
    Top(top::Top),
    Scan(View),
}

impl Kernel {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Product(_) => "product",
            Self::Prepare(_) => "prepare",
            Self::Group(_) => "group_rows",
            Self::Tiles(_) => "tiles",
            Self::Rows(_) => "rows",
            Self::Attend(_) => "attend",
            Self::TiledAttend(_) => "attend_tiles",
            Self::Conv(_) => "convolve",
            Self::Delta(_) => "delta",
            Self::Top(_) => "top",
            Self::Scan(_) => "scan",
        }
    }

    /// Whether it needs its threads in whole planes of the [units'](units::MatrixUnits) size.
    pub fn plane(&self) -> Option<usize> {
        match self {
            Self::Tiles(tiles) => tiles.units.map(|units| units.plane),
            Self::TiledAttend(tiled) => Some(tiled.units.plane),
            _ => None,
        }
    }

    pub fn threads(&self) -> usize {
        match self {
            Self::Attend(_) => attention::SPAN,
            Self::TiledAttend(tiled) => tiled.threads(),
            Self::Delta(delta) => delta.value_width,
            _ => MOST_THREADS,
        }
    }
}

#[cube]
pub fn entry(memory: &mut Memory, #[comptime] kernel: Kernel) {
    match kernel {
        Kernel::Product(own) => product::multiply(memory, own),
        Kernel::Prepare(own) => tiles::prepare(memory, own),
        Kernel::Group(own) => tiles::group(memory, own),
        Kernel::Tiles(own) => tiles::multiply(memory, own),
        Kernel::Rows(own) => rows::run(memory, own),
        Kernel::Attend(own) => attention::attend(memory, own),
        Kernel::TiledAttend(own) => tiled_attention::attend(memory, own),
        Kernel::Conv(own) => recurrent::convolve(memory, own),
        Kernel::Delta(own) => recurrent::delta(memory, own),
        Kernel::Top(own) => top::select_best(memory, own),
        Kernel::Scan(y) => scan::scan(memory, y),
    }
}
