//! The GPU back end. Each kernel is written once, in Rust, and CubeCL translates it for a thin [`Driver`].
//!
//! ```no_run
//! use vicugna_gpu::{Gpu, vulkan::Vulkan};
//!
//! let gpu = Gpu::new(Vulkan::open(0)?);
//! assert!(vicugna_program::conformance::failures(&gpu).is_empty());
//! # Ok::<(), vicugna_gpu::Error>(())
//! ```

mod code;
mod driver;
mod error;
mod kernels;
mod machine;
mod plan;
pub mod streams;
pub mod vulkan;

pub use code::{Code, Language};
pub use driver::{Command, Description, Dispatch, Driver, Kind, Slice};
pub use error::{Error, Result};
pub use machine::{Demands, Gpu};
