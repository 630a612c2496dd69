//! Bounds the open connections.
//!
//! At the limit a new one displaces the least useful, so that idle ones cannot lock the API server out.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

/// How long a new connection or request is given before an idle connection is worth more.
const GRACE: Duration = Duration::from_secs(2);

/// From the first to be displaced to the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Unused,
    Receiving,
    Idle,
    Judging,
}

#[derive(Clone)]
pub struct Connections(Arc<Mutex<Table>>);

struct Table {
    limit: usize,
    next_id: u64,
    open: HashMap<u64, Arc<Entry>>,
}

struct Entry {
    /// Under a lock of its own, because every request sets it.
    state: Mutex<State>,
    displaced: CancellationToken,
}

#[derive(Clone, Copy)]
struct State {
    activity: Activity,
    since: Instant,
}

/// One connection's place in the table, until this is dropped.
pub struct Slot {
    connections: Connections,
    id: u64,
    entry: Arc<Entry>,
}

impl Connections {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock()
    }

    pub fn up_to(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Table { limit, next_id: 0, open: HashMap::new() })))
    }

    pub async fn accept(&self, listener: &TcpListener) -> (TcpStream, Slot) {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => return (socket, self.admit()),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                // The process has run out of file descriptors before the limit.
                Err(_) => {
                    self.table().displace();
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        }
    }

    fn admit(&self) -> Slot {
        let mut table = self.table();
        if table.open.len() >= table.limit {
            table.displace();
        }
        let id = table.next_id;
        table.next_id += 1;
        let state = Mutex::new(State { activity: Activity::Unused, since: Instant::now() });
        let entry = Arc::new(Entry { state, displaced: CancellationToken::new() });
        table.open.insert(id, Arc::clone(&entry));
        Slot { connections: self.clone(), id, entry }
    }
}

impl Table {
    fn displace(&mut self) {
        let states: Vec<(u64, State)> =
            self.open.iter().map(|(id, entry)| (*id, *entry.state.lock())).collect();
        let is_new = |state: &State| state.activity < Activity::Idle && state.since.elapsed() < GRACE;
        // In a flood of new connections, it is the established ones that need sparing.
        let is_flooded = states.iter().filter(|(_, state)| is_new(state)).count() > self.limit / 2;
        let worth = |state: &State| {
            (state.activity == Activity::Judging, is_new(state) && !is_flooded, state.activity, state.since)
        };
        let least_useful = states.iter().min_by_key(|(_, state)| worth(state)).map(|(id, _)| *id);
        if let Some(entry) = least_useful.and_then(|id| self.open.remove(&id)) {
            entry.displaced.cancel();
        }
    }
}

impl Slot {
    pub fn set(&self, activity: Activity) {
        *self.entry.state.lock() = State { activity, since: Instant::now() };
    }

    /// Since its last answer; zero before the first, and during a request.
    pub fn idle_for(&self) -> Duration {
        let state = self.entry.state.lock();
        if state.activity == Activity::Idle { state.since.elapsed() } else { Duration::ZERO }
    }

    pub fn is_unused(&self) -> bool {
        self.entry.state.lock().activity == Activity::Unused
    }

    /// Cancelled once a new connection has taken its place.
    pub fn displaced(&self) -> &CancellationToken {
        &self.entry.displaced
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.connections.table().open.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_the_limit_the_oldest_unused_connection_goes_and_a_working_one_stays() {
        let connections = Connections::up_to(5);
        let mut slots: Vec<_> = (0..5).map(|_| connections.admit()).collect();
        slots[0].set(Activity::Idle);
        slots[1].set(Activity::Judging);
        slots[3].set(Activity::Receiving);
        slots[4].set(Activity::Receiving);
        slots.push(connections.admit());
        let displaced = slots.iter().enumerate().filter(|(_, slot)| slot.displaced().is_cancelled());
        assert_eq!(displaced.map(|(at, _)| at).collect::<Vec<_>>(), [2]);
    }

    #[test]
    fn only_a_connection_between_requests_is_idle() {
        let slot = Connections::up_to(1).admit();
        let idleness =
            [Activity::Unused, Activity::Idle, Activity::Receiving, Activity::Judging].map(|activity| {
                slot.set(activity);
                std::thread::sleep(Duration::from_millis(1));
                !slot.idle_for().is_zero()
            });
        assert_eq!(idleness, [false, true, false, false]);
    }

    #[test]
    fn a_table_full_of_idle_connections_makes_room_for_a_burst_of_new_ones() {
        let connections = Connections::up_to(1024);
        let idle: Vec<_> = (0..1024).map(|_| connections.admit()).collect();
        for slot in &idle {
            slot.set(Activity::Idle);
        }
        let burst: Vec<_> = (0..20).map(|_| connections.admit()).collect();
        let displaced = |slots: &[Slot]| slots.iter().filter(|slot| slot.displaced().is_cancelled()).count();
        assert_eq!((displaced(&idle), displaced(&burst)), (20, 0));
    }
}
