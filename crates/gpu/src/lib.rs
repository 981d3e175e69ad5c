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
mod demands;
mod device;
mod driver;
mod error;
mod kernels;
mod machine;
mod plan;
mod store;
pub mod streams;
pub mod vulkan;
pub mod webgpu;
mod workers;

pub use code::{Code, Language, Target};
pub use demands::Demands;
pub use device::{Gpu, Trust};
pub use driver::{Command, Description, Dispatch, Driver, Kind, Slice};
pub use error::{Error, Result};
pub use kernels::units::MatrixUnits;
