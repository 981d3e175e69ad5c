//! Waiting that is quick for short waits and free for long ones.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

/// Covers the gaps between the jobs of a step.
const SPIN: Duration = Duration::from_micros(20);
/// Covers the gap between two steps, while letting any other thread have the core.
const YIELD: Duration = Duration::from_millis(1);

#[derive(Default)]
#[repr(align(128))]
pub struct Signal {
    sleepers: AtomicUsize,
    lock: Mutex<()>,
    changed: Condvar,
}

impl Signal {
    /// `ready` must read, and whoever makes it true must write, with `SeqCst`.
    pub fn wait_until(&self, mut ready: impl FnMut() -> bool) {
        let mut start = None;
        loop {
            for _ in 0..16 {
                if ready() {
                    return;
                }
                std::hint::spin_loop();
            }
            match start.get_or_insert_with(Instant::now).elapsed() {
                waited if waited > YIELD => break,
                waited if waited > SPIN => std::thread::yield_now(),
                _ => {}
            }
        }
        self.sleepers.fetch_add(1, SeqCst);
        drop(self.changed.wait_while(self.lock.lock().expect("nothing panics under it"), |()| !ready()));
        self.sleepers.fetch_sub(1, SeqCst);
    }

    pub fn notify(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            drop(self.lock.lock());
            self.changed.notify_all();
        }
    }
}
