//! One program over the ranks of an MPI job. Each runs one part, and steps go round them in a ring.
//!
//! ```no_run
//! use vicugna_mpi::World;
//!
//! let world = World::join()?;
//! let names: Vec<String> = world.exchange(&format!("rank {}", world.rank()))?;
//! assert_eq!(names.len(), world.size());
//! World::leave();
//! # Ok::<(), vicugna_mpi::Error>(())
//! ```

mod error;
mod library;
mod post;
mod ring;
mod world;

pub use error::{Error, Result};
pub use ring::{follow, lead};
pub use world::World;
