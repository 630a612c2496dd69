//! The view of a placement that has no run: a rolling one, or a staged one before its first release.

use jiff::{SignedDuration, Timestamp};

use super::model::{Phase, RollingDetails, Rollout, Sight, Trouble, Underway};
use super::next::Adviser;
use crate::api::{Binding, Kind, Placement, ROLLOUT_STARTED, RollingUpdate};
use crate::fleet::{Fleet, PartialFleet};

use crate::rollout::rolling::{self, BindingFacts, FirstSeen, Stall, StallReason};
use crate::rollout::wait::PolicyWait;
use crate::text::counted;

/// The default of `--stuck-after`, which the hub does not record.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(5);

pub fn of_placement(placement: &Placement, partial: &PartialFleet, sight: Sight) -> Rollout {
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
        Adviser { view: &mut view, partial, sight }.offer_new_run("to release it");
        return Rollout { phase: Phase::NotStarted, message: "it has no run".into(), ..view };
    }
    match rolling::settings(placement, fleet) {
        Ok(settings) => of_rolling_update(view, placement, &settings, partial, now),
        Err(stall) => Rollout { phase: Phase::Stuck, message: stall.message, ..view },
    }
}

fn of_rolling_update(
    mut view: Rollout,
    placement: &Placement,
    settings: &RollingUpdate,
    partial: &PartialFleet,
    now: Timestamp,
) -> Rollout {
    let fleet = partial.seen();
    let period = SignedDuration::from_secs(settings.unavailable_period_seconds.max(0));
    let latest = fleet.latest_snapshot();
    // One that waits for a new override is on the right snapshot, and only this condition says that it is
    // behind.
    let is_behind = |binding: &Binding| {
        binding.snapshot_index() != latest
            || binding.status.conditions.verdict(ROLLOUT_STARTED) == Some(false)
    };
    let health = |binding: &Binding| rolling::health(binding, &FirstSeen::default(), period, now);
    for binding in fleet.bindings.iter().filter(|it| it.is_selected()) {
        let (cluster, since) = (binding.spec.target_cluster.to_string(), binding.started_at());
        let is_starting =
            binding.is_starting() && since.is_some_and(|since| now.duration_since(since) < STUCK_AFTER);
        let is_ready = health(binding).is_ready();
        match binding.trouble_in_full() {
            _ if fleet.maintenance(&cluster).is_some() && (is_behind(binding) || !is_ready) => {
                view.clusters.skipped += 1
            }
            _ if binding.snapshot_index().is_none() => {}
            Some(cause) if !is_ready && !is_starting => view.failing.push(Trouble { cluster, cause }),
            _ if is_behind(binding) => {}
            _ if is_ready => view.clusters.done += 1,
            waiting_for => view.add_in_flight(Underway { cluster, since, waiting_for }),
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
        is_behind: is_behind(binding),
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
