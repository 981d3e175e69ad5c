//! A model as a program of coarse ops, and the contract between the engine and the back ends that run it.
//!
//! Every value is a matrix `[rows, width]`, and only the number of rows changes from step to step. A model describes
//! itself once through the [`Builder`]; a [`Backend`] compiles the [`Program`]; the engine submits [`Step`]s.
//!
//! ```
//! use vicugna_formats::Tensor;
//! use vicugna_program::{Backend, Builder, Limits, Reference, Sequence, Step};
//!
//! let table = Tensor::from_f32("table", &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
//! let net = Builder::new();
//! let x = net.embed(&table);
//! let program = net.finish(x + x.linear(&table, None))?;
//!
//! let mut executor = Reference.compile(&program, Limits::default())?;
//! let sequence = Sequence { rows: 1, wanted: 1, ..Sequence::default() };
//! let ticket = executor.submit(&Step { tokens: vec![0], sequences: vec![sequence], ..Step::default() })?;
//! assert_eq!(executor.wait(ticket)?.row(0), [6.0, 13.0]);
//! # Ok::<(), vicugna_program::Error>(())
//! ```

mod backend;
mod builder;
mod candidates;
pub mod conformance;
mod error;
mod history;
mod immediate;
mod op;
pub mod passes;
mod program;
mod reference;
mod relay;
mod routing;
mod step;
mod storage;

pub use backend::{Backend, Executor, Limits, Outputs, Ticket};
pub use builder::{Builder, Cache, Route, Rows};
pub use candidates::{Candidate, top_candidates};
pub use error::{Error, Result};
pub use history::{Histories, States};
pub use immediate::{Immediate, Interpreter};
pub use op::{
    Activation, Adapter, Attend, CausalConv, DeltaNet, Expr, Finish, Gain, Index, Linear, Norm, Op, Pairing,
    Projection, Rope,
};
pub use program::{CacheShape, Node, Program, RowSet, Shape, Value};
pub use reference::Reference;
pub use relay::{Baton, Leg, compile_parts};
pub use routing::{Odds, Routing};
pub use step::{Chore, PAGE_TOKENS, PageId, Report, Sequence, Step, first_visible, most_pages};
pub use storage::{CACHE_BLOCK, CacheFormat, CacheFormats, hadamard};
