//! The back end for devices that take whole graphs. It writes a dense program as ONNX, for a thin [`Runtime`].
//!
//! ```no_run
//! use vicugna_onnx::{Onnx, openvino::OpenVino};
//!
//! let npu = Onnx::new(OpenVino::open("NPU", None)?, None);
//! vicugna_program::conformance::quick(&npu)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod ascend;
mod backend;
mod error;
mod export;
mod libraries;
mod machine;
pub mod openvino;
mod runtime;
mod store;

pub use backend::{Demands, Onnx};
pub use error::{Error, Result};
pub use runtime::{Array, Dialect, Element, Runtime, Session};
