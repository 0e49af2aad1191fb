//! Gives up on a compilation that takes too long. Nothing can stop llguidance, so its thread is left
//! to finish at the lowest priority.

use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::Result;

const CHECK_INTERVAL: Duration = Duration::from_millis(10);

static OVERDUE: AtomicUsize = AtomicUsize::new(0);

/// How many threads were given up on, and still run.
pub fn overdue() -> usize {
    OVERDUE.load(Ordering::Relaxed)
}

/// Shared by a thread and its caller, so that it lives until both are done.
#[derive(Default)]
struct Tally(AtomicUsize);

impl Tally {
    fn count_as_overdue(&self) {
        self.0.store(1, Ordering::Relaxed);
        OVERDUE.fetch_add(1, Ordering::Relaxed);
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        OVERDUE.fetch_sub(*self.0.get_mut(), Ordering::Relaxed);
    }
}

/// The limit is on CPU time, so that a busy server refuses no more than an idle one.
pub fn run<T: Send + 'static>(
    cpu_seconds: f64,
    stack_bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (running, ended) = mpsc::channel::<()>();
    let tally = Arc::new(Tally::default());
    let held = (running, tally.clone());
    let thread = thread::Builder::new().stack_size(stack_bytes).spawn(move || {
        let _held = held;
        work()
    })?;
    while ended.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if cpu_seconds_of(&thread) > cpu_seconds {
            tally.count_as_overdue();
            lower_priority(&thread);
            let flag = "--max-grammar-compile-time";
            return Err(format!("compiling it takes more than {cpu_seconds} s ({flag})").into());
        }
    }
    thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload))
}

/// 0 once the thread has ended.
fn cpu_seconds_of<T>(thread: &JoinHandle<T>) -> f64 {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the thread has not been joined or detached, and the pointers are to live locals.
    unsafe {
        if libc::pthread_getcpuclockid(thread.as_pthread_t(), &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
    }
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

fn lower_priority<T>(thread: &JoinHandle<T>) {
    let settings = libc::sched_param { sched_priority: 0 };
    // SAFETY: as above.
    unsafe { libc::pthread_setschedparam(thread.as_pthread_t(), libc::SCHED_IDLE, &settings) };
}
