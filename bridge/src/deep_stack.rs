//! Threads for libraries that recurse as deeply as their input nests. A stack overflow would end the
//! process.

use std::{panic, thread};

use crate::Result;

/// Only the part in use takes memory.
pub const USUAL_BYTES: usize = 512 << 20;

pub fn run<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(USUAL_BYTES).spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}
