//! An exhaustive model check of [`Pass`].
//!
//! The model is an API server with one Lease and two run names, and a few requests and clean-ups that
//! each drive a real `Pass` one read or write at a time. Any step may be delayed for ever, which is what a
//! crash looks like to the others; an admitted write may land late, or never; watches show a run at any
//! time after it is stored, or never; and the clock may jump past the time for which an attempt is pending.
//! A request may also reach a replica of a release that does not watch.

use std::collections::{BTreeMap, BTreeSet};

use stateright::{Checker, Model, Property};

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    UnconditionalWrite,
    UnconditionalDelete,
    /// A create counts as over once another has taken its name.
    LoserIsOver,
    /// What was read before a watch is trusted after it.
    NoReadAfterWatch,
    /// Superseding all excuses whatever is active when the claim is read.
    LateExcuses,
    /// A run that is starting does not count as active.
    StartingIsIdle,
}

struct Claims {
    flaw: Flaw,
    /// Every request follows or supersedes the run that was stored at the start.
    excuses_old: bool,
    /// Every create supersedes the runs that are active when its review begins.
    supersedes_all: bool,
    /// Every create is stored as starting. A later request for its name is the leader's, which lets it go.
    starts_late: bool,
    /// These actors' replicas decide by [`Pass::next`] alone.
    unwatching: Vec<usize>,
    /// Costs a whole pass in each state.
    looks_for_ghosts: bool,
    /// The run that each request tries to make active, or `None` for a clean-up.
    actors: Vec<Option<&'static str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Actor {
    Idle,
    Reviewing(Pass),
    /// We said yes, and the API server has not written yet.
    Admitted(Attempt),
    Done,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Hub {
    clock_jumped: bool,
    lease: Option<StoredLease>,
    runs: BTreeMap<String, RunFacts>,
    ever_stored: BTreeSet<String>,
    /// For each name, the uid in its first change since the Lease was written.
    first_changes: BTreeMap<String, String>,
    activations: u8,
    /// By actor, the uids that mutation has recorded for it to supersede.
    recorded: BTreeMap<usize, BTreeSet<String>>,
    /// The uids that a stored run supersedes, and that the leader therefore stops.
    superseded: BTreeSet<String>,
    /// By uid, the runs that are starting, with the uids that each will supersede.
    starting: BTreeMap<String, BTreeSet<String>>,
    actors: Vec<Actor>,
}

#[derive(Clone, Debug, PartialEq)]
enum Event {
    /// The actor takes its next step, with a watch that is current or has shown nothing yet.
    Step {
        actor: usize,
        watch_is_current: bool,
    },
    Stop(String),
    Delete(String),
    ClockJumps,
}

impl Hub {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + if self.clock_jumped { PENDING_FOR } else { SignedDuration::ZERO }
    }

    fn begin(&self, actor: usize, run: Option<&str>) -> Option<Actor> {
        let Some(run) = run else { return Some(Actor::Reviewing(Pass::new(None))) };
        let (uid, base_version) = match self.runs.get(run) {
            Some(stored) if stored.active && !self.starting.contains_key(&stored.version.uid) => return None,
            Some(stored) => (stored.version.uid.clone(), Some(stored.version.resource_version.clone())),
            None => (format!("uid{actor}"), None),
        };
        Some(Actor::Reviewing(Pass::new(Some(Attempt {
            run: run.into(),
            uid,
            base_version,
            time: self.now(),
        }))))
    }

    /// The API server's own write, which is conditional, and which it gives up before an attempt expires.
    fn land(&mut self, actor: usize, attempt: &Attempt, starts_late: bool) {
        let stored = self.runs.get(&attempt.run).map(|run| (&run.version.uid, &run.version.resource_version));
        if attempt.time == self.now()
            && stored == attempt.base_version.as_ref().map(|base| (&attempt.uid, base))
        {
            let version = Version { uid: attempt.uid.clone(), resource_version: format!("by{actor}") };
            self.runs.insert(attempt.run.clone(), RunFacts { version, active: true, excused: false });
            self.ever_stored.insert(attempt.uid.clone());
            self.activations += 1;
            let recorded = self.recorded.remove(&actor).unwrap_or_default();
            if starts_late && attempt.is_create() {
                self.starting.insert(attempt.uid.clone(), recorded);
            } else {
                self.starting.remove(&attempt.uid);
                self.superseded.extend(recorded);
            }
            self.note_change(&attempt.run);
        }
    }

