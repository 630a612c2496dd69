//! Limits on how many tests do a costly thing at once.

use std::num::NonZero;
use std::sync::{Condvar, Mutex};

pub(super) struct Queue {
    turns_taken: Mutex<usize>,
    turn_ended: Condvar,
}

impl Queue {
    pub const fn new() -> Self {
        Self { turns_taken: Mutex::new(0), turn_ended: Condvar::new() }
    }

    pub fn wait(&'static self, limit: usize) -> Turn {
        let taken = self.turns_taken.lock().unwrap();
        *self.turn_ended.wait_while(taken, |taken| *taken >= limit).unwrap() += 1;
        Turn(self)
    }
}

/// It ends when this is dropped.
#[must_use]
pub struct Turn(&'static Queue);

impl Turn {
    /// For what keeps two cores busy, such as starting an API server. Several at once miss their own deadlines.
    pub fn for_heavy_work() -> Self {
        static QUEUE: Queue = Queue::new();
        QUEUE.wait(std::thread::available_parallelism().map_or(1, NonZero::get).div_ceil(2))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *self.0.turns_taken.lock().unwrap() -= 1;
        self.0.turn_ended.notify_one();
    }
}
