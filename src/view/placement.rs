//! The view of a placement that has no run: a rolling one, or a staged one before its first release.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};

use super::cluster::{ClusterView, Standing};
use super::history::holders;
use super::model::{Phase, RollingDetails, Rollout, Sight, Trouble, Underway};
use super::next::Adviser;
use crate::api::{Binding, Kind, Placement, ROLLOUT_STARTED, RollingUpdate};
use crate::fleet::{Fleet, PartialFleet};

use crate::rollout::rolling::{self, BindingFacts, FirstSeen, Health, Stall, StallReason};
use crate::rollout::wait::PolicyWait;
use crate::text::counted;

/// The default of `--stuck-after`, which the hub does not record.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(5);

pub fn of_placement(placement: &Placement, partial: &PartialFleet, sight: Sight) -> Rollout {
    let mut view = without_advice(placement, partial, sight);
    if view.phase == Phase::NotStarted {
        Adviser { view: &mut view, partial, sight }.offer_new_run("to release it");
    }
    view
}

pub fn without_advice(placement: &Placement, partial: &PartialFleet, sight: Sight) -> Rollout {
    let now = sight.now;
    let mut view = Rollout::new(&placement.metadata, None, partial, now);
    view.is_rolling = !placement.is_staged();
    view.clusters_known = partial.has_all(Kind::Binding);
    let needed: &[Kind] =
        if placement.is_staged() { &[Kind::Run] } else { &[Kind::Binding, Kind::ResourceSnapshot] };
    let fleet = match partial.with_all(needed) {
        Ok(fleet) => fleet,
        Err(unread) => {
            view.message = unread.to_string();
            view.unread.push(unread.0);
            return view;
        }
    };
    view.clusters.total = fleet.selected_bindings().len();
    if placement.is_staged() {
        view.has_all(partial, Kind::Binding);
        view.has_all(partial, Kind::Strategy);

        return Rollout { phase: Phase::NotStarted, message: "it has no run".into(), ..view };
    }
    match rolling::settings(placement, fleet) {
        Ok(settings) => of_rolling_update(view, placement, &settings, partial, now),
        Err(stall) => Rollout { phase: Phase::Stuck, message: stall.message, ..view },
    }
}

/// What a rolling update brings every cluster to.
struct Target {
    latest: Option<u64>,
    unavailable_period: SignedDuration,
    now: Timestamp,
}

impl Target {
    fn new(settings: &RollingUpdate, fleet: &Fleet, now: Timestamp) -> Self {
        let unavailable_period = SignedDuration::from_secs(settings.unavailable_period_seconds.max(0));
        Self { latest: fleet.latest_snapshot(), unavailable_period, now }
    }

    /// One that waits for a new override is on the right snapshot, and only a condition says that it is
    /// behind.
    fn is_behind(&self, binding: &Binding) -> bool {
        binding.snapshot_index() != self.latest
            || binding.status.conditions.verdict(ROLLOUT_STARTED) == Some(false)
    }

    fn health(&self, binding: &Binding) -> Health {
        rolling::health(binding, &FirstSeen::default(), self.unavailable_period, self.now)
    }

    fn standing(&self, binding: &Binding, fleet: &Fleet) -> Standing {
        let is_behind = self.is_behind(binding);
        let is_ready = self.health(binding).is_ready();
        if (is_behind || !is_ready) && fleet.maintenance(&binding.spec.target_cluster).is_some() {
            return Standing::Skipped;
        }
        match own_standing(binding, is_ready, self.now) {
            Standing::Done | Standing::InFlight if is_behind => Standing::Ahead,
            standing => standing,
        }
    }
}

/// How a cluster is doing with whatever it has been given.
fn own_standing(binding: &Binding, is_ready: bool, now: Timestamp) -> Standing {
    let is_starting = binding.is_starting()
        && binding.started_at().is_some_and(|since| now.duration_since(since) < STUCK_AFTER);
    match binding.trouble_in_full() {
        _ if binding.snapshot_index().is_none() => Standing::Ahead,
        _ if is_ready => Standing::Done,
        Some(cause) if !is_starting => Standing::Failing(cause),
        _ => Standing::InFlight,
    }
}

/// The clusters that have one release.
pub struct Holding {
    /// None for those that have been given nothing yet.
    pub snapshot: Option<u64>,
    /// The run that brought it, if that is still stored.
    pub run: Option<String>,
    pub clusters: Vec<ClusterView>,
}