    fn note_change(&mut self, name: &str) {
        self.first_changes.entry(name.into()).or_insert(self.runs[name].version.uid.clone());
    }

    /// No run is active, no write can land, and the hub's history shows how each create in the Lease ended.
    /// It does not for one that was never stored, or was deleted while another request rewrote the Lease.
    fn is_free(&self) -> bool {
        let attempts = self.lease.iter().flat_map(|lease| &lease.attempts);
        let is_shown = |create: &Attempt| {
            self.runs.get(&create.run).is_some_and(|run| run.version.uid == create.uid)
                || self.first_changes.get(&create.run) == Some(&create.uid)
        };
        attempts.filter(|attempt| attempt.is_create()).all(is_shown)
            && !self.runs.values().any(|run| run.active)
            && !self.actors.iter().any(|actor| matches!(actor, Actor::Admitted(_)))
    }
}

impl Claims {
    fn new(flaw: Flaw, actors: &[Option<&'static str>]) -> Self {
        Self {
            flaw,
            excuses_old: false,
            supersedes_all: false,
            starts_late: false,
            unwatching: Vec::new(),
            looks_for_ghosts: false,
            actors: actors.to_vec(),
        }
    }

    fn next(&self, actor: usize, pass: &Pass) -> Action {
        if self.unwatching.contains(&actor) { pass.next() } else { pass.next_watching() }
    }

    /// Whether a new run gets in through a replica that has just started, and so has an empty cache.
    fn admits_newcomer(&self, hub: &Hub) -> bool {
        let mut hub = hub.clone();
        let actor = self.actors.len();
        let mut state = hub.begin(actor, Some("newcomer"));
        while let Some(Actor::Reviewing(pass)) = state {
            let watch_is_current = pass.next() != Action::ReadLease;
            state = Some(self.review(&mut hub, actor, pass, watch_is_current));
        }
        matches!(state, Some(Actor::Admitted(_)))
    }

    fn review(&self, hub: &mut Hub, actor: usize, mut pass: Pass, watch_is_current: bool) -> Actor {
        let current = hub.lease.as_ref().map(|lease| lease.version.clone());
        match self.next(actor, &pass) {
            Action::ReadLease => pass.lease_read(hub.lease.clone(), hub.now(), |uid| {
                let mut attempts = hub.lease.iter().flat_map(|lease| &lease.attempts);
                (watch_is_current && hub.ever_stored.contains(uid))
                    || (self.flaw == Flaw::LoserIsOver
                        && attempts.any(|attempt| attempt.uid == uid && hub.runs.contains_key(&attempt.run)))
            }),
            Action::WatchRun { name, .. } => {
                let uid = hub.first_changes.get(&name).filter(|_| watch_is_current).cloned();
                let earlier_reads = pass.runs.clone();
                pass.run_watched(name, uid);
                if self.flaw == Flaw::NoReadAfterWatch {
                    pass.lease_read(hub.lease.clone(), hub.now(), |_| false);
                    pass.runs = earlier_reads;
                }
            }
            Action::ReadRun(name) => {
                let seen = hub.runs.get(&name).cloned();
                let is_excused = |run: &RunFacts| {
                    (self.excuses_old && run.version.uid == OLD)
                        || hub.recorded.get(&actor).is_some_and(|uids| uids.contains(&run.version.uid))
                        || (self.flaw == Flaw::LateExcuses && run.active)
                };
                let is_overlooked = |run: &RunFacts| {
                    self.flaw == Flaw::StartingIsIdle && hub.starting.contains_key(&run.version.uid)
                };
                let excusing = |run: RunFacts| RunFacts {
                    excused: is_excused(&run),
                    active: run.active && !is_overlooked(&run),
                    ..run
                };
                pass.run_read(name, seen.map(excusing));
            }
            Action::Write { expected, attempts } => {
                if expected == current || self.flaw == Flaw::UnconditionalWrite {
                    let uid = current.map_or(format!("lease{actor}"), |version| version.uid);
                    hub.lease = Some(StoredLease {
                        version: Version { uid, resource_version: format!("by{actor}") },
                        attempts,
                    });
                    hub.first_changes.clear();
                    return pass.attempt.map_or(Actor::Done, Actor::Admitted);
                }
                pass.start_over();
            }
            Action::Delete { expected } => {
                if Some(expected) == current || self.flaw == Flaw::UnconditionalDelete {
                    hub.lease = None;
                }
                return Actor::Done;
            }
            Action::RefuseActive(_)
            | Action::RefusePending(..)
            | Action::RefuseExisting
            | Action::Nothing => return Actor::Done,
        }
        Actor::Reviewing(pass)
    }
}

impl Model for Claims {
    type State = Hub;
    type Action = Event;

