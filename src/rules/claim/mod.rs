//! The claim: at most one active run per placement, across replicas and restarts.
//!
//! Stored runs are the truth. A claim bridges the time between our yes and the API server's write, and
//! the lag of other replicas' caches. It is a list of attempts on one Lease. This module decides what to
//! read and write next; `hub::claims` does it, and the model check in `model.rs` does it in every order.

#[cfg(test)]
mod model;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::api::{FleetObject, Meta, Run};

/// The API server gives up on a write after 34 s. The rest allows for clocks that differ between replicas.
pub const PENDING_FOR: SignedDuration = SignedDuration::from_secs(60);

/// A request that we admitted, and that would make a run active. The Lease stores a list of these.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub run: String,
    pub uid: String,
    /// The resourceVersion that an update starts from; absent for a create.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_version: Option<String>,
    pub time: Timestamp,
}

impl Attempt {
    fn is_create(&self) -> bool {
        self.base_version.is_none()
    }
}

/// The precondition of a write. Without the uid, a stale write would recreate a deleted Lease.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub uid: String,
    pub resource_version: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredLease {
    pub version: Version,
    pub attempts: Vec<Attempt>,
}

/// What one live read of a run showed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RunFacts {
    pub version: Version,
    /// Active on the claimed placement. A name may since have been reused for another.
    pub active: bool,
    /// It may be active beside the run under review, because one follows or supersedes the other.
    pub excused: bool,
}

impl RunFacts {
    pub fn of(run: &Run, placement: &str, excused: bool) -> Self {
        let Meta { uid, resource_version, .. } = &run.metadata;
        let version = Version { uid: uid.clone(), resource_version: resource_version.clone() };
        Self { version, excused, active: run.is_active() && run.placement_name() == Some(placement) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    ReadLease,
    ReadRun(String),
    /// Wait a moment for the first change to a run of this name since the Lease was written, past or to come.
    WatchRun {
        name: String,
        since: Version,
    },
    /// Create the Lease (`expected` is `None`) or replace it. On a conflict, start over.
    Write {
        expected: Option<Version>,
        attempts: Vec<Attempt>,
    },
    Delete {
        expected: Version,
    },
    /// Another run is active.
    RefuseActive(String),
    /// Another run's write may still land, until the given time.
    RefusePending(String, Timestamp),
    /// The run to be created has been stored by another request.
    RefuseExisting,
    Nothing,
}

/// One pass over a claim. It adds `attempt`, or without one deletes a Lease that is no longer needed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pass {
    attempt: Option<Attempt>,
    lease: Option<LeaseRead>,
    runs: BTreeMap<String, Option<RunFacts>>,
    /// Each name that has been watched, with the uid that the watch showed.
    watched: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct LeaseRead {
    version: Option<Version>,
    /// Each attempt, and whether its write was known to be over before its run is read.
    attempts: Vec<(Attempt, bool)>,
}

impl Pass {
    pub fn new(attempt: Option<Attempt>) -> Self {
        Self { attempt, lease: None, runs: BTreeMap::new(), watched: BTreeMap::new() }
    }

    /// `now` and `was_stored` are sampled here, before any run is read. The other way round, a run could
    /// land between a read that missed it and the evidence that its write is over.
    pub fn lease_read(
        &mut self,
        lease: Option<StoredLease>,
        now: Timestamp,
        was_stored: impl Fn(&str) -> bool,
    ) {
        let (version, attempts) = lease.map(|lease| (lease.version, lease.attempts)).unzip();
        let shown: BTreeSet<&String> = self.watched.values().flatten().collect();
        let attempts = attempts.into_iter().flatten().map(|attempt| {
            let over = now.duration_since(attempt.time) >= PENDING_FOR
                || (attempt.is_create() && (shown.contains(&attempt.uid) || was_stored(&attempt.uid)));
            (attempt, over)
        });
        self.lease = Some(LeaseRead { version, attempts: attempts.collect() });
        self.runs.clear();
    }

    pub fn run_read(&mut self, name: String, facts: Option<RunFacts>) {
        self.runs.insert(name, facts);
    }

    /// Everything is read again, since the run that the watch showed may have landed after it was read.
    pub fn run_watched(&mut self, name: String, uid: Option<String>) {
        self.watched.insert(name, uid);
        self.start_over();
    }

    pub fn start_over(&mut self) {
        self.lease = None;
        self.runs.clear();
    }

    /// As [`Self::next`], but it tries to keep a write that will never land from holding the placement.
    ///
    /// A rival's create that looks pending may have landed and been deleted, which only a watch shows.
    /// A second create of one name would lose to the first, and still be pending: it lands if the first is
    /// deleted in time. So it is admitted only once the first has had its chance and is not there.
    pub fn next_watching(&self) -> Action {
        let action = self.next();
        let create = self.attempt.as_ref().filter(|attempt| attempt.is_create());
        let in_doubt = match (&action, create) {
            (Action::RefusePending(rival, _), _) => rival,
            (Action::Write { attempts, .. }, Some(create)) => {
                if let Some(Some(_)) = self.runs.get(&create.run) {
                    return Action::RefuseExisting;
                }
                if !attempts.iter().any(|other| other.run == create.run && other.uid != create.uid) {
                    return action;
                }
                &create.run
            }
            _ => return action,
        };
        match self.lease.as_ref().and_then(|lease| lease.version.clone()) {
            Some(since) if !self.watched.contains_key(in_doubt) => {
                Action::WatchRun { name: in_doubt.clone(), since }
            }
            _ => action,
        }
    }

    /// What the reads so far call for.
    pub fn next(&self) -> Action {
        let Some(lease) = &self.lease else { return Action::ReadLease };
        let mut kept = Vec::new();
        for (entry, over) in &lease.attempts {
            let Some(stored) = self.runs.get(&entry.run) else { return Action::ReadRun(entry.run.clone()) };
            let active = stored.as_ref().is_some_and(|run| run.active);
            let pending = !over && may_land(entry, stored.as_ref());
            // An excuse is for one uid, and a pending create under the same name has another.
            let is_excused =
                stored.as_ref().is_some_and(|run| run.excused && (!pending || run.version.uid == entry.uid));
            let is_rival =
                self.attempt.as_ref().is_some_and(|attempt| attempt.run != entry.run) && !is_excused;
            if is_rival && active {
                return Action::RefuseActive(entry.run.clone());
            }
            if is_rival && pending {
                return Action::RefusePending(entry.run.clone(), pending_until(lease, &entry.run));
            }
            if active || pending {
                kept.push(entry.clone());
            }
        }
        match (&self.attempt, &lease.version) {
            (Some(attempt), expected) => {
                kept.push(attempt.clone());
                Action::Write { expected: expected.clone(), attempts: kept }
            }
            (None, Some(expected)) if kept.is_empty() => Action::Delete { expected: expected.clone() },
            (None, _) => Action::Nothing,
        }
    }
}

fn may_land(attempt: &Attempt, stored: Option<&RunFacts>) -> bool {
    let same_run = stored.map(|run| &run.version).filter(|version| version.uid == attempt.uid);
    match &attempt.base_version {
        None => same_run.is_none(),
        Some(base) => same_run.is_some_and(|version| version.resource_version == *base),
    }
}

fn pending_until(lease: &LeaseRead, run: &str) -> Timestamp {
    let of_run = lease.attempts.iter().filter(|(attempt, _)| attempt.run == run);
    let last = of_run.map(|(attempt, _)| attempt.time).max();
    last.and_then(|time| time.checked_add(PENDING_FOR).ok()).unwrap_or(Timestamp::MAX)
}