/// The selected clusters by what they have, from the newest snapshot.
pub fn holdings(fleet: &Fleet, now: Timestamp) -> Vec<Holding> {
    let rolled = fleet.placement().filter(|placement| !placement.is_staged());
    let settings = rolled.and_then(|placement| rolling::settings(placement, fleet).ok());
    let target = settings.map(|settings| Target::new(&settings, fleet, now));
    let holders = holders(&fleet.runs_by_age(), fleet);
    let mut runs = HashMap::new();
    for (&run, clusters) in &holders {
        runs.extend(clusters.iter().map(|cluster| (cluster.as_str(), run)));
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (name, binding) in fleet.selected_bindings().into_iter().collect::<BTreeMap<_, _>>() {
        let standing = match &target {
            Some(target) => target.standing(binding, fleet),
            None => own_standing(binding, binding.is_done(), now),
        };
        let release = (binding.snapshot_index(), runs.get(name).copied());
        groups.entry(release).or_default().push(ClusterView::new(name, standing, Some(binding), fleet, now));
    }
    let newest_first = groups.into_iter().rev();
    newest_first
        .map(|((snapshot, run), clusters)| Holding { snapshot, run: run.map(Into::into), clusters })
        .collect()
}

fn of_rolling_update(
    mut view: Rollout,
    placement: &Placement,
    settings: &RollingUpdate,
    partial: &PartialFleet,
    now: Timestamp,
) -> Rollout {
    let fleet = partial.seen();
    let target = Target::new(settings, fleet, now);
    let latest = target.latest;
    let health = |binding: &Binding| target.health(binding);
    for binding in fleet.bindings.iter().filter(|it| it.is_selected()) {
        let cluster = || binding.spec.target_cluster.to_string();
        match target.standing(binding, fleet) {
            Standing::Ahead => {}
            Standing::Done => view.clusters.done += 1,
            Standing::Skipped => view.clusters.skipped += 1,
            Standing::Failing(cause) => view.failing.push(Trouble { cluster: cluster(), cause }),
            Standing::InFlight => view.add_in_flight(Underway {
                cluster: cluster(),
                since: binding.started_at(),
                waiting_for: binding.trouble_in_full(),
            }),
        }
    }
    view.snapshot = latest;
    view.clusters.in_flight = view.in_flight.len();
    view.clusters.failing = view.failing.len();

    let limits = rolling::limits(placement, settings, fleet);
    let surveyed = rolling::survey(placement, fleet, |binding| BindingFacts {
        // Teams may seldom list member clusters, and the scheduler soon drops one that has left.
        is_member: !partial.has_all(Kind::MemberCluster)
            || fleet.member(&binding.spec.target_cluster).is_some(),
        is_behind: target.is_behind(binding),
        health: health(binding),
    });
    let diagnosed =
        || rolling::diagnose(limits, &surveyed, PolicyWait::of_all_clusters(fleet, None, now).as_ref());
    let stall = rolling::stored_fault(fleet).or_else(diagnosed).filter(|stall| has_lasted(stall, fleet, now));
    let standing = || fleet.bindings.iter().filter(|binding| !binding.metadata.is_deleting());
    let details = RollingDetails {
        max_unavailable: limits.unavailable,
        max_surge: limits.surge,
        ready: standing().filter(|binding| health(binding).is_ready()).count(),
        must_stay_ready: limits.floor(),
        to_remove: fleet
            .bindings
            .iter()
            .filter(|it| !it.is_selected() && fleet.maintenance(&it.spec.target_cluster).is_none())
            .count(),
        apply_strategy: format!("{:?}", placement.spec.apply_strategy().apply_type),
        bindings: standing().count(),
        bindings_out_of_sync: rolling::out_of_sync(placement, fleet).count(),
        stall: stall.as_ref().map(|stall| stall.reason),
    };
    let counts = view.clusters;
    let progress = format!("{} of {} up to date", counts.done, counted(counts.total, "cluster"));
    let is_done =
        counts.done + counts.skipped == counts.total && details.to_remove + details.bindings_out_of_sync == 0;
    let (phase, message) = match stall {
        Some(Stall { reason: StallReason::Frozen, message }) if counts.in_flight == 0 => {
            (Phase::Waiting, format!("{progress}; {message}"))
        }
        Some(Stall { reason, message }) if reason != StallReason::Frozen => {
            (Phase::Stuck, format!("{progress}; {message}"))
        }
        _ if latest.is_none() || counts.total == 0 => {
            (Phase::Initializing, "it has no resource snapshot or no cluster yet".into())
        }
        _ if is_done && counts.total < limits.target => {
            (Phase::Waiting, format!("{progress}, and the policy wants {}", limits.target))
        }
        _ if is_done => (Phase::Succeeded, progress),
        _ if counts.in_flight == 0 && counts.failing > 0 => (Phase::Stuck, progress),
        _ => (Phase::Running, progress),
    };
    Rollout { phase, message, rolling: Some(details), ..view }
}

/// Every healthy rollout waits for clusters between its steps.
fn has_lasted(stall: &Stall, fleet: &Fleet, now: Timestamp) -> bool {
    let has_just_moved = |binding: &Binding| {
        binding
            .started_at()
            .max(binding.metadata.deletion_timestamp)
            .is_some_and(|at| now.duration_since(at) < STUCK_AFTER)
    };
    stall.reason != StallReason::WaitingForClusters || !fleet.bindings.iter().any(has_just_moved)
}