    fn init_states(&self) -> Vec<Hub> {
        let empty = Hub { actors: vec![Actor::Idle; self.actors.len()], ..Hub::default() };
        let stopped = RunFacts {
            version: Version { uid: OLD.into(), resource_version: "old".into() },
            active: false,
            excused: false,
        };
        vec![Hub { runs: BTreeMap::from([("a".into(), stopped)]), ..empty.clone() }, empty]
    }

    fn actions(&self, hub: &Hub, events: &mut Vec<Event>) {
        for (actor, state) in hub.actors.iter().enumerate().filter(|(_, state)| **state != Actor::Done) {
            events.push(Event::Step { actor, watch_is_current: true });
            if let Actor::Reviewing(pass) = state
                && matches!(self.next(actor, pass), Action::ReadLease | Action::WatchRun { .. })
            {
                events.push(Event::Step { actor, watch_is_current: false });
            }
        }
        for (name, run) in &hub.runs {
            events.push(Event::Delete(name.clone()));
            events.extend(run.active.then(|| Event::Stop(name.clone())));
        }
        events.extend((!hub.clock_jumped).then_some(Event::ClockJumps));
    }

    fn next_state(&self, hub: &Hub, event: Event) -> Option<Hub> {
        let mut hub = hub.clone();
        match event {
            Event::Step { actor, watch_is_current } => {
                hub.actors[actor] = match hub.actors[actor].clone() {
                    Actor::Idle => {
                        if self.supersedes_all
                            && self.actors[actor].is_some_and(|run| !hub.runs.contains_key(run))
                        {
                            let active = hub.runs.values().filter(|run| run.active);
                            hub.recorded.insert(actor, active.map(|run| run.version.uid.clone()).collect());
                        }
                        let stored = self.actors[actor].and_then(|run| hub.runs.get(run));
                        if let Some(recorded) = stored.and_then(|run| hub.starting.get(&run.version.uid)) {
                            hub.recorded.insert(actor, recorded.clone());
                        }
                        hub.begin(actor, self.actors[actor])?
                    }
                    Actor::Reviewing(pass) => self.review(&mut hub, actor, pass, watch_is_current),
                    Actor::Admitted(attempt) => {
                        hub.land(actor, &attempt, self.starts_late);
                        Actor::Done
                    }
                    Actor::Done => return None,
                };
            }
            Event::Stop(name) => {
                hub.note_change(&name);
                let run = hub.runs.get_mut(&name)?;
                run.active = false;
                run.version.resource_version.push('+');
            }
            Event::Delete(name) => {
                hub.note_change(&name);
                hub.runs.remove(&name);
            }
            Event::ClockJumps => hub.clock_jumped = true,
        }
        // States that differ only in a history that nobody reads are one.
        if self.unwatching.len() == self.actors.len() && !self.looks_for_ghosts {
            hub.first_changes.clear();
        }
        Some(hub)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let mut properties = vec![
            Property::always(ONE_ACTIVE, |model: &Self, hub: &Hub| {
                let counts = |run: &&RunFacts| {
                    run.active
                        && !(model.excuses_old && run.version.uid == OLD)
                        && !hub.superseded.contains(&run.version.uid)
                        // It waits beside the runs that it will supersede, and moves nothing.
                        && hub.starting.get(&run.version.uid).is_none_or(BTreeSet::is_empty)
                };
                hub.runs.values().filter(counts).count() <= 1
            }),
            Property::sometimes("every request wins in turn", |model: &Self, hub: &Hub| {
                !hub.clock_jumped && usize::from(hub.activations) == model.actors.iter().flatten().count()
            }),
        ];
        if self.looks_for_ghosts {
            let holds = |model: &Self, hub: &Hub| !hub.is_free() || model.admits_newcomer(hub);
            properties.push(Property::always(NO_GHOST, holds));
        }
        properties
    }
}

const ONE_ACTIVE: &str = "at most one run is active";
const NO_GHOST: &str = "a placement on which no write can land admits a run at once";
const OLD: &str = "old";
const A: Option<&str> = Some("a");
const B: Option<&str> = Some("b");
const CLEAN_UP: Option<&str> = None;

fn check(model: Claims) -> impl Checker<Claims> {
    model.checker().spawn_dfs().join()
}

/// With watches, four actors have too many states for a test.
fn four_unwatching(flaw: Flaw) -> Claims {
    Claims { unwatching: vec![0, 1, 2, 3], ..Claims::new(flaw, &[A, A, B, CLEAN_UP]) }
}

#[test]
fn no_interleaving_of_rivals_a_retry_and_a_clean_up_lets_two_runs_in() {
    let checker = check(four_unwatching(Flaw::None));
    checker.assert_properties();
    assert!(
        checker.unique_state_count() > 10_000,
        "only {} states were explored",
        checker.unique_state_count()
    );
}

#[test]
fn the_model_finds_two_active_runs_when_a_condition_is_taken_out() {
    for flaw in [Flaw::UnconditionalWrite, Flaw::UnconditionalDelete] {
        check(four_unwatching(flaw)).assert_any_discovery(ONE_ACTIVE);
    }
}

#[test]
fn an_excuse_for_one_run_lets_no_other_in_not_even_under_its_name() {
    let model = Claims { excuses_old: true, ..Claims::new(Flaw::None, &[A, A, B]) };
    check(model).assert_properties();
}

#[test]
fn of_runs_that_each_supersede_all_only_one_is_left_but_only_if_they_name_them_first() {
    let model = |flaw, actors: &[_]| Claims { supersedes_all: true, ..Claims::new(flaw, actors) };
    check(Claims { unwatching: vec![0, 1, 2], ..model(Flaw::None, &[A, B, Some("c")]) }).assert_properties();
    check(model(Flaw::None, &[A, B])).assert_properties();
    check(model(Flaw::LateExcuses, &[A, B])).assert_any_discovery(ONE_ACTIVE);
}

#[test]
fn a_run_that_is_starting_keeps_others_out_and_supersedes_none_until_it_goes() {
    let model = |flaw, actors: &[_]| Claims {
        starts_late: true,
        unwatching: vec![0, 1, 2],
        ..Claims::new(flaw, actors)
    };
    check(model(Flaw::None, &[A, A, B])).assert_properties();
    check(Claims { supersedes_all: true, ..model(Flaw::None, &[A, B, B]) }).assert_properties();
    check(model(Flaw::StartingIsIdle, &[A, B])).assert_any_discovery(ONE_ACTIVE);
}

#[test]
fn the_model_finds_two_active_runs_when_a_placement_is_freed_too_soon() {
    for flaw in [Flaw::LoserIsOver, Flaw::NoReadAfterWatch] {
        check(Claims::new(flaw, &[A, A, B])).assert_any_discovery(ONE_ACTIVE);
    }
}

#[test]
fn a_replica_that_does_not_watch_lets_no_second_run_in() {
    check(Claims { unwatching: vec![0], ..Claims::new(Flaw::None, &[A, A, B]) }).assert_properties();
}

#[test]
fn a_replica_that_knows_nothing_admits_a_run_as_soon_as_no_write_can_land_but_only_by_watching() {
    let looking = |actors: &[_]| Claims { looks_for_ghosts: true, ..Claims::new(Flaw::None, actors) };
    for actors in [[A, A, B], [A, B, CLEAN_UP]] {
        check(looking(&actors)).assert_properties();
    }
    // The newcomer is the actor after the last.
    let unwatching = Claims { unwatching: vec![1], ..looking(&[A]) };
    check(unwatching).assert_any_discovery(NO_GHOST);
}
