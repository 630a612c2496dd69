//! The view of a placement that has no run: a rolling one, or a staged one before its first release.

use std::collections::{BTreeMap, HashMap};

use super::cluster::{STUCK_AFTER, own_state};
use jiff::{SignedDuration, Timestamp};

use super::cluster::{ClusterState, ClusterView};
use super::model::{Phase, RollingDetails, Rollout, Trouble, Underway, ViewContext};
use super::next::Adviser;
use crate::api::{Binding, Kind, Placement, ROLLOUT_STARTED, RollingUpdate};
use crate::model::run::Attention;
use crate::model::{PartialModel, PlacementModel};
use crate::rollout::rolling::{self, BindingFacts, FirstSeen, Health, Stall, StallReason};
use crate::text::counted;

pub fn of_placement(placement: &Placement, partial: &PartialModel, view_context: ViewContext) -> Rollout {
    let mut view = without_advice(placement, partial, view_context);
    if view.phase == Phase::NotStarted && view.auto_release.is_none() {
        Adviser { view: &mut view, partial, view_context }.offer_new_run("to release it");
    }
    view
}

pub fn without_advice(placement: &Placement, partial: &PartialModel, view_context: ViewContext) -> Rollout {
    let now = view_context.now;
    let mut view = Rollout::new(&placement.metadata, None, partial, now);
    view.is_rolling = !placement.is_staged();
    view.clusters_known = partial.has_all(Kind::Binding);
    let needed = if placement.is_staged() { Kind::Run } else { Kind::Binding };
    let model = match partial.with_all(&[needed]) {
        Ok(model) => model,
        Err(unread) => {
            view.message = unread.to_string();
            view.unread.push(unread.0);
            return view;
        }
    };
    view.clusters.total = model.deployed().selected().len();
    if placement.is_staged() {
        view.has_all(partial, Kind::Binding);
        view.has_all(partial, Kind::Strategy);
        view.add_auto_release(partial, view_context);

        return Rollout { phase: Phase::NotStarted, message: "it has no run".into(), ..view };
    }
    view.has_all(partial, Kind::ResourceSnapshot);
    match rolling::settings(placement, model) {
        Ok(settings) => of_rolling_update(view, placement, &settings, partial, now),
        Err(stall) => {
            Rollout { phase: Phase::Stuck, attention: Some(Attention::Stuck), message: stall.message, ..view }
        }
    }
}

/// What a rolling update brings every cluster to.
struct Target {
    latest: Option<u64>,
    unavailable_period: SignedDuration,
    now: Timestamp,
}

