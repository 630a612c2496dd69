//! How long a client is told to wait while the API server does not answer fleetgate.
//!
//! client-go tries ten times, and a large hub needs minutes to fill its caches after a restart. So the wait
//! grows with the outage: a short one costs a client 2 s, and ten tries span three minutes.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A failure that comes this long after the last begins a new outage.
const OVER_AFTER: Duration = Duration::from_secs(60);
/// After that the waits are short again, so that clients give up and show the cause.
const HOPELESS_AFTER: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Outage(Mutex<Option<Failures>>);

struct Failures {
    first: Instant,
    last: Instant,
}

impl Outage {
    /// Returns the seconds that its client is to wait.
    pub(super) fn note_failure(&self) -> u32 {
        self.wait_at(Instant::now()).as_secs().try_into().unwrap_or(u32::MAX)
    }

    /// A claim has been written. That comes last in a start, so all its other calls have gone through.
    pub(super) fn end(&self) {
        *self.0.lock() = None;
    }

    fn wait_at(&self, now: Instant) -> Duration {
        let mut failures = self.0.lock();
        let ongoing = failures.as_ref().filter(|it| now.duration_since(it.last) < OVER_AFTER);
        let first = ongoing.map_or(now, |it| it.first);
        *failures = Some(Failures { first, last: now });
        match now.duration_since(first) {
            lasted if lasted > HOPELESS_AFTER => SHORTEST_WAIT,
            lasted => lasted.clamp(SHORTEST_WAIT, LONGEST_WAIT),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_tries_span_three_minutes_and_neither_a_new_outage_nor_a_hopeless_one_delays_long() {
        let outage = Outage::default();
        let began = Instant::now();
        let mut now = began;
        let mut waits = Vec::new();
        while now < began + HOPELESS_AFTER + LONGEST_WAIT {
            let wait = outage.wait_at(now);
            waits.push(wait.as_secs());
            now += wait;
        }
        assert_eq!(waits[..10], [2, 2, 4, 8, 16, 30, 30, 30, 30, 30]);
        assert_eq!(waits.last(), Some(&2));

        now += OVER_AFTER;
        assert_eq!(outage.wait_at(now).as_secs(), 2);
        assert_eq!(outage.wait_at(now + Duration::from_secs(9)).as_secs(), 9);
        outage.end();
        assert_eq!(outage.wait_at(now + Duration::from_secs(20)).as_secs(), 2);
    }
}
