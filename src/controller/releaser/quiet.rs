//! Gathers a burst of changes into one.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// So that changes which never stop are released too.
const LONGEST_BURST: Duration = Duration::from_mins(2);

/// From the least telling to the most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Source {
    /// An override, the placement or the fleet. The selected objects are as they were.
    Setting,
    /// Any selected object may have changed unseen.
    Unknown,
    Object,
}

#[derive(Clone, Copy)]
struct Burst {
    first: Instant,
    last: Instant,
    source: Source,
}

pub struct Inbox {
    burst: Mutex<Option<Burst>>,
    wake: Notify,
}

impl Inbox {
    /// A burst may be going on as a leader takes over.
    pub fn new() -> Self {
        let inbox = Self { burst: Mutex::default(), wake: Notify::new() };
        inbox.note(Source::Unknown, Instant::now());
        inbox
    }

    pub fn note(&self, source: Source, now: Instant) {
        let mut burst = self.burst.lock();
        let Some(burst) = burst.as_mut() else {
            *burst = Some(Burst { first: now, last: now, source });
            return self.wake();
        };
        burst.last = now;
        if source > burst.source {
            burst.source = source;
        }
    }

    /// When the burst ends if nothing more comes. `None` if there is none.
    pub fn quiet_at(&self, quiet_period: Duration) -> Option<Instant> {
        self.burst
            .lock()
            .map(|burst| (burst.last + quiet_period).min(burst.first + LONGEST_BURST.max(quiet_period)))
    }

    /// Ends the burst if its time has come. With it comes whether it was cut short.
    pub fn take_if_over(&self, quiet_period: Duration, now: Instant) -> Option<(Source, bool)> {
        self.quiet_at(quiet_period).filter(|end| *end <= now)?;
        self.burst.lock().take().map(|burst| (burst.source, now - burst.first >= LONGEST_BURST))
    }

    pub fn wake(&self) {
        self.wake.notify_one();
    }

    pub async fn woken(&self) {
        self.wake.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_ends_after_a_quiet_period_or_after_two_minutes() {
        let quiet = Duration::from_secs(10);
        let inbox = Inbox::new();
        let began = Instant::now();
        let mut ends = Vec::new();
        for second in 1..=200 {
            let now = began + Duration::from_secs(second);
            ends.extend(inbox.take_if_over(quiet, now).map(|(_, was_cut_short)| (second, was_cut_short)));
            if second % 5 == 0 && second <= 150 {
                inbox.note(Source::Object, now);
            }
        }
        assert_eq!(ends, [(120, true), (160, false)]);
    }
}