impl Target {
    fn new(settings: &RollingUpdate, model: &PlacementModel, now: Timestamp) -> Self {
        let unavailable_period = SignedDuration::from_secs(settings.unavailable_period_seconds.max(0));
        // A viewer may not read snapshots, which hold Secrets.
        let newest_given = || model.bindings.iter().filter_map(Binding::snapshot_index).max();
        Self { latest: model.latest_snapshot().or_else(newest_given), unavailable_period, now }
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

    fn state(&self, binding: &Binding, model: &PlacementModel) -> ClusterState {
        let is_behind = self.is_behind(binding);
        let is_ready = self.health(binding).is_ready();
        if (is_behind || !is_ready) && model.maintenance(&binding.spec.target_cluster).is_some() {
            return ClusterState::Skipped;
        }
        match own_state(binding, is_ready, self.now) {
            ClusterState::Done | ClusterState::InFlight if is_behind => ClusterState::Ahead,
            state => state,
        }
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
pub fn holdings(model: &PlacementModel, now: Timestamp) -> Vec<Holding> {
    let rolled = model.placement().filter(|placement| !placement.is_staged());
    let settings = rolled.and_then(|placement| rolling::settings(placement, model).ok());
    let target = settings.map(|settings| Target::new(&settings, model, now));
    let mut runs = HashMap::new();
    for (run, clusters) in model.deployed().clusters_by_run() {
        runs.extend(clusters.into_iter().map(|cluster| (cluster, run)));
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (name, binding) in model.deployed().selected().collect::<BTreeMap<_, _>>() {
        let state = match &target {
            Some(target) => target.state(binding, model),
            None => own_state(binding, binding.is_done(), now),
        };
        let release = (binding.snapshot_index(), runs.get(name).copied());
        groups.entry(release).or_default().push(ClusterView::new(name, state, Some(binding), model, now));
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
    partial: &PartialModel,
    now: Timestamp,
) -> Rollout {
    let model = partial.seen();
    let target = Target::new(settings, model, now);
    let latest = target.latest;
    let health = |binding: &Binding| target.health(binding);
    for binding in model.bindings.iter().filter(|it| it.is_selected()) {
        let cluster = || binding.spec.target_cluster.to_string();
        match target.state(binding, model) {
            ClusterState::Ahead | ClusterState::Replaced => {}
            ClusterState::Done => view.clusters.done += 1,
            ClusterState::Skipped => view.clusters.skipped += 1,
            ClusterState::Failing(cause) => view.failing.push(Trouble { cluster: cluster(), cause }),
            ClusterState::InFlight => view.add_in_flight(Underway {
                cluster: cluster(),
                since: binding.started_at(),
                waiting_for: binding.trouble_in_full(),
            }),
        }
    }
    let is_unseen =
        model.latest_snapshot().is_none() && model.deployed().selected().all(|(_, it)| target.is_behind(it));
    view.snapshot = latest.filter(|_| !is_unseen);
    view.clusters.in_flight = view.in_flight.len();
    view.clusters.failing = view.failing.len();

    let limits = rolling::limits(placement, settings, model);
    let surveyed = rolling::survey(placement, model, now, |binding| BindingFacts {
        // Teams may seldom list member clusters, and the scheduler soon drops one that has left.
        is_member: !partial.has_all(Kind::MemberCluster)
            || model.member(&binding.spec.target_cluster).is_some(),
        is_behind: target.is_behind(binding),
        health: health(binding),
    });
    let diagnosed = || rolling::diagnose(limits, &surveyed, model, now);
    let stall = rolling::stored_fault(model).or_else(diagnosed).filter(|stall| has_lasted(stall, model, now));
    let standing = || model.bindings.iter().filter(|binding| !binding.metadata.is_deleting());
    let details = RollingDetails {
        max_unavailable: limits.unavailable,
        max_surge: limits.surge,
        ready: standing().filter(|binding| health(binding).is_ready()).count(),
        must_stay_ready: limits.floor(),
        to_remove: model
            .bindings
            .iter()
            .filter(|it| !it.is_selected() && model.maintenance(&it.spec.target_cluster).is_none())
            .count(),
        apply_strategy: format!("{:?}", placement.spec.apply_strategy().apply_type),
        bindings: standing().count(),
        bindings_out_of_sync: rolling::out_of_sync(placement, model).count(),
        stall: stall.as_ref().map(|stall| stall.reason),
    };
    let counts = view.clusters;
    let clusters = format!("{} of {}", counts.done, counted(counts.total, "cluster"));
    let progress = match placement.unwatched() {
        Some(cause) => format!("{clusters} on the newest snapshot; {cause}"),
        None => format!("{clusters} up to date"),
    };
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
    let attention = (phase == Phase::Stuck).then_some(Attention::Stuck);
    Rollout { phase, attention, message, rolling: Some(details), ..view }
}

/// Every healthy rollout waits for clusters between its steps.
fn has_lasted(stall: &Stall, model: &PlacementModel, now: Timestamp) -> bool {
    let has_just_moved = |binding: &Binding| {
        binding
            .started_at()
            .max(binding.metadata.deletion_timestamp)
            .is_some_and(|at| now.duration_since(at) < STUCK_AFTER)
    };
    stall.reason != StallReason::WaitingForClusters || !model.bindings.iter().any(has_just_moved)
}
